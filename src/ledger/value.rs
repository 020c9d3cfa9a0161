//! How values become bytes. This is the only place that calls bincode.

use std::convert::identity;

use serde::{Serialize, de::DeserializeOwned};

use super::{error::Invalid, layout::MAX_VALUE_BYTES};

/// A type that can be the value of an entry.
pub trait Value: Sized {
    /// What a read returns: an `Option`, or the value itself if a missing one counts as zero.
    type Read;

    /// The stored form.
    fn encode(&self) -> Result<Vec<u8>, Invalid>;

    /// Reads the stored form.
    fn decode(bytes: &[u8]) -> Result<Self, Invalid>;

    /// Turns what was found, if anything, into the result of a read.
    fn found(value: Option<Self>) -> Self::Read;

    /// The rules that a typed write must meet.
    fn validate(&self) -> Result<(), Invalid> {
        Ok(())
    }
}

pub(super) fn check_size(bytes: u64) -> Result<(), Invalid> {
    if bytes > MAX_VALUE_BYTES as u64 {
        return Err(Invalid::ValueTooLarge(bytes));
    }
    Ok(())
}

/// Takes `bytes` as an array. `what` names it in the error for a wrong length.
pub(super) fn exactly<const N: usize>(
    what: &'static str,
    bytes: &[u8],
) -> Result<[u8; N], Invalid> {
    bytes.try_into().map_err(|_| Invalid::Length { what, found: bytes.len() })
}

pub(super) fn encode_record(record: &impl Serialize) -> Result<Vec<u8>, Invalid> {
    let size = bincode::serialized_size(record).map_err(|cause| malformed(&cause))?;
    check_size(size)?;
    let mut bytes = Vec::with_capacity(size as usize);
    bincode::serialize_into(&mut bytes, record).map_err(|cause| malformed(&cause))?;
    Ok(bytes)
}

/// bincode ignores its own limit when it reads a slice, so the length is checked here.
pub(super) fn decode_record<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Invalid> {
    check_size(bytes.len() as u64)?;
    bincode::deserialize(bytes).map_err(|cause| malformed(&cause))
}

fn malformed(cause: &bincode::ErrorKind) -> Invalid {
    Invalid::Record(match cause {
        bincode::ErrorKind::Io(_) => "it ends too soon".into(),
        cause => cause.to_string(),
    })
}

/// Implements [`Value`] with bincode. Braces after a type may hold further methods of the trait.
macro_rules! record_value {
    ($($record:ty $({ $($more:item)* })?),+) => {$(
        impl $crate::ledger::Value for $record {
            type Read = Option<Self>;

            fn encode(&self) -> Result<Vec<u8>, $crate::ledger::Invalid> {
                $crate::ledger::value::encode_record(self)
            }

            fn decode(bytes: &[u8]) -> Result<Self, $crate::ledger::Invalid> {
                $crate::ledger::value::decode_record(bytes)
            }

            fn found(value: Option<Self>) -> Option<Self> {
                value
            }

            $($($more)*)?
        }
    )+};
}
pub(super) use record_value;

/// Implements [`Value`] for types of a fixed size. A line gives the type, its name in errors, its
/// encoder and decoder, and the type of a read with the function that makes it.
macro_rules! fixed_value {
    ($($type:ty, $what:literal, $to:expr, $from:expr, $read:ty = $found:expr;)+) => {$(
        impl Value for $type {
            type Read = $read;

            fn encode(&self) -> Result<Vec<u8>, Invalid> {
                Ok($to(*self).to_vec())
            }

            fn decode(bytes: &[u8]) -> Result<Self, Invalid> {
                exactly($what, bytes).map($from)
            }

            fn found(value: Option<Self>) -> $read {
                $found(value)
            }
        }
    )+};
}

fixed_value! {
    u32, "a version", u32::to_le_bytes, u32::from_le_bytes, Option<Self> = identity;
    u64, "a height", u64::to_le_bytes, u64::from_le_bytes, Option<Self> = identity;
    u128, "an amount", u128::to_le_bytes, u128::from_le_bytes, Self = Option::unwrap_or_default;
    [u8; 32], "a storage slot", identity, identity, Self = Option::unwrap_or_default;
    [u8; 64], "a hash", identity, identity, Option<Self> = identity;
}

impl Value for Vec<u8> {
    type Read = Option<Self>;

    fn encode(&self) -> Result<Vec<u8>, Invalid> {
        check_size(self.len() as u64)?;
        Ok(self.clone())
    }

    fn decode(bytes: &[u8]) -> Result<Self, Invalid> {
        check_size(bytes.len() as u64)?;
        Ok(bytes.to_vec())
    }

    fn found(value: Option<Self>) -> Option<Self> {
        value
    }
}
