//! The source's side of a session: one snapshot, one root, and signed replies.

use std::{sync::Arc, time::Instant};

use super::{
    announce::Announcer,
    fault::{Fault, Offence},
    link::{LATER, Link, MESSAGE_BYTES, Report},
    ranges,
    roster::{Activity, Permit},
};
use crate::{
    Result,
    record::{Filter, Hash, Record},
    store::{Scope, Tree, View},
    wire::{
        Ask, MAX_PAGE_RECORDS, Message, Page, RangeReply, RangeRequest, RawFilter, SyncRequest,
    },
};

/// A cursor is one of these bytes and then the last key sent.
const IN_RECORDS: u8 = 0;
pub(super) const IN_DELETES: u8 = 1;
const DEFAULT_PAGE_RECORDS: usize = 100;
/// A tree has fewer than two ranges for each leaf, and a walk has each answered once.
const ANSWERS_PER_LEAF: u64 = 3;

#[derive(Debug, Default)]
pub(super) struct Server {
    /// The request to answer next, and when it came.
    request: Option<(Request, Instant)>,
    session: Option<Session>,
    /// A peer has one task at a time, however often it starts again.
    busy_since: Option<Instant>,
}

#[derive(Debug)]
pub(super) enum Request {
    Page(SyncRequest),
    Ranges(RangeRequest),
}

/// What a session's tasks report.
#[derive(Debug)]
pub(super) enum Served {
    Opened(Basis),
    Reply(RangeReply),
}

/// What the replies of a session are made from.
#[derive(Debug)]
pub(super) enum Basis {
    Root(Hash),
    Tree { tree: Tree, answers_left: u64 },
}

#[derive(Debug)]
struct Session {
    id: u64,
    raw_filters: Vec<RawFilter>,
    filters: Arc<[Filter]>,
    scope: Scope,
    view: View,
    head: u64,
    basis: Option<Basis>,
    started: Instant,
    last_page: Instant,
    permit: Arc<Permit>,
}

impl Request {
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
            Self::Page(request) => request.cursor.is_empty(),
            Self::Ranges(request) => matches!(request.ask, Ask::Open(_)),
        }
    }

    fn continues(&self, session: &Session) -> bool {
        self.session() == session.id
            && match (self, &session.basis) {
                (Self::Page(_), Some(Basis::Tree { .. })) => false,
                (Self::Page(request), _) => {
                    request.filters == session.raw_filters
                        && matches!(request.cursor[0], IN_RECORDS | IN_DELETES)
                }
                (
                    Self::Ranges(RangeRequest { ask, .. }),
                    Some(Basis::Tree { answers_left, .. }),
                ) => {
                    let covered = ranges::of_filters(&session.filters);
                    let Ask::Ranges(asked) = ask else { return true };
                    *answers_left > 0
                        && !asked.is_empty()
                        && asked
                            .iter()
                            .all(|range| covered.iter().any(|it| it.stem.includes(&range.stem)))
                }
                (Self::Ranges(_), _) => false,
            }
    }
}

impl Server {
    pub fn handle_request(&mut self, link: &mut Link, request: Request) -> Result<(), Fault> {
        let settings = &link.replica.settings;
        let role = settings.role;
        match request.filters() {
            _ if matches!(request, Request::Ranges(_)) && !settings.reconciles => return Ok(()),
            Some([]) if !link.is_miner() || !link.remote.has_id => {
                return link.punish(Offence::NotAMiner);
            }
            Some([_, ..]) if !role.serves_filters() => return Ok(()),
            _ => {}
        }
        let is_new = request.opens();
        let continues = || self.session.as_ref().is_some_and(|session| request.continues(session));
        if request.session() == 0 || !(is_new || continues()) {
            return link.punish(Offence::BadSession);
        }
        self.session.take_if(|_| is_new);
        self.request = role.stores_all().then_some((request, link.now));
        Ok(())
    }

    pub fn handle_served(&mut self, link: &mut Link, served: Served) -> Result<()> {
        // A scan is paid for even if the peer has dropped its session meanwhile.
        let started = self.busy_since.take().filter(|_| matches!(served, Served::Opened(_)));
        started.inspect(|&start| link.charge_scan(start));
        let Some(session) = &mut self.session else { return Ok(()) };
        session.last_page = link.now;
        match served {
            Served::Opened(basis) => {
                if let Basis::Tree { tree, .. } = &basis {
                    (session.view, session.head) = (tree.view().clone(), tree.view().head()?);
                }
                session.basis = Some(basis);
            }
            Served::Reply(reply) => {
                if let Some(Basis::Tree { answers_left, .. }) = &mut session.basis {
                    *answers_left = answers_left.saturating_sub(reply.answers.len() as u64);
                }
                link.send_large(&Message::RangeReply(reply));
            }
        }
        Ok(())
    }

    /// The snapshot of the open session. Later changes are held back until its end.
    pub fn pinned(&self) -> Option<&View> {
        self.session.as_ref().map(|session| &session.view)
    }

    pub fn poll(&mut self, link: &mut Link, announcer: &mut Announcer) -> Result<()> {
        let settings = &link.replica.settings;
        let (patience, lifetime) = (settings.page_timeout, settings.session_timeout);
        let is_abandoned = self.session.as_ref().is_some_and(|session| {
            link.is_past(session.started + lifetime)
                || (self.busy_since.is_none() && link.is_past(session.last_page + patience))
        });
        if is_abandoned {
            log::warn!("peer {}: did not finish its session in time", link.address);
            (self.session, self.request) = (None, None);
            link.wake_at(link.now);
        }
        let Some((_, came)) = &self.request else { return Ok(()) };

        let Some(session) = &self.session else {
            // A request that came too early or found no slot is kept while its sender waits.
            if link.is_past(*came + patience) {
                self.request = None;
            } else if !link.is_ready {
                link.wake_in(LATER);
            } else if self.busy_since.is_none() {
                self.open(link)?;
            }
            return Ok(());
        };
        // Having heard all up to the snapshot, a peer that was in step finds the roots equal.
        let is_told = announcer.cursor >= session.head;
        if self.busy_since.is_none() && is_told && link.can_send_large() && self.answer(link)? {
            self.session.take().inspect(|session| announcer.filters = session.filters.clone());
            link.wake_at(link.now);
        }
        Ok(())
    }

    /// Returns whether that ends the session.
    fn answer(&mut self, link: &mut Link) -> Result<bool> {
        let (Some(session), Some((request, _))) = (&mut self.session, self.request.take()) else {
            return Ok(false);
        };
        match (request, &session.basis) {
            (Request::Page(request), &Some(Basis::Root(root))) => {
                let page = session.page(link, &request, root)?;
                let is_last = page.done;
                session.last_page = link.now;
                link.send_large(&Message::SyncResponse(page));
                Ok(is_last)
            }
            (Request::Ranges(RangeRequest { ask: Ask::Close, .. }), _) => Ok(true),
            (Request::Ranges(request), Some(Basis::Tree { tree, .. })) => {
                let (tree, filters, permit) =
                    (tree.clone(), session.filters.clone(), session.permit.clone());
                self.busy_since = Some(link.now);
                link.spawn(move |replica| {
                    let _permit = permit;
                    let answers = match &request.ask {
                        Ask::Ranges(asked) => ranges::expand(&tree, asked),
                        _ => ranges::summarise(&tree, &ranges::of_filters(&filters)),
                    };
                    Report::Served(answers.map(|answers| {
                        let mut reply =
                            RangeReply { session: request.session, answers, signature: Vec::new() };
                        let digest =
                            reply.signing_digest(replica.store.network().magic(), &request);
                        reply.signature = replica.key.sign_digest(digest);
                        Served::Reply(reply)
                    }))
                });
                Ok(false)
            }
            _ => Ok(false),
        }
    }

    fn open(&mut self, link: &mut Link) -> Result<()> {
        let Some((request, _)) = &self.request else { return Ok(()) };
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
        let Some(permit) = link.permit(Activity::Serving).map(Arc::new) else { return Ok(()) };
        let view = link.replica.store.view()?;
        self.busy_since = Some(link.now);
        self.session = Some(Session {
            id: request.session(),
            raw_filters,
            filters: Arc::clone(&filters),
            scope: Scope::of(&filters),
            head: view.head()?,
            view: view.clone(),
            basis: None,
            started: link.now,
            last_page: link.now,
            permit: permit.clone(),
        });
        let is_paged = matches!(request, Request::Page(_));
        link.spawn(move |replica| {
            // The slot stays taken until the scan ends, even if the peer leaves.
            let _permit = permit;
            let basis = || {
                if is_paged {
                    return Ok(Basis::Root(view.checkpoint(&filters)?.active_record_root));
                }
                let (tree, covered) = (replica.store.tree()?, ranges::of_filters(&filters));
                let sizes =
                    covered.iter().map(|range| Ok(ranges::subtree(&tree, range)?.count() + 1));
                Ok(Basis::Tree {
                    answers_left: ANSWERS_PER_LEAF * sizes.sum::<Result<u64>>()?,
                    tree,
                })
            };
            Report::Served(basis().map(Served::Opened))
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
