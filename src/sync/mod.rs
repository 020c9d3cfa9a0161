//! The peer protocol as state machines. Nothing here opens a socket, starts a thread or reads
//! the time: a driver hands in bytes and instants, and takes out bytes and [`Task`]s. The one
//! exception is the blocking wait in `status`, which the state machines do not use.
//!
//! A [`Peer`] runs one connection, and passes each message to one of its parts:
//!
//! | Part | Job |
//! |---|---|
//! | `gossip` | Takes the records that the peer pushes |
//! | `announce` | Pushes our changes to the peer. `audience` finds those that a subscriber wants |
//! | `gaps` | Tells the peer when it has missed some of our changes |
//! | `offers` | Offers a source what it lacks, and learns what it has taken |
//! | `rebuttals` | Answers a deleted record with its delete |
//! | `gets` | Answers the peer's requests for single records |
//! | `serve` | Answers the peer's sync sessions |
//! | `pull` | Runs our own sync sessions: Merges and Mirrors |
//!
//! The parts share a `link`. All connections of a node share one [`Replica`]. Whatever must be
//! divided fairly among peers, such as memory, is asked of a [`Supervisor`]. What must outlive
//! a restart is in `state`.

mod announce;
mod audience;
mod backlog;
#[cfg(feature = "node")]
mod comparison;
mod fault;
mod finished;
mod gaps;
mod gets;
mod gossip;
mod input;
mod link;
mod offers;
mod output;
mod peer;
mod protocol;
mod pull;
mod ranges;
mod rebuttals;
mod replica;
mod serve;
mod settings;
mod state;
mod status;
mod supervisor;
mod task;
mod unfinished;
mod verdicts;

#[cfg(feature = "node")]
pub(crate) use comparison::{Comparison, ComparisonStep};
#[cfg(feature = "node")]
pub use comparison::{Difference, Revision};
pub use peer::Peer;
pub use protocol::Protocol;
pub use replica::Replica;
pub use settings::{Replication, Role};
pub(crate) use state::DurableState;
#[cfg(feature = "node")]
pub(crate) use state::subscriptions as stored_subscriptions;
#[cfg(feature = "node")]
pub(crate) use status::wait_until;
pub use status::{Absence, SyncStatus};
pub use supervisor::{
    Activity, Lag, Memory, PeerEvent, Penalty, Reservation, Supervisor, SyncProgress,
};
pub use task::{Lane, Task};
