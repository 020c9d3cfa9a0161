//! The record store.

mod fees;

pub use fees::FeePolicy;
