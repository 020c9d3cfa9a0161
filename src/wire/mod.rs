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
pub use list::{MAX_LIST_ITEMS, MAX_PAGE_RECORDS};
pub use message::{InvItem, Message};
pub use ranges::{
    Ask, MAX_PARTS, MAX_RANGE_RECORDS, MAX_RANGES, Range, RangeAnswer, RangeReply, RangeRequest,
};
pub use sync::{MAX_CURSOR_BYTES, RawFilter, SyncPage, SyncRequest};
pub use version::{Address, Version, services};
