//! One session that we started: checking its pages, and passing their records on.

mod reconcile;

use std::{sync::Arc, time::Instant};

use sealkv_backend::KeyRange;

use super::Progress;
use crate::{
    record::{Filter, Hash, Record},
    store::{Announce, Intake},
    sync::{
        SyncProgress,
        fault::{Abort, Offence},
        gossip::BATCH_RECORDS,
        link::{LATER, Link, Report, Verdicts},
        mirror::Mirror,
        roster::Permit,
        serve::IN_DELETES,
    },
    wire::{Ask, MAX_PAGE_RECORDS, Message, Page, RangeRequest, RawFilter, SyncRequest, services},
};
use reconcile::Reconciling;

/// Staging gains nothing from large groups, so it takes only what keeps the cores busy.
const STAGED_PAGES_PER_THREAD: usize = 3;
/// A source may send an empty page for each range and phase.
const MAX_EMPTY_PAGES: u64 = 4 * Filter::MAX_COUNT as u64;

/// The source's root and ours.
pub(super) type Roots = (Hash, Hash);

#[derive(Debug)]
pub(in crate::sync) struct Session {
    pub filters: Arc<[Filter]>,
    pub progress: SyncProgress,
    pub verdicts: Verdicts,
    pub first_page: Option<Instant>,
    request: SyncRequest,
    /// Set if it asks about ranges instead.
    reconciling: Option<Reconciling>,
    /// The ranges that go to the staging area with the next records.
    covered: Vec<KeyRange>,
    plan: Plan,
    flow: Flow,
    root: Hash,
    own_root: Hash,
    /// Tasks that have not reported yet.
    in_flight: usize,
    /// The cursor after the last page whose number was a power of two. A loop comes back to it.
    landmark: Vec<u8>,
    started: Instant,
    permit: Arc<Permit>,
}

/// What is done with the records.
#[derive(Debug)]
enum Plan {
    /// The first page's are held until our own root is known.
    Undecided {
        held: Vec<Record>,
        is_scanning: bool,
    },
    /// They wait for the staging area.
    Queued(Vec<Record>),
    /// We have them all, so only the delete commands can be news.
    DeletesOnly,
    Merge,
    Stage(Mirror),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    /// A page is asked for, and due by then.
    Awaiting(Instant),
    /// A reply about ranges is being compared with our tree.
    Comparing,
    MayAsk,
    Received,
    Finishing,
}

impl Session {
    pub fn start(
        link: &mut Link,
        is_mirror: bool,
        walks: bool,
        filters: Arc<[Filter]>,
        permit: Permit,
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
            reconciling: None,
            covered: Vec::new(),
            plan: Plan::Undecided { held: Vec::new(), is_scanning: false },
            flow: Flow::MayAsk,
            root: Hash::default(),
            own_root: Hash::default(),
            in_flight: 0,
            landmark: Vec::new(),
            started: link.now,
            permit: Arc::new(permit),
        };
        let ask = Ask::Open(session.request.filters.clone());
        session.reconciling =
            walks.then(|| Reconciling::new(RangeRequest { session: session.id(), ask }, is_mirror));
        session.ask(link);
        session
    }

    pub fn id(&self) -> u64 {
        self.request.session
    }

    pub fn name(&self) -> &'static str {
        if self.progress.is_mirror { "Mirror" } else { "Merge" }
    }

    pub fn expects_page(&self) -> bool {
        matches!(self.flow, Flow::Awaiting(_))
    }

    pub fn awaits_install(&self) -> bool {
        self.progress.is_mirror && matches!(self.flow, Flow::Received | Flow::Finishing)
    }

    /// The roots, if they made us take every record.
    pub fn copied_between(&self) -> Option<Roots> {
        let took_all = self.reconciling.is_none() && !matches!(self.plan, Plan::DeletesOnly);
        took_all.then_some((self.root, self.own_root))
    }

    pub fn handle_page(&mut self, link: &mut Link, page: Page) -> Result<(), Abort> {
        if self.reconciling.is_some() {
            return Err(Offence::StrayPage.into());
        }
        self.check(link, &page)?;
        self.flow = if page.done { Flow::Received } else { Flow::MayAsk };
        self.request.cursor = page.next_cursor;
        let mut records = page.records;
        records.retain(|record| {
            let key = record.key_bytes();
            self.filters.is_empty() || self.filters.iter().any(|filter| filter.matches(key))
        });
        self.take(link, records);
        Ok(())
    }

    /// `memo` is a pair of roots whose difference is known to be records that we refuse.
    pub fn handle_own_root(&mut self, link: &mut Link, own_root: Hash, memo: Option<Roots>) {
        let Plan::Undecided { held, .. } = &mut self.plan else { return };
        let held = std::mem::take(held);
        self.own_root = own_root;
        link.charge_scan(self.first_page.unwrap_or(link.now));
        self.plan = if own_root == self.root || memo == Some((self.root, own_root)) {
            let can_skip = link.remote.services & services::SKIP_TO_DELETES != 0;
            if can_skip && self.request.cursor.first() != Some(&IN_DELETES) {
                self.request.cursor = vec![IN_DELETES];
            }
            Plan::DeletesOnly
        } else if self.progress.is_mirror {
            Plan::Queued(Vec::new())
        } else {
            Plan::Merge
        };
        self.take(link, held);
    }

    pub fn handle_verdicts(&mut self, verdicts: Verdicts) {
        self.in_flight -= 1;
        self.verdicts.add(verdicts);
    }

    /// `is_held_up` says that we are not reading, so that silence is not the peer's fault.
    pub fn poll(&mut self, link: &mut Link, is_held_up: bool) -> Result<(), Abort> {
        let settings = &link.replica.settings;
        let (patience, lifetime) = (settings.page_timeout, settings.session_timeout);
        if self.flow != Flow::Finishing && link.is_past(self.started + lifetime) {
            return Err(Abort::TooSlow);
        }
        if let Flow::Awaiting(deadline) = &mut self.flow {
            if is_held_up {
                *deadline = link.now + patience;
            }
            let is_unserved = self.first_page.is_none() && !self.filters.is_empty();
            let silence = if is_unserved { Abort::Unserved } else { Abort::Silence };
            return if link.is_past(*deadline) { Err(silence) } else { Ok(()) };
        }
        if self.flow == Flow::Comparing {
            self.compare(link);
            return Ok(());
        }
        if !self.settle_plan(link) {
            return Ok(());
        }
        let most_staged = STAGED_PAGES_PER_THREAD * link.replica.store.threads().get();
        match self.flow {
            Flow::MayAsk
                if matches!(self.plan, Plan::Stage(_)) && self.in_flight >= most_staged => {}
            Flow::MayAsk => self.ask(link),
            Flow::Received if self.in_flight == 0 => self.finish(link),
            _ => {}
        }
        Ok(())
    }

    pub fn discard(self, link: &mut Link) {
        if let Plan::Stage(mirror) = self.plan {
            mirror.discard(link);
        }
    }

    fn check(&mut self, link: &mut Link, page: &Page) -> Result<(), Abort> {
        // A Merge needs no signature, but a trusted id must never go unproven.
        if let Some(key) = link.trusted_id() {
            if !page.is_signed_by(&key, link.magic(), &self.request) {
                return Err(Offence::BadSignature.into());
            }
            link.is_proven = true;
        }
        if self.first_page.is_none() {
            (self.first_page, self.root) = (Some(link.now), page.root);
        } else if self.progress.is_mirror && page.root != self.root {
            return Err(Abort::RootChanged);
        }

        self.count(link, &page.records)?;
        let next = &page.next_cursor;
        let is_stuck = next.is_empty() || *next == self.request.cursor || *next == self.landmark;
        if !page.done && is_stuck {
            return Err(Offence::LoopingCursor.into());
        }
        if self.progress.pages.is_power_of_two() {
            self.landmark.clone_from(next);
        }
        Ok(())
    }

    /// Counts one more page, and holds the session to its limits.
    fn count(&mut self, link: &Link, records: &[Record]) -> Result<(), Abort> {
        let (progress, policy) = (&mut self.progress, link.replica.store.policy());
        progress.pages += 1;
        progress.records += records.len() as u64;
        progress.bytes += records.iter().map(Record::size).sum::<u64>();
        if progress.pages > progress.records + MAX_EMPTY_PAGES {
            return Err(Offence::LoopingCursor.into());
        } else if progress.records > policy.max_staged_records
            || progress.bytes > policy.max_staged_bytes
        {
            return Err(Offence::TooMuch.into());
        }
        link.update_status(|status| {
            (status.sync, status.is_trusted) = (Some(*progress), link.is_proven)
        });
        Ok(())
    }

    fn take(&mut self, link: &mut Link, mut records: Vec<Record>) {
        match &mut self.plan {
            Plan::Undecided { held, .. } | Plan::Queued(held) => return *held = records,
            Plan::Stage(mirror) => {
                self.in_flight += 1;
                let covered = std::mem::take(&mut self.covered);
                return mirror.stage(link, self.request.session, records, covered);
            }
            Plan::DeletesOnly => records.retain(Record::is_delete),
            Plan::Merge => {}
        }
        let mut records = records.into_iter();
        while records.len() > 0 {
            let batch = records.by_ref().take(BATCH_RECORDS);
            self.in_flight += 1;
            link.store(Intake::of(link.source(), Announce::Nothing, batch), self.id());
        }
    }

    /// Works towards a plan, and returns whether there is one.
    fn settle_plan(&mut self, link: &mut Link) -> bool {
        match &mut self.plan {
            // What the source sent before its snapshot must be in our root too.
            Plan::Undecided { is_scanning: is_scanning @ false, .. } if link.in_flight == 0 => {
                *is_scanning = true;
                let (id, filters, permit) = (self.id(), self.filters.clone(), self.permit.clone());
                link.spawn(move |replica| {
                    let _permit = permit;
                    let ours = replica.store.view().and_then(|view| view.checkpoint(&filters));
                    Report::Pull(id, Progress::OwnRoot(ours.map(|ours| ours.active_record_root)))
                });
                false
            }
            Plan::Undecided { .. } => false,
            Plan::Queued(held) => {
                // Another source's Mirror may have made this miner Ready meanwhile.
                let plan = match self.filters.is_empty() && link.is_ready {
                    true => Some(Plan::Merge),
                    false => Mirror::begin(link).map(Plan::Stage),
                };
                let Some(plan) = plan else {
                    link.wake_in(LATER);
                    return false;
                };
                let held = std::mem::take(held);
                self.plan = plan;
                self.take(link, held);
                true
            }
            Plan::DeletesOnly | Plan::Merge | Plan::Stage(_) => true,
        }
    }

    fn ask(&mut self, link: &mut Link) {
        link.send(&match &self.reconciling {
            Some(state) => Message::RangeRequest(state.request.clone()),
            None => Message::SyncRequest(self.request.clone()),
        });
        let deadline = link.now + link.replica.settings.page_timeout;
        link.wake_at(deadline);
        self.flow = Flow::Awaiting(deadline);
        link.update_status(|status| status.sync = Some(self.progress));
    }

    fn finish(&mut self, link: &mut Link) {
        self.flow = Flow::Finishing;
        let (id, filters) = (self.id(), self.filters.clone());
        if let Plan::Stage(mirror) = &self.plan {
            let root = self.reconciling.is_none().then_some(self.root);
            return mirror.install(link, id, root, filters);
        }
        // A Merge removes nothing, so it can prolong a baseline but not revive one.
        let is_baseline = link.is_proven && (link.is_ready || self.progress.is_mirror);
        link.spawn(move |replica| {
            let noted = if is_baseline { replica.note_trusted_sync(&filters) } else { Ok(()) };
            Report::Pull(
                id,
                Progress::Finished(noted.map(|()| Verdicts::default()).map_err(Abort::from)),
            )
        });
    }
}
