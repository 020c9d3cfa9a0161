//! Blocks, and the chain's head as a source of height.

use std::sync::Arc;

use parking_lot::RwLock;

use super::{
    Batch, Block, Error, Ledger, Receipt, Result, Transaction, Update,
    column::{BLOCK_HASHES, BLOCKS, CHAIN_HEAD, Decimal, RECEIPTS, TRANSACTIONS, TX_HEIGHTS},
};
use crate::{host::Chain, record::Height};

/// A transaction of a block, with its receipt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executed {
    /// The key of both the transaction and the receipt, usually [`Transaction::hash`].
    pub hash: [u8; 32],
    /// The transaction.
    pub transaction: Transaction,
    /// Its outcome.
    pub receipt: Receipt,
}

impl Ledger {
    /// The newest block, unless there is none yet.
    pub fn head(&self) -> Result<Option<Block>> {
        self.get(CHAIN_HEAD, &())
    }

    /// Commits a block, its transactions and receipts, the changes that `apply` makes, and the
    /// block as the new head: all of them or none.
    ///
    /// The block must be above the head, so that no block is applied twice.
    pub fn commit_block<T, E: From<Error>>(
        &self,
        block: &Block,
        transactions: &[Executed],
        apply: impl FnOnce(&mut Update<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.update(|update| {
            if let Some(head) = self.head()?.filter(|head| head.height >= block.height) {
                return Err(Error::StaleBlock { height: block.height, head: head.height }.into());
            }
            let value = apply(update)?;
            update.put_block(block, transactions);
            Ok(value)
        })
    }

    /// The head's height, for [`Host::chain`](crate::host::Host::chain).
    ///
    /// It is 0 before the first block, and unknown while the head is not a [`Block`].
    pub fn chain(&self) -> Arc<dyn Chain> {
        self.0.head.clone()
    }

    /// Calls `listener` after each commit that writes the head, on the thread that committed.
    ///
    /// The listener may read and write the ledger. It is never removed, so a clone of the ledger
    /// inside it keeps the ledger open until [`close`](Self::close).
    pub fn on_new_head(&self, listener: impl Fn(Height) + Send + Sync + 'static) {
        self.0.listeners.0.write().push(Arc::new(listener));
    }
}

impl Batch<'_> {
    /// Writes a block with its transactions, receipts and indexes, and makes it the head even if
    /// it is not above the old one, as after a reorganisation.
    pub fn put_block(&mut self, block: &Block, transactions: &[Executed]) {
        for Executed { hash, transaction, receipt } in transactions {
            self.put(TRANSACTIONS, hash, transaction);
            self.put(RECEIPTS, hash, receipt);
            self.put(TX_HEIGHTS, hash, &block.height);
        }
        self.put(BLOCKS, &block.height, block);
        self.put(BLOCK_HASHES, &Decimal(block.height), &block.hash);
        self.put(CHAIN_HEAD, &(), block);
    }
}

/// The height of the chain's head, kept in memory. It is `None` while the head cannot be read.
#[derive(Debug, Default)]
pub(super) struct Head(RwLock<Option<Height>>);

impl Head {
    /// Sets the height from the result of reading the head, and returns it.
    pub fn set(&self, head: &Result<Option<Block>>) -> Option<Height> {
        let height = match head {
            Ok(Some(block)) => Some(Height(block.height)),
            Ok(None) => Some(Height(0)),
            Err(_) => None,
        };
        *self.0.write() = height;
        height
    }
}

impl Chain for Head {
    fn height(&self) -> Option<Height> {
        *self.0.read()
    }
}

type Listener = Arc<dyn Fn(Height) + Send + Sync>;

#[derive(Default)]
pub(super) struct Listeners(RwLock<Vec<Listener>>);

impl Listeners {
    pub fn tell(&self, height: Height) {
        // The list is copied so that no lock is held while a listener commits or adds a listener.
        let listeners = self.0.read().clone();
        for listener in listeners {
            listener(height);
        }
    }

    pub fn clear(&self) {
        self.0.write().clear();
    }
}
