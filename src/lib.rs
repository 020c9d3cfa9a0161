//! sealkv
mod network;
pub mod record;
#[doc(hidden)]
pub mod verify;
pub use network::Network;
