//! The store's decisions. None of them reads or writes the database: `write` looks up what a rule
//! needs, asks it, and carries out the answer.
//!
//! [`fate`] decides what a record does to its key, whichever way it came. All are pure functions,
//! except that [`fees`] asks the host for the contract's state, and caches it.

pub(super) mod cover;
pub(super) mod fate;
pub(super) mod fees;
pub(super) mod keeping;
pub(super) mod owners;
pub(super) mod permission;
pub(super) mod policy;
pub(super) mod quota;
pub(super) mod source;
