//! Finding the subscribers that a change concerns, so that a write costs the others nothing.
//!
//! The change log is read once for all of them. Each key is looked up in an index of their filters,
//! and a subscriber that matches is woken and told which part of the log to read.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, RandomState},
    ops::ControlFlow,
    sync::Arc,
    task::Waker,
};

use parking_lot::Mutex;

use crate::{
    Result, Store,
    record::{Filter, FilterKind},
    store::{ChangeKind, LogEntry},
};

/// The most changes that are routed in one call, so that a reactor's connections get their turns.
const CHANGES_PER_CALL: usize = 1024;
/// The most filters in the index. A subscriber whose filters do not fit reads the whole log.
const MAX_INDEXED_FILTERS: usize = 65_536;

/// A keyed hash of a filter, which stands for it in far less memory.
type Topic = u64;

/// The subscribers of one node.
#[derive(Debug, Default)]
pub(super) struct Audience {
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The last change that has been looked up.
    routed: u64,
    /// The replica's count of commits when there was last nothing to route.
    idle_at: Option<u64>,
    /// Each topic, with the connection that wants it.
    index: BTreeSet<(Topic, u64)>,
    listeners: HashMap<u64, Listener>,
}

#[derive(Debug)]
struct Listener {
    unread: Option<Span>,
    waker: Option<Waker>,
}

/// The changes after one number, through another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub after: u64,
    pub through: u64,
}

/// One subscriber's place in the audience, which is given up on drop.
#[derive(Debug)]
pub(super) struct Interest {
    audience: Arc<Audience>,
    connection: u64,
    /// The topics of its filters, sorted for a binary search.
    topics: Box<[Topic]>,
    is_indexed: bool,
}

/// Whether peers are told of such a change. They see an expiry for themselves.
pub(super) fn is_announced(entry: &LogEntry<'_>) -> bool {
    matches!(entry.kind, Some(ChangeKind::Put | ChangeKind::Delete))
}

impl Audience {
    /// Adds a subscriber that has dealt with the changes through number `cursor`.
    pub fn join(
        self: &Arc<Self>,
        connection: u64,
        filters: &[Filter],
        cursor: u64,
        waker: Option<Waker>,
    ) -> Interest {
        let topics = self.topics_of_filters(filters);
        let mut state = self.state.lock();
        if state.listeners.is_empty() {
            (state.routed, state.idle_at) = (cursor, None);
        }
        let is_indexed = state.index.len() + topics.len() <= MAX_INDEXED_FILTERS;
        if is_indexed {
            let through = state.routed;
            let unread = (cursor < through).then_some(Span { after: cursor, through });
            state.listeners.insert(connection, Listener { unread, waker });
            state.index.extend(topics.iter().map(|&topic| (topic, connection)));
        }
        Interest { audience: self.clone(), connection, topics, is_indexed }
    }

    /// Looks up some of the new changes, and returns whether more are left. `commits` is the
    /// replica's count of them.
    pub fn route(&self, store: &Store, commits: u64) -> Result<bool> {
        let mut state = self.state.lock();
        if state.listeners.is_empty() || state.idle_at == Some(commits) {
            return Ok(false);
        }
        let has_more = self.route_some(&mut state, store).inspect_err(|_| {
            // Each subscriber then reads the store and gets the error, and none waits for ever.
            state.listeners.values().for_each(Listener::wake);
        })?;
        state.idle_at = (!has_more).then_some(commits);
        Ok(has_more)
    }

    fn route_some(&self, state: &mut State, store: &Store) -> Result<bool> {
        let State { routed, index, listeners, .. } = state;
        let view = store.view()?;
        let mut budget = CHANGES_PER_CALL;
        let is_in_log = view.each_change(*routed, |number, entry| {
            *routed = number;
            for topic in self.topics_of_key(entry.key).filter(|_| is_announced(&entry)) {
                for (_, connection) in index.range((topic, 0)..=(topic, u64::MAX)) {
                    if let Some(listener) = listeners.get_mut(connection) {
                        listener.add(Span { after: number - 1, through: number });
                    }
                }
            }
            budget -= 1;
            Ok(if budget > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        let head = view.head()?;
        if !is_in_log {
            // The log has been trimmed past our position, and any subscriber may have wanted those
            // changes. Each notices the gap when it reads that span.
            let lost = Span { after: *routed, through: head };
            listeners.values_mut().for_each(|listener| listener.add(lost));
            *routed = head;
        }
        Ok(*routed < head)
    }

    fn topics_of_filters(&self, filters: &[Filter]) -> Box<[Topic]> {
        let topic = |it: &Filter| self.topic(it.kind() == FilterKind::Key, it.target().as_ref());
        BTreeSet::from_iter(filters.iter().map(topic)).into_iter().collect()
    }

    /// The topics of all filters that would match `key`.
    fn topics_of_key(&self, key: &[u8]) -> impl Iterator<Item = Topic> {
        let ends = memchr::memchr_iter(b'/', key).chain([key.len()]);
        ends.map(|end| self.topic(false, &key[..end])).chain([self.topic(true, key)])
    }

    fn topic(&self, is_one_key: bool, target: &[u8]) -> Topic {
        self.hasher.hash_one((is_one_key, target))
    }
}

impl Listener {
    fn add(&mut self, span: Span) {
        if let Some(unread) = &mut self.unread {
            unread.through = span.through;
        } else {
            self.unread = Some(span);
            self.wake();
        }
    }

    fn wake(&self) {
        self.waker.iter().for_each(Waker::wake_by_ref);
    }
}

impl Interest {
    /// Whether it stands for just these filters.
    pub fn is_of(&self, filters: &[Filter]) -> bool {
        self.topics == self.audience.topics_of_filters(filters)
    }

    /// Whether its connection is woken for the changes that it wants.
    pub fn is_indexed(&self) -> bool {
        self.is_indexed
    }

    pub fn matches(&self, key: &[u8]) -> bool {
        self.audience.topics_of_key(key).any(|topic| self.topics.binary_search(&topic).is_ok())
    }

    /// A span of the log that holds every unread change that the subscriber wants. If there are
    /// none, it is an empty span at the last change that has been routed. `None` unless indexed.
    pub fn unread(&self) -> Option<Span> {
        let state = self.audience.state.lock();
        let nothing = Span { after: state.routed, through: state.routed };
        Some(state.listeners.get(&self.connection)?.unread.unwrap_or(nothing))
    }

    /// Notes that the changes through number `cursor` have been dealt with, and returns whether
    /// any are still unread. The connection is not woken again for those.
    pub fn mark_read(&self, cursor: u64) -> bool {
        let mut state = self.audience.state.lock();
        let Some(listener) = state.listeners.get_mut(&self.connection) else { return false };
        listener.unread.take_if(|unread| unread.through <= cursor);
        listener.unread.is_some()
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        let mut state = self.audience.state.lock();
        state.listeners.remove(&self.connection);
        for &topic in &self.topics {
            state.index.remove(&(topic, self.connection));
        }
    }
}
