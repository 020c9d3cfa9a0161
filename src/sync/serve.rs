//! The source's side of a session: one snapshot, one root, and signed pages.

use std::{sync::Arc, time::Instant};

use super::{
    announce::Announcer,
    fault::{Fault, Offence},
    link::{LATER, Link, MESSAGE_BYTES, Report},
    roster::{Activity, Permit},
};
use crate::{
    Result,
    record::{Filter, Hash, Record},
    store::{Scope, View},
    wire::{MAX_PAGE_RECORDS, Message, Page, RawFilter, SyncRequest},
};

/// A cursor is one of these bytes and then the last key sent.
const IN_RECORDS: u8 = 0;
pub(super) const IN_DELETES: u8 = 1;
const DEFAULT_PAGE_RECORDS: usize = 100;

#[derive(Debug, Default)]
pub(super) struct Server {
    /// The request to answer next, and when it came.
    request: Option<(SyncRequest, Instant)>,
    session: Option<Session>,
    /// A peer has one root computed at a time, however often it starts again.
    scanning_since: Option<Instant>,
}

#[derive(Debug)]
struct Session {
    id: u64,
    raw_filters: Vec<RawFilter>,
    filters: Arc<[Filter]>,
    scope: Scope,
    view: View,
    head: u64,
    root: Option<Hash>,
    started: Instant,
    last_page: Instant,
    _permit: Arc<Permit>,
}

impl Server {
    pub fn handle_request(&mut self, link: &mut Link, request: SyncRequest) -> Result<(), Fault> {
        let role = link.replica.settings.role;
        if request.filters.is_empty() {
            if !link.is_miner() || !link.remote.has_id {
                return link.punish(Offence::NotAMiner);
            }
        } else if !role.serves_filters() {
            return Ok(());
        }
        let continues = |session: &Session| {
            (session.id, &session.raw_filters) == (request.session, &request.filters)
                && matches!(request.cursor[0], IN_RECORDS | IN_DELETES)
        };
        let is_new = request.cursor.is_empty();
        if request.session == 0 || !(is_new || self.session.as_ref().is_some_and(continues)) {
            return link.punish(Offence::BadSession);
        }
        self.session.take_if(|_| is_new);
        self.request = role.stores_all().then_some((request, link.now));
        Ok(())
    }

    pub fn handle_root(&mut self, link: &Link, root: Hash) {
        // The scan is paid for even if the peer has dropped its session meanwhile.
        self.scanning_since.take().inspect(|&start| link.charge_scan(start));
        if let Some(session) = &mut self.session {
            session.root = Some(root);
            session.last_page = link.now;
        }
    }

    /// The snapshot of the open session. Later changes are held back until its last page.
    pub fn pinned(&self) -> Option<&View> {
        self.session.as_ref().map(|session| &session.view)
    }

    pub fn poll(&mut self, link: &mut Link, announcer: &mut Announcer) -> Result<()> {
        let settings = &link.replica.settings;
        let (patience, lifetime) = (settings.page_timeout, settings.session_timeout);
        let is_abandoned = self.session.as_ref().is_some_and(|session| {
            link.is_past(session.started + lifetime)
                || (session.root.is_some() && link.is_past(session.last_page + patience))
        });
        if is_abandoned {
            log::warn!("peer {}: did not finish its session in time", link.address);
            (self.session, self.request) = (None, None);
            link.wake_at(link.now);
        }
        let Some((request, came)) = &self.request else { return Ok(()) };

        let Some(session) = &mut self.session else {
            // A request that came too early or found no slot is kept while its sender waits.
            if link.is_past(*came + patience) {
                self.request = None;
            } else if !link.is_ready {
                link.wake_in(LATER);
            } else if self.scanning_since.is_none() {
                self.open(link)?;
            }
            return Ok(());
        };
        // Having heard all up to the snapshot, a peer that was in step finds the roots equal.
        let is_told = announcer.cursor >= session.head;
        if let Some(root) = session.root
            && is_told
            && link.can_send_large()
        {
            let page = session.page(link, request, root)?;
            session.last_page = link.now;
            if page.done {
                announcer.filters = session.filters.clone();
                self.session = None;
                link.wake_at(link.now);
            }
            self.request = None;
            link.send_large(&Message::SyncResponse(page));
        }
        Ok(())
    }

    fn open(&mut self, link: &mut Link) -> Result<()> {
        let Some((request, _)) = &self.request else { return Ok(()) };
        let filters =
            match request.filters.iter().map(RawFilter::parse).collect::<Result<Arc<_>, _>>() {
                Ok(filters) => filters,
                Err(refusal) => {
                    link.log_sparingly(format_args!("asked with a bad filter: {refusal}"));
                    self.request = None;
                    return Ok(());
                }
            };
        let Some(permit) = link.permit(Activity::Serving).map(Arc::new) else { return Ok(()) };
        let view = link.replica.store.view()?;
        self.scanning_since = Some(link.now);
        self.session = Some(Session {
            id: request.session,
            raw_filters: request.filters.clone(),
            filters: Arc::clone(&filters),
            scope: Scope::of(&filters),
            head: view.head()?,
            view: view.clone(),
            root: None,
            started: link.now,
            last_page: link.now,
            _permit: permit.clone(),
        });
        link.spawn(move |_| {
            // The slot stays taken until the scan ends, even if the peer leaves.
            let _permit = permit;
            Report::ServedRoot(view.checkpoint(&filters).map(|all| all.active_record_root))
        });
        Ok(())
    }
}

impl Session {
    fn page(&self, link: &Link, request: &SyncRequest, root: Hash) -> Result<Page> {
        let limit = match request.limit as usize {
            limit @ 1..=MAX_PAGE_RECORDS => limit,
            _ => DEFAULT_PAGE_RECORDS,
        };
        let (records, deletes) = match request.cursor.split_first() {
            Some((&IN_DELETES, key)) => (None, self.scope.after(key)),
            Some((_, key)) => (Some(self.scope.after(key)), self.scope.clone()),
            None => (Some(self.scope.clone()), self.scope.clone()),
        };
        let records = records.iter().flat_map(|scope| self.view.records_in(scope));
        let mut rest = records.chain(self.view.deletes_in(&deletes)).peekable();

        let (mut records, mut bytes) = (Vec::<Record>::new(), 0);
        while let Some(record) = rest.next_if(|_| records.len() < limit && bytes < MESSAGE_BYTES) {
            let record = record?;
            bytes += record.as_bytes().len();
            records.push(record);
        }
        let last = records.last().filter(|_| rest.peek().is_some());
        let next_cursor = last.map_or_else(Vec::new, |last| {
            [&[if last.is_delete() { IN_DELETES } else { IN_RECORDS }], last.key_bytes()].concat()
        });
        let (session, done) = (self.id, next_cursor.is_empty());
        let mut page = Page { session, records, next_cursor, done, root, signature: Vec::new() };
        page.signature = link.replica.key.sign_digest(page.signing_digest(link.magic(), request));
        Ok(page)
    }
}
