//! A blocking client for a node's REST interface, which checks what it is told.
//!
//! Every record that it returns is under the key that was asked for, is well signed and alive,
//! and, unless a name or a node's policy decides that, comes from a signer who may write that key.
//! No client can tell that a node withholds a record or serves an older one, nor check its counts.
//!
//! ```no_run
//! use sealkv::{Draft, Key, Signer, client::Client};
//!
//! let (node, me) = (Client::new("http://127.0.0.1:7421")?, Signer::generate()?);
//! let key = Key::personal(me.account_id(), "notes/today")?;
//! node.write(&me, &Draft::new(&key, "buy milk"))?;
//! assert_eq!(node.get(&key)?.unwrap().value(), b"buy milk");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod connection;
mod displaced;
mod error;
mod feed;
mod read;
mod transfer;
mod write;

pub use connection::{Client, ClientOptions};
pub use error::{Error, Result};
pub use feed::Feed;
