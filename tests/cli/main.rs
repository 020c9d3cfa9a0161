//! The real binary, run as a user or a script would run it.

mod blobs;
mod configuration;
mod diff;
mod directories;
mod keys;
mod ledger;
mod lifetime;
mod mail;
mod operations;
#[cfg(unix)]
mod peers;
mod private;
mod read_only;
mod sealing;
#[cfg(unix)]
mod service_manager;
mod services;
#[cfg(unix)]
mod slips;
mod transfer;
#[cfg(unix)]
mod unix;
mod values;

const RECORDS: &str = include_str!("../vectors/dkvs/records.jsonl");

/// The part of the vectors' `expected.json` under `member`.
fn expected(member: &str) -> serde_json::Value {
    let all: serde_json::Value =
        serde_json::from_str(include_str!("../vectors/dkvs/expected.json")).unwrap();
    all.get(member).unwrap().clone()
}
