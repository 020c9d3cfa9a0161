//! The record store through its public API. Each test runs on every backend.

mod recount;

mod batches;
mod blobs;
mod deletes;
mod files;
mod imports;
mod lifetime;
mod model;
mod names;
mod permissions;
mod races;
mod reads;
mod snapshots;
mod watch;
