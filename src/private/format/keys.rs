//! Public keys and their multibase spellings.

use std::{fmt, str::FromStr};

use ed25519_dalek::{Signature, VerifyingKey};

use super::ids::Digest;
use crate::private::{Code, Problem};

// The multicodec prefixes, which say what kind of key follows.
const ED25519: [u8; 2] = [0xed, 0x01];
const X25519: [u8; 2] = [0xec, 0x01];

/// An Ed25519 key, written as `did:key:z6Mk…`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(pub(in crate::private) VerifyingKey);

impl PublicKey {
    /// The key's 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    /// Refuses bytes that are no point of the curve, or one of small order.
    pub fn from_bytes(bytes: &[u8; 32]) -> Option<Self> {
        VerifyingKey::from_bytes(bytes).ok().filter(|key| !key.is_weak()).map(Self)
    }

    pub(in crate::private) fn verifies(&self, message: &str, signature: &str) -> bool {
        super::array_from_b64u(signature).is_some_and(|signature| {
            self.0.verify_strict(message.as_bytes(), &Signature::from_bytes(&signature)).is_ok()
        })
    }
}

impl FromStr for PublicKey {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let bytes = text.strip_prefix("did:key:").and_then(|text| decode(ED25519, text));
        bytes
            .and_then(|bytes| Self::from_bytes(&bytes))
            .ok_or_else(|| Code::SchemaViolation.because("expected an Ed25519 key, did:key:z6Mk…"))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "did:key:{}", encode(ED25519, self.as_bytes()))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The X25519 key to which drafts are sealed for a device, written as `z6LS…`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HpkeKey(pub(in crate::private) [u8; 32]);

impl HpkeKey {
    /// The digest by which a handoff names this key. It is taken over the key's text, not its
    /// bytes.
    pub fn digest(&self) -> Digest {
        Digest::of(self.to_string())
    }
}

impl FromStr for HpkeKey {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let refuse = || Code::SchemaViolation.because("expected an X25519 key, z6LS…");
        decode(X25519, text).map(Self).ok_or_else(refuse)
    }
}

impl fmt::Display for HpkeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&encode(X25519, &self.0))
    }
}

super::serde_as_text!(PublicKey);
super::serde_as_text!(HpkeKey);

fn encode(codec: [u8; 2], key: &[u8; 32]) -> String {
    format!("z{}", bs58::encode([&codec[..], key].concat()).into_string())
}

fn decode(codec: [u8; 2], text: &str) -> Option<[u8; 32]> {
    let mut bytes = [0; 34];
    let length = bs58::decode(text.strip_prefix('z')?).onto(&mut bytes).ok()?;
    bytes[..length].strip_prefix(&codec)?.try_into().ok()
}
