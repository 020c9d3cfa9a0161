//! Blocks, and the chain's head as a source of height.

use std::sync::Arc;

use parking_lot::RwLock;

use super::{
    error::Result,
    records::{Block, Receipt, Transaction},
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

/// The height of the chain's head, kept in memory. It is `None` while the head cannot be read.
#[derive(Debug, Default)]
pub(super) struct Head(RwLock<Option<Height>>);

impl Head {
    /// Sets the height from the result of reading the head, and returns it.
    pub fn set(&self, head: &Result<Option<Block>>) -> Option<Height> {
        let height = height_of(head);
        *self.0.write() = height;
        height
    }

    /// Sets the height from a new read. The lock keeps that from undoing a commit's later height.
    pub fn reload(&self, read: impl FnOnce() -> Result<Option<Block>>) {
        let mut height = self.0.write();
        *height = height_of(&read());
    }
}

fn height_of(head: &Result<Option<Block>>) -> Option<Height> {
    match head {
        Ok(Some(block)) => Some(Height(block.height)),
        Ok(None) => Some(Height(0)),
        Err(_) => None,
    }
}

impl Chain for Head {
    fn height(&self) -> Option<Height> {
        *self.0.read()
    }
}

type HeadListener = Arc<dyn Fn(Height) + Send + Sync>;

#[derive(Default)]
pub(super) struct HeadListeners(RwLock<Vec<HeadListener>>);

impl HeadListeners {
    pub fn add(&self, listener: HeadListener) {
        self.0.write().push(listener);
    }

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
