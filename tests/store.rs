//! The record store through its public API. Each test runs on every backend.

#[path = "store/support.rs"]
mod support;

#[path = "store/blobs.rs"]
mod blobs;
#[path = "store/deletes.rs"]
mod deletes;
#[path = "store/names.rs"]
mod names;
#[path = "store/permissions.rs"]
mod permissions;
#[path = "store/services.rs"]
mod services;
