//! The source's side of a session: one snapshot, one root, and signed replies.

use std::{sync::Arc, time::Instant};

use super::{
    announce::Announcer,
    fault::{Fault, Offence},
    link::{Link, SESSION_RETRY},
    output::MESSAGE_BYTES,
    ranges,
    replica::Replica,
    settings::Replication,
    supervisor::{Activity, Reservation},
    task::Reports,
};
use crate::{
    Result,
    record::{Filter, Hash, MAX_KEY_BYTES, Record},
    store::{Scope, Tree, View},
    wire::{
        Ask, MAX_PAGE_RECORDS, Message, Range, RangeReply, RangeRequest, RawFilter, SyncPage,
        SyncRequest,
    },
};

/// A cursor is one of these bytes and then the last key sent.
pub(super) const IN_RECORDS: u8 = 0;
pub(super) const IN_DELETES: u8 = 1;
/// Before a cursor, this byte opens a new session at that place.
pub(super) const RESUMING: u8 = b'r';
const DEFAULT_PAGE_RECORDS: usize = 100;
/// Limits the answers in one session. A tree has fewer than two ranges for each leaf, and an
/// honest peer asks about each range once.
const ANSWERS_PER_LEAF: u64 = 3;

#[derive(Debug, Default)]
pub(super) struct Server {
    /// Whether the peer has finished a session.
    pub has_served: bool,
    /// The request to answer next, and when it came.
    request: Option<(SessionRequest, Instant)>,
    session: Option<ServedSession>,
    /// When the running task started. A peer has only one task at a time, even if it keeps
    /// opening new sessions.
    busy_since: Option<Instant>,
    reports: Reports<Result<TaskOutput>>,
}

#[derive(Debug)]
pub(super) enum SessionRequest {
    Page(SyncRequest),
    Ranges(RangeRequest),
}

/// What a session's tasks report.
#[derive(Debug)]
enum TaskOutput {
    Opened(ReplySource),
    Reply(RangeReply),
}

/// What the replies of a session are made from.
#[derive(Debug)]
enum ReplySource {
    /// A session of pages reads its view, and signs this root in each page.
    Root(Hash),
    /// A session about ranges reads this tree.
    Tree { tree: Tree, answers_left: u64 },
}

#[derive(Debug)]
struct ServedSession {
    id: u64,
    raw_filters: Vec<RawFilter>,
    filters: Arc<[Filter]>,
    scope: Scope,
    view: View,
    /// The last change that `view` includes.
    head: u64,
    /// `None` until the task that opens the session has reported.
    source: Option<ReplySource>,
    started: Instant,
    last_page: Instant,
    slot: Reservation,
}

impl SessionRequest {
    fn session(&self) -> u64 {
        match self {
            Self::Page(request) => request.session,
            Self::Ranges(request) => request.session,
        }
    }

    fn filters(&self) -> Option<&[RawFilter]> {
        match self {
            Self::Page(SyncRequest { filters, .. })
            | Self::Ranges(RangeRequest { ask: Ask::Open(filters), .. }) => Some(filters),
            Self::Ranges(_) => None,
        }
    }

    fn opens(&self) -> bool {
        match self {
            Self::Page(request) => request.cursor.is_empty() || self.resumes(),
            Self::Ranges(request) => matches!(request.ask, Ask::Open(_)),
        }
    }

    fn resumes(&self) -> bool {
        let Self::Page(request) = self else { return false };
        request.cursor.strip_prefix(&[RESUMING]).is_some_and(is_cursor)
    }

    /// Whether this is a valid next request of `session`.
    fn continues(&self, session: &ServedSession) -> bool {
        if self.session() != session.id {
            return false;
        }
        match (self, &session.source) {
            (Self::Page(_), Some(ReplySource::Tree { .. })) => false,
            (Self::Page(request), _) => {
                request.filters == session.raw_filters && is_cursor(&request.cursor)
            }
            (Self::Ranges(request), Some(ReplySource::Tree { answers_left, .. })) => {
                let Ask::Ranges(asked) = &request.ask else { return true };
                let in_session = ranges::of_filters(&session.filters);
                let is_in_session =
                    |range: &Range| in_session.iter().any(|outer| outer.stem.includes(&range.stem));
                *answers_left > 0 && !asked.is_empty() && asked.iter().all(is_in_session)
            }
            (Self::Ranges(_), _) => false,
        }
    }
}

impl Server {
    pub fn handle_request(
        &mut self,
        link: &mut Link,
        request: SessionRequest,
    ) -> Result<(), Fault> {
        let settings = &link.replica.settings;
        let role = settings.role;
        if matches!(request, SessionRequest::Ranges(_)) && !settings.reconciles {
            return Ok(());
        }
        match request.filters() {
            Some([]) if !link.is_miner() || !link.remote.has_id => {
                return link.punish(Offence::NotAMiner);
            }
            Some([_, ..]) if !role.is_authority() => return Ok(()),
            _ => {}
        }
        let is_new = request.opens();
        let is_valid = is_new || self.session.as_ref().is_some_and(|open| request.continues(open));
        if request.session() == 0 || !is_valid {
            return link.punish(Offence::BadSession);
        }
        if is_new {
            self.session = None;
        }
        if role.stores_all() {
            self.request = Some((request, link.now));
        }
        Ok(())
    }

    /// Takes the result of the running task, if it has come.
    pub fn handle_reports(&mut self, link: &mut Link) -> Result<()> {
        let Some(output) = self.reports.pop().transpose()? else { return Ok(()) };
        // A scan is charged even if the peer has dropped its session meanwhile.
        if let Some(started) = self.busy_since.take()
            && matches!(output, TaskOutput::Opened(_))
        {
            link.charge_scan(started);
        }
        let Some(session) = &mut self.session else { return Ok(()) };
        session.last_page = link.now;
        match output {
            TaskOutput::Opened(source) => {
                if let ReplySource::Tree { tree, .. } = &source {
                    session.view = tree.view().clone();
                    session.head = session.view.head()?;
                }
                session.source = Some(source);
            }
            TaskOutput::Reply(reply) => {
                if let Some(ReplySource::Tree { answers_left, .. }) = &mut session.source {
                    *answers_left = answers_left.saturating_sub(reply.answers.len() as u64);
                }
                link.send_large(&Message::RangeReply(reply));
            }
        }
        Ok(())
    }

    /// The memory that a request takes while it waits for a slot.
    pub fn waiting_bytes(&self) -> usize {
        let waiting = self.request.as_ref().filter(|_| self.session.is_none());
        let filters = waiting.and_then(|(request, _)| request.filters()).unwrap_or_default();
        filters.iter().map(|it| size_of::<RawFilter>() + it.kind.len() + it.target.len()).sum()
    }

    /// The snapshot of the open session. Later changes are not announced until the session ends.
    pub fn pinned(&self) -> Option<&View> {
        self.session.as_ref().map(|session| &session.view)
    }

    pub fn poll(&mut self, link: &mut Link, announcer: &mut Announcer) -> Result<()> {
        let Replication { page_timeout, session_timeout, .. } = link.replica.settings;
        let is_abandoned = self.session.as_ref().is_some_and(|session| {
            link.is_past(session.started + session_timeout)
                || (self.busy_since.is_none() && link.is_past(session.last_page + page_timeout))
        });
        if is_abandoned {
            log::warn!("peer {}: did not finish its session in time", link.address);
            self.session = None;
            self.request = None;
            link.wake_at(link.now);
        }
        let Some((_, came)) = &self.request else { return Ok(()) };

        let Some(session) = &self.session else {
            // If this node is not Ready or has no free slot, the request is kept for as long as
            // its sender will wait for the reply.
            if link.is_past(*came + page_timeout) {
                self.request = None;
            } else if !link.is_served() {
                link.wake_in(SESSION_RETRY);
            } else if self.busy_since.is_none() {
                self.open(link)?;
            }
            return Ok(());
        };
        // All changes up to the snapshot are announced before the first reply. A peer that was up
        // to date then finds the roots equal, and copies nothing.
        let is_announced = announcer.cursor >= session.head;
        if self.busy_since.is_some() || !is_announced || !link.can_send_large() {
            return Ok(());
        }
        let is_over = self.answer(link)?;
        if is_over && let Some(session) = self.session.take() {
            announcer.handle_served(link, &session.filters);
            self.has_served = true;
            link.wake_at(link.now);
        }
        Ok(())
    }

    /// Answers the waiting request, and returns whether that ends the session.
    fn answer(&mut self, link: &mut Link) -> Result<bool> {
        let Some(session) = &mut self.session else { return Ok(false) };
        let Some((request, _)) = self.request.take() else { return Ok(false) };
        match (request, &session.source) {
            (SessionRequest::Page(request), &Some(ReplySource::Root(root))) => {
                let page = session.page(link, &request, root)?;
                let is_last = page.done;
                session.last_page = link.now;
                link.send_large(&Message::SyncResponse(page));
                Ok(is_last)
            }
            (SessionRequest::Ranges(RangeRequest { ask: Ask::Close, .. }), _) => Ok(true),
            (SessionRequest::Ranges(request), Some(ReplySource::Tree { tree, .. })) => {
                let tree = tree.clone();
                let filters = session.filters.clone();
                let slot = session.slot.clone();
                self.busy_since = Some(link.now);
                link.spawn(&self.reports, move |replica| {
                    let _slot = slot;
                    answer_ranges(replica, &tree, &filters, &request).map(TaskOutput::Reply)
                });
                Ok(false)
            }
            _ => Ok(false),
        }
    }

    /// Starts a session for the waiting request, if there is a free slot.
    fn open(&mut self, link: &mut Link) -> Result<()> {
        let Some((request, _)) = &self.request else { return Ok(()) };
        let Some(slot) = link.reserve_session(Activity::Serving) else { return Ok(()) };
        // A session that resumes needs no scan. Its receiver has pages of another snapshot, and
        // could not check a root.
        let mut scan_slot = None;
        if !request.resumes() {
            scan_slot = link.reserve_session(Activity::Scanning);
            if scan_slot.is_none() {
                return Ok(());
            }
        }
        let raw_filters = request.filters().unwrap_or_default().to_vec();
        let filters = match raw_filters.iter().map(RawFilter::parse).collect::<Result<Arc<_>, _>>()
        {
            Ok(filters) => filters,
            Err(refusal) => {
                link.log_sparingly(format_args!("asked with a bad filter: {refusal}"));
                self.request = None;
                return Ok(());
            }
        };
        let view = link.replica.store.view()?;
        self.session = Some(ServedSession {
            id: request.session(),
            raw_filters,
            filters: Arc::clone(&filters),
            scope: Scope::of(&filters),
            head: view.head()?,
            view: view.clone(),
            source: request.resumes().then_some(ReplySource::Root(Hash::default())),
            started: link.now,
            last_page: link.now,
            slot: slot.clone(),
        });
        if request.resumes() {
            link.wake_at(link.now);
            return Ok(());
        }
        self.busy_since = Some(link.now);
        let is_paged = matches!(request, SessionRequest::Page(_));
        link.spawn(&self.reports, move |replica| {
            // The slots stay taken until the scan ends, even if the peer leaves.
            let _slots = (slot, scan_slot);
            let source = if is_paged {
                ReplySource::Root(view.checkpoint(&filters)?.active_record_root)
            } else {
                open_tree(replica, &filters)?
            };
            Ok(TaskOutput::Opened(source))
        });
        Ok(())
    }
}

/// Whether a sealkv node could have given out these bytes as a cursor.
pub(super) fn is_cursor(bytes: &[u8]) -> bool {
    matches!(bytes, [IN_RECORDS | IN_DELETES, key @ ..] if key.len() <= MAX_KEY_BYTES)
}

/// Takes the store's tree, and works out how many answers an honest peer can need of it.
fn open_tree(replica: &Replica, filters: &[Filter]) -> Result<ReplySource> {
    let tree = replica.store.tree()?;
    let mut answers_left = 0;
    for range in ranges::of_filters(filters) {
        answers_left += ANSWERS_PER_LEAF * (ranges::subtree(&tree, &range)?.count() + 1);
    }
    Ok(ReplySource::Tree { tree, answers_left })
}

fn answer_ranges(
    replica: &Replica,
    tree: &Tree,
    filters: &[Filter],
    request: &RangeRequest,
) -> Result<RangeReply> {
    let answers = match &request.ask {
        Ask::Ranges(asked) => ranges::expand(tree, asked)?,
        _ => ranges::summarise(tree, &ranges::of_filters(filters))?,
    };
    let mut reply = RangeReply { session: request.session, answers, signature: Vec::new() };
    let digest = reply.signing_digest(replica.store.network().magic(), request);
    reply.signature = replica.key.sign_digest(digest);
    Ok(reply)
}

impl ServedSession {
    /// Reads and signs the page after the request's cursor. Records come first, then deletes.
    fn page(&self, link: &Link, request: &SyncRequest, root: Hash) -> Result<SyncPage> {
        let limit = match request.limit as usize {
            limit @ 1..=MAX_PAGE_RECORDS => limit,
            _ => DEFAULT_PAGE_RECORDS,
        };
        let cursor = request.cursor.strip_prefix(&[RESUMING]).unwrap_or(&request.cursor);
        let (records, deletes) = match cursor.split_first() {
            Some((&IN_DELETES, key)) => (None, self.scope.after(key)),
            Some((_, key)) => (Some(self.scope.after(key)), self.scope.clone()),
            None => (Some(self.scope.clone()), self.scope.clone()),
        };
        let records = records.iter().flat_map(|scope| self.view.active().records(scope));
        let mut rest = records.chain(self.view.active().deletes(&deletes)).peekable();

        let mut records = Vec::<Record>::new();
        let mut bytes = 0;
        while records.len() < limit
            && bytes < MESSAGE_BYTES
            && let Some(record) = rest.next().transpose()?
        {
            bytes += record.as_bytes().len();
            records.push(record);
        }
        let done = rest.peek().is_none();
        let mut next_cursor = Vec::new();
        if !done && let Some(last) = records.last() {
            next_cursor.push(if last.is_delete() { IN_DELETES } else { IN_RECORDS });
            next_cursor.extend(last.key_bytes());
        }
        let mut page =
            SyncPage { session: self.id, records, next_cursor, done, root, signature: Vec::new() };
        page.signature = link.replica.key.sign_digest(page.signing_digest(link.magic(), request));
        Ok(page)
    }
}
