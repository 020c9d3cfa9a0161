//! Records and what they are made of. Nothing here reads a clock or a disk.

mod blob;
mod check;
#[doc(hidden)]
pub mod cipher;
pub(crate) mod codec;
mod draft;
mod event;
mod fee_proof;
mod fields;
mod filter;
mod hash;
mod json;
mod key;
mod manifest;
mod refusal;
pub(crate) mod sealed;
mod secret_text;
mod signed;
mod signer;
mod time;

pub use blob::Blob;
pub use codec::DecodeError;
pub use draft::Draft;
pub use event::Event;
pub use fee_proof::FeeProof;
pub use fields::Fields;
pub use filter::{Filter, FilterKind};
pub use hash::{Hash, ParseError};
pub use key::{Key, Namespace, Prefix, name_id};
pub use manifest::{BlobLimits, Manifest};
pub use refusal::{Cause, Refusal};
pub use sealed::largest_sealed_value;
pub use signed::{Rank, Record};
pub use signer::{AccountId, PublicKey, Signer};
pub use time::{Height, Moment, Timestamp};

pub(crate) use {
    check::MAX_CLOCK_SKEW,
    fields::{MAX_KEY_BYTES, MAX_SIGNATURE_BYTES},
    json::from_json_value,
    key::{BlobPart, Shape},
    signer::parse_point,
    time::millis,
};
