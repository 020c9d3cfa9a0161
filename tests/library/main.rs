//! The library through its public interface, with no `sealkv` process.

mod database;
mod findings;
mod formats;
mod layout;
mod ledger;
mod links;
mod merkle;
mod private;
mod protocol_page;
mod record;
mod remote;
mod store;
mod vectors;
mod verify;
