//! Answering a peer's gets, one bounded message at a time.

use std::collections::{HashSet, VecDeque};

use super::{
    fault::{Fault, Offence},
    link::Link,
    output::MESSAGE_BYTES,
    supervisor::{Memory, Reservation},
    task::Reports,
};
use crate::{
    Result,
    record::Hash,
    wire::{MAX_LIST_ITEMS, MAX_PAGE_RECORDS, Message},
};

/// How many keys and hashes may wait for their answers: as many as two of the largest gets hold.
pub(super) const MAX_WAITING: usize = 4 * MAX_LIST_ITEMS;
/// What one waiting key or hash takes in memory, besides its key.
const ITEM_BYTES: usize = 128;

/// Record hashes, each with the key of its record if the store has one.
type FoundKeys = Vec<(Hash, Option<Vec<u8>>)>;

/// The gets that are not fully answered yet, oldest first.
#[derive(Debug, Default)]
pub(super) struct Gets {
    gets: VecDeque<Get>,
    /// The number of keys and hashes in all of `gets`.
    waiting: usize,
    look_ups: Reports<Result<FoundKeys>>,
}

#[derive(Debug)]
struct Get {
    /// Keys, each with the record hash that it was found by, if any.
    wanted: VecDeque<(Vec<u8>, Option<Hash>)>,
    /// Hashes whose keys are not known yet. `None` while they are being looked up.
    hashes: Option<Vec<Hash>>,
    not_found: Vec<Hash>,
    sent: HashSet<Hash>,
    items: usize,
    /// How many batches of records the peer had pushed before it asked. They are stored first, so
    /// that the answer tells whether they were taken.
    pushed_batches: u64,
    _memory: Reservation,
}

impl Gets {
    pub fn handle_get(
        &mut self,
        link: &mut Link,
        keys: Vec<Vec<u8>>,
        hashes: Vec<Hash>,
    ) -> Result<(), Fault> {
        let items = (keys.len() + hashes.len()).max(1);
        if !link.is_served() {
            return Ok(());
        }
        if self.waiting + items > MAX_WAITING {
            return link.punish(Offence::TooManyGets);
        }
        self.waiting += items;
        let bytes = items * ITEM_BYTES + keys.iter().map(Vec::len).sum::<usize>();
        self.gets.push_back(Get {
            wanted: keys.into_iter().map(|key| (key, None)).collect(),
            hashes: Some(hashes),
            not_found: Vec::new(),
            sent: HashSet::new(),
            items,
            pushed_batches: link.batches,
            _memory: link.supervisor.reserve(Memory::Gets, bytes),
        });
        Ok(())
    }

    /// Takes the result of looking up the first get's hashes, if it has come.
    pub fn handle_reports(&mut self) -> Result<()> {
        let Some(keys) = self.look_ups.pop().transpose()? else { return Ok(()) };
        let Some(get) = self.gets.front_mut() else { return Ok(()) };
        get.hashes = Some(Vec::new());
        for (hash, key) in keys {
            match key {
                Some(key) => get.wanted.push_back((key, Some(hash))),
                None => get.not_found.push(hash),
            }
        }
        Ok(())
    }

    pub fn poll(&mut self, link: &mut Link) -> Result<()> {
        let Some(get) = self.gets.front_mut() else { return Ok(()) };
        if let Some(hashes) = get.hashes.take_if(|hashes| !hashes.is_empty()) {
            // The newest hashes are not indexed yet, so finding them takes a scan.
            link.spawn(&self.look_ups, move |replica| {
                let found = replica.store.view()?.keys_by_hash(&hashes)?;
                Ok(hashes.iter().map(|hash| (*hash, found.get(hash).cloned())).collect())
            });
        }
        if get.hashes.is_some() && link.has_stored(get.pushed_batches) && link.can_send_large() {
            if get.send_some(link)? {
                self.waiting -= get.items;
                self.gets.pop_front();
            }
            link.wake_at(link.now);
        }
        Ok(())
    }
}

impl Get {
    /// Sends one data message, and returns whether that completes the answer.
    fn send_some(&mut self, link: &mut Link) -> Result<bool> {
        let view = link.replica.store.view()?;
        let reached = link.moment_for_both();
        let mut records = Vec::new();
        let mut bytes = 0;
        while records.len() < MAX_PAGE_RECORDS
            && bytes < MESSAGE_BYTES
            && let Some((key, hash)) = self.wanted.pop_front()
        {
            match view
                .active()
                .answer_for(&key, reached)?
                .filter(|record| hash.is_none_or(|hash| hash == record.hash()))
            {
                Some(record) if self.sent.insert(record.hash()) => {
                    bytes += record.as_bytes().len();
                    records.push(record);
                }
                Some(_) => {}
                None => self.not_found.push(hash.unwrap_or_else(|| Hash::double(&key))),
            }
        }
        let mut not_found = Vec::new();
        if self.wanted.is_empty() {
            let mut seen = HashSet::new();
            self.not_found.retain(|hash| seen.insert(*hash));
            not_found.extend(self.not_found.drain(..self.not_found.len().min(MAX_LIST_ITEMS)));
        }
        link.send_large(&Message::Data { records, not_found });
        Ok(self.wanted.is_empty() && self.not_found.is_empty())
    }
}
