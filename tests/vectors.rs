//! Known-answer tests. They read `tests/vectors/`, or the folder that `SEALKV_VECTORS` names.
//!
//! A module's name begins with that of its folder, so `cargo test --test vectors dkvs` runs one set.

#[path = "support/plain_root.rs"]
mod plain_root;
#[path = "vectors/support.rs"]
mod support;

#[path = "vectors/dkvs_autopay.rs"]
mod dkvs_autopay;
#[path = "vectors/dkvs_keys.rs"]
mod dkvs_keys;
#[cfg(feature = "memory")]
#[path = "vectors/dkvs_mirror.rs"]
mod dkvs_mirror;
#[path = "vectors/dkvs_records.rs"]
mod dkvs_records;
#[path = "vectors/dkvs_store.rs"]
mod dkvs_store;
#[path = "vectors/dkvs_wire.rs"]
mod dkvs_wire;
#[cfg(all(feature = "ledger", feature = "redb", feature = "sled", feature = "memory"))]
#[path = "vectors/ledger.rs"]
mod ledger;

#[cfg(feature = "private")]
#[path = "vectors/private_examples.rs"]
mod private_examples;
#[cfg(feature = "private")]
#[path = "private/faults.rs"]
mod private_faults;
#[cfg(feature = "private")]
#[path = "vectors/private_host.rs"]
mod private_host;
#[cfg(feature = "private")]
#[path = "vectors/private_scenarios.rs"]
mod private_scenarios;
