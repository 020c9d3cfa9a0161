//! Following the changes to the active view. A watcher is only a cursor into the change log, so
//! a commit neither waits for one nor keeps anything for it.

use std::{
    collections::VecDeque,
    fmt,
    ops::ControlFlow,
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, bounded};
use sealkv_backend::Durability;
use serde::{Deserialize, Serialize};

use super::{ChangeKind, Cursor, Listener, Store, View, deadlines::Deadline, rows::column};
use crate::{
    Result,
    record::{Hash, Prefix, Record},
};

/// The memory that one page of updates may take, short of its last record.
const PAGE_BYTES: usize = 16 << 10;
/// The log entries searched for one page.
const PAGE_ENTRIES: u64 = 4096;
/// How often a waiting watcher looks for expiries, which no commit announces.
const EXPIRY_PERIOD: Duration = Duration::from_millis(250);

/// What a watcher is told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Update {
    /// Changes were missed: the log no longer reaches back to the cursor, or the cursor is from
    /// another history. Read the records again; the watch goes on from the present.
    Gap {
        /// Where the watch goes on.
        cursor: Cursor,
    },
    /// A key has changed.
    #[serde(untagged)]
    Change(Change),
}

/// One change to one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// What happened.
    pub kind: ChangeKind,
    /// The key.
    pub key: String,
    /// The hash of the new record or the delete command, or else of the record that left.
    pub hash: Hash,
    /// The place just after this change.
    pub cursor: Cursor,
    /// The new record or the delete command, if it was still current when the change was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Record>,
}

/// A feed of changes in the order of their commits. As an iterator it waits for each, and
/// never ends; once the store is closed it gives errors.
///
/// It holds no lock and no view between calls, so its owner may read and write the store.
pub struct Watch {
    store: Store,
    prefix: Option<Prefix>,
    /// The place before the first of `unread`.
    cursor: Cursor,
    unread: Page,
    woken: Receiver<()>,
    _on_commit: Listener,
}

/// A bounded run of updates.
pub(crate) struct Page {
    pub updates: VecDeque<Update>,
    /// The place after them, and after the changes to other keys that were passed over.
    pub end: Cursor,
    /// Whether `end` is the view's own place.
    pub is_last: bool,
}

impl Store {
    /// Follows the keys under `prefix`, or all keys, from `cursor` or else from now.
    ///
    /// ```
    /// use sealkv::{Draft, Key, Signer, Store, store::Update};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let (store, me) = (Store::open(dir.path())?, Signer::generate()?);
    /// let key = Key::personal(me.account_id(), "notes/today")?;
    /// let mut watch = store.watch(key.collection().as_ref(), None)?;
    /// store.write(&me, &Draft::new(&key, "buy milk"))?;
    ///
    /// let Some(Update::Change(change)) = watch.try_next()? else { panic!() };
    /// assert_eq!(change.record.unwrap().value(), b"buy milk");
    /// let resume_here = watch.cursor().to_string();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn watch(&self, prefix: Option<&Prefix>, cursor: Option<Cursor>) -> Result<Watch> {
        let cursor = cursor.map_or_else(|| self.view()?.cursor(), Ok)?;
        let (wake, woken) = bounded(1);
        // If the channel is full, the watcher has been told already.
        let on_commit: Listener = Arc::new(move || _ = wake.try_send(()));
        self.listen(&on_commit);
        Ok(Watch {
            store: self.clone(),
            prefix: prefix.cloned(),
            cursor,
            unread: Page { updates: VecDeque::new(), end: cursor, is_last: false },
            woken,
            _on_commit: on_commit,
        })
    }
}

impl View {
    /// Follows the keys under `prefix`, or all keys, from this view on. After a listing of the
    /// same view, nothing is missed.
    pub fn watch(&self, prefix: Option<&Prefix>) -> Result<Watch> {
        Store(self.store.clone()).watch(prefix, Some(self.cursor()?))
    }

    /// The next updates after `cursor`. The work is small and never waits for a writer.
    pub(crate) fn updates(&self, prefix: Option<&Prefix>, cursor: Cursor) -> Result<Page> {
        if !self.can_serve(cursor)? {
            let end = self.cursor()?;
            return Ok(Page { updates: [Update::Gap { cursor: end }].into(), end, is_last: true });
        }
        let (mut updates, mut end, mut bytes) = (VecDeque::new(), cursor, 0);
        let mut outcome = Ok(());
        self.each_change(cursor.number, |number, entry| {
            end = cursor.after(number, &entry);
            if let Some(kind) = entry.kind
                && prefix.is_none_or(|prefix| prefix.matches(entry.key))
            {
                let hash = entry.hash;
                let record = match self.current(kind, entry.key) {
                    Ok(record) => record.filter(|record| record.hash() == hash),
                    Err(error) => {
                        outcome = Err(error);
                        return ControlFlow::Break(());
                    }
                };
                bytes += size_of::<Update>() + entry.key.len();
                bytes += record.as_ref().map_or(0, |record| record.as_bytes().len());
                let key = String::from_utf8_lossy(entry.key).into();
                updates.push_back(Update::Change(Change { kind, key, hash, cursor: end, record }));
            }
            let is_full = bytes >= PAGE_BYTES || number - cursor.number >= PAGE_ENTRIES;
            if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        outcome?;
        Ok(Page { updates, end, is_last: end.number == self.head()? })
    }

    /// What `key` holds now, if that could be what a change of this kind brought.
    fn current(&self, kind: ChangeKind, key: &[u8]) -> Result<Option<Record>> {
        match kind {
            ChangeKind::Put => self.active(key),
            ChangeKind::Delete => Ok(self.rows.slot(key)?.record().cloned()),
            ChangeKind::Expire | ChangeKind::Remove => Ok(None),
        }
    }

    /// Whether a record has expired since the last commit.
    fn has_unlogged_expiry(&self) -> Result<bool> {
        let due = Deadline::EXPIRIES.map(|kind| kind.due(self.now));
        let first = self.rows.scan(column::DEADLINES, due.into(), |_, _| Ok(Some(()))).next();
        Ok(first.transpose()?.is_some())
    }
}

impl Watch {
    /// The next update, if there is one now.
    ///
    /// If it finds that records have expired, it commits that first.
    pub fn try_next(&mut self) -> Result<Option<Update>> {
        let mut may_sweep = true;
        while self.unread.updates.is_empty() {
            let view = self.store.view()?;
            self.unread = view.updates(self.prefix.as_ref(), self.cursor)?;
            if !self.unread.updates.is_empty() {
                break;
            }
            self.cursor = self.unread.end;
            if self.unread.is_last {
                if !std::mem::take(&mut may_sweep) || !view.has_unlogged_expiry()? {
                    return Ok(None);
                }
                drop(view);
                // Every transaction begins with a sweep.
                self.store.0.transact(Durability::Synced, |_| Ok(()))?;
            }
        }
        let update = self.unread.updates.pop_front();
        self.cursor = match &update {
            Some(update) if !self.unread.updates.is_empty() => update.cursor(),
            _ => self.unread.end,
        };
        Ok(update)
    }

    /// The next update, if one comes within `timeout`.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let started = Instant::now();
        loop {
            let (update, left) = (self.try_next()?, timeout.saturating_sub(started.elapsed()));
            if update.is_some() || left.is_zero() {
                return Ok(update);
            }
            // Woken or not, there may be something to read.
            let _ = self.woken.recv_timeout(left.min(EXPIRY_PERIOD));
        }
    }

    /// The place after all that has been returned. It also moves past changes to other keys, so
    /// on a quiet prefix it is fresher than the last update's.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }
}

impl Iterator for Watch {
    type Item = Result<Update>;

    fn next(&mut self) -> Option<Result<Update>> {
        self.next_within(Duration::MAX).transpose()
    }
}

impl Update {
    /// The place from which to resume once this has been handled.
    pub fn cursor(&self) -> Cursor {
        match self {
            Self::Gap { cursor } | Self::Change(Change { cursor, .. }) => *cursor,
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch")
            .field("prefix", &self.prefix)
            .field("cursor", &self.cursor)
            .finish_non_exhaustive()
    }
}
