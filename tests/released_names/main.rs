//! Programs that were written for the last release, commit d167acd, must still compile.
//!
//! Nothing here runs: the check is that `cargo check --all-targets` accepts it. Each file names
//! what rustdoc shows of one public module, and `programs/` holds copies of the release's examples.
//! A function is named after the type that it checks. It lists that type's traits, its fields or
//! variants, and the signatures of its methods. Items marked `#[doc(hidden)]` are left out.
//!
//! An error here means that a user's program would break, so mend the library and leave these
//! files alone. If the break is intended:
//!
//! 1. Write the upgrade step in `CHANGELOG.md`.
//! 2. In the same commit, apply just that step to these files, as a user would.
//!
//! At each release, add the names that are new in it, and copy its examples again.

// Names are mentioned without being used, and types are spelt out in full.
#![allow(dead_code, unused_imports)]
#![allow(clippy::extra_unused_lifetimes, clippy::result_large_err, clippy::type_complexity)]

/// Compiles only if the type implements the traits.
macro_rules! implements {
    ($type:ty: $($traits:tt)+) => {{
        fn check<T: $($traits)+>() {}
        check::<$type>();
    }};
}

mod backend;
mod backend_conformance;
mod client;
mod host;
mod ledger;
mod ledger_column;
mod ledger_records;
mod memory;
mod merkle;
mod node;
mod private;
mod private_client;
mod private_contracts;
mod private_http;
mod private_intent;
mod private_json;
mod private_payload;
mod private_proof;
mod record;
mod redb;
mod remote;
#[cfg(feature = "rocksdb")]
mod rocksdb;
mod root;
mod sled;
mod store;

mod programs {
    mod chain_node;
    mod ledger_page;
    mod private_draft;
    mod readme;
}

/// Compiles only if the value has the type `T`.
fn is<T>(_: T) {}

fn main() {}
