//! Telling a peer what changed. Nothing is queued for a peer: it only has a position in the
//! store's change log.

use std::{ops::ControlFlow, sync::Arc};

use super::link::Link;
use crate::{
    Result,
    record::{Filter, Record},
    store::{ChangeKind, LogEntry, View},
    wire::{InvItem, Message},
};

/// The most changes looked at in one poll, so that other connections get their turns.
const CHANGES_PER_POLL: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Announcer {
    /// The last change that has been dealt with.
    pub cursor: u64,
    /// The replica's count of commits when there was last nothing to send.
    idle_at: Option<u64>,
    /// The filters of the peer's last finished session. A peer that is not a miner is told only
    /// of changes that match them.
    pub filters: Arc<[Filter]>,
    /// The keys that were announced to a source, for `offers` to take.
    pub announced: Vec<Vec<u8>>,
    /// Set when changes are passed over, because the node is not Ready or the peer is too slow.
    pub has_skipped: bool,
}

impl Announcer {
    /// Sends the changes that the peer has not heard of. While we serve it a session, `pinned` is
    /// that session's snapshot, and later changes are held back.
    pub fn poll(&mut self, link: &mut Link, pinned: Option<&View>) -> Result<()> {
        let commits = link.replica.commits();
        if self.idle_at == Some(commits) || !link.output.has_room() {
            return Ok(());
        }
        let view = match pinned {
            Some(view) => view.clone(),
            None => link.replica.store.view()?,
        };
        let head = view.head()?;
        if link.is_ready && (link.is_miner() || !self.filters.is_empty()) {
            self.send_changes(link, &view)?;
        } else {
            self.has_skipped |= !link.is_ready && self.cursor < head;
            self.cursor = head;
        }
        if self.cursor < head {
            link.wake_at(link.now);
        } else if pinned.is_none() {
            self.idle_at = Some(commits);
        }
        Ok(())
    }

    fn send_changes(&mut self, link: &mut Link, view: &View) -> Result<()> {
        let mut inventory = Vec::new();
        let mut budget = CHANGES_PER_POLL;
        let is_in_log = view.each_change(self.cursor, |number, entry| {
            self.cursor = number;
            budget -= 1;
            if self.is_news(link, &entry) {
                send(link, view, &entry, &mut inventory)?;
                if link.is_source() && entry.notice.origin == 0 && entry.notice.event.is_some() {
                    self.announced.push(entry.key.to_vec());
                }
            }
            let goes_on = budget > 0 && link.output.has_room();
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
        matches!(entry.kind, Some(ChangeKind::Put | ChangeKind::Delete))
            && entry.notice.origin != link.id
            && (link.is_miner() || self.filters.iter().any(|filter| filter.matches(entry.key)))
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
