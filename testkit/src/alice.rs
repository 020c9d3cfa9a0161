//! Records that [`ALICE`] signs at [`START`], for stores on a manual clock.

use sealkv::{Draft, Key, Record};

use crate::{clock::START, signers::ALICE};

/// The key of `path` in Alice's personal namespace.
pub fn key(path: &str) -> Key {
    Key::personal(ALICE.account_id(), path).unwrap()
}

/// Signs `draft` as revision `seq`.
pub fn sign(draft: &Draft, seq: u64) -> Record {
    draft.sign(&ALICE, seq, START).unwrap()
}

/// A record whose value is its path.
pub fn record(path: &str, seq: u64) -> Record {
    sign(&Draft::new(&key(path), path), seq)
}

/// A record that deletes `path`.
pub fn delete(path: &str, seq: u64) -> Record {
    sign(&Draft::delete(&key(path)), seq)
}

/// Records under `folder`, in key order.
pub fn records(folder: &str, count: usize, value_bytes: usize) -> Vec<Record> {
    let draft = |index| Draft::new(&key(&format!("{folder}/{index:04}")), vec![7; value_bytes]);
    (0..count).map(|index| sign(&draft(index), 1)).collect()
}
