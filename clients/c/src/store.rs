//! Opening and closing a store, and reading single records and blobs.

use std::{
    mem::MaybeUninit,
    num::NonZeroUsize,
    sync::{Mutex, Weak},
};

use sealkv::{Key, Options, Signer, Store, node::Node, store::DataDir};

use crate::{
    bytes::Bytes,
    call::{call, fill, hand_out, required},
    record::{RecordHandle, open_value},
    signer::SignerHandle,
    status::{Failure, Result, Status},
    text::Text,
};

/// An open data directory.
pub struct StoreHandle {
    pub store: Store,
    directory: DataDir,
    is_read_only: bool,
    /// The node that is running on it, if there is one.
    pub node: Mutex<Weak<Node>>,
}

/// How to open a store. A member that is 0 or NULL takes its default.
#[repr(C)]
pub struct StoreOptions {
    /// The memory budget: 64 MiB by default, and at least 16.
    memory_bytes: usize,
    /// The size past which the database refuses to grow: 32 GiB by default.
    max_disk_bytes: u64,
    /// How many threads check signatures, up to 1,024: one for each core by default.
    threads: usize,
    /// A list of the only account ids that may write: anyone by default.
    allowed_signers: Text,
    /// Changes nothing in the directory, so that every write fails.
    read_only: bool,
}

const MAX_THREADS: usize = 1024;

impl StoreOptions {
    fn read(&self) -> Result<Options> {
        if self.threads > MAX_THREADS {
            return Err(Failure::bad_argument(format!("threads is over {MAX_THREADS}")));
        }
        let mut options = Options::default();
        options.read_only = self.read_only;
        options.threads = NonZeroUsize::new(self.threads).unwrap_or(options.threads);
        if self.memory_bytes > 0 {
            options.memory_bytes = self.memory_bytes;
        }
        if self.max_disk_bytes > 0 {
            options.policy.max_disk_bytes = self.max_disk_bytes;
        }
        if self.allowed_signers.optional("allowed_signers")?.is_some() {
            let accounts = self.allowed_signers.parse_list("allowed_signers")?;
            options.policy.allowed_signers = Some(accounts);
        }
        Ok(options)
    }
}

impl StoreHandle {
    /// The directory's key for records, which is made if it may be.
    pub fn writer_key(&self) -> Result<Signer> {
        if !self.is_read_only {
            return Ok(self.directory.writer_key()?);
        }
        let missing = || Failure::new(Status::SealkvNotFound, "the read-only store has no key");
        self.directory.existing_writer_key()?.ok_or_else(missing)
    }

    pub fn node_key(&self) -> Result<Signer> {
        if self.is_read_only {
            return Err(Failure::bad_argument("a read-only store cannot run a node"));
        }
        Ok(self.directory.node_key()?)
    }

    /// What was found under `key`, or else what its absence means.
    fn found<T>(&self, key: &Key, found: Option<T>) -> Result<T> {
        match found {
            Some(found) => Ok(found),
            None => Err(self.store.absence(Some(key))?.into()),
        }
    }
}

/// Opens the store in the directory at `path`, and makes both if needed. `options` may be NULL.
/// Give the store to sealkv_store_close.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_store_open(
    path: Text,
    options: Option<&StoreOptions>,
    out: Option<&mut MaybeUninit<*mut StoreHandle>>,
) -> Status {
    hand_out(out, || {
        let path = path.required("path")?;
        if path.is_empty() {
            return Err(Failure::bad_argument("path is empty"));
        }
        let options = options.map(StoreOptions::read).transpose()?.unwrap_or_default();
        let is_read_only = options.read_only;
        let store = options.open(path)?;
        let directory = store.directory().expect("it was opened on a directory").clone();
        Ok(StoreHandle { store, directory, is_read_only, node: Mutex::default() })
    })
}

/// Closes the store and frees its handle, whatever it returns. Stop its node first. Its lists and
/// watches fail once they must read more, and must still be freed; its records and signers stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_store_close(store: Option<Box<StoreHandle>>) -> Status {
    call(|| Ok(store.map_or(Ok(()), |handle| handle.store.close())?))
}

/// Removes what has expired, and does the store's other upkeep. A node does this by itself. Without
/// one, call it every minute or so.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_store_maintain(store: Option<&StoreHandle>) -> Status {
    call(|| {
        required(store, "store")?.store.maintain()?;
        Ok(())
    })
}

/// The record under `key`, or else SEALKV_NOT_FOUND, SEALKV_NOT_READY or SEALKV_NOT_SUBSCRIBED.
/// Give it to sealkv_record_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_get(
    store: Option<&StoreHandle>,
    key: Text,
    out: Option<&mut MaybeUninit<*mut RecordHandle>>,
) -> Status {
    hand_out(out, || {
        let (handle, key) = (required(store, "store")?, Key::new(key.required("key")?)?);
        Ok(handle.found(&key, handle.store.get(&key)?)?.into())
    })
}

/// The content of the blob whose manifest is under `key`. `me` and `reader` open it, as for
/// sealkv_record_open, and may be NULL. Give the content to sealkv_bytes_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_read_blob(
    store: Option<&StoreHandle>,
    key: Text,
    me: Option<&SignerHandle>,
    reader: Text,
    out: Option<&mut MaybeUninit<Bytes>>,
) -> Status {
    fill(out, || {
        let (handle, key) = (required(store, "store")?, Key::new(key.required("key")?)?);
        let blob = handle.found(&key, handle.store.read_blob(&key)?)?;
        let plain = Some(blob.content()).filter(|_| !blob.is_sealed());
        open_value(plain, me, &reader, |me, reader| blob.open_sent_to(me, reader))
    })
}
