//! Encrypting account data, so that the Station cannot read it.

use std::fmt;

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use hkdf::Hkdf;
use serde_json::{Value, json};
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::private::{
    AccountId, ActorId, Code, Digest, Result,
    format::{
        array_from_b64u, b64u, from_b64u, random,
        sealed::{SCHEMA, Sealed},
    },
    json,
};

/// The secret that an account's devices share. Each account-data key gets its own key from it.
#[derive(Clone)]
pub struct AccountSecret(Zeroizing<[u8; 32]>);

impl AccountSecret {
    /// A new secret.
    pub fn generate() -> Result<Self> {
        random().map(Self::from_bytes)
    }

    /// The secret with these bytes.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes.into())
    }

    /// The bytes, to be kept safe.
    pub fn to_bytes(&self) -> [u8; 32] {
        *self.0
    }

    /// Encrypts `value` for one key of one account.
    pub fn encrypt(&self, account: &AccountId, key: &str, value: &Value) -> Result<Value> {
        let plaintext = json::canonical(value);
        // `decrypt` parses the plaintext strictly, so refuse now what it would refuse.
        json::parse(&plaintext)?;
        let (cipher, key_ref) = self.cipher(account, key);
        let nonce = random::<24>()?;
        let aad = Sealed::aad(account, key);
        let ciphertext = cipher
            .encrypt(&nonce.into(), Payload { msg: &plaintext, aad: &json::canonical(&aad) })
            .map_err(|_| Code::PayloadTooLarge.because("the value is too long to encrypt"))?;
        Ok(json!(Sealed::new(key_ref, b64u(nonce), b64u(ciphertext), aad)))
    }

    /// Opens what [`encrypt`](Self::encrypt) made for the same account and key.
    pub fn decrypt(&self, account: &AccountId, key: &str, sealed: &Value) -> Result<Value> {
        let sealed = Sealed::parse(sealed, account, key)?;
        let (cipher, key_ref) = self.cipher(account, key);
        Code::ParamInvalid
            .unless(key_ref == sealed.key_ref, "the value was encrypted with another secret")?;
        let damaged = || Code::ParamInvalid.because("the value is damaged");
        let ciphertext = from_b64u(&sealed.ciphertext).ok_or_else(damaged)?;
        let nonce = array_from_b64u::<24>(&sealed.nonce).ok_or_else(damaged)?;
        let payload = Payload { msg: &ciphertext, aad: &json::canonical(&sealed.aad) };
        let plaintext = cipher.decrypt(&nonce.into(), payload).map_err(|_| damaged())?;
        json::parse(&plaintext)
    }

    /// The cipher for one account-data key, and the digest by which an envelope names its key.
    fn cipher(&self, account: &AccountId, key: &str) -> (XChaCha20Poly1305, Digest) {
        let actor = ActorId::from(account.clone());
        let info = json!({ "schema": SCHEMA, "actor_id": actor, "account_data_key": key });
        let mut derived = Zeroizing::new([0; 32]);
        Hkdf::<Sha256>::new(Some(b"arkret-account-data-value-hkdf-v1"), &*self.0)
            .expand(&json::canonical(&info), &mut *derived)
            .expect("HKDF can give 32 bytes");
        (XChaCha20Poly1305::new((&*derived).into()), Digest::of(&derived[..]))
    }
}

impl fmt::Debug for AccountSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AccountSecret").finish_non_exhaustive()
    }
}
