//! The part of the history that is on disk: a sled tree from stored keys to their old versions.

use std::{collections::BTreeSet, ops::Bound};

use sealkv_backend::{KeyRange, Result};
use sled::{IVec, Tree};

use crate::{
    error::convert,
    pins::Pins,
    version::{self, Candidate, Commit, OldVersion},
};

pub(crate) struct Spill {
    tree: Tree,
    /// The snapshots that need a spilled version. Other snapshots skip this tree.
    readers: BTreeSet<Commit>,
    /// Whether one of `readers` was dropped since the last sweep began.
    is_sweep_due: bool,
    /// Where the sweep in progress will continue. A sweep removes the versions that nobody needs.
    sweep_from: Option<Bound<IVec>>,
}

impl Spill {
    pub(crate) fn open(database: &sled::Db) -> Result<Self> {
        let tree = database.open_tree("history").map_err(convert)?;
        // Snapshots do not survive a close, so nobody needs what was spilled before this open.
        tree.clear().map_err(convert)?;
        Ok(Self { tree, readers: BTreeSet::new(), is_sweep_due: false, sweep_from: None })
    }

    /// Stores those of the versions that a snapshot needs.
    pub(crate) fn add(
        &mut self,
        key: &[u8],
        mut versions: Vec<OldVersion>,
        pins: &Pins,
    ) -> Result<()> {
        versions.retain(|old| pins.any_within(&old.lifetime));
        if versions.is_empty() {
            return Ok(());
        }
        self.readers.extend(versions.iter().flat_map(|old| pins.within(old.lifetime.clone())));
        versions.extend(self.versions(key)?);
        self.keep_needed(key, versions, pins)
    }

    pub(crate) fn get(&self, key: &[u8], at: Commit) -> Result<Option<IVec>> {
        if !self.readers.contains(&at) {
            return Ok(None);
        }
        Ok(version::visible(&self.versions(key)?, at))
    }

    pub(crate) fn range(
        &self,
        range: &KeyRange,
        at: Commit,
    ) -> impl DoubleEndedIterator<Item = Result<Candidate>> {
        let entries =
            self.readers.contains(&at).then(|| self.tree.range::<&[u8], _>(range.bounds()));
        entries.into_iter().flatten().map(move |entry| {
            let (key, stored) = entry.map_err(convert)?;
            Ok((key, version::visible(&version::decode_old(&stored)?, at)))
        })
    }

    /// Drops unneeded versions from up to `max_keys` keys, and says whether work is left.
    pub(crate) fn sweep(&mut self, pins: &Pins, max_keys: usize) -> Result<bool> {
        let readers_before = self.readers.len();
        self.readers.retain(|&at| pins.contains(at));
        self.is_sweep_due |= self.readers.len() < readers_before;
        // A sweep is never restarted midway, or the last keys might never be reached.
        if self.sweep_from.is_none() && self.is_sweep_due {
            self.is_sweep_due = false;
            self.sweep_from = Some(Bound::Unbounded);
        }
        let Some(start) = self.sweep_from.take() else { return Ok(false) };
        for (count, entry) in self.tree.range((start, Bound::Unbounded)).enumerate() {
            let (key, stored) = entry.map_err(convert)?;
            if count == max_keys {
                self.sweep_from = Some(Bound::Included(key));
                return Ok(true);
            }
            self.keep_needed(&key, version::decode_old(&stored)?, pins)?;
        }
        Ok(self.is_sweep_due)
    }

    fn versions(&self, key: &[u8]) -> Result<Vec<OldVersion>> {
        version::decode_old(&self.tree.get(key).map_err(convert)?.unwrap_or_default())
    }

    /// Stores under `key` just those of the versions that a snapshot needs. This costs no write if
    /// nothing changes, since sled does not log a value that the key holds already.
    fn keep_needed(&self, key: &[u8], mut versions: Vec<OldVersion>, pins: &Pins) -> Result<()> {
        versions.retain(|old| pins.any_within(&old.lifetime));
        if versions.is_empty() {
            self.tree.remove(key).map_err(convert)?;
        } else {
            self.tree.insert(key, version::encode_old(&versions)).map_err(convert)?;
        }
        Ok(())
    }

    #[cfg(test)]
    pub(crate) fn key_count(&self) -> usize {
        self.tree.len()
    }
}
