//! Opening sealed values. It lives here because the signature must be checked first: that is what
//! fixes the other party, and the order and number of a value's pieces.

use serde::de::DeserializeOwned;

use super::Claim;
use crate::record::{
    Blob, Cause, PublicKey, Record, Refusal, Signer, cipher::ConversationKey, from_json_value,
    sealed,
};

impl Record {
    /// The value, opened with `me` if it is sealed: by its signer for `me`, or by `me` for itself.
    /// The signature is checked either way.
    ///
    /// ```
    /// use sealkv::{Draft, Key, Signer, Store};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let (store, me) = (Store::open(dir.path())?, Signer::generate()?);
    /// let key = Key::personal(me.account_id(), "door")?;
    /// store.write(&me, &Draft::new(&key, "4711").sealed())?;
    ///
    /// let record = store.get(&key)?.unwrap();
    /// assert_eq!(record.open(&me)?, b"4711");
    /// assert!(record.open(&Signer::generate()?).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(&self, me: &Signer) -> Result<Vec<u8>, Refusal> {
        open(self, self.value(), me, me.public_key())
    }

    /// Like [`open`](Self::open), for a value that `me` has sealed for `reader`.
    pub fn open_sent_to(&self, me: &Signer, reader: PublicKey) -> Result<Vec<u8>, Refusal> {
        open(self, self.value(), me, reader)
    }

    /// [Opens](Self::open) the value and reads it as JSON.
    pub fn open_as<T: DeserializeOwned>(&self, me: &Signer) -> Result<T, Refusal> {
        from_json_value(self, &self.open(me)?)
    }
}

impl Blob {
    /// The content, opened as [`Record::open`] opens a value.
    pub fn open(&self, me: &Signer) -> Result<Vec<u8>, Refusal> {
        open(self.manifest(), self.content(), me, me.public_key())
    }

    /// Like [`open`](Self::open), for a blob that `me` has sealed for `reader`.
    pub fn open_sent_to(&self, me: &Signer, reader: PublicKey) -> Result<Vec<u8>, Refusal> {
        open(self.manifest(), self.content(), me, reader)
    }
}

/// `signed` vouches for `value`. `reader` is the other party if `me` is the signer.
fn open(signed: &Record, value: &[u8], me: &Signer, reader: PublicKey) -> Result<Vec<u8>, Refusal> {
    let signer = PublicKey::from_sec1(signed.pubkey()).ok().filter(|_| Claim::of(signed).holds());
    let signer = signer.ok_or_else(|| Cause::InvalidSignature.because("it does not verify"))?;
    if !sealed::is_sealed(value) {
        return Ok(value.to_vec());
    }
    let other_party = if signer == me.public_key() { reader } else { signer };
    sealed::open(&ConversationKey::new(me, other_party), value).ok_or_else(|| {
        Cause::Sealed.because("it is sealed for another key, or damaged").about(signed.key_bytes())
    })
}
