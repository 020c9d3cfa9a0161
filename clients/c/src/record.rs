//! A record that was read or written, and opening its value.

use std::{
    ffi::{CString, c_char},
    mem::MaybeUninit,
};

use sealkv::{
    Record, Signer,
    record::{Cause, PublicKey, Refusal},
};

use crate::{
    bytes::Bytes,
    call::{fill, free, required},
    signer::SignerHandle,
    status::{Failure, Result, Status},
    text::{Text, c_string},
};

/// A signed value or delete command under a key.
pub struct RecordHandle {
    pub record: Record,
    key: CString,
    account_id: CString,
    public_key: CString,
    hash: CString,
}

/// What a record says. The pointers are valid for as long as the record is.
#[derive(Default)]
#[repr(C)]
pub struct RecordInfo {
    key: *const c_char,
    /// The value as it is stored, which may be sealed. No NUL follows it.
    value: *const u8,
    value_length: usize,
    /// The signer's, in hex.
    account_id: *const c_char,
    /// The signer's, in hex.
    public_key: *const c_char,
    /// The record hash, in hex.
    hash: *const c_char,
    /// The key's revision.
    seq: u64,
    /// When the signer says that it made the record, in Unix milliseconds.
    issue_time_ms: u64,
    /// How long it lives from then, or 0 for no limit.
    ttl_ms: u64,
    is_sealed: bool,
    is_delete: bool,
}

impl From<Record> for RecordHandle {
    fn from(record: Record) -> Self {
        Self {
            key: c_string(record.key()),
            account_id: c_string(record.account_id()),
            public_key: c_string(hex::encode(record.fields().pubkey)),
            hash: c_string(record.hash()),
            record,
        }
    }
}

/// The record's key, value, signer and times.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_record_describe(
    record: Option<&RecordHandle>,
    info: Option<&mut MaybeUninit<RecordInfo>>,
) -> Status {
    fill(info, || {
        let handle = required(record, "record")?;
        let fields = handle.record.fields();
        Ok(RecordInfo {
            key: handle.key.as_ptr(),
            value: fields.value.as_ptr(),
            value_length: fields.value.len(),
            account_id: handle.account_id.as_ptr(),
            public_key: handle.public_key.as_ptr(),
            hash: handle.hash.as_ptr(),
            seq: fields.seq,
            issue_time_ms: fields.issue_time,
            ttl_ms: fields.ttl,
            is_sealed: handle.record.is_sealed(),
            is_delete: handle.record.is_delete(),
        })
    })
}

/// The value, opened with `me` if it is sealed; for a plain one `me` may be NULL. `reader` is NULL,
/// or the public key for which `me` has sealed the value. Give the value to sealkv_bytes_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_record_open(
    record: Option<&RecordHandle>,
    me: Option<&SignerHandle>,
    reader: Text,
    out: Option<&mut MaybeUninit<Bytes>>,
) -> Status {
    fill(out, || {
        let record = &required(record, "record")?.record;
        let plain = Some(record.value()).filter(|_| !record.is_sealed());
        open_value(plain, me, &reader, |me, reader| record.open_sent_to(me, reader))
    })
}

/// Frees a record that came through an argument named `out`.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_record_free(record: Option<Box<RecordHandle>>) {
    free(record);
}

/// The `plain` value if there is one, and else what `open` gives for the caller's key and reader.
pub fn open_value(
    plain: Option<&[u8]>,
    me: Option<&SignerHandle>,
    reader: &Text,
    open: impl FnOnce(&Signer, PublicKey) -> Result<Vec<u8>, Refusal>,
) -> Result<Bytes> {
    let reader = reader.parse_optional("reader")?;
    match (plain, me) {
        (Some(plain), _) => Ok(plain.to_vec().into()),
        (None, Some(SignerHandle { signer, .. })) => {
            Ok(open(signer, reader.unwrap_or(signer.public_key()))?.into())
        }
        (None, None) => {
            let failure = Failure::new(Status::SealkvRefused, "it is sealed, and `me` is NULL");
            Err(Failure { cause: Cause::Sealed.into(), ..failure })
        }
    }
}
