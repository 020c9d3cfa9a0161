//! Taking records that a peer pushes: notifies, and the data that its inventory makes us ask for.

use std::{
    collections::{HashMap, hash_map::Entry},
    time::{Duration, Instant},
};

use super::{
    fault::{Fault, Offence},
    gets,
    link::Link,
    supervisor::Memory,
};
use crate::{
    record::{Event, Hash, Record},
    store::{Announce, Intake},
    wire::{InvItem, Message},
};

/// How many records go into one task. Signatures are cheaper to check in a batch, but smaller
/// batches spread better over the cores.
pub(super) const BATCH_RECORDS: usize = 100;
pub(super) const REQUEST_LIFETIME: Duration = Duration::from_secs(120);
/// How many keys may be awaited at once. It is half of what a sealkv node queues for one peer, so
/// our gets are never dropped as too many.
const MAX_REQUESTS: usize = gets::MAX_WAITING / 2;

#[derive(Debug, Default)]
pub(super) struct Gossip {
    batch: Vec<(Record, Event)>,
    /// The hash of each key that was asked for, and until when the answer is welcome.
    requests: HashMap<Hash, Instant>,
    /// When the latest of those expires.
    requests_until: Option<Instant>,
    /// Set when the peer has pushed something that could not be taken then, but that a sync may.
    pub has_missed: bool,
}

impl Gossip {
    pub fn handle_notify(&mut self, link: &mut Link, event: u8, data: &[u8]) -> Result<(), Fault> {
        if !listens_to(link) {
            self.has_missed = true;
            return Ok(());
        }
        let record = Record::decode(data).ok();
        match record.and_then(|record| Some((Event::carrying(event, &record)?, record))) {
            Some((event, record)) => self.take(link, record, event)?,
            None => link.punish(Offence::BadNotify)?,
        }
        Ok(())
    }

    /// Asks for the listed records that we lack. Returns whether there were too many to ask for,
    /// in which case a sync should fetch them.
    pub fn handle_inv(&mut self, link: &mut Link, items: Vec<InvItem>) -> Result<bool, Fault> {
        if !listens_to(link) {
            self.has_missed = true;
            return Ok(false);
        }
        let view = link.replica.store.view()?;
        let mut missing = Vec::new();
        for InvItem { key, hash, .. } in items {
            if link.wants(&key)
                && view.active().for_peer(&key)?.is_none_or(|held| held.hash() != hash)
            {
                missing.push(key);
            }
        }
        let can_ask = !link.output.is_far_behind()
            && link.has_room(Memory::Buffers)
            && link.has_room(Memory::Backlog);
        let room = if can_ask { self.room(link) } else { 0 };
        let overflow = missing.split_off(room.min(missing.len()));
        self.ask(link, missing);
        Ok(!overflow.is_empty())
    }

    /// Stores the records that were asked for, except those that `is_news` rules out.
    pub fn handle_data(
        &mut self,
        link: &mut Link,
        records: Vec<Record>,
        not_found: &[Hash],
        mut is_news: impl FnMut(&Link, &Record) -> crate::Result<bool>,
    ) -> Result<(), Fault> {
        let mut unrequested = 0;
        for record in records {
            match self.requests.remove(&Hash::double(record.key_bytes())) {
                Some(until) if link.now < until => {
                    if is_news(link, &record)? {
                        let event = Event::of_copy(&record);
                        self.take_requested(link, record, event);
                    }
                }
                _ => unrequested += 1,
            }
        }
        for hash in not_found {
            self.requests.remove(hash);
        }
        if self.requests.is_empty() {
            self.requests.shrink_to_fit();
        }
        if unrequested > 0 {
            link.punish(Offence::Unrequested(unrequested))?;
        }
        Ok(())
    }

    /// Forgets the requests once none of them can be answered in time.
    pub fn poll(&mut self, link: &mut Link) {
        if self.expects_data() && self.requests_until.is_some_and(|until| link.is_past(until)) {
            self.requests = HashMap::new();
            self.has_missed = true;
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.requests.capacity() * size_of::<(Hash, Instant)>()
    }

    pub fn expects_data(&self) -> bool {
        !self.requests.is_empty()
    }

    pub fn awaits(&self, key: &[u8]) -> bool {
        self.requests.contains_key(&Hash::double(key))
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
            self.requests_until = Some(until);
            link.send_large(&Message::Get { keys, hashes: Vec::new() });
        }
    }

    /// Starts to store the records that were taken so far.
    pub fn flush(&mut self, link: &mut Link) {
        if self.batch.is_empty() {
            return;
        }
        let mut intake = Intake::new(link.intake_source());
        for (record, event) in std::mem::take(&mut self.batch) {
            intake.push(record, Announce::As(event));
        }
        link.store(intake, None);
    }

    fn take(&mut self, link: &mut Link, record: Record, event: Event) -> crate::Result<()> {
        // Outside the subscriptions we take only a delete or an expired revision, and only for a
        // key that we hold. Otherwise an own write there could never be removed.
        let covers_ours = || -> crate::Result<bool> {
            let view = link.replica.store.view()?;
            Ok(record.is_cover(view.now()) && view.active().get(record.key_bytes())?.is_some())
        };
        if link.wants(record.key_bytes()) || covers_ours()? {
            self.take_requested(link, record, event);
        }
        Ok(())
    }

    /// Skips the check of the scope, because we ask only for keys in scope or in the outbox.
    fn take_requested(&mut self, link: &mut Link, record: Record, event: Event) {
        self.batch.push((record, event));
        if self.batch.len() == BATCH_RECORDS {
            self.flush(link);
        }
    }
}

/// Whether pushed records are taken from this peer. An ordinary node takes them only from a
/// proven source.
fn listens_to(link: &Link) -> bool {
    link.is_served() && (link.replica.settings.role.stores_all() || link.is_proven)
}
