//! Helpers that the tests, benchmarks and fuzz targets of sealkv share.
//!
//! | For | Modules |
//! |---|---|
//! | Keys and records | [`signers`], [`alice`], [`records`], [`signatures`], [`mod@bench`] |
//! | Time | [`clock`], [`wait`] |
//! | A store, and what its host supplies | [`store`], [`backends`], [`services`] |
//! | Storage that fails | [`faulty`], [`disk`], [`hooked`] |
//! | Private events | [`station`] |
//! | The peer protocol with no socket | [`replica`], [`logs`] |
//! | The real binary | [`sandbox`], [`process`], [`node`] |
//! | Stand-ins and second opinions | [`http_server`], [`chain_node`], [`plain_root`] |
//!
//! A helper panics if it cannot do its job, which fails the test. One that only a single folder
//! of tests needs stays in that folder.

#[cfg(feature = "rigs")]
pub mod alice;
#[cfg(feature = "rigs")]
pub mod backends;
#[cfg(feature = "rigs")]
pub mod bench;
#[cfg(feature = "rigs")]
pub mod chain_node;
#[cfg(feature = "rigs")]
pub mod clock;
#[cfg(feature = "rigs")]
pub mod disk;
#[cfg(feature = "rigs")]
pub mod faulty;
#[cfg(feature = "rigs")]
pub mod hooked;
#[cfg(feature = "rigs")]
pub mod http_server;
#[cfg(feature = "rigs")]
pub mod logs;
#[cfg(feature = "rigs")]
pub mod node;
#[cfg(feature = "rigs")]
pub mod plain_root;
#[cfg(feature = "rigs")]
pub mod process;
#[cfg(feature = "rigs")]
pub mod records;
#[cfg(feature = "rigs")]
pub mod replica;
#[cfg(feature = "rigs")]
pub mod sandbox;
#[cfg(feature = "rigs")]
pub mod services;
pub mod signatures;
#[cfg(feature = "rigs")]
pub mod signers;
#[cfg(feature = "rigs")]
pub mod station;
#[cfg(feature = "rigs")]
pub mod store;
#[cfg(feature = "rigs")]
pub mod wait;
