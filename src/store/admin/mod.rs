//! Verifying all that is stored, and repairing what can be.
//!
//! The indexes are checked and rebuilt without the store's writer, because the writer trusts them.

mod change_log;
pub(super) mod check;
mod fault;
pub(super) mod findings;
mod inspect;
pub(super) mod rebuild;
mod recount;
mod signed_rows;
pub(super) mod upgrade;
