//! Imports, exports and snapshots, all streamed.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    mem,
};

use serde::{Deserialize, de::DeserializeOwned};
use ureq::SendBody;

use super::{
    Client, Error, Result,
    transport::{from_json, parse, to_json},
};
use crate::{
    Outcome, Record,
    record::{Hash, Refusal},
    store::{Batch, Checkpoint, Imported, Piece, Rejected, Splitter},
};

struct Import<'a, F> {
    client: &'a Client,
    counts: Imported,
    on_rejected: F,
    /// The line of each piece in hand, and why it is not among `records` if it is no record.
    lines: Vec<(u64, Option<Refusal>)>,
    records: Vec<Record>,
    /// The parts that had to wait, since only the end shows what became of them.
    waiting: BufWriter<File>,
}

impl Client {
    /// Has the node check and store records given as JSON Lines or as one JSON array.
    ///
    /// Each bad record goes to `on_rejected`, and the good ones are stored all the same.
    pub fn import(
        &self,
        input: impl Read,
        on_rejected: impl FnMut(Rejected<Error>),
    ) -> Result<Imported> {
        let (waiting, (counts, lines, records)) =
            (BufWriter::new(tempfile::tempfile()?), Default::default());
        let mut import = Import { client: self, counts, on_rejected, lines, records, waiting };
        let read = Splitter::new(input).records(|piece, may_pause| import.push(piece, may_pause));
        import.flush().and(read)?;
        import.finish()
    }

    /// Writes the node's active records as JSON Lines in key order, from one view, and returns
    /// their number. The node must be on this machine.
    pub fn export(&self, output: impl Write) -> Result<u64> {
        let mut input = Splitter::new(self.download("/v3/dkvs/export")?);
        let (mut output, mut count, mut last) = (BufWriter::new(output), 0, Vec::new());
        while input.peek().map_err(Error::unreachable)?.is_some() {
            let record = self.next_record(input.line().map_err(Error::unreachable)?, &mut last)?;
            if !record.is_expired(self.now()) {
                output.write_all(&to_json(&record)?)?;
                output.write_all(b"\n")?;
                count += 1;
            }
        }
        output.flush()?;
        Ok(count)
    }

    /// Writes the node's snapshot. Its signatures and its count are checked here, and its
    /// lifetimes and roots by whoever imports it. The node must be on this machine.
    pub fn export_snapshot(&self, output: impl Write) -> Result<Checkpoint> {
        let mut input = Splitter::new(self.download("/v3/dkvs/snapshot")?);
        let (mut output, mut count, mut last) = (BufWriter::new(output), 0, Vec::new());
        enter(&mut input, b'{', "data")?;
        enter(&mut input, b'{', "checkpoint")?;
        let checkpoint: Checkpoint = value(&mut input)?;
        output.write_all(&[br#"{"checkpoint":"#, &to_json(&checkpoint)?[..]].concat())?;
        enter(&mut input, b',', "records")?;
        output.write_all(br#","records":["#)?;
        while count < checkpoint.active_record_count {
            expect(&mut input, if count == 0 { b'[' } else { b',' })?;
            let record = self.next_record(input.value().map_err(Error::unreachable)?, &mut last)?;
            output.write_all(if count == 0 { b"\n" } else { b",\n" })?;
            output.write_all(&to_json(&record)?)?;
            count += 1;
        }
        if count == 0 {
            expect(&mut input, b'[')?;
        }
        expect(&mut input, b']')?;
        enter(&mut input, b',', "created_at")?;
        writeln!(output, "\n],\"created_at\":{}}}", value::<u64>(&mut input)?)?;
        output.flush()?;
        Ok(checkpoint)
    }

    /// Has the node merge a snapshot of up to 64 MiB, all or nothing, and returns how many records
    /// changed. The node must be on this machine.
    pub fn import_snapshot(&self, mut input: impl Read) -> Result<u64> {
        #[derive(Deserialize)]
        struct Applied {
            applied: u64,
        }
        let body = SendBody::from_reader(&mut input);
        let reply = self.post("/v3/dkvs/snapshot", body, self.options.transfer_deadline)?;
        parse(&reply).map(|Applied { applied }| applied)
    }

    fn next_record(&self, piece: Piece, last_key: &mut Vec<u8>) -> Result<Record> {
        let record = piece.into_record().map_err(Error::untrusted)?;
        let before = mem::replace(last_key, record.key_bytes().into());
        self.check(&record, before < *last_key && !record.is_delete()).map(|()| record)
    }
}

impl<F: FnMut(Rejected<Error>)> Import<'_, F> {
    fn push(&mut self, piece: Piece, may_pause: bool) -> Result<()> {
        let line = piece.line;
        self.lines.push((line, piece.into_record().map(|it| self.records.push(it)).err()));
        if may_pause || self.lines.len() >= Batch::MAX_RECORDS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (lines, records) = (mem::take(&mut self.lines), mem::take(&mut self.records));
        let mut verdicts = self.client.send(&records)?.into_iter().zip(records);
        for (line, refusal) in lines {
            self.counts.read += 1;
            let error = match refusal.ok_or_else(|| verdicts.next().expect("each has a verdict")) {
                Ok(refusal) => refusal.into(),
                Err((Err(error), _)) => error,
                Err((Ok(Outcome::Pending), part)) => {
                    self.waiting.write_all(&to_json(&(part.key(), part.seq(), part.hash()))?)?;
                    continue;
                }
                Err((Ok(outcome), _)) => {
                    count(&mut self.counts, outcome);
                    continue;
                }
            };
            self.counts.rejected += 1;
            (self.on_rejected)(Rejected { line, position: self.counts.read, error });
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Imported> {
        let mut file = self.waiting.into_inner().map_err(io::Error::from)?;
        file.rewind()?;
        for part in serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter() {
            let (key, seq, hash): (String, u64, Hash) = part.map_err(io::Error::from)?;
            count(&mut self.counts, self.client.fate(&key, seq, hash)?);
        }
        Ok(self.counts)
    }
}

fn count(counts: &mut Imported, outcome: Outcome) {
    match outcome {
        Outcome::Stored => counts.stored += 1,
        Outcome::Unchanged => counts.unchanged += 1,
        Outcome::Pending => counts.pending += 1,
    }
}

/// Takes `opening`, and then an object's members up to the value of the one called `name`.
fn enter(input: &mut Splitter<impl Read>, opening: u8, name: &str) -> Result<()> {
    expect(input, opening)?;
    loop {
        let found: String = value(input)?;
        expect(input, b':')?;
        if found == name {
            return Ok(());
        }
        value::<serde::de::IgnoredAny>(input)?;
        expect(input, b',')?;
    }
}

fn expect(input: &mut Splitter<impl Read>, byte: u8) -> Result<()> {
    let is_next = input.eat(byte).map_err(Error::unreachable)?;
    if is_next {
        Ok(())
    } else {
        Err(Error::untrusted("it is no snapshot, or miscounts its records"))
    }
}

fn value<T: DeserializeOwned>(input: &mut Splitter<impl Read>) -> Result<T> {
    from_json(&input.value().map_err(Error::unreachable)?.text.map_err(Error::untrusted)?)
}
