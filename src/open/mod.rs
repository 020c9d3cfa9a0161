//! Opening a data directory or a backend, which is where the parts are put together.
//!
//! The store, replication and the ledger each know only what lies below them. Here the store is
//! given replication's durable state, and the ledger's head as its height.

#[cfg(feature = "ledger")]
mod ledger;
mod offline;
mod store;
