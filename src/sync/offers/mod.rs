//! Running the outbox's errands with a source.
//!
//! A record is offered as a notify, and its key is then asked for. The source answers only once it
//! has judged the notify, so the answer tells whether it has taken the record. New writes need
//! just the question, since they have been announced. After each session, a pass over the outbox
//! catches up with all the rest.

mod asking;
mod question;

use std::{
    collections::{HashMap, VecDeque},
    mem,
    time::{Duration, Instant},
};

use sealkv_backend::Durability;

use super::{
    gossip::{Gossip, REQUEST_LIFETIME},
    link::Link,
    state::outbox,
    supervisor::PeerEvent,
    task::Reports,
};
use crate::{
    Result,
    record::{Hash, Record},
    store::{Answer, Errand, settle, transact},
};
use asking::{Asking, KEYS_PER_POLL, Pass};
use question::{Chunks, Finding, Question, compare};

/// The most keys that wait to be asked for, and the most answers that wait to be stored.
const MAX_WAITING: usize = 2048;
/// So many answers at once show that a large outbox is being worked off.
const MANY_ANSWERS: usize = 64;
/// Each pass in a row in which the source takes nothing doubles the number of sessions until the
/// next pass, up to this many times.
const MAX_SKIP_DOUBLINGS: u32 = 3;

#[derive(Debug, Default)]
pub(super) struct Offers {
    /// Whether the source has been sent all there is, by a pass and the announcements since.
    has_passed: bool,
    /// The latest change among the new writes that the source has answered about.
    heard_through: u64,
    pass: Option<Pass>,
    /// The round of a session that has finished since the last pass began.
    wanted_round: Option<u64>,
    last_round: u64,
    /// How many passes in a row offered writes and got none confirmed.
    fruitless: u32,
    sessions_to_skip: u32,
    /// Whether an errand has been put off until the source's clock agrees with ours.
    awaits_time: bool,
    /// The keys of new writes that have been announced, but not asked for.
    announced: VecDeque<Vec<u8>>,
    /// The chunks that must be fetched before a better blob can replace ours.
    chunks: VecDeque<Chunks>,
    /// The questions that the source has not answered, by the hash of their key.
    questions: HashMap<Hash, Question>,
    /// No question expires before this.
    next_expiry: Option<Instant>,
    answers: Vec<Answer>,
    settles_started: u64,
    settles_finished: u64,
    /// For each task that has stored answers, how many of them showed that an offer was taken.
    settled: Reports<Result<u64>>,
}

impl Offers {
    /// Learns that a session with the source has finished.
    pub fn handle_synced(&mut self, round: u64) {
        // Writes that the source keeps refusing would otherwise all be sent again every minute.
        if self.sessions_to_skip > 0 && round == self.last_round {
            self.sessions_to_skip -= 1;
            return;
        }
        self.wanted_round = Some(round);
    }

    /// Takes the keys of own writes that have just been announced to the source.
    pub fn handle_announced(&mut self, keys: &mut Vec<Vec<u8>>) {
        if self.announced.len() + keys.len() > MAX_WAITING {
            self.handle_gap();
            keys.clear();
        }
        self.announced.extend(keys.drain(..));
    }

    /// Learns that some writes were not announced or not asked about, so that only a pass can
    /// catch up. Before the first pass and during a pause, the next session brings one.
    pub fn handle_gap(&mut self) {
        if (self.has_passed || self.pass.is_some()) && self.sessions_to_skip == 0 {
            self.wanted_round.get_or_insert(self.last_round);
        }
        self.has_passed = false;
    }

    pub fn is_passing(&self) -> bool {
        self.pass.is_some() || self.wanted_round.is_some()
    }

    /// Whether an errand has been put off until the source's clock agrees with ours, and its pass
    /// is over.
    pub fn awaits_time(&self) -> bool {
        self.awaits_time && self.pass.is_none()
    }

    /// The change up to which the source is known to have been sent all own writes.
    pub fn heard_through(&self) -> Option<u64> {
        self.has_passed.then_some(self.heard_through)
    }

    /// Takes a record that the source has sent in answer. Returns whether the store must see it.
    pub fn handle_record(&mut self, link: &Link, theirs: &Record) -> Result<bool> {
        let Some(question) = self.questions.remove(&Hash::double(theirs.key_bytes())) else {
            return Ok(true);
        };
        if !question.is_of_pass {
            self.heard_through = self.heard_through.max(question.own_change.unwrap_or(0));
        }
        if question.held == Some(theirs.hash()) {
            self.note_answer(question, true);
            return Ok(false);
        }
        match compare(&link.replica.store.view()?, theirs)? {
            Finding::Has | Finding::Lacks if question.must_be_repeated(link) => {
                self.awaits_time = true;
            }
            Finding::Has => self.note_answer(question, true),
            Finding::Lacks => self.note_answer(question, false),
            // Storing the source's record ends the errand. If we cannot, it is tried again.
            Finding::Beats if self.chunks.len() < MAX_WAITING => {
                self.chunks.extend(Chunks::of(theirs))
            }
            Finding::Beats => {}
        }
        Ok(true)
    }

    /// Takes the hashes of the keys that the source has nothing under.
    pub fn handle_not_found(&mut self, link: &Link, key_hashes: &[Hash]) {
        for key_hash in key_hashes {
            match self.questions.remove(key_hash) {
                Some(question) if question.must_be_repeated(link) => self.awaits_time = true,
                Some(question) => self.note_answer(question, false),
                None => {}
            }
        }
    }

    pub fn poll(&mut self, link: &mut Link, gossip: &mut Gossip) -> Result<()> {
        if let Some(taken) = self.settled.pop().transpose()? {
            self.settles_finished += 1;
            link.offers_taken += taken;
        }
        self.drop_expired_questions(link);
        // A node that is not Ready may hold records that were deleted, and must Mirror first.
        if self.pass.is_none()
            && link.is_ready
            && let Some(round) = self.wanted_round.take()
        {
            self.last_round = round;
            self.pass = Some(Pass { round, ..Pass::default() });
        }
        self.ask(link, gossip)?;
        self.settle_answers(link);
        self.end_pass_if_done(link);
        Ok(())
    }

    fn note_answer(&mut self, question: Question, is_there: bool) {
        let Question { key, errand, held, is_of_pass, .. } = question;
        if is_of_pass && let Some(pass) = &mut self.pass {
            pass.taken += u64::from(is_there);
            pass.not_taken += u64::from(!is_there && errand == Errand::Confirm);
            pass.needs_another |= !is_there && errand == Errand::Recheck;
        }
        self.answers.push(Answer { key, errand, held, is_there });
    }

    /// A source that has stopped answering ends the pass. The next session starts another.
    fn drop_expired_questions(&mut self, link: &mut Link) {
        if self.next_expiry.is_some_and(|expiry| link.now >= expiry) {
            let expired = self.questions.extract_if(|_, question| link.now >= question.until);
            if expired.filter(|(_, question)| question.is_of_pass).count() > 0 {
                self.pass = None;
            }
            self.next_expiry = self.questions.values().map(|question| question.until).min();
        }
        if let Some(expiry) = self.next_expiry {
            link.wake_at(expiry);
        }
    }

    /// Sends as many offers and questions as there is room for.
    fn ask(&mut self, link: &mut Link, gossip: &mut Gossip) -> Result<()> {
        let is_walking = self.pass.as_ref().is_some_and(|pass| !pass.is_at_end);
        let has_work = is_walking || !self.announced.is_empty() || !self.chunks.is_empty();
        if !has_work || !link.output.has_room() || self.answers.len() >= MAX_WAITING {
            return Ok(());
        }
        let view = link.replica.store.view()?;
        let mut asking = Asking {
            room: gossip.room(link).min(KEYS_PER_POLL),
            keys: Vec::new(),
            skipped: 0,
            questions: &mut self.questions,
            gossip,
            view: &view,
        };
        asking.fetch_chunks(&mut self.chunks);
        asking.ask_about_announced(link, &mut self.announced)?;
        if let Some(pass) = self.pass.as_mut().filter(|pass| !pass.is_at_end) {
            asking.walk(link, pass)?;
        }
        let Asking { keys, skipped, .. } = asking;
        // If nothing could be asked, we must wait until an earlier question is answered or expires.
        let has_advanced = !keys.is_empty() || skipped > 0;
        link.wake_in(if has_advanced { Duration::ZERO } else { REQUEST_LIFETIME });
        if !keys.is_empty() {
            self.next_expiry.get_or_insert(link.now + REQUEST_LIFETIME);
        }
        gossip.ask(link, keys);
        Ok(())
    }

    /// Starts a task that stores what the answers so far mean, unless one is running.
    fn settle_answers(&mut self, link: &mut Link) {
        if self.settles_finished < self.settles_started || self.answers.is_empty() {
            return;
        }
        self.settles_started += 1;
        let answers = mem::take(&mut self.answers);
        link.spawn(&self.settled, move |replica| {
            transact(replica.store.context(), Durability::Synced, |writer| {
                for answer in &answers {
                    settle(writer, answer)?;
                    writer.step()?;
                }
                if answers.len() >= MANY_ANSWERS {
                    outbox::raise_lower_bound(writer.rows_mut())?;
                }
                Ok(answers.iter().filter(|answer| answer.is_there).count() as u64)
            })
        });
    }

    fn end_pass_if_done(&mut self, link: &mut Link) {
        let Some(pass) = self.pass.as_mut().filter(|pass| pass.is_at_end) else { return };
        if self.questions.values().any(|question| question.is_of_pass) {
            return;
        }
        // The pass waits for the work that its answers have started, but not for later work.
        let (batches, settles) = *pass.awaited_work.get_or_insert_with(|| {
            (link.batches, self.settles_started + u64::from(!self.answers.is_empty()))
        });
        if !link.has_stored(batches) || self.settles_finished < settles {
            return;
        }
        if pass.needs_another {
            *pass = Pass { round: pass.round, ..Pass::default() };
            link.wake_at(link.now);
            return;
        }
        let Pass { round, taken, not_taken, .. } = *pass;
        if not_taken > 0 {
            link.log_sparingly(format_args!("did not take {not_taken} of this node's writes"));
        }
        let is_fruitless = not_taken > 0 && taken == 0;
        self.fruitless =
            if is_fruitless { (self.fruitless + 1).min(MAX_SKIP_DOUBLINGS) } else { 0 };
        self.sessions_to_skip = (1 << self.fruitless) - 1;
        self.has_passed = self.wanted_round.is_none();
        self.pass = None;
        link.supervisor.report(PeerEvent::RoundFinished { round, not_taken: Some(not_taken) });
        link.wake_at(link.now);
    }
}
