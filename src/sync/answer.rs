//! Answering a peer's gets, one bounded message at a time.

use std::collections::{HashSet, VecDeque};

use super::{
    fault::{Fault, Offence},
    link::{Link, MESSAGE_BYTES, Report},
    pool::Lease,
};
use crate::{
    Result,
    record::Hash,
    wire::{MAX_LIST_ITEMS, MAX_PAGE_RECORDS, Message},
};

/// The keys and hashes that may wait for their answers: two of the largest gets.
const MAX_WAITING: usize = 4 * MAX_LIST_ITEMS;
/// What one of them takes in memory, besides its key.
const ITEM_BYTES: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Answers {
    gets: VecDeque<Get>,
    waiting: usize,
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
    _lease: Lease,
}

impl Answers {
    pub fn handle_get(
        &mut self,
        link: &mut Link,
        keys: Vec<Vec<u8>>,
        hashes: Vec<Hash>,
    ) -> Result<(), Fault> {
        let items = (keys.len() + hashes.len()).max(1);
        if !link.is_ready {
            return Ok(());
        } else if self.waiting + items > MAX_WAITING {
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
            _lease: link.replica.gets.take(bytes),
        });
        Ok(())
    }

    pub fn handle_keys(&mut self, keys: Vec<(Hash, Option<Vec<u8>>)>) {
        let Some(get) = self.gets.front_mut() else { return };
        get.hashes = Some(Vec::new());
        for (hash, key) in keys {
            match key {
                Some(key) => get.wanted.push_back((key, Some(hash))),
                None => get.not_found.push(hash),
            }
        }
    }

    pub fn poll(&mut self, link: &mut Link) -> Result<()> {
        let Some(get) = self.gets.front_mut() else { return Ok(()) };
        if let Some(hashes) = get.hashes.take_if(|hashes| !hashes.is_empty()) {
            // The hash index has a tail that must be scanned.
            link.spawn(move |replica| {
                let found = replica.store.view().and_then(|view| view.keys_by_hash(&hashes));
                let with_keys = |found: std::collections::BTreeMap<_, Vec<u8>>| {
                    hashes.iter().map(|hash| (*hash, found.get(hash).cloned())).collect()
                };
                Report::Keys(found.map(with_keys))
            });
        }
        if get.hashes.is_some() && link.can_send_large() {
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
    /// Returns whether that was the last message.
    fn send_some(&mut self, link: &mut Link) -> Result<bool> {
        let (view, mut records, mut bytes) = (link.replica.store.view()?, Vec::new(), 0);
        while records.len() < MAX_PAGE_RECORDS
            && bytes < MESSAGE_BYTES
            && let Some((key, hash)) = self.wanted.pop_front()
        {
            match view.offer(&key)?.filter(|record| hash.is_none_or(|hash| hash == record.hash())) {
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
