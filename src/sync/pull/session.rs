//! One session that we started: checking the source's replies, and passing their records on.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use sealkv_backend::KeyRange;

use super::{
    method::{Method, at_first_page, parked_mirror},
    mirror::{Extent, Mirror},
    report::TaskReport,
    walk::{Differences, Walk},
};
use crate::{
    Unavailable,
    record::{Filter, Hash, Record},
    store::{Announce, Bookmark, Intake, View},
    sync::{
        fault::{Abort, Offence},
        finished::FinishedSync,
        gossip::BATCH_RECORDS,
        link::{Link, SESSION_RETRY},
        replica::Replica,
        serve::{IN_DELETES, IN_RECORDS, RESUMING, is_cursor},
        settings::Replication,
        supervisor::{PeerEvent, Reservation, SyncProgress},
        task::Reports,
        verdicts::Verdicts,
    },
    wire::{
        Ask, MAX_PAGE_RECORDS, Message, RangeAnswer, RangeReply, RangeRequest, RawFilter, SyncPage,
        SyncRequest, services,
    },
};

/// How many pages of a Mirror may be on their way to the staging area, for each core. More would
/// only take memory, since staging is no faster in large groups.
const STAGED_PAGES_PER_THREAD: usize = 3;
/// A source may send an empty page for each range and phase.
const MAX_EMPTY_PAGES: u64 = 4 * Filter::MAX_COUNT as u64;

/// The source's root and ours.
pub(super) type Roots = (Hash, Hash);

#[derive(Debug)]
pub(super) struct PullSession {
    pub filters: Arc<[Filter]>,
    pub progress: SyncProgress,
    pub verdicts: Verdicts,
    /// When the first reply came.
    first_page: Option<Instant>,
    /// How long it has run since then, up to `counted_until`.
    time_taken: Duration,
    counted_until: Instant,
    pub reports: Reports<TaskReport>,
    /// Whether no session has finished on this connection yet.
    pub is_first: bool,
    /// Whether it has found the source's deletes to differ from ours, or has been sent some.
    pub has_met_deletes: bool,
    /// Set if its first page does not fit what is in the staging area, so that a new session must
    /// start from another cursor.
    pub must_restart: bool,
    /// How long a Mirror waits for a page before it leaves the staging area to another source.
    pub yield_after: Duration,
    /// Whether it leaves the deletes out, where it can.
    skips_deletes: bool,
    is_resumed: bool,
    /// Where its first page begins, if a later session could go on from one of its pages.
    start: Option<Bookmark>,
    request: SyncRequest,
    /// Set if the session asks about ranges instead of pages.
    reconciling: Option<Reconciling>,
    /// The ranges that go to the staging area with the next records.
    covered: Vec<KeyRange>,
    plan: Plan,
    step: Step,
    root: Hash,
    own_root: Hash,
    /// Our own view, if its records are the source's.
    agreed: Option<View>,
    /// How many batches of records are being stored or staged.
    in_flight: usize,
    /// The cursor after the last page whose number was a power of two. A source that leads
    /// us in a circle must come back to this cursor, so one is enough to detect any loop.
    loop_marker: Vec<u8>,
    started: Instant,
    slot: Reservation,
}

/// The state of a session that asks about ranges.
#[derive(Debug)]
struct Reconciling {
    /// The request that was sent last, or is to be sent next.
    request: RangeRequest,
    /// `None` while a task has it.
    walk: Option<Box<Walk>>,
    /// The reply that is to be compared next.
    answers: Option<Vec<RangeAnswer>>,
}

/// What is done with the records.
#[derive(Debug)]
enum Plan {
    /// The first page's records wait until our own root is known.
    Undecided { waiting: Vec<Record>, is_scanning: bool },
    /// The records wait for the staging area, which another Mirror may be using.
    Queued(Vec<Record>),
    /// We already have the source's records, so only the delete commands can be news.
    DeletesOnly,
    /// The records are stored as they come.
    Merge,
    /// The records are staged, and installed together at the end.
    Stage(Mirror),
}

/// Where the session is in its exchange with the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// A page is asked for, and due by then.
    Awaiting(Instant),
    /// A reply about ranges is being compared with our tree.
    Comparing,
    /// The next request is to be sent.
    MayAsk,
    /// The last reply has come, but some records may not be stored or staged yet.
    Received,
    /// The last task is running.
    Finishing,
}

impl PullSession {
    pub fn start(
        link: &mut Link,
        is_mirror: bool,
        method: Method,
        skips_deletes: bool,
        filters: Arc<[Filter]>,
        slot: Reservation,
    ) -> Self {
        let mut session = Self {
            request: SyncRequest {
                session: link.replica.random(),
                cursor: Vec::new(),
                limit: MAX_PAGE_RECORDS as u32,
                filters: filters.iter().map(RawFilter::from).collect(),
            },
            filters,
            progress: SyncProgress { is_mirror, ..SyncProgress::default() },
            verdicts: Verdicts::default(),
            first_page: None,
            time_taken: Duration::ZERO,
            counted_until: link.now,
            reports: Reports::default(),
            is_first: false,
            has_met_deletes: false,
            must_restart: false,
            yield_after: Duration::ZERO,
            skips_deletes,
            is_resumed: false,
            start: None,
            reconciling: None,
            covered: Vec::new(),
            plan: Plan::Undecided { waiting: Vec::new(), is_scanning: false },
            step: Step::MayAsk,
            root: Hash::default(),
            own_root: Hash::default(),
            agreed: None,
            in_flight: 0,
            loop_marker: Vec::new(),
            started: link.now,
            slot,
        };
        match method {
            Method::Pages => session.start = at_first_page(link, &session.filters),
            Method::Resume(bookmark) => {
                session.request.cursor = [&[RESUMING], &bookmark.cursor[..]].concat();
                session.start = Some(bookmark);
                session.is_resumed = true;
                session.plan = if is_mirror { Plan::Queued(Vec::new()) } else { Plan::Merge };
            }
            Method::Reconcile => {
                let ask = Ask::Open(session.request.filters.clone());
                session.reconciling = Some(Reconciling {
                    request: RangeRequest { session: session.id(), ask },
                    walk: Some(Box::new(Walk::new(is_mirror, skips_deletes))),
                    answers: None,
                });
            }
        }
        session.ask(link);
        session
    }

    pub fn id(&self) -> u64 {
        self.request.session
    }

    pub fn name(&self) -> &'static str {
        if self.progress.is_mirror { "Mirror" } else { "Merge" }
    }

    /// Whether its first pages came from an earlier snapshot, so that they may be out of date.
    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    pub fn expects_page(&self) -> bool {
        matches!(self.step, Step::Awaiting(_))
    }

    pub fn awaits_install(&self) -> bool {
        self.progress.is_mirror && matches!(self.step, Step::Received | Step::Finishing)
    }

    /// The source's root and ours, if they differed so that the session copied every record.
    pub fn roots_of_full_copy(&self) -> Option<Roots> {
        let took_all = self.reconciling.is_none()
            && !self.is_resumed
            && !matches!(self.plan, Plan::DeletesOnly);
        took_all.then_some((self.root, self.own_root))
    }

    pub fn handle_page(&mut self, link: &mut Link, page: SyncPage) -> Result<(), Abort> {
        if self.reconciling.is_some() {
            return Err(Offence::StrayPage.into());
        }
        self.check(link, &page)?;
        self.step = if page.done { Step::Received } else { Step::MayAsk };
        self.request.cursor = page.next_cursor;
        self.has_met_deletes |= page.records.iter().any(Record::is_delete);
        let mut records = page.records;
        records.retain(|record| {
            let key = record.key_bytes();
            self.filters.is_empty() || self.filters.iter().any(|filter| filter.matches(key))
        });
        self.take(link, records);
        Ok(())
    }

    pub fn handle_ranges(&mut self, link: &mut Link, reply: RangeReply) -> Result<(), Abort> {
        let Some(state) = &mut self.reconciling else { return Err(Offence::StrayPage.into()) };
        link.check_signature(|key, magic| reply.is_signed_by(key, magic, &state.request))?;
        state.answers = Some(reply.answers);
        self.first_page.get_or_insert(link.now);
        self.step = Step::Comparing;
        Ok(())
    }

    /// Takes what comparing a reply with our tree showed, and prepares the next request.
    pub fn handle_differences(
        &mut self,
        link: &mut Link,
        mut walk: Box<Walk>,
        differences: Differences,
    ) -> Result<(), Abort> {
        self.count(link, &differences.records)?;
        if matches!(self.plan, Plan::Undecided { .. }) {
            link.charge_scan(self.first_page.unwrap_or(link.now));
            self.has_met_deletes = walk.has_deletes_to_visit();
            self.agreed = walk.view().filter(|_| !walk.has_records_to_visit()).cloned();
            self.plan = if !self.progress.is_mirror {
                Plan::Merge
            } else if walk.has_records_to_visit() {
                Plan::Queued(Vec::new())
            } else {
                Plan::DeletesOnly
            };
        }
        self.covered = differences.covered;
        self.take(link, differences.records);

        let Some(state) = &mut self.reconciling else { return Ok(()) };
        if walk.is_done() {
            self.step = Step::Received;
            link.send(&Message::RangeRequest(RangeRequest { ask: Ask::Close, ..state.request }));
        } else {
            self.step = Step::MayAsk;
            state.request.ask = Ask::Ranges(walk.next_ranges());
            state.walk = Some(walk);
        }
        Ok(())
    }

    /// Chooses the plan by comparing our root with the source's.
    ///
    /// `known_difference` is a pair of roots that differ only by records that we refuse.
    pub fn handle_own_root(
        &mut self,
        link: &mut Link,
        own_root: Hash,
        view: View,
        known_difference: Option<Roots>,
    ) {
        let Plan::Undecided { waiting, .. } = &mut self.plan else { return };
        let waiting = mem::take(waiting);
        self.own_root = own_root;
        self.agreed = (own_root == self.root).then_some(view);
        link.charge_scan(self.first_page.unwrap_or(link.now));
        self.plan = if own_root == self.root || known_difference == Some((self.root, own_root)) {
            let can_skip = link.has_service(services::SKIP_TO_DELETES);
            if can_skip && self.skips_deletes {
                // No key sorts after this byte.
                self.request.cursor = vec![IN_DELETES, u8::MAX];
            } else if can_skip && self.request.cursor.first() != Some(&IN_DELETES) {
                self.request.cursor = vec![IN_DELETES];
            }
            Plan::DeletesOnly
        } else if self.progress.is_mirror {
            Plan::Queued(Vec::new())
        } else {
            Plan::Merge
        };
        self.take(link, waiting);
    }

    pub fn handle_verdicts(&mut self, verdicts: Verdicts) {
        self.in_flight -= 1;
        self.verdicts.add(verdicts);
    }

    /// Counts the time up to now, and returns how long the session has run since its first reply.
    ///
    /// A stretch in which it was not polled for longer than a page may take is left out. The machine
    /// was then suspended, which says nothing of what a session costs.
    pub fn count_time(&mut self, link: &Link) -> Duration {
        let stretch = link.now - self.first_page.unwrap_or(link.now).max(self.counted_until);
        if stretch <= link.replica.settings.page_timeout {
            self.time_taken += stretch;
        }
        self.counted_until = link.now;
        self.time_taken
    }

    /// `is_input_paused` says that we are not reading, so that silence is not the peer's fault.
    pub fn poll(&mut self, link: &mut Link, is_input_paused: bool) -> Result<(), Abort> {
        self.count_time(link);
        let Replication { page_timeout, session_timeout, .. } = link.replica.settings;
        if self.step != Step::Finishing && link.is_past(self.started + session_timeout) {
            return Err(Abort::TooSlow);
        }
        if let Some(doubt) = link.clock_doubt
            && self.progress.is_mirror
            && self.step != Step::Finishing
        {
            return Err(Abort::Local(Unavailable::Clock(doubt).into()));
        }
        if let Step::Awaiting(deadline) = &mut self.step {
            if is_input_paused {
                *deadline = link.now + page_timeout;
            }
            let deadline = *deadline;
            if !link.is_past(deadline) {
                return self.yield_if_slow(link, deadline - page_timeout);
            }
            let is_unserved = self.first_page.is_none() && !self.filters.is_empty();
            return Err(if is_unserved { Abort::Unserved } else { Abort::Silence });
        }
        if self.step == Step::Comparing {
            self.compare(link);
            return Ok(());
        }
        if !self.settle_plan(link) {
            return Ok(());
        }
        let most_staged = STAGED_PAGES_PER_THREAD * link.replica.store.context().threads.get();
        let is_staging_behind =
            matches!(self.plan, Plan::Stage(_)) && self.in_flight >= most_staged;
        match self.step {
            Step::MayAsk if !is_staging_behind => self.ask(link),
            Step::Received if self.in_flight == 0 => self.finish(link),
            _ => {}
        }
        Ok(())
    }

    /// Ends the session early. If what it has brought is `worth_keeping`, a later one may go on
    /// from there.
    pub fn leave(self, link: &mut Link, worth_keeping: bool) {
        let is_lost = match self.plan {
            Plan::Undecided { .. } => self.start.is_some(),
            Plan::Stage(_) => self.reconciling.is_some() && self.step != Step::Finishing,
            _ => false,
        };
        if is_lost && worth_keeping && self.progress.is_mirror {
            link.replica.unfinished.lock().lost_mirrors += 1;
        }
        match self.plan {
            Plan::Stage(mirror) => mirror.leave(link, worth_keeping),
            Plan::Merge | Plan::DeletesOnly if !self.progress.is_mirror => {
                let Some((node_id, start)) = link.remote.node_id.zip(self.start) else { return };
                let merges = &mut link.replica.unfinished.lock().merges;
                let cursor = self.request.cursor;
                // The id is only a claim, so the cursor must be one that its true owner would take.
                if worth_keeping && is_cursor(&cursor) {
                    merges.put(node_id, Bookmark { cursor, ..start });
                } else if self.first_page.is_some() {
                    merges.pop(&node_id);
                }
            }
            _ => {}
        }
    }

    /// Fails if this Mirror has the staging area, has waited long for the page that it `asked`
    /// for, and another source's Mirror could get on meanwhile.
    fn yield_if_slow(&self, link: &mut Link, asked: Instant) -> Result<(), Abort> {
        if !matches!(self.plan, Plan::Stage(_)) || !link.is_past(asked + self.yield_after) {
            return Ok(());
        }
        link.wake_in(SESSION_RETRY);
        let is_wanted = link.replica.unfinished.lock().is_staging_wanted(link.now);
        if is_wanted { Err(Abort::Yielded) } else { Ok(()) }
    }

    fn check(&mut self, link: &mut Link, page: &SyncPage) -> Result<(), Abort> {
        link.check_signature(|key, magic| page.is_signed_by(key, magic, &self.request))?;
        if self.first_page.is_none() {
            self.first_page = Some(link.now);
            self.root = page.root;
        } else if self.progress.is_mirror && page.root != self.root {
            return Err(Abort::RootChanged);
        }

        self.count(link, &page.records)?;
        let next = &page.next_cursor;
        let is_stuck = next.is_empty() || *next == self.request.cursor || *next == self.loop_marker;
        if !page.done && is_stuck {
            return Err(Offence::LoopingCursor.into());
        }
        if self.progress.pages.is_power_of_two() {
            self.loop_marker.clone_from(next);
        }
        Ok(())
    }

    /// Counts one more page, and fails if too many have been empty.
    fn count(&mut self, link: &Link, records: &[Record]) -> Result<(), Abort> {
        let progress = &mut self.progress;
        progress.pages += 1;
        progress.records += records.len() as u64;
        progress.bytes += records.iter().map(Record::size).sum::<u64>();
        if progress.pages > progress.records + MAX_EMPTY_PAGES {
            return Err(Offence::LoopingCursor.into());
        }
        self.report_progress(link);
        Ok(())
    }

    fn report_progress(&self, link: &Link) {
        let event = PeerEvent::Syncing { progress: self.progress, is_proven: link.is_proven };
        link.supervisor.report(event);
    }

    /// Does with the records of one reply what the plan says.
    fn take(&mut self, link: &mut Link, mut records: Vec<Record>) {
        match &mut self.plan {
            Plan::Undecided { waiting, .. } | Plan::Queued(waiting) => {
                *waiting = records;
                return;
            }
            Plan::Stage(mirror) => {
                self.in_flight += 1;
                let covered = mem::take(&mut self.covered);
                mirror.stage(link, &self.reports, records, covered, &self.request.cursor);
                return;
            }
            Plan::DeletesOnly => records.retain(Record::is_delete),
            Plan::Merge => {}
        }
        let mut records = records.into_iter();
        while records.len() > 0 {
            let batch = records.by_ref().take(BATCH_RECORDS);
            self.in_flight += 1;
            link.store(Intake::of(link.intake_source(), Announce::Nothing, batch), Some(self.id()));
        }
    }

    /// Starts a task that compares the latest reply with our tree.
    fn compare(&mut self, link: &mut Link) {
        // The first comparison takes our tree. It waits until the records that the source pushed
        // before its snapshot are stored, or they would look like differences.
        if self.progress.pages == 0 && link.is_storing() {
            return;
        }
        let Some(state) = &mut self.reconciling else { return };
        let Some(answers) = state.answers.take() else { return };
        let Some(mut walk) = state.walk.take() else { return };
        let filters = self.filters.clone();
        let slot = self.slot.clone();
        link.spawn(&self.reports, move |replica| {
            let _slot = slot;
            let differences = walk.compare(&replica.store, &filters, answers);
            TaskReport::Compared(differences.map(|differences| (walk, differences)))
        });
    }

    /// Works towards a plan, and returns whether there is one.
    fn settle_plan(&mut self, link: &mut Link) -> bool {
        match &mut self.plan {
            // The scan waits until the records that the source pushed before its snapshot are
            // stored, or the roots would differ for no reason.
            Plan::Undecided { is_scanning: is_scanning @ false, .. } if !link.is_storing() => {
                *is_scanning = true;
                let filters = self.filters.clone();
                let slot = self.slot.clone();
                link.spawn(&self.reports, move |replica| {
                    let _slot = slot;
                    TaskReport::OwnRoot(own_root(replica, &filters))
                });
                false
            }
            Plan::Undecided { .. } => false,
            Plan::Queued(_) => {
                let Some(plan) = self.leave_queue(link) else { return false };
                if let Plan::Queued(waiting) = mem::replace(&mut self.plan, plan) {
                    self.take(link, waiting);
                }
                true
            }
            Plan::DeletesOnly | Plan::Merge | Plan::Stage(_) => true,
        }
    }

    /// The plan for a Mirror whose first records have come, unless it must go on waiting.
    fn leave_queue(&mut self, link: &mut Link) -> Option<Plan> {
        // Another source's Mirror may have made this miner Ready meanwhile.
        if self.filters.is_empty() && link.is_ready {
            return Some(Plan::Merge);
        }
        if let Some(start) = &self.start {
            if self.is_resumed
                && let Some(mirror) = Mirror::resume(link, start.clone())
            {
                return Some(Plan::Stage(mirror));
            }
            // Either the rows that it was to add to are gone, or there are rows that it could use.
            if start.cursor != [IN_RECORDS] || parked_mirror(link, &self.filters).is_some() {
                self.must_restart = true;
                return None;
            }
        }
        let mirror = Mirror::begin(link, self.start.clone());
        if mirror.is_none() {
            link.replica.unfinished.lock().staging_wanted_at = Some(link.now);
            link.wake_in(SESSION_RETRY);
        }
        mirror.map(Plan::Stage)
    }

    fn ask(&mut self, link: &mut Link) {
        link.send(&match &self.reconciling {
            Some(state) => Message::RangeRequest(state.request.clone()),
            None => Message::SyncRequest(self.request.clone()),
        });
        let deadline = link.now + link.replica.settings.page_timeout;
        link.wake_at(deadline);
        if matches!(self.plan, Plan::Stage(_)) {
            link.wake_in(self.yield_after);
        }
        self.step = Step::Awaiting(deadline);
        self.report_progress(link);
    }

    fn finish(&mut self, link: &mut Link) {
        self.step = Step::Finishing;
        let mut unfinished = link.replica.unfinished.lock();
        unfinished.lost_mirrors = 0;
        link.remote.node_id.and_then(|node_id| unfinished.merges.pop(&node_id));
        drop(unfinished);
        let sync = FinishedSync {
            filters: self.filters.clone(),
            run: link.source_run(),
            // A Merge removes nothing, so it can prolong a baseline but not revive one that has
            // lapsed. One that was resumed leaves even that to the session that follows it.
            is_baseline: self.progress.is_mirror || (link.is_ready && !self.is_resumed),
            has_installed: matches!(self.plan, Plan::Stage(_)) && !self.is_resumed,
            is_first: self.is_first,
            agreed: self.agreed.take(),
        };
        if let Plan::Stage(mirror) = &self.plan {
            let extent = match self.reconciling {
                Some(_) => Extent::Patch,
                None if self.is_resumed => Extent::Resumed,
                None => Extent::Whole(self.root),
            };
            mirror.install(link, &self.reports, extent, sync);
            return;
        }
        let is_source = link.is_source();
        link.spawn(&self.reports, move |replica| {
            let noted = if is_source { replica.note_sync(&sync) } else { Ok(false) };
            TaskReport::Finished(match noted {
                Ok(needs_another_session) => {
                    Ok(Verdicts { needs_another_session, ..Verdicts::default() })
                }
                Err(error) => Err(error.into()),
            })
        });
    }
}

fn own_root(replica: &Replica, filters: &[Filter]) -> crate::Result<(Hash, View)> {
    let view = replica.store.view()?;
    Ok((view.checkpoint(filters)?.active_record_root, view))
}
