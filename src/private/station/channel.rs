//! The channel through which devices, and nobody else, read pending intents.

use std::ops::ControlFlow;

use sealkv_backend::Snapshot;
use serde_json::{Value, json};

use super::{
    Station,
    intents::{self, CHANGES, HEADS, IntentRow},
    rows::{self, RowKey},
    timers::Timer,
};
use crate::{
    private::{
        Caller, Code, Result,
        format::{b64u, from_b64u},
        intent::{Item, Update},
        json,
    },
    record::Hash,
};

const NAME: &str = "agent_draft_pending_intents";
/// A frame takes no more items past this size. With one more of 1 MiB, it stays under 8 MiB.
const FULL_BYTES: usize = 4 << 20;

/// One step of a subscription.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Frame {
    /// A page of the baseline, or changes.
    pub update: Update,
    /// Where to go on. It is good for this device only, and outlives a restart.
    pub cursor: String,
    /// Whether the next frame is known to have items already.
    pub has_more: bool,
}

impl Frame {
    /// The most items in one frame.
    pub const MAX_ITEMS: usize = 100;

    /// The frame as a subscription sends it.
    pub fn to_json(&self) -> Value {
        let mut frame = json!({ "cursor": self.cursor, NAME: self.update });
        if let Update::Baseline { next_page_offset, .. } = self.update {
            let completed = Vec::from_iter(next_page_offset.is_none().then_some(NAME));
            frame["baseline"] = json!({
                "snapshot_cursor": self.cursor,
                "channels": [NAME],
                "completed_channels": completed,
            });
        }
        frame
    }
}

/// How far a device has read.
#[derive(Clone, Copy)]
struct Bookmark {
    /// The baseline's cut, or the last change that was delivered.
    position: u64,
    /// The items of an unfinished baseline that were delivered. 0 once deltas follow.
    offset: u64,
    /// Where the last of those items was created, which names it in few bytes.
    last: u64,
}

impl Bookmark {
    /// The checksum needs no secret: a cursor opens only what its device may read without one.
    fn encode(self, caller: &Caller) -> String {
        let numbers = [self.position, self.offset, self.last].map(u64::to_be_bytes).concat();
        let checksum = Hash::of(json::to_bytes(&(NAME, caller, &numbers)));
        format!("ak:cursor:{}", b64u([&numbers, &checksum.as_bytes()[..12]].concat()))
    }

    fn decode(text: &str, caller: &Caller) -> Result<Self> {
        let bytes = text.strip_prefix("ak:cursor:").and_then(from_b64u).unwrap_or_default();
        if let &[position, offset, last, _] = bytes.as_chunks().0 {
            let [position, offset, last] = [position, offset, last].map(u64::from_be_bytes);
            let bookmark = Self { position, offset, last };
            if bookmark.encode(caller) == text {
                return Ok(bookmark);
            }
        }
        Err(Code::CursorIntegrityInvalid.because("the cursor was not given to this device"))
    }
}

struct Items {
    items: Vec<Item>,
    limit: usize,
    bytes: usize,
}

impl Items {
    /// Adds the item if there is room.
    fn offer(&mut self, item: Item) -> ControlFlow<()> {
        if self.items.len() == self.limit || self.bytes >= FULL_BYTES {
            return ControlFlow::Break(());
        }
        self.bytes += json::to_bytes(&item).len();
        self.items.push(item);
        ControlFlow::Continue(())
    }
}

impl Station {
    /// The next frame of the caller's pending intents, with at most `limit` items: without a
    /// cursor the first page of a new baseline, then its other pages, then deltas.
    ///
    /// Whoever is not an active device gets `None`, whatever the cursor.
    pub fn intents(
        &self,
        caller: &Caller,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Option<Frame>> {
        let Some(device) = &caller.device_id else { return Ok(None) };
        if !self.host.device(&caller.account_id, device)?.is_some_and(|device| device.active) {
            return Ok(None);
        }
        let after = after.map(|cursor| Bookmark::decode(cursor, caller)).transpose()?;
        self.fire_due(Timer::ExpireIntent, self.host.now())?;

        let (snapshot, owner) = (&*self.snapshot()?, RowKey::of(&caller.account_id));
        let head = rows::read(snapshot, HEADS, &owner)?.unwrap_or(0);
        let from = after.unwrap_or(Bookmark { position: head, offset: 0, last: 0 });
        Code::CursorExpired.unless(from.position <= head, "the cursor is from another database")?;
        let items = Items { items: Vec::new(), limit: limit.clamp(1, Frame::MAX_ITEMS), bytes: 0 };
        let (update, next) = if after.is_none() || from.offset > 0 {
            baseline(snapshot, &owner, from, items)?
        } else {
            delta(snapshot, &owner, from, items)?
        };
        let has_more = next.offset > 0 || next.position < head;
        Ok(Some(Frame { update, cursor: next.encode(caller), has_more }))
    }
}

fn baseline(
    snapshot: &dyn Snapshot,
    owner: &RowKey,
    from: Bookmark,
    mut page: Items,
) -> Result<(Update, Bookmark)> {
    let mut range = owner.range();
    if from.offset > 0 {
        let key = snapshot.get(CHANGES, &owner.clone().number(from.last).0)?;
        range = range.after(&key.ok_or_else(|| Code::CursorExpired.because("no such page"))?);
    }
    let mut last = from.last;
    let has_more = rows::scan(snapshot, intents::column(), &range, |_, row| {
        let row: IntentRow = rows::decode(row)?;
        let created = row.created;
        let Some(item) = row.into_item_at(from.position)? else {
            return Ok(ControlFlow::Continue(()));
        };
        Ok(page.offer(item).map_continue(|()| last = created))
    })?;
    let next_page_offset = has_more.then(|| from.offset.saturating_add(page.items.len() as u64));
    let update = Update::Baseline {
        snapshot_cut_position: from.position,
        page_offset: from.offset,
        next_page_offset,
        items: page.items,
    };
    Ok((update, Bookmark { offset: next_page_offset.unwrap_or(0), last, ..from }))
}

fn delta(
    snapshot: &dyn Snapshot,
    owner: &RowKey,
    from: Bookmark,
    mut changes: Items,
) -> Result<(Update, Bookmark)> {
    let mut position = from.position;
    let range = owner.range().after(&owner.clone().number(position).0);
    rows::scan(snapshot, CHANGES, &range, |_, key| {
        let row: IntentRow =
            rows::read(snapshot, intents::column(), key)?.ok_or_else(rows::damaged)?;
        // Positions have no gaps. A change that a later one replaces is left out.
        let is_last = row.position == position + 1;
        let flow = if is_last { changes.offer(row.item) } else { ControlFlow::Continue(()) };
        Ok(flow.map_continue(|()| position += 1))
    })?;
    let update = Update::Delta { projection_position: position, items: changes.items };
    Ok((update, Bookmark { position, offset: 0, last: 0 }))
}
