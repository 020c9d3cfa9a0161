//! The receiver's side of syncing: when to start a session, and what follows from its end.

mod session;
mod walk;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    fault::{Abort, Fault, Offence},
    link::{LATER, Link, Verdicts},
    roster::Activity,
};
use crate::{
    Result,
    record::{Filter, Hash},
    wire::services,
};
use session::{Roots, Session};
use walk::{Findings, Walk};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY_DOUBLINGS: u32 = 8;
const MAX_IDLE_DOUBLINGS: u32 = 4;
/// A peer's sessions take at most about one part in this many of the time.
const DUTY: u32 = 20;
/// How long roots that differ only by records that we refuse count as equal.
const MEMO_LIFETIME: Duration = Duration::from_secs(3600);

/// What a session's tasks report.
pub(super) enum Progress {
    OwnRoot(Result<Hash>),
    Compared(Result<(Box<Walk>, Findings), Abort>),
    Staged(Result<Verdicts, Abort>),
    Finished(Result<Verdicts, Abort>),
}

#[derive(Debug)]
pub(super) struct Puller {
    session: Option<Session>,
    due: Instant,
    /// The earliest start, whatever the reason.
    rested: Instant,
    /// The filters of the last session that finished.
    synced: Option<Arc<[Filter]>>,
    failures: u32,
    /// The last walk found too much missing, so the next session copies page by page.
    prefers_pages: bool,
    /// Full transfers in a row that changed nothing.
    fruitless: u32,
    /// The roots of the last of those.
    memo: Option<(Roots, Instant)>,
}

impl Puller {
    pub fn new(now: Instant) -> Self {
        Self {
            session: None,
            due: now,
            rested: now,
            synced: None,
            failures: 0,
            prefers_pages: false,
            fruitless: 0,
            memo: None,
        }
    }

    /// Brings the next session forward, as the peer is known to have much that we lack.
    pub fn hurry(&mut self, now: Instant) {
        self.due = self.due.min(now);
    }

    pub fn expects_page(&self) -> bool {
        self.session.as_ref().is_some_and(Session::expects_page)
    }

    /// What a source sends after its last page must not be overwritten by the install.
    pub fn blocks_input(&self) -> bool {
        self.session.as_ref().is_some_and(Session::awaits_install)
    }

    /// Has session `id` handle a page or a reply about ranges, if it awaits one.
    pub fn handle_reply(
        &mut self,
        link: &mut Link,
        id: u64,
        handle: impl FnOnce(&mut Session, &mut Link) -> Result<(), Abort>,
    ) -> Result<(), Fault> {
        match self.session.as_mut().filter(|session| session.id() == id && session.expects_page()) {
            Some(session) => handle(session, link).or_else(|abort| self.abort(link, &abort)),
            None => link.punish(Offence::StrayPage),
        }
    }

    /// Returns whether that finished a session.
    pub fn handle_progress(
        &mut self,
        link: &mut Link,
        id: u64,
        progress: Progress,
    ) -> Result<bool, Fault> {
        let Some(session) = self.session.as_mut().filter(|session| session.id() == id) else {
            return Ok(false);
        };
        let memo = self.memo.filter(|(_, until)| link.now < *until).map(|(roots, _)| roots);
        let result = match progress {
            Progress::OwnRoot(root) => {
                root.map(|root| session.handle_own_root(link, root, memo)).map_err(Abort::from)
            }
            Progress::Staged(verdicts) => {
                verdicts.map(|verdicts| session.handle_verdicts(verdicts))
            }
            Progress::Compared(Ok((_, findings))) if findings.is_too_different => {
                self.close(link);
                (self.prefers_pages, self.due, self.rested) = (true, link.now, link.now);
                Ok(())
            }
            Progress::Compared(Ok((walk, findings))) => {
                session.handle_findings(link, walk, findings)
            }
            Progress::Compared(Err(abort)) | Progress::Finished(Err(abort)) => Err(abort),
            Progress::Finished(Ok(verdicts)) => {
                session.verdicts.add(verdicts);
                self.finish(link);
                return Ok(true);
            }
        };
        result.or_else(|abort| self.abort(link, &abort)).map(|()| false)
    }

    pub fn poll(&mut self, link: &mut Link, is_held_up: bool) -> Result<(), Fault> {
        if let Some(session) = &mut self.session {
            return session.poll(link, is_held_up).or_else(|abort| self.abort(link, &abort));
        }
        let Some((activity, filters)) = wanted(link) else { return Ok(()) };
        let start = match self.failures {
            0 if self.synced.as_ref() != Some(&filters) => link.now,
            0 if !link.is_ready => self.rested,
            _ => self.due.max(self.rested),
        };
        if link.is_past(start)
            && let Some(permit) = link.permit(activity)
        {
            // A first Mirror takes all that the source has, so there is nothing to walk.
            let walks = link.replica.settings.reconciles
                && link.remote.services & services::RANGES != 0
                && link.is_ready
                && !self.prefers_pages;
            let is_mirror = activity == Activity::Mirroring;
            self.session = Some(Session::start(link, is_mirror, walks, filters, permit));
            link.wake_at(link.now);
        }
        Ok(())
    }

    pub fn close(&mut self, link: &mut Link) {
        if let Some(session) = self.session.take() {
            session.discard(link);
        }
    }

    fn finish(&mut self, link: &mut Link) {
        let Some(session) = self.session.take() else { return };
        let Session { verdicts, progress, .. } = &session;
        let (address, name, changed) = (link.address, session.name(), verdicts.changed);
        let level =
            if changed > 0 || self.synced.is_none() { log::Level::Info } else { log::Level::Debug };
        log::log!(
            level,
            "peer {address}: {name} done: {} received, {changed} changed",
            progress.records
        );
        if let Some(reason) = &verdicts.first_reason {
            log::warn!(
                "peer {address}: {name} left out {} records; first: {reason}",
                verdicts.refused
            );
        }

        let in_vain = session.copied_between().filter(|_| changed == 0);
        self.fruitless = in_vain.map_or(0, |_| (self.fruitless + 1).min(MAX_IDLE_DOUBLINGS));
        if let Some(roots) = in_vain.filter(|_| !verdicts.is_unsettled) {
            self.memo = Some((roots, link.now + MEMO_LIFETIME));
        }
        let interval = link.replica.settings.sync_interval * (1 << self.fruitless);
        let took = link.now - session.first_page.unwrap_or(link.now);
        // However slow the sessions, one must come before the baseline lapses.
        let longest = link.replica.store.policy().delete_window / 4;
        self.due = link.now + jitter(link, interval).max(took * DUTY).min(longest);
        let shortest = FIRST_RETRY.min(link.replica.settings.sync_interval);
        self.rested = link.now + (took * 2).min(longest).max(shortest);
        // Where most records are refused, the memo and the growing pause are what helps.
        (self.failures, self.prefers_pages) = (0, self.prefers_pages && in_vain.is_some());
        self.synced = Some(session.filters.clone());
        link.update_status(|status| {
            (status.sync, status.last_error) = (None, None);
            status.syncs += 1;
        });
    }

    fn abort(&mut self, link: &mut Link, abort: &Abort) -> Result<(), Fault> {
        let Some(session) = self.session.take() else { return Ok(()) };
        let pause = jitter(link, FIRST_RETRY * (1 << self.failures.min(MAX_RETRY_DOUBLINGS)));
        let (address, name) = (link.address, session.name());
        log::warn!("peer {address}: {name} given up, to be tried in {pause:.1?}: {abort}");
        self.failures += 1;
        (self.due, self.rested) = (link.now + pause, link.now + pause);
        link.wake_at(self.due);
        link.update_status(|status| {
            (status.sync, status.last_error) = (None, Some(abort.to_string()))
        });
        session.discard(link);
        abort.offence().map_or(Ok(()), |offence| link.punish(offence))
    }
}

/// The kind of session that this node would have with this peer, and its filters.
fn wanted(link: &mut Link) -> Option<(Activity, Arc<[Filter]>)> {
    let stores_all = link.replica.settings.role.stores_all();
    let filters = if stores_all { Arc::default() } else { link.scope.clone() };
    if !link.is_miner() || (!stores_all && (filters.is_empty() || link.trusted_id().is_none())) {
        return None;
    }
    if stores_all && link.is_ready {
        Some((Activity::Merging, filters))
    } else if link.trusted_id().is_some() && link.replica.store.knows_height() {
        Some((Activity::Mirroring, filters))
    } else {
        link.wake_in(LATER);
        None
    }
}

/// Between three quarters of `span` and all of it, so that nodes do not act in step.
fn jitter(link: &Link, span: Duration) -> Duration {
    span - span / 1024 * u32::from(link.replica.random() as u8)
}
