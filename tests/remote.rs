//! The name service and chain clients, against a scripted server on loopback.

#[path = "remote/chain.rs"]
mod chain;
#[path = "remote/faults.rs"]
mod faults;
#[path = "remote/names.rs"]
mod names;
#[path = "remote/server.rs"]
mod server;
