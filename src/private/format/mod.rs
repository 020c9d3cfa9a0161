//! The formats of events and their parts. Nothing here uses storage, a clock or a private key.

pub mod draft_key;
pub mod event;
pub mod ids;
pub mod intent;
pub mod json;
pub mod keys;
pub mod kind;
pub mod payload;
pub mod proof;
pub mod sealed;
pub mod time;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

/// Base64url without padding.
pub fn b64u(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// Accepts only what [`b64u`] writes: no padding and no stray trailing bits.
pub fn from_b64u(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

/// [`from_b64u`] for exactly `N` bytes.
pub fn array_from_b64u<const N: usize>(text: &str) -> Option<[u8; N]> {
    from_b64u(text)?.try_into().ok()
}

/// Whether `text` has only characters of base64url.
pub fn is_b64u(text: &str) -> bool {
    // `fold` and `|` have no branches. `all` and `||` are slower, because the processor cannot
    // predict their branches on random text.
    let fits = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'-') | (byte == b'_');
    text.bytes().fold(true, |all, byte| all & fits(byte))
}

/// Bytes from the operating system's generator.
pub fn random<const N: usize>() -> super::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| super::Code::InternalError.because(cause))?;
    Ok(bytes)
}

/// Makes a type's JSON form the string that its `Display` writes and its `FromStr` reads.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let refuse = |problem: Problem| serde::de::Error::custom(problem.detail());
                String::deserialize(deserializer)?.parse().map_err(refuse)
            }
        }
    };
}
use serde_as_text;
