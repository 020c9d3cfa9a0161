//! Imports, exports and snapshots, all streamed. Their formats are the store's.

use std::{
    env,
    io::{self, Read, Write},
    iter, mem,
};

use itertools::Itertools;
use serde::Deserialize;
use ureq::SendBody;

use super::{Client, Error, Result, connection::parse, read::check_asked_for};
use crate::{
    Record,
    db::Sorter,
    record::Refusal,
    store::{
        Batch, Checkpoint, Imported, Rejected,
        bulk::{
            lines,
            report::ImportReport,
            snapshot::{self, SnapshotPart, SnapshotWriter},
            split::{Piece, Splitter},
        },
    },
    verify::VERIFY_RUN,
};

/// The memory for remembering an import's pending parts. More of them go to a temporary file.
const PENDING_PARTS_BYTES: usize = 1 << 20;

/// An import that is under way.
struct RemoteImport<'a, F> {
    client: &'a Client,
    report: ImportReport<F>,
    /// The line number of each piece of input that is not sent yet. A piece that cannot be read as
    /// a record has its refusal here, and is not among `records`.
    lines: Vec<(u64, Option<Refusal>)>,
    records: Vec<Record>,
}

/// A node's records as they arrive. They must be in key order, and are verified in runs.
struct IncomingRecords<'a> {
    client: &'a Client,
    last_key: Vec<u8>,
    unverified: Vec<Record>,
}

/// Why reading a node's snapshot stopped. The reader's own errors are the node's fault, and this
/// keeps them apart from those of the caller's output.
struct SnapshotFailure(Error);

impl Client {
    /// Has the node check and store records given as JSON Lines or as one JSON array.
    ///
    /// Each bad record goes to `on_rejected`, and the good ones are stored all the same.
    pub fn import(
        &self,
        input: impl Read,
        on_rejected: impl FnMut(Rejected<Error>),
    ) -> Result<Imported> {
        let report =
            ImportReport::new(on_rejected, Sorter::new(PENDING_PARTS_BYTES, env::temp_dir()));
        let mut import =
            RemoteImport { client: self, report, lines: Vec::new(), records: Vec::new() };
        let read = Splitter::new(input).records(|piece, may_pause| import.push(piece, may_pause));
        // What was read before a failure is still sent.
        import.send()?;
        read?;
        import.report.finish(|part| self.outcome_of_part(part))
    }

    /// Writes the node's active records as JSON Lines in key order, from one view, and returns
    /// their number. The node must be on this machine.
    pub fn export(&self, output: impl Write) -> Result<u64> {
        let mut input = Splitter::new(self.download("/v3/dkvs/export")?);
        let mut incoming = IncomingRecords::new(self);
        let mut next_run = || {
            while !incoming.is_full() && input.peek().map_err(Error::unreachable)?.is_some() {
                incoming.push(input.line().map_err(Error::unreachable)?)?;
            }
            incoming.take_verified().map(|run| (!run.is_empty()).then_some(run))
        };
        let records = iter::from_fn(|| next_run().transpose()).flatten_ok();
        lines::write(records.filter_ok(|record| !record.is_expired(self.now())), output)
    }

    /// Writes the node's snapshot. Its signatures and its count are checked here, and its
    /// lifetimes and roots by whoever imports it. The node must be on this machine.
    pub fn export_snapshot(&self, output: impl Write) -> Result<Checkpoint> {
        let malformed = || Error::untrusted("it is no snapshot, or miscounts its records");
        let mut output = Some(output);
        let mut writer = None;
        let mut records_left = 0;
        let mut incoming = IncomingRecords::new(self);
        let mut created_at = None;
        let mut copy = |part: SnapshotPart<'_>| -> Result<()> {
            match part {
                SnapshotPart::Checkpoint(checkpoint) => {
                    let output = output.take().ok_or_else(malformed)?;
                    writer = Some(SnapshotWriter::begin(output, checkpoint)?);
                    records_left = checkpoint.active_record_count;
                }
                SnapshotPart::Record(piece) => {
                    records_left = records_left.checked_sub(1).ok_or_else(malformed)?;
                    incoming.push(piece)?;
                    if incoming.is_full() || records_left == 0 {
                        for record in incoming.take_verified()? {
                            writer.as_mut().ok_or_else(malformed)?.push(&record)?;
                        }
                    }
                }
                SnapshotPart::CreatedAt(time) => created_at = Some(time),
            }
            Ok(())
        };
        let input = self.download("/v3/dkvs/snapshot")?;
        let checkpoint = snapshot::read(input, |part| copy(part).map_err(SnapshotFailure))
            .map_err(|SnapshotFailure(error)| error)?;
        let (Some(writer), Some(created_at), 0) = (writer, created_at, records_left) else {
            return Err(malformed());
        };
        writer.finish(created_at)?;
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
}

impl<'a> IncomingRecords<'a> {
    fn new(client: &'a Client) -> Self {
        Self { client, last_key: Vec::new(), unverified: Vec::new() }
    }

    fn push(&mut self, piece: Piece) -> Result<()> {
        let record = piece.into_record().map_err(Error::untrusted)?;
        check_asked_for(&record, &self.last_key[..] < record.key_bytes() && !record.is_delete())?;
        self.last_key = record.key_bytes().into();
        self.unverified.push(record);
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.unverified.len() >= VERIFY_RUN
    }

    fn take_verified(&mut self) -> Result<Vec<Record>> {
        self.client.verify(mem::take(&mut self.unverified))
    }
}

impl<F: FnMut(Rejected<Error>)> RemoteImport<'_, F> {
    fn push(&mut self, piece: Piece, may_pause: bool) -> Result<()> {
        let line = piece.line;
        match piece.into_record() {
            Ok(record) => {
                self.records.push(record);
                self.lines.push((line, None));
            }
            Err(refusal) => self.lines.push((line, Some(refusal))),
        }
        if may_pause || self.lines.len() >= Batch::MAX_RECORDS { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        let lines = mem::take(&mut self.lines);
        let records = mem::take(&mut self.records);
        let mut verdicts = records.iter().zip(self.client.send(&records)?);
        for (line, refusal) in lines {
            let place = self.report.next_place(line);
            if let Some(refusal) = refusal {
                self.report.count(place, Err(refusal.into()));
            } else {
                let (record, verdict) = verdicts.next().expect("each record has a verdict");
                self.report.count_record(place, record, verdict)?;
            }
        }
        Ok(())
    }
}

impl From<io::Error> for SnapshotFailure {
    fn from(cause: io::Error) -> Self {
        Self(Error::unreachable(cause))
    }
}

impl From<Refusal> for SnapshotFailure {
    fn from(refusal: Refusal) -> Self {
        Self(Error::untrusted(refusal))
    }
}
