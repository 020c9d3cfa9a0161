//! The HTTP interface of the real binary, through ureq and through bare sockets.
#![cfg(all(feature = "cli", feature = "redb", feature = "sled"))]

#[path = "rest/access.rs"]
mod access;
#[path = "rest/client.rs"]
mod client;
#[path = "rest/connections.rs"]
mod connections;
#[path = "rest/description.rs"]
mod description;
#[path = "node/rig.rs"]
mod rig;
#[path = "rest/routes.rs"]
mod routes;
mod support;
