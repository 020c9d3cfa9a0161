//! Records in and out as JSON: imports, exports and snapshots.

mod backlog;
mod pipeline;
mod snapshot;
pub(super) mod split;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    mem,
};

use sealkv_backend::Durability;
use serde::Serialize;

use super::{Outcome, Source, Store, View, pending, rows::column};
use crate::{Error, Result, record::Record};
use {
    backlog::{Backlog, Waiting},
    pipeline::{Feed, Group},
    split::Splitter,
};

/// What became of an import's records. The last four add up to the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// Lines or array elements that were not blank.
    pub read: u64,
    /// Those that changed the store, though a later one may have replaced them.
    pub stored: u64,
    /// Those that the store had, or that lost their key.
    pub unchanged: u64,
    /// Parts of blobs that were still incomplete at the end.
    pub pending: u64,
    /// Those that were refused, or could not be taken just then.
    pub rejected: u64,
}

/// A record that an import did not take.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rejected<E = Error> {
    /// The line on which it starts, counted from 1.
    pub line: u64,
    /// Its place among the records of the input, counted from 1.
    pub position: u64,
    /// Why.
    pub error: E,
}

impl Store {
    /// Checks and stores records given as JSON Lines or as one JSON array, on all cores.
    ///
    /// The input is streamed, and may be in any order. Each bad record goes to `on_rejected`,
    /// and the good ones are stored all the same. All is durable when the call returns, and
    /// after a failure to read, so is all that came before it.
    pub fn import(
        &self,
        input: impl Read,
        on_rejected: impl FnMut(Rejected) + Send,
    ) -> Result<Imported> {
        let mut report = Report {
            store: self,
            counts: Imported::default(),
            on_rejected,
            waiting: None,
            backlog: Backlog::default(),
        };
        let read = |feed: &mut Feed| read_records(Splitter::new(input), feed);
        pipeline::run(self, Source::Import, read, |group| report.commit(group))?;
        self.0.transact(Durability::Synced, |writer| {
            writer.update_trees().and_then(|()| writer.fold())
        })?;
        report.finish()
    }
}

impl View {
    /// Writes the active records as JSON Lines in key order, and returns their number.
    pub fn export(&self, output: impl Write) -> Result<u64> {
        let (mut output, mut count) = (BufWriter::new(output), 0);
        for record in self.records(None) {
            serde_json::to_writer(&mut output, &record?).map_err(io::Error::from)?;
            output.write_all(b"\n")?;
            count += 1;
        }
        output.flush()?;
        Ok(count)
    }
}

fn read_records(input: Splitter<impl Read>, feed: &mut Feed) -> Result<()> {
    input.records(|piece, may_pause| {
        feed.push(piece)?;
        if may_pause { feed.flush() } else { Ok(()) }
    })
}

struct Report<'a, F> {
    store: &'a Store,
    counts: Imported,
    on_rejected: F,
    /// The parts that had to wait, one to a line, since only the end shows what became of them.
    waiting: Option<BufWriter<File>>,
    backlog: Backlog,
}

impl<F: FnMut(Rejected)> Report<'_, F> {
    fn commit(&mut self, Group { chunks, has_sequel }: Group) -> Result<()> {
        let (lines, mut intakes): (Vec<_>, Vec<_>) =
            chunks.into_iter().map(|chunk| (chunk.lines, chunk.intake)).unzip();
        let (store, is_long) = (self.store, has_sequel || !self.backlog.is_empty());
        let can_wait = |record: &Record| is_long && Backlog::takes(store, record);
        let withdrawn: Vec<_> =
            intakes.iter_mut().map(|intake| intake.withdraw(can_wait)).collect();
        store.finish(&mut intakes)?;
        let mut run = Vec::with_capacity(withdrawn.iter().flatten().flatten().count());
        let mut withdrawn = withdrawn.into_iter().flatten();
        let mut verdicts = intakes.into_iter().flat_map(|intake| intake.into_verdicts());
        for (line, refusal) in lines.into_iter().flatten() {
            self.counts.read += 1;
            let position = self.counts.read;
            let verdict = if let Some(refusal) = refusal {
                Err(Error::from(*refusal))
            } else if let Some(record) = withdrawn.next().flatten() {
                run.push(Waiting { record, line, position });
                continue;
            } else {
                match verdicts.next().expect("each record has a verdict") {
                    (part, Ok(Outcome::Pending)) => Ok(self.remember(&part)?),
                    (_, verdict) => verdict,
                }
            };
            self.count(verdict.map_err(|error| Rejected { line, position, error }));
        }
        self.backlog.add(store, run)?;
        if !has_sequel || self.backlog.is_full() {
            mem::take(&mut self.backlog).commit(store, |verdict| self.count(verdict))?;
        }
        Ok(())
    }

    fn count(&mut self, verdict: Result<Outcome, Rejected>) {
        match verdict {
            Ok(Outcome::Stored) => self.counts.stored += 1,
            Ok(Outcome::Unchanged) => self.counts.unchanged += 1,
            Ok(Outcome::Pending) => {}
            Err(rejected) => {
                self.counts.rejected += 1;
                (self.on_rejected)(rejected);
            }
        }
    }

    fn remember(&mut self, part: &Record) -> io::Result<Outcome> {
        let file = match &mut self.waiting {
            Some(file) => file,
            none => none.insert(BufWriter::new(tempfile::tempfile_in(self.store.0.scratch_dir())?)),
        };
        let row = hex::encode(pending::row_of(part).unwrap_or_default());
        writeln!(file, "{}", serde_json::json!([part.key(), part.hash(), row]))?;
        Ok(Outcome::Pending)
    }

    fn finish(mut self) -> Result<Imported> {
        let Some(file) = self.waiting else { return Ok(self.counts) };
        let mut file = file.into_inner().map_err(io::Error::from)?;
        file.rewind()?;
        let view = self.store.view()?;
        for line in BufReader::new(file).lines() {
            let (key, hash, row): (String, _, String) =
                serde_json::from_str(&line?).map_err(io::Error::from)?;
            if view.active(key.as_bytes())?.is_some_and(|record| record.hash() == hash) {
                self.counts.stored += 1;
            } else if view
                .rows
                .has(column::PENDING, &hex::decode(row).map_err(io::Error::other)?)?
            {
                self.counts.pending += 1;
            } else {
                self.counts.unchanged += 1;
            }
        }
        Ok(self.counts)
    }
}
