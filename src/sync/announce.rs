//! Telling a peer what changed. Nothing is queued for a peer: it only has a position in the
//! store's change log.

use std::{mem, ops::ControlFlow};

use super::{
    audience::{Interest, Span, is_announced},
    link::Link,
    supervisor::Lag,
};
use crate::{
    Result,
    record::{Filter, Record},
    store::{ChangeKind, LogEntry, View},
    wire::{InvItem, Message},
};

/// The most changes looked at in one poll, so that other connections get their turns.
const CHANGES_PER_POLL: usize = 512;
/// The same limit while the connection must save memory. It keeps an inventory message small.
const LOW_MEMORY_CHANGES_PER_POLL: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Announcer {
    /// The last change that has been dealt with.
    pub cursor: u64,
    /// The replica's count of commits when there was last nothing to send.
    idle_at: Option<u64>,
    /// Whether the last poll left nothing that the peer is to hear of.
    is_caught_up: bool,
    /// What a subscriber is told of: the filters of its last finished session.
    interest: Option<Interest>,
    /// The keys that were announced to a source, for `offers` to take.
    pub announced: Vec<Vec<u8>>,
    /// Set when changes are passed over, because the node is not Ready or the peer is too slow.
    has_skipped: bool,
}

impl Announcer {
    /// Takes the filters of a session that the peer has finished. A miner is told of everything.
    pub fn handle_served(&mut self, link: &Link, filters: &[Filter]) {
        if link.is_miner() || self.interest.as_ref().is_some_and(|it| it.is_of(filters)) {
            return;
        }
        // The old interest is dropped first. It has the same connection id, so dropping it later
        // would remove the new one from the audience.
        self.interest = None;
        let waker = link.waker.clone();
        self.interest = Some(link.replica.audience.join(link.id, filters, self.cursor, waker));
    }

    /// Whether it must be polled after every commit, because nothing else would wake it.
    pub fn follows_store(&self, link: &Link) -> bool {
        link.is_miner() || self.interest.as_ref().is_some_and(|interest| !interest.is_indexed())
    }

    /// Whether changes have been passed over since the last call.
    pub fn take_gap(&mut self) -> bool {
        mem::take(&mut self.has_skipped)
    }

    pub fn lag(&self) -> Lag {
        if self.is_caught_up { Lag::None } else { Lag::After(self.cursor) }
    }

    /// Sends the changes that the peer has not heard of. While we serve it a session, `pinned` is
    /// that session's snapshot, and later changes are held back.
    pub fn poll(&mut self, link: &mut Link, pinned: Option<&View>) -> Result<()> {
        let commits = link.replica.commits();
        let Some(unread) = self.unread(link, commits)? else { return Ok(()) };
        self.is_caught_up = unread.after == unread.through;
        if pinned.is_none() {
            self.cursor = self.cursor.max(unread.after);
        }
        if (self.is_caught_up && pinned.is_none()) || !link.output.has_room() {
            return Ok(());
        }
        let view = match pinned {
            Some(view) => view.clone(),
            None => link.replica.store.view()?,
        };
        let head = view.head()?;
        self.cursor = self.cursor.max(unread.after.min(head));
        let end = unread.through.min(head);
        if !link.is_ready || !(link.is_miner() || self.interest.is_some()) {
            self.has_skipped |= !link.is_ready && self.cursor < end;
            self.cursor = head;
        } else if self.cursor < end || self.cursor > head {
            self.send_changes(link, &view, end)?;
        }
        let has_unread = self.interest.as_ref().is_some_and(|it| it.mark_read(self.cursor));
        if self.cursor < head || (has_unread && pinned.is_none()) {
            link.wake_at(link.now);
        } else if pinned.is_none() {
            self.idle_at = Some(commits);
            self.is_caught_up = true;
        }
        Ok(())
    }

    /// The part of the log in which there may be news for the peer. `None` if there has been no
    /// commit since the peer was caught up.
    fn unread(&self, link: &mut Link, commits: u64) -> Result<Option<Span>> {
        if let Some(interest) = self.interest.as_ref().filter(|it| it.is_indexed()) {
            if link.replica.route_changes()? {
                link.wake_at(link.now);
            }
            return Ok(interest.unread());
        }
        Ok((self.idle_at != Some(commits)).then_some(Span { after: 0, through: u64::MAX }))
    }

    /// Sends what there is room for, of the changes through number `end`.
    fn send_changes(&mut self, link: &mut Link, view: &View, end: u64) -> Result<()> {
        let mut inventory = Vec::new();
        let mut budget = if link.output.must_save_memory {
            LOW_MEMORY_CHANGES_PER_POLL
        } else {
            CHANGES_PER_POLL
        };
        let is_in_log = view.each_change(self.cursor, |number, entry| {
            self.cursor = number;
            budget -= 1;
            if self.is_news(link, &entry) {
                send(link, view, &entry, &mut inventory)?;
                if link.is_source() && entry.notice.origin == 0 && entry.notice.event.is_some() {
                    self.announced.push(entry.key.to_vec());
                }
            }
            let goes_on = number < end && budget > 0 && link.output.has_room();
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if !is_in_log {
            log::debug!("peer {}: fell behind the change log, and must sync", link.address);
            self.has_skipped = true;
            self.cursor = view.head()?;
        }
        if !inventory.is_empty() {
            link.send(&Message::Inv(inventory));
        }
        Ok(())
    }

    fn is_news(&self, link: &Link, entry: &LogEntry<'_>) -> bool {
        is_announced(entry)
            && entry.notice.origin != link.id
            && self.interest.as_ref().is_none_or(|interest| interest.matches(entry.key))
    }
}

/// Sends one change as a notify. A record that came by a sync is only added to `inventory`: most
/// peers have it, and one that lacks it can ask without waiting for its own next sync.
fn send(
    link: &mut Link,
    view: &View,
    entry: &LogEntry<'_>,
    inventory: &mut Vec<InvItem>,
) -> Result<()> {
    // A record that has since been replaced is skipped, as its successor has a later entry. A
    // delete is not, because it goes on covering older records after that successor has expired.
    let is_it = |record: &Record| record.hash() == entry.hash;
    let mut found = view.active().for_peer(entry.key)?.filter(is_it);
    if found.is_none() && entry.kind == Some(ChangeKind::Delete) && entry.notice.event.is_some() {
        found = view.active().covers(entry.key)?.into_iter().find(is_it);
    }
    let Some(record) = found else { return Ok(()) };
    match entry.notice.event {
        Some(event) => link.notify_as(event, &record),
        None => {
            inventory.push(InvItem { key: entry.key.into(), hash: entry.hash, seq: record.seq() })
        }
    }
    Ok(())
}
