//! The column `meta`: single JSON values, each under a name.

use serde::{Deserialize, Serialize};

/// The [`Label`].
pub const LABEL: &str = "label";
/// A random number that names the store's history, so that a cursor fits no other.
pub const EPOCH: &str = "epoch";
/// The state of the change log.
pub const LOG: &str = "log";
/// What the Merkle trees were made from.
pub const TREE: &str = "tree";
/// Where the deadlines of each kind lie.
pub const DEADLINE_BOUNDS: &str = "deadline_bounds";
/// The most record bytes that the store has ever held.
pub const HIGH_WATER: &str = "high_water";
/// The time and height of the last prune.
pub const LAST_PRUNE: &str = "last_prune";
/// Confirmed time, as of a recent commit.
pub const CONFIRMED_TIME: &str = "confirmed_time";
/// The last change that is known to have been sent to a peer, with all before it.
pub const SENT_THROUGH: &str = "sent_through";
/// There while a Mirror is installed: how the node stood when the install began.
pub const STANDING: &str = "standing";
/// There while a staged install runs, so that an open after a crash can finish it.
pub const INSTALL: &str = "install";
/// There while the indexes are rebuilt. It says whether the change log must be cleared too.
pub const REBUILD: &str = "rebuild";

/// What a database says of itself. One that is opened on a bare backend has no other marker.
#[derive(Serialize, Deserialize)]
pub struct Label {
    pub format: u32,
    pub network: String,
}
