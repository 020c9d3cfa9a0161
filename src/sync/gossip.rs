//! Taking records that a peer pushes: notifies, and the data that its inventory makes us ask for.

use std::{
    collections::{HashMap, hash_map::Entry},
    time::{Duration, Instant},
};

use super::{
    fault::{Fault, Offence},
    link::Link,
};
use crate::{
    record::{Event, Hash, Record},
    store::{Announce, Intake},
    wire::{InvItem, Message},
};

/// The records in one task: enough to share an inversion, few enough to spread over the cores.
pub(super) const BATCH_RECORDS: usize = 100;
const REQUEST_LIFETIME: Duration = Duration::from_secs(120);
/// Two full gets, which is half of what we ourselves queue for a peer.
const MAX_REQUESTS: usize = 2048;

#[derive(Debug, Default)]
pub(super) struct Gossip {
    batch: Vec<(Record, Event)>,
    /// The hash of each key that was asked for, and until when the answer is welcome.
    requests: HashMap<Hash, Instant>,
}

impl Gossip {
    pub fn handle_notify(&mut self, link: &mut Link, event: u8, data: &[u8]) -> Result<(), Fault> {
        if !listens_to(link) {
            return Ok(());
        }
        let record = Record::decode(data).ok();
        match record.and_then(|record| Some((Event::carrying(event, &record)?, record))) {
            Some((event, record)) => self.take(link, record, event),
            None => link.punish(Offence::BadNotify)?,
        }
        Ok(())
    }

    /// Returns whether more is missing than can be asked for, so that a sync is the better way.
    pub fn handle_inv(&mut self, link: &mut Link, items: Vec<InvItem>) -> Result<bool, Fault> {
        if !listens_to(link) {
            return Ok(false);
        }
        let (view, mut missing) = (link.replica.store.view()?, Vec::new());
        for InvItem { key, hash, .. } in items {
            if link.wants(&key) && view.offer(&key)?.is_none_or(|held| held.hash() != hash) {
                missing.push(key);
            }
        }
        let can_ask =
            !link.output.is_backlogged() && link.replica.buffers.has_room(link.is_known());
        let room = if can_ask { self.room(link) } else { 0 };
        let overflow = missing.split_off(room.min(missing.len()));
        self.ask(link, missing);
        Ok(!overflow.is_empty())
    }

    pub fn handle_data(
        &mut self,
        link: &mut Link,
        records: Vec<Record>,
        not_found: &[Hash],
    ) -> Result<(), Fault> {
        let mut unrequested = 0;
        for record in records {
            match self.requests.remove(&Hash::double(record.key_bytes())) {
                Some(until) if link.now < until => {
                    let event = Event::of_copy(&record);
                    self.take_requested(link, record, event);
                }
                _ => unrequested += 1,
            }
        }
        not_found.iter().for_each(|hash| _ = self.requests.remove(hash));
        if self.requests.is_empty() {
            self.requests.shrink_to_fit();
        }
        if unrequested > 0 { link.punish(Offence::Unrequested(unrequested)) } else { Ok(()) }
    }

    pub fn expects_data(&self) -> bool {
        !self.requests.is_empty()
    }

    /// How many more keys may be asked for.
    pub fn room(&mut self, link: &Link) -> usize {
        self.requests.retain(|_, until| link.now < *until);
        MAX_REQUESTS - self.requests.len()
    }

    /// Asks for at most [`room`](Self::room) keys, except those whose answer is awaited already.
    pub fn ask(&mut self, link: &mut Link, mut keys: Vec<Vec<u8>>) {
        let until = link.now + REQUEST_LIFETIME;
        keys.retain(|key| match self.requests.entry(Hash::double(key)) {
            Entry::Vacant(entry) => {
                entry.insert(until);
                true
            }
            Entry::Occupied(_) => false,
        });
        if !keys.is_empty() {
            link.send_large(&Message::Get { keys, hashes: Vec::new() });
        }
    }

    /// Sends the records taken so far on their way.
    pub fn flush(&mut self, link: &mut Link) {
        if self.batch.is_empty() {
            return;
        }
        let mut intake = Intake::new(link.source());
        for (record, event) in std::mem::take(&mut self.batch) {
            intake.push(record, Announce::As(event));
        }
        link.store(intake, 0);
    }

    fn take(&mut self, link: &mut Link, record: Record, event: Event) {
        if link.wants(record.key_bytes()) {
            self.take_requested(link, record, event);
        }
    }

    /// What we asked for is in scope, or else is a key of the outbox.
    fn take_requested(&mut self, link: &mut Link, record: Record, event: Event) {
        self.batch.push((record, event));
        if self.batch.len() == BATCH_RECORDS {
            self.flush(link);
        }
    }
}

fn listens_to(link: &Link) -> bool {
    link.is_ready && (link.replica.settings.role.stores_all() || link.is_proven)
}
