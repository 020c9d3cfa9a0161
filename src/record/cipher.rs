//! The encryption under sealed values: version 2 of Nostr's NIP-44, without its base64.

use std::fmt;

use chacha20::{
    ChaCha20,
    cipher::{KeyIvInit, StreamCipher},
};
use hkdf::Hkdf;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::{PublicKey, Signer};

/// The most bytes that one payload holds.
pub const MAX_PLAIN_BYTES: usize = u16::MAX as usize;

const VERSION: u8 = 2;
const NONCE_BYTES: usize = 32;
const TAG_BYTES: usize = 32;
/// The plaintext's length is encrypted in front of it.
const LENGTH_BYTES: usize = 2;

/// The secret that two keys share. Each side derives it from its own secret and the other's public key.
pub struct ConversationKey(Zeroizing<[u8; 32]>);

impl ConversationKey {
    /// The key that `ours` shares with `theirs`.
    pub fn new(ours: &Signer, theirs: PublicKey) -> Self {
        let (key, _) = Hkdf::<Sha256>::extract(Some(b"nip44-v2"), &*ours.shared_x(theirs));
        Self::from_bytes(key.into())
    }

    /// A key that was derived elsewhere.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(Zeroizing::new(bytes))
    }

    /// The secret itself.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The ChaCha20 key, the ChaCha20 nonce and the HMAC key of one payload, in a row.
    pub fn message_keys(&self, nonce: &[u8; NONCE_BYTES]) -> Zeroizing<[u8; 76]> {
        let mut keys = Zeroizing::new([0; 76]);
        let hkdf = Hkdf::<Sha256>::from_prk(&*self.0).expect("the key is as long as a digest");
        hkdf.expand(nonce, &mut *keys).expect("HKDF gives far more than 76 bytes");
        keys
    }

    /// The payload for `plain`, unless that is empty or over [`MAX_PLAIN_BYTES`]. A nonce must
    /// never be used twice.
    pub fn encrypt(&self, plain: &[u8], nonce: &[u8; NONCE_BYTES]) -> Option<Vec<u8>> {
        let length = u16::try_from(plain.len()).ok().filter(|&length| length > 0)?;
        let mut text = Vec::with_capacity(LENGTH_BYTES + padded_len(plain.len()));
        text.extend(length.to_be_bytes());
        text.extend(plain);
        text.resize(LENGTH_BYTES + padded_len(plain.len()), 0);

        let (mut cipher, mac) = self.start(nonce);
        cipher.apply_keystream(&mut text);
        let tag = mac.chain_update(&text).finalize().into_bytes();
        Some([&[VERSION], &nonce[..], &text, &tag].concat())
    }

    /// The plaintext, unless the payload is malformed, altered or made with another key.
    pub fn decrypt(&self, payload: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = payload.strip_prefix(&[VERSION])?.split_first_chunk()?;
        let (ciphertext, tag) = rest.split_last_chunk::<TAG_BYTES>()?;
        let (mut cipher, mac) = self.start(nonce);
        // This compares in constant time.
        mac.chain_update(ciphertext).verify_slice(tag).ok()?;

        let mut text = ciphertext.to_vec();
        cipher.try_apply_keystream(&mut text).ok()?;
        let (length, padded) = text.split_first_chunk::<LENGTH_BYTES>()?;
        let length = usize::from(u16::from_be_bytes(*length));
        (length > 0 && padded.len() == padded_len(length)).then(|| padded[..length].to_vec())
    }

    /// The cipher of one payload, and its HMAC with the nonce taken in.
    fn start(&self, nonce: &[u8; NONCE_BYTES]) -> (ChaCha20, Hmac<Sha256>) {
        let keys = self.message_keys(nonce);
        let cipher = ChaCha20::new_from_slices(&keys[..32], &keys[32..44]);
        let mac = Hmac::new_from_slice(&keys[44..]).expect("HMAC takes a key of any length");
        (cipher.expect("the key has 32 bytes and the nonce 12"), Mac::chain_update(mac, nonce))
    }
}

impl fmt::Debug for ConversationKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConversationKey").finish_non_exhaustive()
    }
}

/// The size class of a plaintext, which is all that a payload shows of its length.
pub fn padded_len(length: usize) -> usize {
    let step = (length.next_power_of_two() / 8).max(32);
    length.max(1).next_multiple_of(step)
}

/// The size of the payload for a plaintext of this length.
pub(super) fn payload_len(length: usize) -> usize {
    1 + NONCE_BYTES + LENGTH_BYTES + padded_len(length) + TAG_BYTES
}
