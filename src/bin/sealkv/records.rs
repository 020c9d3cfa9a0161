//! Reading and writing records in the same way, whether in a local store or through a node.

use std::io::{Read, Write};

use sealkv::{
    Absence, Draft, Key, Outcome, Prefix, Record, Signer, Store,
    client::Client,
    record::{AccountId, Blob, BlobLimits, Hash, PublicKey, Timestamp},
    store::{Checkpoint, Displaced, PathMeta, Restored, Usage, Written},
};

use crate::failure::{Failure, Result};

/// Where records are read and written.
#[derive(Debug)]
pub enum Records {
    /// A store that this process has open.
    Local(Store),
    /// A running node.
    Remote(Client),
}

/// A record that was signed, and what became of it.
#[derive(Debug)]
pub struct SignedWrite {
    /// The record, or for a blob its manifest.
    pub record: Record,
    pub outcome: Outcome,
}

impl Records {
    pub fn now(&self) -> Timestamp {
        match self {
            Self::Local(store) => store.now().time,
            Self::Remote(node) => node.now().time,
        }
    }

    pub fn get(&self, key: &Key) -> Result<Option<Record>> {
        Ok(match self {
            Self::Local(store) => if_known(store, Some(key), store.get(key)?)?,
            Self::Remote(node) => node.get(key)?,
        })
    }

    /// The record under `key`, even if it has expired.
    pub fn get_retained(&self, key: &Key) -> Result<Option<Record>> {
        let retained = match self {
            Self::Local(store) => store.view()?.get_retained(key)?,
            Self::Remote(node) => node.get_retained(key)?,
        };
        match retained {
            Some(record) => Ok(Some(record)),
            // A get fails if the store cannot tell whether the key has a record.
            None => self.get(key),
        }
    }

    pub fn get_by_hash(&self, hash: Hash) -> Result<Option<Record>> {
        Ok(match self {
            Self::Local(store) => if_known(store, None, store.get_by_hash(hash)?)?,
            Self::Remote(node) => node.get_by_hash(hash)?,
        })
    }

    pub fn read_blob(&self, manifest: &Key) -> Result<Option<Blob>> {
        Ok(match self {
            Self::Local(store) => if_known(store, Some(manifest), store.read_blob(manifest)?)?,
            Self::Remote(node) => node.read_blob(manifest)?,
        })
    }

    pub fn find_public_key(
        &self,
        account: AccountId,
        mailbox: Option<AccountId>,
    ) -> Result<Option<PublicKey>> {
        Ok(match self {
            Self::Local(store) => store.find_public_key(account, mailbox)?,
            Self::Remote(node) => node.find_public_key(account, mailbox)?,
        })
    }

    /// Up to `limit` records under `prefix` in key order, from the key after `after`.
    pub fn page(&self, prefix: &Prefix, after: Option<&str>, limit: usize) -> Result<Vec<Record>> {
        let mut page = Vec::new();
        self.list(prefix, after, limit, |record| {
            page.push(record);
            Ok(())
        })?;
        Ok(page)
    }

    /// Streams up to `limit` records under `prefix` in key order, from the key after `after`.
    pub fn list(
        &self,
        prefix: &Prefix,
        after: Option<&str>,
        limit: usize,
        mut visit: impl FnMut(Record) -> Result,
    ) -> Result {
        match self {
            Self::Local(store) => {
                let view = store.view()?;
                if store.awaits_first_mirror()? && view.list(prefix, None).next().is_none() {
                    return Err(Failure::Absent(Absence::NotReady));
                }
                for record in view.list(prefix, after).take(limit) {
                    visit(record?)?;
                }
            }
            Self::Remote(node) => {
                for record in node.list_up_to(prefix, after, limit) {
                    visit(record?)?;
                }
            }
        }
        Ok(())
    }

    pub fn next_seq(&self, key: &Key) -> Result<u64> {
        Ok(match self {
            Self::Local(store) => store.view()?.next_seq(key)?,
            Self::Remote(node) => node.key_state(key)?.next_seq,
        })
    }

    /// Stores one signed record, or a blob's manifest and then its chunks.
    pub fn put(&self, parts: Vec<Record>) -> Result<Outcome> {
        let outcomes: Vec<_> = match self {
            Self::Local(store) => store.put_many(parts)?.into_iter().collect::<Result<_, _>>()?,
            Self::Remote(node) => node.put_many(&parts)?.into_iter().collect::<Result<_, _>>()?,
        };
        Ok(outcomes.first().copied().unwrap_or(Outcome::Unchanged))
    }

    /// Signs `draft` with its key's next seq and stores it.
    pub fn write(&self, signer: &Signer, draft: &Draft) -> Result<SignedWrite> {
        Ok(match self {
            Self::Local(store) => store.write(signer, draft)?.into(),
            Self::Remote(node) => node.write(signer, draft)?.into(),
        })
    }

    /// Deletes `keys` together, and gives each one's verdict.
    pub fn delete_many(&self, signer: &Signer, keys: &[Key]) -> Result<Vec<Result<Outcome>>> {
        fn as_failures<E: Into<Failure>>(
            verdicts: Vec<Result<Outcome, E>>,
        ) -> Vec<Result<Outcome>> {
            verdicts.into_iter().map(|verdict| verdict.map_err(E::into)).collect()
        }
        Ok(match self {
            Self::Local(store) => as_failures(store.delete_many(signer, keys)?),
            Self::Remote(node) => as_failures(node.delete_many(signer, keys)?),
        })
    }

    /// Like [`write`](Self::write), with the draft's value cut into a blob.
    pub fn write_blob(
        &self,
        signer: &Signer,
        draft: &Draft,
        limits: &BlobLimits,
    ) -> Result<SignedWrite> {
        Ok(match self {
            Self::Local(store) => store.write_blob(signer, draft)?.into(),
            Self::Remote(node) => node.write_blob(signer, draft, limits)?.into(),
        })
    }

    pub fn usage(&self, prefix: Option<&Prefix>) -> Result<Usage> {
        Ok(match self {
            Self::Local(store) => match prefix {
                Some(prefix) => store.view()?.usage(prefix)?,
                None => store.view()?.total_usage()?,
            },
            Self::Remote(node) => node.usage(prefix)?,
        })
    }

    pub fn path_meta(&self, path: &Prefix) -> Result<PathMeta> {
        Ok(match self {
            Self::Local(store) => store.view()?.path_meta(path)?,
            Self::Remote(node) => node.path_meta(path)?,
        })
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        Ok(match self {
            Self::Local(store) => store.checkpoint()?,
            Self::Remote(node) => node.checkpoint()?,
        })
    }

    pub fn export(&self, to: &mut dyn Write) -> Result<u64> {
        Ok(match self {
            Self::Local(store) => store.view()?.export(to)?,
            Self::Remote(node) => node.export(to)?,
        })
    }

    pub fn export_snapshot(&self, to: &mut dyn Write) -> Result<Checkpoint> {
        Ok(match self {
            Self::Local(store) => store.view()?.export_snapshot(to)?,
            Self::Remote(node) => node.export_snapshot(to)?,
        })
    }

    pub fn import_snapshot(&self, input: impl Read) -> Result<u64> {
        Ok(match self {
            Self::Local(store) => store.import_snapshot(input)?,
            Self::Remote(node) => node.import_snapshot(input)?,
        })
    }

    pub fn prune(&self) -> Result<u64> {
        Ok(match self {
            Self::Local(store) => store.prune()?,
            Self::Remote(node) => node.prune()?,
        })
    }

    /// Streams the records that were displaced from `key`, or from any key, in key order.
    pub fn displaced(
        &self,
        key: Option<&Key>,
        mut visit: impl FnMut(Displaced) -> Result,
    ) -> Result {
        match self {
            Self::Local(store) => store.view()?.displaced(key).try_for_each(|it| visit(it?)),
            Self::Remote(node) => node.displaced(key)?.try_for_each(|it| visit(it?)),
        }
    }

    /// Puts records that are not parts of a blob, and says of each whether it changed the store.
    pub fn put_each(&self, records: Vec<Record>) -> Result<Vec<bool>> {
        fn are_stored<E>(verdicts: Vec<Result<Outcome, E>>) -> Vec<bool> {
            verdicts.iter().map(|verdict| matches!(verdict, Ok(Outcome::Stored))).collect()
        }
        Ok(match self {
            Self::Local(store) => are_stored(store.put_many(records)?),
            Self::Remote(node) => are_stored(node.put_many(&records)?),
        })
    }

    pub fn restore_displaced(&self, displaced: &Displaced, signer: &Signer) -> Result<Restored> {
        Ok(match self {
            Self::Local(store) => store.restore_displaced(displaced, Some(signer))?,
            Self::Remote(node) => node.restore_displaced(displaced, Some(signer))?,
        })
    }

    pub fn drop_displaced(&self, key: Option<&Key>) -> Result<u64> {
        Ok(match self {
            Self::Local(store) => store.drop_displaced(key)?,
            Self::Remote(node) => node.drop_displaced(key)?,
        })
    }

    pub fn names_transferred(&self, names: &[String]) -> Result<u64> {
        Ok(match self {
            Self::Local(store) => store.names_transferred(names)?,
            Self::Remote(node) => node.names_transferred(names)?,
        })
    }
}

/// Passes on what a read has found. If that is nothing and the store cannot tell whether there is
/// something, it fails as the store's node would.
fn if_known<T>(store: &Store, key: Option<&Key>, found: Option<T>) -> Result<Option<T>> {
    if found.is_some() {
        return Ok(found);
    }
    match store.absence(key)? {
        Absence::NotFound => Ok(None),
        absence => Err(Failure::Absent(absence)),
    }
}

impl From<Written> for SignedWrite {
    fn from(Written { record, outcome, .. }: Written) -> Self {
        Self { record, outcome }
    }
}
