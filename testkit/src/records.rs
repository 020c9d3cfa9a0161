//! Records of any signer, dated by the system clock, for real nodes.

use std::time::Duration;

use sealkv::{
    Draft, Key, Record, Signer,
    host::{Clock, SystemClock},
    record::Fields,
};

/// The key of `path` in the signer's personal namespace.
pub fn key(signer: &Signer, path: &str) -> Key {
    Key::personal(signer.account_id(), path).unwrap()
}

/// Signs `draft` as revision `seq`, dated one second ago.
pub fn sign(signer: &Signer, draft: &Draft, seq: u64) -> Record {
    draft.sign(signer, seq, SystemClock.now() - Duration::from_secs(1)).unwrap()
}

/// The first revision of a personal record.
pub fn record(signer: &Signer, path: &str, value: impl Into<Vec<u8>>) -> Record {
    sign(signer, &Draft::new(&key(signer, path), value), 1)
}

/// `count` records with values of `bytes`, under paths that begin with `stem`.
pub fn records(signer: &Signer, stem: &str, count: usize, bytes: usize) -> Vec<Record> {
    (0..count).map(|n| record(signer, &format!("{stem}{n:05}"), vec![n as u8; bytes])).collect()
}

/// The records as `import` reads them.
pub fn json_lines<'a>(records: impl IntoIterator<Item = &'a Record>) -> String {
    records.into_iter().map(|record| serde_json::to_string(record).unwrap() + "\n").collect()
}

/// The record with another value under the same signature.
pub fn forge(record: &Record) -> Record {
    Record::new(Fields { value: b"forged", ..record.fields() }).unwrap()
}
