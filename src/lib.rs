//! An embedded engine that verifies, stores and replicates small signed records.
//!
//! Start with [`Store`]: it takes a [`Record`] that someone signed, or signs a [`Draft`] for you,
//! and keeps the winner under each [`Key`]. Every call is synchronous, and a write is durable when
//! it returns. [`Options`] chooses the backend, the memory budget and the rules.
//!
//! | Module | Holds | Feature |
//! |---|---|---|
//! | [`record`] | Keys, signing and the encodings, with no storage | |
//! | [`store`] | The store: reads, writes, watches, imports and upkeep | |
//! | [`host`] | What a store asks of your program: time, height, names and payments | |
//! | [`merkle`] | Proofs that a light client checks with no store | |
//! | `node` | Replication and REST | `node` |
//! | `client`, `remote` | Clients of a node, and of the name service and the chain | `remote` |
//! | `ledger` | A chain's state | `ledger` |
//! | `private` | Per-account events that are never replicated | `private` |
//!
//! What these pages show stays compatible. Items hidden from them serve sealkv's own tests, and
//! can change in any release.

#[cfg(feature = "remote")]
pub mod client;
mod db;
mod error;
pub mod host;
#[cfg(feature = "ledger")]
pub mod ledger;
pub mod merkle;
mod network;
#[cfg(feature = "node")]
pub mod node;
mod open;
#[cfg(feature = "private")]
pub mod private;
pub mod record;
#[cfg(feature = "remote")]
pub mod remote;
pub mod store;
#[doc(hidden)]
pub mod sync;
#[doc(hidden)]
pub mod verify;
#[doc(hidden)]
pub mod wire;

pub use db::Health;
pub use error::{BackupProblem, DirectoryProblem, Error, Result, Unavailable};
pub use network::Network;
pub use record::{Draft, Key, Prefix, Record, Signer};
pub use sealkv_backend as backend;
pub use store::{Options, Outcome, Store};
pub use sync::{Absence, SyncStatus};

#[cfg(all(doctest, feature = "redb"))]
#[doc = include_str!("../README.md")]
struct Readme;
