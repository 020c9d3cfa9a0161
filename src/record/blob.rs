//! A blob that was read whole.

use super::{Manifest, Record, Refusal, sealed};

/// A blob's content, with the signed manifest that vouches for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    manifest: Record,
    content: Vec<u8>,
}

impl Blob {
    /// Checks the chunks against `manifest` and joins them. `chunk` looks a record up by its key.
    pub(crate) fn join<E: From<Refusal>>(
        manifest: Record,
        chunk: impl FnMut(&str) -> Result<Option<Record>, E>,
    ) -> Result<Self, E> {
        let content = Manifest::join(&manifest, chunk)?;
        Ok(Self { manifest, content })
    }

    /// The record that names the blob's signer, lifetime and hashes.
    pub fn manifest(&self) -> &Record {
        &self.manifest
    }

    /// The bytes as they are stored.
    pub fn content(&self) -> &[u8] {
        &self.content
    }

    /// The same, without a copy.
    pub fn into_content(self) -> Vec<u8> {
        self.content
    }

    /// Whether the content needs [`open`](Self::open).
    pub fn is_sealed(&self) -> bool {
        sealed::is_sealed(&self.content)
    }
}
