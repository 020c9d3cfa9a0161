//! Following changes.

use std::{
    ffi::{CString, c_char},
    mem::MaybeUninit,
    time::Duration,
};

use sealkv::{
    Prefix,
    store::{ChangeKind, Update, Watch},
};

use crate::{
    bytes::Bytes,
    call::{fill, free, hand_out, lend, required},
    record::RecordHandle,
    status::{Failure, Status},
    store::StoreHandle,
    text::{Text, c_string},
};

/// A feed of changes in the order of their commits. No writer waits for it.
pub struct WatchHandle {
    watch: Watch,
    /// What the last update lends.
    key: CString,
    record: Option<RecordHandle>,
}

/// What happened to a key.
#[derive(Default)]
#[repr(C)]
#[expect(clippy::enum_variant_names, reason = "C has one namespace for all constants")]
pub enum UpdateKind {
    /// Changes were missed. List the records again; the watch goes on from the present.
    #[default]
    SealkvGap = 0,
    /// The key got a new record.
    SealkvPut = 1,
    /// A delete command was stored.
    SealkvDelete = 2,
    /// The record's time has passed.
    SealkvExpire = 3,
    /// The record left with no command, as a chunk does with its blob.
    SealkvRemove = 4,
    /// A write of this store lost the key to a peer's, which comes as an update of its own.
    SealkvConflict = 5,
}

/// One change. The pointers are valid until the watch's next update, or until it is freed.
#[derive(Default)]
#[repr(C)]
pub struct UpdateInfo {
    kind: UpdateKind,
    /// It is empty for a gap.
    key: *const c_char,
    /// The new record, the delete command or the write that lost, or NULL if the key has changed
    /// again since. Do not free it.
    record: *const RecordHandle,
}

impl From<ChangeKind> for UpdateKind {
    fn from(kind: ChangeKind) -> Self {
        match kind {
            ChangeKind::Put => Self::SealkvPut,
            ChangeKind::Delete => Self::SealkvDelete,
            ChangeKind::Expire => Self::SealkvExpire,
            ChangeKind::Remove => Self::SealkvRemove,
            ChangeKind::Conflict => Self::SealkvConflict,
            _ => Self::SealkvGap,
        }
    }
}

/// Follows the keys under `prefix`, or with NULL all keys. It starts at `cursor`, or with NULL now.
/// To keep a copy, call this first and list afterwards. Give the watch to sealkv_watch_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_watch_open(
    store: Option<&StoreHandle>,
    prefix: Text,
    cursor: Text,
    out: Option<&mut MaybeUninit<*mut WatchHandle>>,
) -> Status {
    hand_out(out, || {
        let store = &required(store, "store")?.store;
        let prefix = prefix.optional("prefix")?.map(Prefix::new).transpose()?;
        let watch = store.watch(prefix.as_ref(), cursor.parse_optional("cursor")?)?;
        Ok(WatchHandle { watch, key: CString::default(), record: None })
    })
}

/// The next update, or SEALKV_TIMEOUT if none comes within `timeout_ms`, which may be 0.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_watch_next(
    watch: Option<&mut WatchHandle>,
    timeout_ms: u64,
    update: Option<&mut MaybeUninit<UpdateInfo>>,
) -> Status {
    fill(update, || {
        let handle = required(watch, "watch")?;
        let (kind, key, record) =
            match handle.watch.next_within(Duration::from_millis(timeout_ms))? {
                Some(Update::Change(change)) => (change.kind.into(), change.key, change.record),
                Some(Update::Gap { .. }) => (UpdateKind::SealkvGap, String::new(), None),
                None => return Err(Failure::timeout("a change came")),
            };
        handle.key = c_string(key);
        handle.record = record.map(Into::into);
        Ok(UpdateInfo { kind, key: handle.key.as_ptr(), record: lend(handle.record.as_ref()) })
    })
}

/// The place after all updates so far, as text that outlives restarts. Give it to sealkv_bytes_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_watch_cursor(
    watch: Option<&WatchHandle>,
    out: Option<&mut MaybeUninit<Bytes>>,
) -> Status {
    fill(out, || Ok(required(watch, "watch")?.watch.cursor().to_string().into_bytes().into()))
}

/// Frees the watch, and what its last update has lent.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_watch_free(watch: Option<Box<WatchHandle>>) {
    free(watch);
}
