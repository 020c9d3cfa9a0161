//! Reading records: which of the stored ones are active at a given moment.

mod active;
mod scope;

pub(crate) use {active::Active, scope::Scope};
