//! Telling a peer what changed. Nothing is queued for a peer: it only has a position in the
//! store's change log.

use std::{ops::ControlFlow, sync::Arc};

use super::{gossip::Gossip, link::Link, state::outbox};
use crate::{
    Result,
    record::{BlobPart, Event, Filter, Key, Record},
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
    resend: Option<Resend>,
}

/// A pass over the outbox.
#[derive(Debug, Default)]
struct Resend {
    last_key: Vec<u8>,
    /// The next chunk to send, while `last_key` is a blob's manifest.
    next_chunk: Option<u32>,
    /// Keys that were sent and will be asked back. The peer's copy confirms the write, which
    /// removes it from the outbox.
    to_confirm: Vec<Vec<u8>>,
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
            self.cursor = head;
        }
        if self.cursor < head {
            link.wake_at(link.now);
        } else if pinned.is_none() {
            self.idle_at = Some(commits);
        }
        Ok(())
    }

    /// Starts to send the outbox again, unless that is under way.
    pub fn resend_outbox(&mut self) {
        self.resend.get_or_insert_default();
    }

    pub fn poll_outbox(&mut self, link: &mut Link, gossip: &mut Gossip) -> Result<()> {
        let Some(resend) = &mut self.resend else { return Ok(()) };
        let view = link.replica.store.view()?;
        let room = gossip.room(link);
        let mut has_more = true;
        while has_more
            && link.output.has_room()
            && resend.to_confirm.len() < room.min(CHANGES_PER_POLL)
        {
            has_more = resend.send_next(link, &view)?;
        }
        let has_sent = !resend.to_confirm.is_empty();
        gossip.ask(link, std::mem::take(&mut resend.to_confirm));
        if !has_more {
            self.resend = None;
        } else if has_sent {
            link.wake_at(link.now);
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
            }
            let goes_on = budget > 0 && link.output.has_room();
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if !is_in_log {
            log::debug!("peer {}: fell behind the change log, and must sync", link.address);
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
    // A record that has since been replaced is skipped, as its successor has a later entry.
    let Some(record) =
        view.active().for_peer(entry.key)?.filter(|record| record.hash() == entry.hash)
    else {
        return Ok(());
    };
    match entry.notice.event {
        Some(event) => notify(link, event, &record),
        None => {
            inventory.push(InvItem { key: entry.key.into(), hash: entry.hash, seq: record.seq() })
        }
    }
    Ok(())
}

fn notify(link: &mut Link, event: Event, record: &Record) {
    link.send(&Message::Notify { event: event as u8, data: record.as_bytes().into() });
}

impl Resend {
    /// Sends one record if there is one, and returns false at the end of the outbox.
    fn send_next(&mut self, link: &mut Link, view: &View) -> Result<bool> {
        let blob =
            Key::new(String::from_utf8_lossy(&self.last_key)).ok().and_then(|key| key.collection());
        let record = match (self.next_chunk.take(), blob) {
            (Some(index), Some(blob)) => {
                let chunk =
                    view.active().for_peer(BlobPart::Chunk(index).key(blob.as_str()).as_bytes())?;
                self.next_chunk = chunk.is_some().then_some(index + 1);
                chunk
            }
            _ => {
                let Some(key) = outbox::key_after(view, &self.last_key)? else {
                    return Ok(false);
                };
                self.next_chunk = key.starts_with(b"/blob/").then_some(0);
                self.to_confirm.push(key.clone());
                self.last_key = key;
                view.active().for_peer(&self.last_key)?
            }
        };
        if let Some(record) = record {
            notify(link, Event::of_copy(&record), &record);
        }
        Ok(true)
    }
}
