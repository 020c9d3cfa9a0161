//! The record store through its public API. Each test runs on every backend.

#[path = "store/recount.rs"]
mod recount;
#[path = "store/services.rs"]
mod services;
#[path = "store/support.rs"]
mod support;

#[path = "store/batches.rs"]
mod batches;
#[path = "store/blobs.rs"]
mod blobs;
#[path = "store/deletes.rs"]
mod deletes;
#[path = "store/files.rs"]
mod files;
#[path = "store/imports.rs"]
mod imports;
#[path = "store/lifetime.rs"]
mod lifetime;
#[path = "store/model.rs"]
mod model;
#[path = "store/names.rs"]
mod names;
#[path = "store/permissions.rs"]
mod permissions;
#[path = "support/plain_root.rs"]
mod plain_root;
#[path = "store/races.rs"]
mod races;
#[path = "store/reads.rs"]
mod reads;
#[path = "store/snapshots.rs"]
mod snapshots;
#[path = "store/watch.rs"]
mod watch;
