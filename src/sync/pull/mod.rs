//! The receiver's side of syncing: when to start a session, and what follows from its end.

mod method;
mod mirror;
mod report;
mod session;
mod walk;

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    fault::{Abort, Fault, Offence},
    link::{Link, SESSION_RETRY},
    replica::Replica,
    state::subscriptions,
    supervisor::{Activity, PeerEvent},
    verdicts::Verdicts,
};
use crate::{
    host::ClockSample,
    record::Filter,
    wire::{RangeReply, SyncPage, services},
};
use method::Method;
use report::TaskReport;
use session::{PullSession, Roots};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY_DOUBLINGS: u32 = 8;
const MAX_IDLE_DOUBLINGS: u32 = 4;
/// The pause after a session is at least this many times as long as the session took.
const PAUSE_PER_SESSION_TIME: u32 = 20;
/// How long roots that differ only by records that we refuse count as equal.
const KNOWN_DIFFERENCE_LIFETIME: Duration = Duration::from_secs(3600);
/// How long a Mirror at first waits for a page while another source waits for the staging area. It
/// doubles with each failure, or two slow sources would only take turns.
const FIRST_YIELD_AFTER: Duration = Duration::from_secs(5);

/// How often a clock that is in doubt is looked at again.
const CLOCK_POLL: Duration = Duration::from_secs(1);

/// Runs our sync sessions with one peer, one at a time.
#[derive(Debug)]
pub(super) struct Puller {
    session: Option<PullSession>,
    /// When the next regular session starts.
    due: Instant,
    /// Even a session that is hurried does not start before this.
    not_before: Instant,
    /// When the next session starts at the latest, because something that the peer pushed was lost.
    hurried: Option<Instant>,
    /// Whether a known peer has said that it did not announce some changes.
    has_gap: bool,
    /// Until when sessions leave the deletes out, because comparing them last changed nothing.
    deletes_settled_until: Option<Instant>,
    /// The filters of the last session that finished.
    synced: Option<Arc<[Filter]>>,
    /// How many sessions in a row were given up.
    failures: u32,
    /// The last walk found too much missing, so the next session copies page by page.
    prefers_pages: bool,
    /// How many sessions in a row copied every record and changed nothing.
    fruitless: u32,
    /// The roots of the last such session, and until when they count as equal.
    known_difference: Option<(Roots, Instant)>,
    /// How many offers the peer had taken when the last session started.
    offers_taken: u64,
    /// How many syncs the operator had asked for when the last session started.
    round: u64,
    /// Whether the next session is to follow as soon as the offers are done.
    needs_another: bool,
    /// Our clock as it has been since it last jumped, or `None` while it is in doubt.
    clock: Option<ClockSample>,
}

impl Puller {
    pub fn new(replica: &Replica, now: Instant) -> Self {
        Self {
            session: None,
            due: now,
            not_before: now,
            hurried: None,
            has_gap: false,
            deletes_settled_until: None,
            synced: None,
            failures: 0,
            prefers_pages: false,
            fruitless: 0,
            known_difference: None,
            offers_taken: 0,
            round: 0,
            needs_another: false,
            clock: Some(replica.timekeeper().own_sample()),
        }
    }

    /// Brings the next session forward to `latest`, as the peer is known to have what we lack.
    pub fn hurry(&mut self, latest: Instant) {
        self.hurried = Some(self.hurried.map_or(latest, |earlier| earlier.min(latest)));
    }

    /// Learns that the peer did not announce some changes. A stranger could say so at will, so the
    /// shortest pause between sessions holds for it.
    pub fn handle_gap(&mut self, link: &Link) {
        self.hurry(link.now);
        self.has_gap |= link.is_known();
    }

    pub fn has_synced(&self) -> bool {
        self.synced.is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.session.is_some()
    }

    pub fn expects_page(&self) -> bool {
        self.session.as_ref().is_some_and(PullSession::expects_page)
    }

    /// Whether the socket must be left unread until a Mirror is installed. The install would
    /// otherwise overwrite records that the source sent after its last page.
    pub fn blocks_input(&self) -> bool {
        self.session.as_ref().is_some_and(PullSession::awaits_install)
    }

    pub fn handle_page(&mut self, link: &mut Link, page: SyncPage) -> Result<(), Fault> {
        let Some(session) = self.awaiting(page.session) else {
            return link.punish(Offence::StrayPage);
        };
        let result = session.handle_page(link, page);
        self.abort_on_error(link, result)
    }

    pub fn handle_ranges(&mut self, link: &mut Link, reply: RangeReply) -> Result<(), Fault> {
        let Some(session) = self.awaiting(reply.session) else {
            return link.punish(Offence::StrayPage);
        };
        let result = session.handle_ranges(link, reply);
        self.abort_on_error(link, result)
    }

    /// Takes the verdicts on records that session `id` merged, unless it has ended meanwhile.
    pub fn handle_stored(&mut self, id: u64, verdicts: Verdicts) {
        if let Some(session) = &mut self.session
            && session.id() == id
        {
            session.handle_verdicts(verdicts);
        }
    }

    /// Takes the results of the session's tasks, and returns its round if it has finished.
    pub fn handle_reports(&mut self, link: &mut Link) -> Result<Option<u64>, Fault> {
        while let Some(session) = &mut self.session
            && let Some(report) = session.reports.pop()
        {
            let result = match report {
                TaskReport::OwnRoot(Ok((root, view))) => {
                    let known = self.known_difference.filter(|(_, until)| link.now < *until);
                    session.handle_own_root(link, root, view, known.map(|(roots, _)| roots));
                    Ok(())
                }
                TaskReport::Staged(Ok(verdicts)) => {
                    session.handle_verdicts(verdicts);
                    Ok(())
                }
                TaskReport::Compared(Ok((_, differences))) if differences.is_too_different => {
                    self.prefers_pages = true;
                    self.restart(link);
                    Ok(())
                }
                TaskReport::Compared(Ok((walk, differences))) => {
                    session.handle_differences(link, walk, differences)
                }
                TaskReport::Finished(Ok(verdicts)) => {
                    session.verdicts.add(verdicts);
                    self.needs_another =
                        session.verdicts.needs_another_session || session.is_resumed();
                    self.finish(link);
                    // A round is not over before its last session.
                    return Ok(Some(if self.needs_another { 0 } else { self.round }));
                }
                TaskReport::OwnRoot(Err(error)) => Err(error.into()),
                TaskReport::Staged(Err(abort))
                | TaskReport::Compared(Err(abort))
                | TaskReport::Finished(Err(abort)) => Err(abort),
            };
            self.abort_on_error(link, result)?;
        }
        Ok(None)
    }

    /// `is_offering` says that the source is still being sent what it lacked.
    pub fn poll(
        &mut self,
        link: &mut Link,
        is_input_paused: bool,
        is_offering: bool,
    ) -> Result<(), Fault> {
        if let Some(session) = &mut self.session {
            let result = session.poll(link, is_input_paused);
            if session.must_restart {
                self.restart(link);
            }
            return self.abort_on_error(link, result);
        }
        self.follow_clock(link);
        let Some((activity, filters)) = wanted(link) else { return Ok(()) };
        let round = link.replica.rounds_asked();
        let start = match self.failures {
            _ if round > self.round => link.now,
            0 if self.has_gap || (self.needs_another && !is_offering) => link.now,
            0 if self.synced.as_ref() != Some(&filters) => link.now,
            0 if !link.is_ready => self.not_before,
            _ => self.due.min(self.hurried.unwrap_or(self.due)).max(self.not_before),
        };
        if link.is_past(start) {
            self.start(link, activity, filters, round);
        }
        Ok(())
    }

    /// Ends the session, if there is one, without counting it as a failure.
    pub fn close(&mut self, link: &mut Link) {
        if let Some(session) = self.session.take() {
            session.leave(link, true);
        }
    }

    /// Starts a session, unless it must wait for a slot or for the last Mirror's tasks.
    fn start(&mut self, link: &mut Link, activity: Activity, filters: Arc<[Filter]>, round: u64) {
        let is_mirror = activity == Activity::Mirroring;
        // Where to resume is not known until the last Mirror's tasks have finished.
        if is_mirror && link.replica.unfinished.lock().is_mirror_ending() {
            link.wake_in(SESSION_RETRY);
            return;
        }
        let Some(slot) = link.reserve_session(activity) else { return };
        // The roots may have differed by a write that was on offer. If they do so again after the
        // source has taken it, the source has dropped it, and we must find out why.
        if mem::replace(&mut self.offers_taken, link.offers_taken) != link.offers_taken {
            self.known_difference = None;
        }
        let is_routine = self.hurried.is_none()
            && link.is_ready
            && round == self.round
            && self.synced.as_ref() == Some(&filters);
        self.deletes_settled_until.take_if(|until| !is_routine || *until <= link.now);
        (self.hurried, self.has_gap, self.needs_another) = (None, false, false);
        self.round = round;

        let method = Method::choose(link, is_mirror, &filters, self.prefers_pages);
        let skips_deletes = self.deletes_settled_until.is_some();
        let mut session = PullSession::start(link, is_mirror, method, skips_deletes, filters, slot);
        session.is_first = self.synced.is_none();
        session.yield_after = FIRST_YIELD_AFTER * (1 << self.failures.min(MAX_RETRY_DOUBLINGS));
        self.session = Some(session);
        link.wake_at(link.now);
    }

    /// Reports a clock that is in doubt, and starts afresh once it has been set. What was refused
    /// or missed by the wrong clock is then fetched at once.
    fn follow_clock(&mut self, link: &mut Link) {
        if let Some(doubt) = link.clock_doubt {
            link.wake_in(CLOCK_POLL);
            if self.clock.take().is_some() && link.trusted_id().is_some() {
                link.log_sparingly(format_args!("no Mirror is taken from it: {doubt}"));
                link.supervisor.report(PeerEvent::SyncFailed(doubt.to_string()));
            }
            return;
        }
        let timekeeper = link.replica.timekeeper();
        if self.clock.as_ref().is_none_or(|earlier| !timekeeper.agrees_with(earlier)) {
            self.clock = Some(timekeeper.own_sample());
            (self.due, self.not_before) = (link.now, link.now);
            self.known_difference = None;
            self.deletes_settled_until = None;
            self.fruitless = 0;
        }
    }

    /// The session, if it has this id and is waiting for a reply.
    fn awaiting(&mut self, id: u64) -> Option<&mut PullSession> {
        self.session.as_mut().filter(|session| session.id() == id && session.expects_page())
    }

    fn restart(&mut self, link: &mut Link) {
        if let Some(session) = self.session.take() {
            session.leave(link, false);
        }
        link.wake_at(link.now);
        self.due = link.now;
        self.not_before = link.now;
    }

    fn finish(&mut self, link: &mut Link) {
        let Some(mut session) = self.session.take() else { return };
        self.log_finished(link, &session);
        self.note_whether_fruitless(link, &session);
        self.note_whether_deletes_are_settled(link, &session);
        self.schedule_next(link, session.count_time(link));
        self.failures = 0;
        self.synced = Some(session.filters.clone());
        let Verdicts { refused, first_reason, .. } = session.verdicts;
        let left_out = first_reason.map(|reason| format!("{refused} records; first: {reason}"));
        link.supervisor.report(PeerEvent::SyncFinished { left_out });
    }

    fn log_finished(&self, link: &Link, session: &PullSession) {
        let Verdicts { changed, refused, first_reason, .. } = &session.verdicts;
        let address = link.address;
        let name = session.name();
        let received = session.progress.records;
        let is_notable = *changed > 0 || self.synced.is_none();
        let level = if is_notable { log::Level::Info } else { log::Level::Debug };
        log::log!(level, "peer {address}: {name} done: {received} received, {changed} changed");
        if let Some(reason) = first_reason {
            log::warn!("peer {address}: {name} left out {refused} of its records; first: {reason}");
        }
    }

    /// A session that copied everything and changed nothing shows that the peer has records which
    /// we refuse. Comparing trees would find those again each time, so the node stays with pages,
    /// remembers the two roots, and pauses for longer.
    fn note_whether_fruitless(&mut self, link: &Link, session: &PullSession) {
        match session.roots_of_full_copy() {
            Some(roots) if session.verdicts.changed == 0 => {
                self.fruitless = (self.fruitless + 1).min(MAX_IDLE_DOUBLINGS);
                if !session.verdicts.is_unsettled {
                    self.known_difference = Some((roots, link.now + KNOWN_DIFFERENCE_LIFETIME));
                }
            }
            _ => {
                self.fruitless = 0;
                self.prefers_pages = false;
            }
        }
    }

    /// Each node's delete window starts on receipt, so nodes that know the same deletes can list
    /// different ones for days. If a session met such deletes and changed nothing, the next ones
    /// leave the deletes out for a while. New deletes still come as announcements, so this is safe
    /// only with a peer that reports gaps in those.
    fn note_whether_deletes_are_settled(&mut self, link: &Link, session: &PullSession) {
        let Verdicts { changed, is_unsettled, .. } = session.verdicts;
        let is_settled = session.has_met_deletes && changed == 0 && !is_unsettled;
        if is_settled && !session.is_resumed() && link.has_service(services::GAPS) {
            let lifetime = link.replica.store.policy().delete_margin();
            self.deletes_settled_until.get_or_insert(link.now + lifetime);
        }
    }

    fn schedule_next(&mut self, link: &Link, took: Duration) {
        let sync_interval = link.replica.settings.sync_interval;
        // However slow the sessions are, the next must come before the baseline lapses.
        let longest = link.replica.store.policy().delete_window / 4;
        let shortest = FIRST_RETRY.min(sync_interval);
        let interval = jitter(link, sync_interval * (1 << self.fruitless));
        self.due = link.now + interval.max(took * PAUSE_PER_SESSION_TIME).min(longest);
        self.not_before = link.now + (took * 2).min(longest).max(shortest);
    }

    /// Gives the session up if `result` is an error, and schedules another try.
    fn abort_on_error(&mut self, link: &mut Link, result: Result<(), Abort>) -> Result<(), Fault> {
        let Err(abort) = result else { return Ok(()) };
        let Some(session) = self.session.take() else { return Ok(()) };
        let pause = jitter(link, FIRST_RETRY * (1 << self.failures.min(MAX_RETRY_DOUBLINGS)));
        let name = session.name();
        log::warn!("peer {}: {name} given up, to be tried in {pause:.1?}: {abort}", link.address);
        self.failures += 1;
        self.due = link.now + pause;
        self.not_before = self.due;
        link.wake_at(self.due);
        link.supervisor.report(PeerEvent::SyncFailed(abort.to_string()));
        session.leave(link, abort.leaves_progress());
        if let Some(offence) = abort.offence() {
            link.punish(offence)?;
        }
        Ok(())
    }
}

/// The kind of session that this node would have with this peer, and its filters.
fn wanted(link: &mut Link) -> Option<(Activity, Arc<[Filter]>)> {
    if !link.will_sync() {
        return None;
    }
    let stores_all = link.replica.settings.role.stores_all();
    let filters = if stores_all {
        Arc::default()
    } else if link.scope.is_empty() {
        if !link.replica.has_anything_to_deliver() {
            return None;
        }
        subscriptions::nothing()
    } else {
        link.scope.clone()
    };
    if stores_all && link.is_ready {
        return Some((Activity::Merging, filters));
    }
    if link.clock_doubt.is_some() {
        return None;
    }
    if link.trusted_id().is_none() || !link.replica.knows_height() {
        link.wake_in(SESSION_RETRY);
        return None;
    }
    Some((Activity::Mirroring, filters))
}

/// Between three quarters of `span` and all of it, so that nodes do not act in step.
fn jitter(link: &Link, span: Duration) -> Duration {
    span - span / 1024 * u32::from(link.replica.random() as u8)
}
