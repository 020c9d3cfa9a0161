//! What the submitter of an accepted event is told.

use serde_json::Value;

/// The answer to an accepted event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The operation's response. A retry gets the first one again.
    pub body: Value,
    /// Whether the event gave a value to an account-data key that had none.
    pub created: bool,
    /// Whether these bytes had been accepted before.
    pub replayed: bool,
    /// Whether this call changed the account's state: false for a retry, and for a read cursor that
    /// lost to the stored one.
    pub changed: bool,
}
