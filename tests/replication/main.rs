//! The peer protocol with no socket: its frames, one peer, two peers and whole networks.

mod protocol;
mod reconcile;
mod simulation;
mod wire;
