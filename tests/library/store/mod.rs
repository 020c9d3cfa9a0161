//! The record store through its public API. Each test runs on every backend.

mod key_model;
mod recount;

mod batches;
mod blobs;
mod clocks;
mod deletes;
mod displaced;
mod files;
mod imports;
mod lifetime;
mod mail;
mod model;
mod names;
mod permissions;
mod races;
mod reads;
mod repairs;
mod retired;
mod sealing;
mod slices;
mod slow_readers;
mod snapshots;
mod updates;
mod watch;
