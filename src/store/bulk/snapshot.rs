//! The snapshot file: one JSON object with a checkpoint, all active records, and a time.

use std::{
    fmt::Display,
    io::{self, BufWriter, Read, Write},
};

use serde::de::{DeserializeOwned, IgnoredAny};

use super::split::{Piece, Splitter, explain};
use crate::{
    record::{Cause, Record, Refusal, Timestamp},
    store::derived::checkpoint::Checkpoint,
};

const NO_CHECKPOINT: &str = "it has no checkpoint; bare records are read by `sealkv import`";

/// Streams a snapshot out, with the checkpoint first and each record on a line of its own.
pub struct SnapshotWriter<W: Write> {
    output: BufWriter<W>,
    count: u64,
}

/// What a snapshot's reader meets, in the order of the file.
#[cfg_attr(not(feature = "remote"), allow(dead_code, reason = "an import needs only the records"))]
pub enum SnapshotPart<'a> {
    Checkpoint(&'a Checkpoint),
    Record(Piece),
    CreatedAt(Timestamp),
}

impl<W: Write> SnapshotWriter<W> {
    pub fn begin(output: W, checkpoint: &Checkpoint) -> io::Result<Self> {
        let mut output = BufWriter::new(output);
        output.write_all(br#"{"checkpoint":"#)?;
        serde_json::to_writer(&mut output, checkpoint)?;
        output.write_all(br#","records":["#)?;
        Ok(Self { output, count: 0 })
    }

    pub fn push(&mut self, record: &Record) -> io::Result<()> {
        self.output.write_all(if self.count == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut self.output, record)?;
        self.count += 1;
        Ok(())
    }

    pub fn finish(mut self, created_at: Timestamp) -> io::Result<()> {
        writeln!(self.output, "\n],\"created_at\":{}}}", created_at.0)?;
        self.output.flush()
    }
}

/// Streams a snapshot in, whatever the order of its members, and returns its checkpoint. The
/// snapshot may be wrapped in a REST reply.
pub fn read<E: From<io::Error> + From<Refusal>>(
    input: impl Read,
    mut visit: impl FnMut(SnapshotPart<'_>) -> Result<(), E>,
) -> Result<Checkpoint, E> {
    let mut input = Splitter::new(input);
    Cause::InvalidSnapshot.unless(input.peek()?.is_some(), "it is empty")?;
    Cause::InvalidSnapshot.unless(input.peek()? != Some(b'['), NO_CHECKPOINT)?;
    let checkpoint = read_object(&mut input, &mut visit, true)?;
    let checkpoint = checkpoint.ok_or_else(|| Cause::InvalidSnapshot.because(NO_CHECKPOINT))?;
    Cause::InvalidSnapshot.unless(input.peek()?.is_none(), "more text follows it")?;
    Ok(checkpoint)
}

/// The refusal of a snapshot for a fault on `line`.
pub fn invalid(line: u64, detail: impl Display) -> Refusal {
    Cause::InvalidSnapshot.because(format!("line {line}: {detail}"))
}

fn read_object<E: From<io::Error> + From<Refusal>>(
    input: &mut Splitter<impl Read>,
    visit: &mut impl FnMut(SnapshotPart<'_>) -> Result<(), E>,
    is_outermost: bool,
) -> Result<Option<Checkpoint>, E> {
    let mut checkpoint = None;
    expect::<E>(input, b'{')?;
    loop {
        let name: String = parse("a member's name", input.value()?)?;
        expect::<E>(input, b':')?;
        match name.to_ascii_lowercase().as_str() {
            "records" if input.eat(b'[')? => {
                input.elements(|piece| visit(SnapshotPart::Record(piece)))?;
            }
            "checkpoint" => {
                let found = checkpoint.insert(parse("the checkpoint", input.value()?)?);
                visit(SnapshotPart::Checkpoint(found))?;
            }
            "created_at" => {
                // An import has no use for the time, and so takes any value here.
                let time: serde_json::Value = parse("a member", input.value()?)?;
                if let Some(time) = time.as_u64() {
                    visit(SnapshotPart::CreatedAt(Timestamp(time)))?;
                }
            }
            "data" if is_outermost && checkpoint.is_none() && input.peek()? == Some(b'{') => {
                checkpoint = read_object(input, visit, false)?;
            }
            _ => {
                parse::<IgnoredAny>("a member", input.value()?)?;
            }
        }
        if !input.eat(b',')? {
            expect::<E>(input, b'}')?;
            return Ok(checkpoint);
        }
    }
}

fn expect<E: From<io::Error> + From<Refusal>>(
    input: &mut Splitter<impl Read>,
    byte: u8,
) -> Result<(), E> {
    if input.eat(byte)? {
        return Ok(());
    }
    let detail = format!("expected '{}' of a snapshot object", char::from(byte));
    Err(invalid(input.line_number(), detail).into())
}

fn parse<T: DeserializeOwned>(what: &str, Piece { line, text }: Piece) -> Result<T, Refusal> {
    let refuse =
        |cause: &str| invalid(line, format!("{what}: {}", cause.replace(char::is_control, "?")));
    let text = text.map_err(|refusal| refuse(refusal.detail()))?;
    serde_json::from_slice(&text).map_err(|error| refuse(&explain(&error, line)))
}
