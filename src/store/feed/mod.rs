//! The history of the active records, which watchers and peers follow from cursors of their own.

pub(super) mod cursor;
pub(super) mod listeners;
pub(super) mod log;
pub(super) mod updates;
pub(super) mod watch;
