//! Signing keys that are the same in every run.

use std::sync::LazyLock;

use sealkv::{Signer, record::Hash};

/// The writer in most tests. [`crate::alice`] makes her records.
pub static ALICE: LazyLock<Signer> = LazyLock::new(|| numbered_signer(1));
/// A second writer.
pub static BOB: LazyLock<Signer> = LazyLock::new(|| numbered_signer(2));
/// A third writer.
pub static CAROL: LazyLock<Signer> = LazyLock::new(|| numbered_signer(3));

/// The signer whose secret is the hash of `name`.
pub fn signer(name: &str) -> Signer {
    Signer::from_secret(Hash::of(name).as_bytes()).unwrap()
}

/// The signer whose secret is `number`, 32 times over.
pub fn numbered_signer(number: u8) -> Signer {
    Signer::from_secret(&[number; 32]).unwrap()
}
