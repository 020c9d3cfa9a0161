//! Reading records: which of the stored ones are active at a given moment.

mod active;
pub(crate) mod public_keys;
mod scope;

pub(crate) use {active::Active, scope::Scope};
