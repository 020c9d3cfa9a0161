//! Choosing what to offer and to ask for in one poll.

use std::{
    collections::{HashMap, VecDeque},
    time::Instant,
};

use super::question::{Chunks, Question};
use crate::{
    Result,
    record::Hash,
    store::{Errand, View, schema::slot::Slot},
    sync::{
        gossip::{Gossip, REQUEST_LIFETIME},
        link::Link,
        state::outbox,
    },
};

/// The most keys that are asked for in one poll, so that other connections get their turns.
pub(super) const KEYS_PER_POLL: usize = 512;

/// One walk through the outbox.
#[derive(Debug, Default)]
pub(super) struct Pass {
    pub round: u64,
    /// The last key that has been dealt with.
    pub last_key: Vec<u8>,
    /// The blob that is being offered: the chunks that are left, and the question that follows.
    pub blob: Option<(Chunks, Question)>,
    pub is_at_end: bool,
    /// Once all answers are in: how many batches of the source's records, and how many tasks that
    /// settle answers, must finish before the pass is over.
    pub awaited_work: Option<(u64, u64)>,
    pub taken: u64,
    pub not_taken: u64,
    /// Whether an answer has led to a new errand.
    pub needs_another: bool,
}

/// The keys that one poll asks for.
pub(super) struct Asking<'a> {
    pub room: usize,
    pub keys: Vec<Vec<u8>>,
    /// How many errands were passed over.
    pub skipped: usize,
    pub questions: &'a mut HashMap<Hash, Question>,
    pub gossip: &'a Gossip,
    pub view: &'a View,
}

impl Asking<'_> {
    fn has_room(&self) -> bool {
        self.keys.len() < self.room && self.skipped < KEYS_PER_POLL
    }

    /// Whether the answer to an earlier question about `key` is still to come. It would be taken
    /// for the answer to a new one.
    fn is_awaited(&self, key: &[u8], now: Instant) -> bool {
        let earlier = self.questions.get(&Hash::double(key));
        earlier.is_some_and(|question| now < question.until) || self.gossip.awaits(key)
    }

    fn add(&mut self, question: Question) {
        self.keys.push(question.key.clone());
        self.questions.insert(Hash::double(&question.key), question);
    }

    pub fn fetch_chunks(&mut self, blobs: &mut VecDeque<Chunks>) {
        while self.has_room()
            && let Some(chunks) = blobs.front_mut()
        {
            match chunks.next() {
                Some(key) => self.keys.push(key.into_bytes()),
                None => drop(blobs.pop_front()),
            }
        }
    }

    pub fn ask_about_announced(&mut self, link: &Link, keys: &mut VecDeque<Vec<u8>>) -> Result<()> {
        let rows = self.view.active().rows;
        while self.has_room()
            && let Some(key) = keys.pop_front()
        {
            if self.is_awaited(&key, link.now) {
                // A key that is written again and again waits only once.
                keys.retain(|other| *other != key);
                keys.push_front(key);
                break;
            }
            if outbox::errand(rows, &key)? == Some(Errand::Confirm) {
                let slot = Slot::get(rows, &key)?;
                self.add(Question::new(key, Errand::Confirm, &slot, false, link.now));
            }
        }
        Ok(())
    }

    /// Goes on with the pass.
    pub fn walk(&mut self, link: &mut Link, pass: &mut Pass) -> Result<()> {
        let active = self.view.active();
        let mut errands = outbox::errands_after(active.rows, &pass.last_key);
        while self.has_room() && link.output.has_room() {
            if let Some((mut chunks, question)) = pass.blob.take() {
                match chunks.next() {
                    Some(key) => {
                        active.get(key.as_bytes())?.inspect(|chunk| link.notify(chunk));
                        pass.blob = Some((chunks, question));
                    }
                    None if self.is_awaited(&question.key, link.now) => {}
                    None => self.add(Question { until: link.now + REQUEST_LIFETIME, ..question }),
                }
                continue;
            }
            let Some((key, errand)) = errands.next().transpose()? else {
                pass.is_at_end = true;
                break;
            };
            if self.is_awaited(&key, link.now) {
                break;
            }
            pass.last_key.clone_from(&key);
            let slot = Slot::get(active.rows, &key)?;
            let record = slot.unlapsed().filter(|record| active.shows(&record.fields()));
            // A record that our clock or policy hides cannot be offered now, and keeps its errand.
            if record.is_none() && slot.unlapsed().is_some() {
                self.skipped += 1;
                continue;
            }
            let question = Question::new(key, errand, &slot, true, link.now);
            if errand == Errand::Recheck {
                // An answer holds one record or delete, and does not show whether the source has
                // lost another delete or an expired revision beside that. So those are all sent.
                active.covers(&question.key)?.iter().for_each(|cover| link.notify(cover));
            } else if errand != Errand::Ask {
                for offered in active.covers(&question.key)?.iter().chain(record) {
                    link.notify(offered);
                }
                if let Some(chunks) = record.and_then(Chunks::of) {
                    pass.blob = Some((chunks, question));
                    continue;
                }
            }
            self.add(question);
        }
        Ok(())
    }
}
