//! The kinds of private event.

use serde::{Deserialize, Serialize};

/// The six kinds of private event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
#[non_exhaustive]
pub enum Kind {
    /// Replaces or deletes a value of the account.
    #[serde(rename = "ak.account_data.set")]
    AccountData,
    /// An agent offers a draft.
    #[serde(rename = "ak.agent.draft.propose")]
    Proposal,
    /// An agent asks for approval.
    #[serde(rename = "ak.agent.action_request")]
    ActionRequest,
    /// A controller turns a request down.
    #[serde(rename = "ak.agent.action_reject")]
    Rejection,
    /// Sets or revokes a way to wake a device.
    #[serde(rename = "ak.device.push_route")]
    PushRoute,
    /// Says how far a device has read.
    #[serde(rename = "ak.read_cursor.advance")]
    ReadCursor,
}
