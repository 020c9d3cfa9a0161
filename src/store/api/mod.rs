//! The types that programs hold: `Store`, `View` and `Tree`. They decide nothing, and hand each
//! call to the folder that does.

mod options;
mod shared;
pub(crate) mod start;
mod store;
mod tree;
mod upkeep;
mod view;
mod writes;

pub use {options::Options, store::Store, tree::Tree, upkeep::Maintenance, view::View};
