//! The client, the feed and the everyday commands, against running nodes and lying servers.
#![cfg(all(unix, feature = "cli", feature = "redb", feature = "sled"))]

#[path = "client/commands.rs"]
mod commands;
#[path = "client/honest.rs"]
mod honest;
#[path = "client/lies.rs"]
mod lies;
#[allow(dead_code)]
#[path = "node/rig.rs"]
mod rig;
mod support;
