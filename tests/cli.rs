//! The real binary, run as a user or a script would run it.

#[path = "cli/blobs.rs"]
mod blobs;
#[path = "cli/configuration.rs"]
mod configuration;
#[path = "cli/directories.rs"]
mod directories;
#[path = "cli/ledger.rs"]
mod ledger;
#[path = "cli/lifetime.rs"]
mod lifetime;
#[cfg(feature = "private")]
#[path = "cli/private.rs"]
mod private;
#[path = "remote/server.rs"]
#[allow(dead_code)]
mod server;
#[path = "cli/services.rs"]
mod services;
mod support;
#[path = "cli/transfer.rs"]
mod transfer;
#[cfg(unix)]
#[path = "cli/unix.rs"]
mod unix;
#[path = "cli/values.rs"]
mod values;

const RECORDS: &str = include_str!("vectors/dkvs/records.jsonl");

/// The part of the vectors' `expected.json` under `member`.
fn expected(member: &str) -> serde_json::Value {
    let all: serde_json::Value =
        serde_json::from_str(include_str!("vectors/dkvs/expected.json")).unwrap();
    all.get(member).unwrap().clone()
}
