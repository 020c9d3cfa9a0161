//! The old values that live snapshots still need: in memory up to a cap, and then on disk.

use std::collections::BTreeMap;

use sealkv_backend::{KeyRange, Result};
use sled::IVec;

use crate::{
    pins::Pins,
    spill::Spill,
    version::{self, Candidate, Commit, OldVersion},
};

/// What the map and the allocator spend on one version, besides its key and value.
const VERSION_OVERHEAD_BYTES: usize = 256;

pub(crate) struct History {
    in_memory: BTreeMap<IVec, Vec<OldVersion>>,
    memory_bytes: usize,
    memory_cap_bytes: usize,
    /// The oldest snapshot at the time of the last pruning.
    pruned_for: Option<Commit>,
    pub(crate) spill: Spill,
}

impl History {
    pub(crate) fn new(spill: Spill, memory_cap_bytes: usize) -> Self {
        Self {
            in_memory: BTreeMap::new(),
            memory_bytes: 0,
            memory_cap_bytes,
            pruned_for: None,
            spill,
        }
    }

    /// Keeps `old` if a snapshot needs it. Only as much is spilled as exceeds the cap, so that no
    /// single commit has to write out the whole history.
    pub(crate) fn record(&mut self, key: &IVec, old: OldVersion, pins: &Pins) -> Result<()> {
        if !pins.any_within(&old.lifetime) {
            return Ok(());
        }
        self.memory_bytes += cost(key, &old);
        self.in_memory.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1)).push(old);
        while self.memory_bytes > self.memory_cap_bytes
            && let Some((key, versions)) = self.in_memory.pop_first()
        {
            self.memory_bytes -= versions.iter().map(|old| cost(&key, old)).sum::<usize>();
            self.spill.add(&key, versions, pins)?;
        }
        Ok(())
    }

    pub(crate) fn get(&self, key: &[u8], at: Commit) -> Result<Option<IVec>> {
        match self.in_memory.get(key).and_then(|versions| version::visible(versions, at)) {
            Some(value) => Ok(Some(value)),
            None => self.spill.get(key, at),
        }
    }

    pub(crate) fn range_in_memory(
        &self,
        range: &KeyRange,
        at: Commit,
    ) -> impl DoubleEndedIterator<Item = Result<Candidate>> {
        let entries = self.in_memory.range::<[u8], _>(range.bounds());
        entries.map(move |(key, versions)| Ok((key.clone(), version::visible(versions, at))))
    }

    /// Frees the versions in memory that no snapshot needs, if the oldest snapshot has changed.
    ///
    /// Brief snapshots come and go too often to walk the map for each. The versions that were kept
    /// for them are freed when the cap is reached.
    pub(crate) fn prune(&mut self, pins: &Pins) {
        if self.pruned_for == pins.oldest() {
            return;
        }
        self.pruned_for = pins.oldest();
        self.in_memory.retain(|key, versions| {
            for old in versions.extract_if(.., |old| !pins.any_within(&old.lifetime)) {
                self.memory_bytes -= cost(key, &old);
            }
            !versions.is_empty()
        });
    }

    #[cfg(test)]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }
}

fn cost(key: &[u8], old: &OldVersion) -> usize {
    VERSION_OVERHEAD_BYTES + key.len() + old.value.len()
}
