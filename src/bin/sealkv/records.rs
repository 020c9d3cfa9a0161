//! The one way by which the everyday commands reach records.

use sealkv::{
    Draft, Key, Outcome, Prefix, Record, Signer, Store,
    record::{Hash, Timestamp},
    store::Written,
};

use crate::failure::Result;

/// Where records are read and written.
#[derive(Debug)]
pub enum Records {
    /// A store that this process has open.
    Local(Store),
}

/// A record that was signed, and what became of it.
#[derive(Debug)]
pub struct Receipt {
    /// For a blob, its manifest.
    pub record: Record,
    pub outcome: Outcome,
    /// It may expire before the record that it replaced.
    pub ends_earlier: bool,
}

impl Records {
    pub fn now(&self) -> Timestamp {
        let Self::Local(store) = self;
        store.now().time
    }

    pub fn get(&self, key: &Key) -> Result<Option<Record>> {
        let Self::Local(store) = self;
        Ok(store.get(key)?)
    }

    /// The record under `key`, even if it has expired.
    pub fn get_retained(&self, key: &Key) -> Result<Option<Record>> {
        let Self::Local(store) = self;
        Ok(store.view()?.get_retained(key)?)
    }

    pub fn get_by_hash(&self, hash: Hash) -> Result<Option<Record>> {
        let Self::Local(store) = self;
        Ok(store.get_by_hash(hash)?)
    }

    pub fn get_blob(&self, manifest: &Key) -> Result<Option<Vec<u8>>> {
        let Self::Local(store) = self;
        Ok(store.get_blob(manifest)?)
    }

    /// Streams up to `limit` records under `prefix` in key order, from the key after `after`.
    pub fn list(
        &self,
        prefix: &Prefix,
        after: Option<&str>,
        limit: usize,
        mut visit: impl FnMut(Record) -> Result,
    ) -> Result {
        let Self::Local(store) = self;
        store.view()?.list(prefix, after).take(limit).try_for_each(|record| visit(record?))
    }

    pub fn next_seq(&self, key: &Key) -> Result<u64> {
        let Self::Local(store) = self;
        Ok(store.view()?.next_seq(key)?)
    }

    /// Stores one signed record, or a blob's manifest and then its chunks.
    pub fn put(&self, parts: Vec<Record>) -> Result<Outcome> {
        let Self::Local(store) = self;
        let outcomes = store.put_many(parts)?.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(outcomes.first().copied().unwrap_or(Outcome::Unchanged))
    }

    /// Signs `draft` with its key's next seq and stores it.
    pub fn write(&self, signer: &Signer, draft: &Draft) -> Result<Receipt> {
        let Self::Local(store) = self;
        Ok(store.write(signer, draft)?.into())
    }

    /// Like [`write`](Self::write), with the draft's value cut into a blob.
    pub fn write_blob(&self, signer: &Signer, draft: &Draft) -> Result<Receipt> {
        let Self::Local(store) = self;
        Ok(store.write_blob(signer, draft)?.into())
    }
}

impl From<Written> for Receipt {
    fn from(Written { record, outcome, ends_earlier, .. }: Written) -> Self {
        Self { record, outcome, ends_earlier }
    }
}
