//! Writing and deleting.

use std::{mem::MaybeUninit, time::Duration};

use sealkv::{Draft, Error, Key, Outcome, Record, Unavailable, record::Cause, store::Written};

use crate::{
    bytes::Data,
    call::{hand_out_if_wanted, required},
    record::RecordHandle,
    signer::SignerHandle,
    status::{Failure, Result, Status},
    store::StoreHandle,
    text::Text,
};

/// What to write. All members but `key` may be 0 or NULL.
#[repr(C)]
pub struct DraftArgument {
    /// Such as /personal/ACCOUNT_ID/notes, or for a blob /blob/ACCOUNT_ID/NAME/manifest.
    key: Text,
    value: Data,
    /// How long the record lives, or 0 for ever.
    ttl_ms: u64,
    /// Seals the value so that only the holder of this public key, and the signer, can open it.
    seal_for: Text,
    /// Seals the value so that only the signer can open it.
    seal: bool,
    /// Says that everyone may read the value. Without this, a plain value does not replace a sealed one.
    plain: bool,
}

impl DraftArgument {
    fn read(&self, max_value_bytes: usize) -> Result<Draft> {
        let key = Key::new(self.key.required("key")?)?;
        let draft = Draft::new(&key, self.value.read(max_value_bytes)?);
        let draft = draft.ttl(Duration::from_millis(self.ttl_ms));
        match (self.seal_for.parse_optional("seal_for")?, self.seal, self.plain) {
            (None, false, false) => Ok(draft),
            (None, false, true) => Ok(draft.plain()),
            (None, true, false) => Ok(draft.sealed()),
            (Some(reader), _, false) => Ok(draft.sealed_for(reader)),
            _ => Err(Failure::bad_argument("a value cannot be both sealed and plain")),
        }
    }
}

/// Signs the draft with its key's next seq, and returns once it is on disk. A record has at most
/// 16 KiB in all. `out` may be NULL; otherwise give the record to sealkv_record_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_write(
    store: Option<&StoreHandle>,
    signer: Option<&SignerHandle>,
    draft: Option<&DraftArgument>,
    out: Option<&mut MaybeUninit<*mut RecordHandle>>,
) -> Status {
    hand_out_if_wanted(out, || {
        let (store, signer) = (&required(store, "store")?.store, required(signer, "signer")?);
        let draft = required(draft, "draft")?.read(Record::MAX_BYTES)?;
        stored(store.write(&signer.signer, &draft)?)
    })
}

/// Like sealkv_write, for a value of up to 1 MiB. The record in `out` is the blob's manifest.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_write_blob(
    store: Option<&StoreHandle>,
    signer: Option<&SignerHandle>,
    draft: Option<&DraftArgument>,
    out: Option<&mut MaybeUninit<*mut RecordHandle>>,
) -> Status {
    hand_out_if_wanted(out, || {
        let (store, signer) = (&required(store, "store")?.store, required(signer, "signer")?);
        let draft = required(draft, "draft")?.read(store.policy().blobs.total_bytes)?;
        stored(store.write_blob(&signer.signer, &draft)?)
    })
}

/// Deletes the record under `key`, or the blob whose manifest that is. `out` may be NULL; otherwise
/// give the delete command to sealkv_record_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_delete(
    store: Option<&StoreHandle>,
    signer: Option<&SignerHandle>,
    key: Text,
    out: Option<&mut MaybeUninit<*mut RecordHandle>>,
) -> Status {
    hand_out_if_wanted(out, || {
        let (store, signer) = (&required(store, "store")?.store, required(signer, "signer")?);
        stored(store.delete(&signer.signer, &Key::new(key.required("key")?)?)?)
    })
}

/// A C program looks only at the status, so a write that has lost its key must not be SEALKV_OK.
fn stored(written: Written) -> Result<RecordHandle> {
    if written.outcome == Outcome::Stored {
        return Ok(written.record.into());
    }
    if written.record.seq() == u64::MAX {
        let failure = Failure::new(Status::SealkvRefused, "the key's seq can go no higher");
        return Err(Failure { cause: Cause::InvalidSeq.into(), ..failure });
    }
    Err(Error::from(Unavailable::Contended).into())
}
