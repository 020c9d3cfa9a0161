//! The current values and their history, read as of any commit that a snapshot has pinned.

#[cfg(test)]
mod tests;

use sealkv_backend::{Batch, Direction, Error, KeyRange, Result};
use sled::{IVec, Tree};

use crate::{
    digest::Digest,
    error::convert,
    history::History,
    keys,
    pins::Pins,
    spill::Spill,
    version::{self, Candidate, Commit, OldVersion},
};

/// Each commit sweeps as many spilled keys as it wrote, plus this many, so sweeping keeps ahead.
const MIN_SWEPT_KEYS: usize = 128;

type Candidates<'a> = Box<dyn Iterator<Item = Result<Candidate>> + 'a>;

pub(crate) struct VersionedTree {
    current: Tree,
    history: History,
    last_commit: Commit,
    digest: Digest,
}

impl VersionedTree {
    pub(crate) fn open(database: &sled::Db, history_cap_bytes: usize) -> Result<Self> {
        let current = Tree::clone(database);
        let (last_commit, digest) = match current.get(keys::LAST_COMMIT).map_err(convert)? {
            Some(stored) => {
                let (commit, digest) = version::decode_current(&stored)?;
                (commit, Digest::decode(&digest)?)
            }
            None => Default::default(),
        };
        let history = History::new(Spill::open(database)?, history_cap_bytes);
        Ok(Self { current, history, last_commit, digest })
    }

    /// Reads every row, and compares their digest with the one that the last commit stored.
    pub(crate) fn verify(&self) -> Result<()> {
        if Digest::of(&self.current)? == self.digest {
            return Ok(());
        }
        Err(Error::Corrupt("a part of its log is lost".into()))
    }

    /// Has sled write out its log. `Files::sync` must follow before that is durable.
    pub(crate) fn flush(&self) -> Result<()> {
        self.current.flush().map_err(convert)?;
        Ok(())
    }

    pub(crate) fn last_commit(&self) -> Commit {
        self.last_commit
    }

    pub(crate) fn apply(&mut self, batch: Batch, pins: &Pins) -> Result<()> {
        // Pruning first also tells the history which snapshots the new versions are kept for.
        self.prune(pins);
        let write_count = if batch.is_empty() { 0 } else { self.write(batch, pins)? };
        self.free_history(pins, write_count)?;
        Ok(())
    }

    /// Frees a bounded amount of unneeded history, and says whether more is left.
    pub(crate) fn free_history(&mut self, pins: &Pins, extra_keys: usize) -> Result<bool> {
        self.prune(pins);
        self.history.spill.sweep(pins, MIN_SWEPT_KEYS + extra_keys)
    }

    /// Frees unneeded history in memory, without any I/O.
    pub(crate) fn prune(&mut self, pins: &Pins) {
        self.history.prune(pins);
    }

    pub(crate) fn get(&self, key: &[u8], at: Commit) -> Result<Option<IVec>> {
        if let Some(stored) = self.current.get(key).map_err(convert)?
            && let Some(value) = visible_current(&stored, at)?
        {
            return Ok(Some(value));
        }
        self.history.get(key, at)
    }

    /// Yields the keys in `range`, with their values as of the commit `at`.
    ///
    /// Keys that `at` does not see are yielded too, without a value. So the caller can pause in a
    /// long run of them, and need not keep writers waiting.
    pub(crate) fn scan<'a>(
        &'a self,
        range: &'a KeyRange,
        direction: Direction,
        at: Commit,
    ) -> impl Iterator<Item = Result<Candidate>> + 'a {
        let current = self.current.range::<&[u8], _>(range.bounds()).map(move |entry| {
            let (key, stored) = entry.map_err(convert)?;
            Ok((key, visible_current(&stored, at)?))
        });
        let mut sources = vec![directed(current, direction)];
        if at < self.last_commit {
            sources.push(directed(self.history.range_in_memory(range, at), direction));
            sources.push(directed(self.history.spill.range(range, at), direction));
        }
        merge(sources, direction)
    }

    /// Makes the batch the next commit, and returns how many keys it wrote.
    fn write(&mut self, batch: Batch, pins: &Pins) -> Result<usize> {
        let commit = self.last_commit.checked_add(1);
        let commit =
            commit.ok_or_else(|| Error::Corrupt("the commit number is too large".into()))?;
        let mut stored = sled::Batch::default();
        let mut write_count = 0;
        for (column, writes) in batch.into_columns() {
            for (key, value) in writes {
                let key = IVec::from(keys::encode(&column, &key));
                self.retire_current(&key, commit, pins)?;
                match value {
                    Some(value) => {
                        let value = version::encode_current(commit, &value);
                        self.digest.add(&key, &value);
                        stored.insert(key, value);
                    }
                    None => stored.remove(key),
                }
                write_count += 1;
            }
        }
        stored.insert(keys::LAST_COMMIT, version::encode_current(commit, &self.digest.encode()));
        self.current.apply_batch(stored).map_err(convert)?;
        self.last_commit = commit;
        Ok(write_count)
    }

    /// Takes the current value of `key` out of the digest, and moves it to the history if a
    /// snapshot sees it.
    fn retire_current(&mut self, key: &IVec, replaced: Commit, pins: &Pins) -> Result<()> {
        let Some(stored) = self.current.get(key).map_err(convert)? else { return Ok(()) };
        self.digest.remove(key, &stored);
        if pins.is_empty() {
            return Ok(());
        }
        let (written, value) = version::decode_current(&stored)?;
        self.history.record(key, OldVersion { lifetime: written..replaced, value }, pins)
    }
}

fn visible_current(stored: &IVec, at: Commit) -> Result<Option<IVec>> {
    let (written, value) = version::decode_current(stored)?;
    Ok((written <= at).then_some(value))
}

fn directed<'a>(
    candidates: impl DoubleEndedIterator<Item = Result<Candidate>> + 'a,
    direction: Direction,
) -> Candidates<'a> {
    match direction {
        Direction::Forward => Box::new(candidates),
        Direction::Backward => Box::new(candidates.rev()),
    }
}

/// Merges sorted sources. Lifetimes do not overlap, so at most one has a value for any key.
fn merge(
    sources: Vec<Candidates<'_>>,
    direction: Direction,
) -> impl Iterator<Item = Result<Candidate>> {
    let mut sources = Vec::from_iter(sources.into_iter().map(|source| source.fuse().peekable()));
    std::iter::from_fn(move || {
        if let Some(failure) = sources.iter_mut().find_map(|source| source.next_if(Result::is_err))
        {
            return Some(failure);
        }
        let heads = sources.iter_mut().filter_map(|source| match source.peek() {
            Some(Ok((key, _))) => Some(key),
            _ => None,
        });
        let key = match direction {
            Direction::Forward => heads.min()?.clone(),
            Direction::Backward => heads.max()?.clone(),
        };
        let mut value = None;
        for source in &mut sources {
            let has_key = |head: &Result<Candidate>| head.as_ref().is_ok_and(|head| head.0 == key);
            if let Some(Ok((_, seen))) = source.next_if(has_key) {
                value = value.or(seen);
            }
        }
        Some(Ok((key, value)))
    })
}
