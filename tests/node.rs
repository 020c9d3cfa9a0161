//! Nodes on loopback: in this process, and as processes of the real binary.
#![cfg(all(feature = "cli", feature = "redb", feature = "sled"))]

#[path = "node/embedded.rs"]
mod embedded;
#[path = "node/processes.rs"]
mod processes;
#[path = "node/rig.rs"]
mod rig;
mod support;
