//! Changing the store.
//!
//! A record goes through these files in turn:
//!
//! 1. An `intake` carries it. `checking` verifies it, and `admit` checks its permission and fee,
//!    outside every lock.
//! 2. `commit` groups it with the records of other writers, in one `transaction`.
//! 3. `apply` asks `rules::fate` what it does to its key, and `room` whether it fits.
//!    `succession` keeps what must be kept of the loser, through `displace` and `retire`.
//! 4. `writer` changes the key's row, its indexes and the change log, and has `db` commit them.
//!
//! A Mirror or a snapshot is collected by `staging` first, and `install` then takes it to step 3.
//! A snapshot has a `rehearsal` before that.
//!
//! `upkeep`, `fold` and `trees` do the work that follows from writes, in slices.

pub(super) mod admit;
pub(super) mod answers;
pub(super) mod apply;
mod apply_staged;
pub(super) mod batch;
mod blobs;
pub(super) mod candidate;
mod checking;
pub(super) mod commit;
mod compaction;
mod conditional;
pub(super) mod context;
pub(super) mod displace;
pub(super) mod expiry;
pub(super) mod fold;
pub(super) mod install;
pub(super) mod intake;
mod outbox;
pub(super) mod owners;
mod rehearsal;
pub(super) mod replication;
pub(super) mod restore;
mod retire;
mod room;
pub(super) mod signing;
pub(super) mod staging;
pub mod staging_area;
mod succession;
mod timing;
pub(super) mod transaction;
pub(super) mod trees;
pub(super) mod update;
pub(super) mod upkeep;
pub(super) mod writer;
