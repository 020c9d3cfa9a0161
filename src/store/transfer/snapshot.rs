//! Snapshots: all active records with their checkpoint, in one JSON object.

use std::io::{self, BufWriter, Read, Write};

use serde::de::{DeserializeOwned, IgnoredAny};

use super::{
    pipeline::{self, Chunk, Feed, Group},
    split::{Piece, Splitter, explain},
};
use crate::{
    Error, Result, Unavailable,
    record::{Cause, Refusal},
    store::{Checkpoint, Source, Staging, Store, View, writer::Install},
};

impl View {
    /// Streams a snapshot: the checkpoint, then every active record in key order.
    pub fn export_snapshot(&self, output: impl Write) -> Result<Checkpoint> {
        let (checkpoint, mut output) = (self.checkpoint(&[])?, BufWriter::new(output));
        output.write_all(br#"{"checkpoint":"#)?;
        serde_json::to_writer(&mut output, &checkpoint).map_err(io::Error::from)?;
        output.write_all(br#","records":["#)?;
        for (index, record) in self.records(None).enumerate() {
            output.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            serde_json::to_writer(&mut output, &record?).map_err(io::Error::from)?;
        }
        writeln!(output, "\n],\"created_at\":{}}}", self.now.time.0)?;
        output.flush()?;
        Ok(checkpoint)
    }
}

impl Store {
    /// Merges a snapshot into the store by selection, and returns how many records changed.
    ///
    /// It is all or nothing: one record that is refused, or any difference from the snapshot's
    /// checkpoint, leaves the store as it was. Nothing is removed for being absent. The input is
    /// streamed and staged on disk; while a Mirror or another import is, this one must wait.
    pub fn import_snapshot(&self, input: impl Read) -> Result<u64> {
        let mut staging = self.begin_staging().ok_or(Unavailable::Busy)?;
        match self.stage_snapshot(input, &mut staging) {
            Ok(()) => Ok(staging.install(Install::Snapshot)?.applied),
            Err(error) => staging.discard().and(Err(error)),
        }
    }

    fn stage_snapshot(&self, input: impl Read, staging: &mut Staging) -> Result<()> {
        let read = |feed: &mut Feed| read_snapshot(Splitter::new(input), feed);
        let write =
            |group: Group| group.chunks.into_iter().try_for_each(|chunk| stage(chunk, staging));
        let claimed = pipeline::run(self, Source::Staged { is_mirror: false }, read, write)?;
        // The protocol's root covers the same records as the Merkle root, and in any order.
        let Checkpoint { height, merkle_root, .. } = claimed;
        let found = Checkpoint { height, merkle_root, ..staging.checkpoint()? };
        if found.active_record_count != claimed.active_record_count {
            let (found, claimed) = (found.active_record_count, claimed.active_record_count);
            let detail = format!("it has {found} records, and its checkpoint says {claimed}");
            return Err(Cause::InvalidSnapshot.because(detail).into());
        }
        Ok(Cause::InvalidSnapshot
            .unless(found == claimed, "its records do not match its checkpoint")?)
    }
}

fn stage(chunk: Chunk, staging: &mut Staging) -> Result<()> {
    if let Some((line, Some(refusal))) = chunk.lines.iter().find(|(_, refusal)| refusal.is_some()) {
        return Err(invalid(*line, refusal.detail()).into());
    }
    staging.add(chunk.intake, |record, error| match error {
        Error::Refused(refusal) => Err(refusal.about(record.key_bytes()).into()),
        other => Err(other),
    })?;
    Ok(Cause::InvalidSnapshot.unless(!staging.has_deletes(), "it holds a delete command")?)
}

/// Feeds the records, and returns the checkpoint, whichever comes first.
fn read_snapshot(mut input: Splitter<impl Read>, feed: &mut Feed) -> Result<Checkpoint> {
    let hint = "it has no checkpoint; bare records are read by `sealkv import`";
    Cause::InvalidSnapshot.unless(input.peek()?.is_some(), "it is empty")?;
    Cause::InvalidSnapshot.unless(input.peek()? != Some(b'['), hint)?;
    let checkpoint = read_object(&mut input, feed, true)?;
    let checkpoint = checkpoint.ok_or_else(|| Cause::InvalidSnapshot.because(hint))?;
    Cause::InvalidSnapshot.unless(input.peek()?.is_none(), "more text follows it")?;
    Ok(checkpoint)
}

fn read_object(
    input: &mut Splitter<impl Read>,
    feed: &mut Feed,
    is_outer: bool,
) -> Result<Option<Checkpoint>> {
    let expect = |input: &mut Splitter<_>, byte| -> Result<()> {
        let detail = format!("expected '{}' of a snapshot object", char::from(byte));
        if input.eat(byte)? { Ok(()) } else { Err(invalid(input.mistake("").line, detail).into()) }
    };
    let mut checkpoint = None;
    expect(input, b'{')?;
    loop {
        let name: String = parse("a member's name", input.value()?)?;
        expect(input, b':')?;
        match name.to_ascii_lowercase().as_str() {
            "records" if input.eat(b'[')? => input.elements(|piece| feed.push(piece))?,
            "checkpoint" => checkpoint = Some(parse("the checkpoint", input.value()?)?),
            // REST's reply has the snapshot one level down.
            "data" if is_outer && checkpoint.is_none() && input.peek()? == Some(b'{') => {
                checkpoint = read_object(input, feed, false)?;
            }
            _ => drop(parse::<IgnoredAny>("a member", input.value()?)?),
        }
        if !input.eat(b',')? {
            return expect(input, b'}').map(|()| checkpoint);
        }
    }
}

fn parse<T: DeserializeOwned>(what: &str, Piece { line, text }: Piece) -> Result<T, Refusal> {
    let bad =
        |cause: &str| invalid(line, format!("{what}: {}", cause.replace(char::is_control, "?")));
    let text = text.map_err(|refusal| bad(refusal.detail()))?;
    serde_json::from_slice(&text).map_err(|error| bad(&explain(&error, line)))
}

fn invalid(line: u64, detail: impl std::fmt::Display) -> Refusal {
    Cause::InvalidSnapshot.because(format!("line {line}: {detail}"))
}
