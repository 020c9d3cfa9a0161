//! The peer protocol's frames and messages: bytes to values and back, with no I/O.

mod command;
mod frame;
mod list;
mod message;
mod ranges;
mod sync;
mod version;

pub use command::Command;
pub use frame::{FrameError, Header, Skip};
pub use message::{InvItem, Message};
pub use ranges::{
    Answer, Ask, MAX_PARTS, MAX_RANGE_RECORDS, MAX_RANGES, Range, RangeReply, RangeRequest,
};
pub use sync::{Page, RawFilter, SyncRequest};
pub use version::{Address, Version, services};

/// The most records in a sync page or a data message.
pub const MAX_PAGE_RECORDS: usize = 200;
/// The most items in a list of keys, hashes or inventory.
pub const MAX_LIST_ITEMS: usize = 1024;
/// The longest sync cursor.
pub const MAX_CURSOR_BYTES: usize = 512;
