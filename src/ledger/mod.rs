//! Chain state: blocks, accounts, contracts and vesting, on any backend.
//!
//! ```
//! # #[cfg(feature = "memory")] {
//! use std::sync::Arc;
//! use sealkv::ledger::{Block, Ledger, column::BONDS};
//!
//! let ledger = Ledger::open(Arc::new(sealkv_memory::Memory::new()))?;
//! let (alice, bob) = ([1; 32], [2; 32]);
//! ledger.credit(&alice, 100)?;
//! ledger.commit_block(&Block::at(1), &[], |update| {
//!     update.put(BONDS, &bob, &5);
//!     update.transfer(&alice, &bob, 30)
//! })?;
//! assert_eq!(ledger.account(&bob)?.balance, 30);
//! # }
//! # Ok::<(), sealkv::ledger::Error>(())
//! ```
//!
//! To keep it beside a record store, see [`open_with_ledger`](crate::Options::open_with_ledger).

mod account;
mod batch;
mod cache;
mod chain;
pub mod column;
mod commit;
mod error;
mod handle;
mod layout;
#[cfg(feature = "prometheus")]
mod metrics;
mod money;
mod options;
pub mod records;
mod root;
mod state;
mod stats;
mod value;
mod vesting;
mod view;
mod writes;

pub use account::Account;
pub use batch::{Batch, Update};
pub use cache::{CacheStats, TransactionClass};
pub use chain::Executed;
pub use error::{Error, Invalid, Result};
pub use handle::Ledger;
pub use layout::{Address, MAX_KEY_BYTES, MAX_VALUE_BYTES, SCHEMA_VERSION};
pub use options::{Options, Profile};
#[doc(no_inline)]
pub use records::{Block, Receipt, Transaction};
pub use stats::Stats;
pub use value::Value;
pub use vesting::{VestingSchedule, VestingType};
pub use view::{Entry, View};
