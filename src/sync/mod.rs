//! The peer protocol as state machines. Nothing here opens a socket, starts a thread or reads
//! the time: a driver hands in bytes and instants, and takes out bytes and [`Task`]s.
//!
//! A [`Peer`] runs one connection, and passes each message to one of its parts:
//!
//! | Part | Job |
//! |---|---|
//! | `gossip` | Takes the records that the peer pushes |
//! | `announce` | Pushes our changes to the peer |
//! | `gets` | Answers the peer's requests for single records |
//! | `serve` | Answers the peer's sync sessions |
//! | `pull` | Runs our own sync sessions: Merges and Mirrors |
//!
//! The parts share a `link`. All connections of a node share one [`Replica`]. Whatever must be
//! divided fairly among peers, such as memory, is asked of a [`Supervisor`]. What must outlive
//! a restart is in `state`.

mod announce;
mod fault;
mod gets;
mod gossip;
mod input;
mod link;
mod output;
mod peer;
mod protocol;
mod pull;
mod ranges;
mod replica;
mod serve;
mod settings;
mod state;
mod supervisor;
mod task;
mod verdicts;

pub use peer::Peer;
pub use protocol::Protocol;
pub use replica::Replica;
pub use settings::{Replication, Role};
pub(crate) use state::DurableState;
pub use supervisor::{Activity, Memory, PeerEvent, Penalty, Reservation, Supervisor, SyncProgress};
pub use task::{Lane, Task};
