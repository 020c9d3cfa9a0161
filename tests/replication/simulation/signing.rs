//! The keys of a run, and the way to make its signature checks cheap.

use std::sync::OnceLock;

use sealkv::{
    Key, Record, Signer, Store,
    record::{Cause, Fields},
};
use sealkv_testkit::signers::signer;

const MAX_WRITERS: usize = 4;
const MAX_NODES: usize = 64;
/// A store's verifier checks this many signatures on the plain path before it uses its lanes.
const PLAIN_CHECKS: usize = 128;

pub fn writer(number: usize) -> Signer {
    static WRITERS: [OnceLock<Signer>; MAX_WRITERS] = [const { OnceLock::new() }; _];
    WRITERS[number].get_or_init(|| signer(&format!("writer {number}"))).clone()
}

pub fn node_key(index: usize) -> Signer {
    static NODES: [OnceLock<Signer>; MAX_NODES] = [const { OnceLock::new() }; _];
    NODES[index].get_or_init(|| signer(&format!("node {index}"))).clone()
}

/// Makes a new store check signatures on its fast lanes, as a node does that has run for a while.
///
/// Few simulated processes live long enough to get there by themselves. Unsigned records count
/// towards it too, and cost next to nothing to refuse.
pub fn leave_plain_path(store: &Store) {
    let author = writer(0).public_key();
    let key = Key::personal(author.account_id(), "unsigned").unwrap();
    let (key, pubkey) = (key.as_ref(), author.as_bytes());
    let fields = Fields { version: 1, key, pubkey, seq: 1, issue_time: 1, ..Fields::default() };
    let unsigned = vec![Record::new(fields).unwrap(); PLAIN_CHECKS];
    for verdict in store.put_many(unsigned).unwrap() {
        assert_eq!(verdict.unwrap_err().cause(), Some(Cause::InvalidSignature));
    }
}
