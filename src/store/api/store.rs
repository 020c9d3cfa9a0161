//! The store's handle: its settings, and its reads.

use std::{fmt, sync::Arc};

use sealkv_backend::Backend;
use serde::de::DeserializeOwned;

use super::{shared::Shared, tree::Tree, view::View};
use crate::{
    Network, Result,
    db::{DataDir, Health},
    record::{AccountId, Blob, Hash, Key, Moment, Prefix, PublicKey, Record},
    store::{
        derived::{checkpoint::Checkpoint, tree::Branches},
        feed::{cursor::Cursor, watch::Watch},
        read::public_keys,
        rules::{fees::FeePolicy, policy::Policy},
        write::{
            commit::Committer,
            context::Context,
            trees::{self, TreeSnapshot},
        },
    },
};

/// A listing reserves room for at most this many records, whatever its limit.
const RESERVED_RECORDS: usize = 128;

/// A store of signed records. Clones share it, and it can be used from any thread.
///
/// Every write is checked in full and is durable when its call returns.
#[derive(Clone)]
pub struct Store(pub(super) Arc<Shared>);

impl Store {
    /// The network that the store belongs to.
    pub fn network(&self) -> Network {
        self.context().network
    }

    /// What checks its signatures: `ifma`, `portable` or `plain`.
    pub fn verifier_name(&self) -> &'static str {
        self.context().verifier.name()
    }

    /// The rules and limits that it was opened with.
    pub fn policy(&self) -> &Policy {
        &self.context().policy
    }

    /// The fee policy in force: the one that was set, or the network's default.
    pub fn fee_policy(&self) -> &FeePolicy {
        self.context().fees.policy()
    }

    /// Its directory, unless it was opened on a backend.
    pub fn directory(&self) -> Option<&DataDir> {
        self.0.directory.as_ref()
    }

    /// The database, which the ledger and private events can share. The columns whose names
    /// begin with `dkvs.` are the store's own.
    pub fn backend(&self) -> Arc<dyn Backend> {
        self.context().database.clone()
    }

    /// Whether the database takes writes. The ledger and private events in it share the answer.
    ///
    /// If a shortage that stopped writes may be over, this first opens the database again.
    pub fn health(&self) -> Health {
        self.context().database.check_health()
    }

    /// The host's time and height. If its clock has gone far back, the time is the latest that the
    /// store has reason to believe.
    pub fn now(&self) -> Moment {
        self.context().now()
    }

    /// Releases the files at once and reports any failure, which dropping the last clone cannot.
    ///
    /// Later calls on any clone fail.
    pub fn close(&self) -> Result<()> {
        Ok(self.context().database.close()?)
    }

    /// The store as it is now, for several reads that must agree, or for a long one.
    ///
    /// A view keeps what is overwritten on disk. If that would take the database past
    /// [`Policy::max_disk_bytes`], the view is ended, and its reads fail.
    pub fn view(&self) -> Result<View> {
        let view = self.brief_view()?;
        Ok(View { rows: view.rows.lent_by(&self.context().database), ..view })
    }

    /// A view for a read that waits for nobody. It is a little faster, and is never ended.
    fn brief_view(&self) -> Result<View> {
        Ok(View { rows: self.context().rows()?, now: self.now(), store: self.0.clone() })
    }

    /// The active record under `key`.
    pub fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.brief_view()?.get(key)
    }

    /// The value under `key`, read as JSON. A sealed one needs [`Record::open_as`].
    pub fn get_as<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        Ok(self.get(key)?.as_ref().map(Record::value_as).transpose()?)
    }

    /// The active record with this record hash.
    pub fn get_by_hash(&self, hash: Hash) -> Result<Option<Record>> {
        self.brief_view()?.get_by_hash(hash)
    }

    /// Up to `limit` active records under `prefix`, in key order.
    ///
    /// For the next page, pass the last record's key as `after`.
    pub fn list(&self, prefix: &Prefix, after: Option<&str>, limit: usize) -> Result<Vec<Record>> {
        let mut records = Vec::with_capacity(limit.min(RESERVED_RECORDS));
        for record in self.brief_view()?.list(prefix, after).take(limit) {
            records.push(record?);
        }
        Ok(records)
    }

    /// The content of the blob whose manifest is under `key`.
    pub fn get_blob(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        self.brief_view()?.get_blob(key)
    }

    /// The same with its manifest, which opening a sealed blob needs.
    pub fn read_blob(&self, key: &Key) -> Result<Option<Blob>> {
        self.brief_view()?.read_blob(key)
    }

    /// The public key of `account`, from a record that it signed: one under its own prefixes, or a
    /// message in `mailbox`.
    pub fn find_public_key(
        &self,
        account: AccountId,
        mailbox: Option<AccountId>,
    ) -> Result<Option<PublicKey>> {
        let view = self.brief_view()?;
        public_keys::find(account, mailbox, |prefix, limit| view.list(prefix, None).take(limit))
    }

    /// The roots and counts of all active records. It reads them all, unless nothing has
    /// changed or expired since the last call.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.view()?.checkpoint(&[])
    }

    /// The Merkle tree of the active records as they are now.
    ///
    /// It first takes in the changes since the last call, at a cost that follows their number.
    /// Writes go on meanwhile. If the database takes no writes, it reads every record instead.
    pub fn tree(&self) -> Result<Tree> {
        let TreeSnapshot { rows, now, branches } = trees::current(self.context())?;
        let database = &self.context().database;
        let branches = match branches {
            Branches::Stored(rows) => Branches::Stored(rows.lent_by(database)),
            computed => computed,
        };
        Ok(Tree {
            view: View { rows: rows.lent_by(database), now, store: self.0.clone() },
            branches,
        })
    }

    /// Follows the keys under `prefix`, or all keys, from `cursor` or else from now.
    ///
    /// ```
    /// use sealkv::{Draft, Key, Signer, Store, store::Update};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let (store, me) = (Store::open(dir.path())?, Signer::generate()?);
    /// let key = Key::personal(me.account_id(), "notes/today")?;
    /// let mut watch = store.watch(key.collection().as_ref(), None)?;
    /// store.write(&me, &Draft::new(&key, "buy milk"))?;
    ///
    /// let Some(Update::Change(change)) = watch.try_next()? else { panic!() };
    /// assert_eq!(change.record.unwrap().value(), b"buy milk");
    /// let resume_here = watch.cursor().to_string();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn watch(&self, prefix: Option<&Prefix>, cursor: Option<Cursor>) -> Result<Watch> {
        match cursor {
            Some(cursor) => Ok(Watch::new(self.0.clone(), prefix, cursor)),
            None => self.view()?.watch(prefix),
        }
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.0.committer.context
    }

    pub(crate) fn committer(&self) -> &Committer {
        &self.0.committer
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("backend", &self.context().database)
            .field("network", &self.network())
            .finish_non_exhaustive()
    }
}
