//! Known-answer tests. They read `tests/vectors/`, or the folder that `SEALKV_VECTORS` names.
//!
//! A module's name begins with that of its folder, so one set is run with
//! `cargo test --test library vectors::dkvs`.

mod support;

mod dkvs_autopay;
mod dkvs_keys;
mod dkvs_mirror;
mod dkvs_records;
mod dkvs_store;
mod dkvs_wire;
mod ledger;

mod private_examples;
mod private_host;
mod private_scenarios;
