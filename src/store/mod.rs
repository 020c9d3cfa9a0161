//! The record store.

mod fees;

pub use fees::{Amount, Autopay, FeePolicy};
