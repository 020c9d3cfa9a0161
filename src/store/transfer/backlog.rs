//! The checked records of a long import, waiting on disk to be written in key order.
//!
//! A group in random order dirties about a page for each record. Merged from sorted runs, many
//! groups visit each page once.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    iter,
};

use sealkv_backend::Durability;

use super::Rejected;
use crate::{
    Result,
    record::{
        MAX_KEY_BYTES, Record,
        codec::{Put, Reader},
    },
    store::{
        Announce, FeePolicy, Outcome, Source, Store,
        rows::Decoded,
        slot::{put_record, read_record},
        spill,
        staging::RECORDS_PER_SYNC,
        writer::Candidate,
    },
};

/// Each is an open file.
const MAX_RUNS: usize = 96;
const BYTES_PER_SYNC: u64 = 16 << 20;

/// A record, and its place in the input.
pub(super) struct Waiting {
    pub record: Record,
    pub line: u64,
    pub position: u64,
}

/// Unnamed files, each sorted by key. An earlier one holds earlier input.
#[derive(Default)]
pub(super) struct Backlog(Vec<BufReader<File>>);

impl Backlog {
    /// Whether `record` can wait: only if its fate does not depend on what other keys hold.
    pub fn takes(store: &Store, record: &Record) -> bool {
        matches!(store.fee_policy(), FeePolicy::Free)
            && store.0.database.backend.is_persistent()
            && record.key_bytes().starts_with(b"/personal/")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_RUNS
    }

    pub fn add(&mut self, store: &Store, mut run: Vec<Waiting>) -> io::Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        run.sort_unstable_by(|a, b| a.place().cmp(&b.place()));
        let file = tempfile::tempfile_in(store.0.scratch_dir())?;
        let (mut file, mut item) = (BufWriter::with_capacity(64 << 10, file), Vec::new());
        for waiting in run {
            item.clear();
            waiting.write(&mut item);
            file.write_all(&(item.len() as u32).to_le_bytes())?;
            file.write_all(&item)?;
        }
        let mut file = file.into_inner()?;
        file.rewind()?;
        self.0.push(BufReader::new(file));
        Ok(())
    }

    /// Stores all that waits, durably. The revisions of one key keep their order.
    pub fn commit(
        self,
        store: &Store,
        mut on_verdict: impl FnMut(Result<Outcome, Rejected>),
    ) -> Result<()> {
        let runs = self.0.into_iter().map(|mut run| {
            let mut item = Vec::new();
            iter::from_fn(move || read_next(&mut run, &mut item).transpose())
        });
        let mut merged = spill::merge(runs, |a, b| a.place() < b.place()).peekable();
        while merged.peek().is_some() {
            // The caller's code must not run during the writer's turn.
            let (mut outcomes, mut rejections, mut bytes) = (Vec::new(), Vec::new(), 0);
            store.0.transact(Durability::Synced, |writer| {
                for waiting in merged.by_ref().take(RECORDS_PER_SYNC as usize) {
                    let Waiting { ref record, line, position } = waiting?;
                    let (source, announce) = (Source::Import, Announce::Write);
                    match writer.apply(Candidate { record, capacity: None, source, announce }) {
                        Ok(outcome) => outcomes.push(outcome),
                        Err(error) if error.is_verdict() => {
                            rejections.push(Rejected { line, position, error });
                        }
                        Err(error) => return Err(error),
                    }
                    writer.step()?;
                    bytes += record.size();
                    if bytes >= BYTES_PER_SYNC {
                        break;
                    }
                }
                Ok(())
            })?;
            let rejections = rejections.into_iter().map(Err);
            outcomes.into_iter().map(Ok).chain(rejections).for_each(&mut on_verdict);
        }
        Ok(())
    }
}

impl Waiting {
    fn place(&self) -> (&[u8], u64) {
        (self.record.key_bytes(), self.position)
    }

    fn write(&self, item: &mut Vec<u8>) {
        item.put_u64(self.line).put_u64(self.position).put_varbytes(self.record.key_bytes());
        put_record(item, &self.record);
    }

    fn read(mut item: Reader<'_>) -> Decoded<Self> {
        let (line, position, key) = (item.u64()?, item.u64()?, item.varbytes(MAX_KEY_BYTES)?);
        Ok(Self { line, position, record: read_record(key, &mut item)? })
    }
}

fn read_next(run: &mut BufReader<File>, item: &mut Vec<u8>) -> io::Result<Option<Waiting>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; 4];
    run.read_exact(&mut length)?;
    item.resize(u32::from_le_bytes(length) as usize, 0);
    run.read_exact(item)?;
    Waiting::read(Reader(item)).map(Some).map_err(io::Error::other)
}
