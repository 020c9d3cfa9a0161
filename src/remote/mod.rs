//! HTTP clients that give a store its names, contract state and block height.
//!
//! They follow no redirect and ignore the environment's proxy settings. An `https` URL needs the
//! cargo feature `https`.
//!
//! ```
//! use std::sync::Arc;
//!
//! use sealkv::{
//!     host::Host,
//!     remote::{ChainRpc, Limits, NameService},
//! };
//!
//! let names = NameService::new("http://127.0.0.1:8019/btc/testnet", Limits::default())?;
//! let chain = ChainRpc::new("http://127.0.0.1:19527", Limits::default())?;
//! let chain = Arc::new(chain.with_login("user", "password"));
//!
//! let mut host = Host::default();
//! host.resolver = Some(Arc::new(names));
//! host.contracts = Some(chain.clone());
//! // Call `chain.refresh()` on a timer to move the height.
//! host.chain = Some(chain.clone());
//! # Ok::<(), sealkv::Error>(())
//! ```

mod chain_rpc;
mod endpoint;
mod name_service;
#[cfg(feature = "https")]
mod pinned;
mod state_reader;

pub use chain_rpc::ChainRpc;
pub use endpoint::Limits;
pub(crate) use endpoint::{agent, check_url};
pub use name_service::NameService;
