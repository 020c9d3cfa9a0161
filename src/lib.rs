//! sealkv
mod network;
pub mod record;
#[doc(hidden)]
pub mod verify;
#[doc(hidden)]
pub mod wire;
pub use network::Network;
