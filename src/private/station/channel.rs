//! The channel through which devices, and nobody else, read pending intents.
//!
//! Each change to an account's intents takes the next position in that account's channel. A device
//! first reads a baseline, which is all intents as they were at one position, the cut. After that
//! it reads deltas, which are the changes since its last frame.

use std::ops::ControlFlow;

use sealkv_backend::Snapshot;
use serde_json::{Value, json};

use super::{
    intents::{self, CHANGES, HEADS, IntentRow},
    rows::{self, RowKey},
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
const CURSOR_PREFIX: &str = "ak:cursor:";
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
            let completed: &[&str] = if next_page_offset.is_none() { &[NAME] } else { &[] };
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
pub struct ChannelCursor {
    /// During a baseline, its cut. Afterwards, the position of the last change that was delivered.
    position: u64,
    /// How many items of an unfinished baseline were delivered, or 0 once it is finished.
    offset: u64,
    /// The position at which the last of those items was created. It stands for that item's key,
    /// which can be long.
    last_created: u64,
}

impl ChannelCursor {
    /// The cursor's text, with a checksum that ties it to `caller`. The checksum needs no secret,
    /// because a forged cursor shows only what the device may read anyway.
    fn encode(self, caller: &Caller) -> String {
        let numbers =
            [self.position, self.offset, self.last_created].map(u64::to_be_bytes).concat();
        let checksum = Hash::of(json::to_bytes(&(NAME, caller, &numbers)));
        format!("{CURSOR_PREFIX}{}", b64u([&numbers, &checksum.as_bytes()[..12]].concat()))
    }

    pub fn decode(text: &str, caller: &Caller) -> Result<Self> {
        let bytes = text.strip_prefix(CURSOR_PREFIX).and_then(from_b64u).unwrap_or_default();
        if let &[position, offset, last_created, _] = bytes.as_chunks().0 {
            let [position, offset, last_created] =
                [position, offset, last_created].map(u64::from_be_bytes);
            let cursor = Self { position, offset, last_created };
            if cursor.encode(caller) == text {
                return Ok(cursor);
            }
        }
        Err(Code::CursorIntegrityInvalid.because("the cursor was not given to this device"))
    }
}

/// The items of a frame that is being filled.
struct FrameItems {
    items: Vec<Item>,
    limit: usize,
    bytes: usize,
}

impl FrameItems {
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

/// Reads the frame that follows `after`, or the first page of a new baseline.
pub fn read_frame(
    snapshot: &dyn Snapshot,
    caller: &Caller,
    after: Option<ChannelCursor>,
    limit: usize,
) -> Result<Frame> {
    let owner = RowKey::of(&caller.account_id);
    let head = rows::read(snapshot, HEADS, &owner)?.unwrap_or(0);
    let from = after.unwrap_or(ChannelCursor { position: head, offset: 0, last_created: 0 });
    Code::CursorExpired.unless(from.position <= head, "the cursor is from another database")?;
    let items = FrameItems { items: Vec::new(), limit: limit.clamp(1, Frame::MAX_ITEMS), bytes: 0 };
    let (update, next) = if after.is_none() || from.offset > 0 {
        baseline(snapshot, &owner, from, items)?
    } else {
        delta(snapshot, &owner, from, items)?
    };
    let has_more = next.offset > 0 || next.position < head;
    Ok(Frame { update, cursor: next.encode(caller), has_more })
}

fn baseline(
    snapshot: &dyn Snapshot,
    owner: &RowKey,
    from: ChannelCursor,
    mut page: FrameItems,
) -> Result<(Update, ChannelCursor)> {
    let mut range = owner.range();
    if from.offset > 0 {
        let key = snapshot.get(CHANGES, &owner.clone().number(from.last_created).0)?;
        range = range.after(&key.ok_or_else(|| Code::CursorExpired.because("no such page"))?);
    }
    let mut last_created = from.last_created;
    let has_more = rows::scan(snapshot, intents::column(), &range, |_, row| {
        let row: IntentRow = rows::decode(row)?;
        let created = row.created;
        let Some(item) = row.into_item_at(from.position)? else {
            return Ok(ControlFlow::Continue(()));
        };
        let flow = page.offer(item);
        if flow.is_continue() {
            last_created = created;
        }
        Ok(flow)
    })?;
    let next_page_offset = has_more.then(|| from.offset.saturating_add(page.items.len() as u64));
    let update = Update::Baseline {
        snapshot_cut_position: from.position,
        page_offset: from.offset,
        next_page_offset,
        items: page.items,
    };
    Ok((update, ChannelCursor { offset: next_page_offset.unwrap_or(0), last_created, ..from }))
}

fn delta(
    snapshot: &dyn Snapshot,
    owner: &RowKey,
    from: ChannelCursor,
    mut changes: FrameItems,
) -> Result<(Update, ChannelCursor)> {
    let mut position = from.position;
    let range = owner.range().after(&owner.clone().number(position).0);
    rows::scan(snapshot, CHANGES, &range, |_, key| {
        let row: IntentRow =
            rows::read(snapshot, intents::column(), key)?.ok_or_else(rows::damaged)?;
        // Positions have no gaps, so this change is at `position + 1`. It is left out if the intent
        // has changed again since, because the later change will be sent.
        let is_latest = row.position == position + 1;
        if is_latest && changes.offer(row.item).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        position += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    let update = Update::Delta { projection_position: position, items: changes.items };
    Ok((update, ChannelCursor { position, offset: 0, last_created: 0 }))
}
