//! Secret keys.

use std::{
    ffi::{CString, c_char},
    mem::MaybeUninit,
};

use sealkv::{Signer, store::DataDir};

use crate::{
    bytes::Bytes,
    call::{fill, free, hand_out, required},
    status::{Failure, Status},
    store::StoreHandle,
    text::{Text, c_string},
};

/// A secret key that signs records.
pub struct SignerHandle {
    pub signer: Signer,
    account_id: CString,
    public_key: CString,
}

/// Who a signer is. The strings are valid until the signer is freed.
#[derive(Default)]
#[repr(C)]
pub struct SignerInfo {
    /// 64 hex digits, which name the signer in keys such as /personal/ACCOUNT_ID/notes.
    account_id: *const c_char,
    /// 66 hex digits, which others need to seal for this signer.
    public_key: *const c_char,
}

impl From<Signer> for SignerHandle {
    fn from(signer: Signer) -> Self {
        let (account_id, public_key) = (signer.account_id(), signer.public_key());
        Self { signer, account_id: c_string(account_id), public_key: c_string(public_key) }
    }
}

/// The key in the store's directory, which the `sealkv` command uses too. It is made on first use.
/// Give it to sealkv_signer_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_signer_of_store(
    store: Option<&StoreHandle>,
    out: Option<&mut MaybeUninit<*mut SignerHandle>>,
) -> Status {
    hand_out(out, || Ok(required(store, "store")?.writer_key()?.into()))
}

/// A new key, which is saved nowhere. Give it to sealkv_signer_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_signer_generate(
    out: Option<&mut MaybeUninit<*mut SignerHandle>>,
) -> Status {
    hand_out(out, || Ok(Signer::generate()?.into()))
}

/// Reads 64 hex digits, WIF, nsec, or the content of a key file. Give it to sealkv_signer_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_signer_parse(
    secret: Text,
    out: Option<&mut MaybeUninit<*mut SignerHandle>>,
) -> Status {
    hand_out(out, || {
        let signer = DataDir::read_key(secret.required("secret")?.as_bytes());
        Ok(signer.map_err(|cause| Failure::bad_argument(format!("secret: {cause}")))?.into())
    })
}

/// The secret as 64 hex digits, for saving. Give it to sealkv_bytes_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_signer_export(
    signer: Option<&SignerHandle>,
    out: Option<&mut MaybeUninit<Bytes>>,
) -> Status {
    fill(out, || Ok(hex::encode(required(signer, "signer")?.signer.secret()).into_bytes().into()))
}

/// The signer's account id and public key.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_signer_describe(
    signer: Option<&SignerHandle>,
    info: Option<&mut MaybeUninit<SignerInfo>>,
) -> Status {
    fill(info, || {
        let SignerHandle { account_id, public_key, .. } = required(signer, "signer")?;
        Ok(SignerInfo { account_id: account_id.as_ptr(), public_key: public_key.as_ptr() })
    })
}

/// Wipes and frees the key.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_signer_free(signer: Option<Box<SignerHandle>>) {
    free(signer);
}
