//! sealkv

#[cfg(feature = "remote")]
pub mod client;
mod error;
pub mod host;
#[cfg(feature = "ledger")]
mod join;
#[cfg(feature = "ledger")]
pub mod ledger;
pub mod merkle;
mod network;
#[cfg(feature = "node")]
pub mod node;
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

pub use error::{BackupProblem, DirectoryProblem, Error, Result, Unavailable};
pub use network::Network;
pub use record::{Draft, Key, Prefix, Record, Signer};
pub use sealkv_backend as backend;
pub use store::{Options, Outcome, Store};
