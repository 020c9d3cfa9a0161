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
//! let names = NameService::new("http://127.0.0.1:8005/testnet", Limits::default())?;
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

use std::time::Duration;

pub use chain_rpc::ChainRpc;
pub(crate) use endpoint::{agent, check_url};
pub use name_service::NameService;

/// What a client will spend on a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The time for one call, with all its requests: 5 seconds by default, an hour at most.
    pub deadline: Duration,
    /// The size of one reply's body: 4 MiB by default.
    pub max_reply_bytes: u64,
    /// How long calls fail at once after one has timed out: 5 seconds by default.
    pub pause_after_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(5),
            max_reply_bytes: 4 << 20,
            pause_after_timeout: Duration::from_secs(5),
        }
    }
}
