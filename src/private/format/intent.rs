//! A proposed draft while it waits for its controller, and what is left of it afterwards.
#![allow(missing_docs, reason = "members have the protocol's names, which the manual explains")]

use serde::{Deserialize, Serialize};

use super::{
    draft_key::DraftKey,
    ids::{AccountId, CoreId, Digest, EventId, LocalId, Name},
    payload::{Handoff, Target},
    time::Time,
};

/// One change in the channel of pending intents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", content = "value", rename_all = "snake_case")]
pub enum Item {
    Upsert(Box<Intent>),
    Remove(Box<Removal>),
}

/// A pending intent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub schema: String,
    pub controller_account_id: AccountId,
    pub agent_id: CoreId,
    pub draft_id: LocalId,
    pub proposed_action: Name,
    pub target: Target,
    pub content_digest: Digest,
    pub expires_at: Time,
    pub created_at: Time,
    pub accepted_event_id: EventId,
    pub canonical_event_digest: Digest,
    #[serde(flatten)]
    pub state: State,
}

/// The state of an intent. It starts as `Available`, the only state with ciphertext, and changes
/// once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum State {
    Available { content_handoff: Handoff },
    Consumed { consumption: Consumption },
    Expired { expired_at: Time },
}

/// The write that turned an intent into a draft.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consumption {
    pub account_data_set_event_id: EventId,
    pub account_data_key: DraftKey,
    pub accepted_revision: u64,
    pub consumed_at: Time,
}

/// What is kept of a removed intent for ever, so that its draft id cannot be used again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    pub key: IntentKey,
    pub accepted_event_id: EventId,
    pub canonical_event_digest: Digest,
    pub content_digest: Digest,
    pub expires_at: Time,
    #[serde(flatten)]
    pub state: State,
    pub removed_at: Time,
}

/// The ids that together name an intent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IntentKey {
    pub controller_account_id: AccountId,
    pub agent_id: CoreId,
    pub draft_id: LocalId,
}

/// The `agent_draft_pending_intents` member of a subscription frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
pub enum Update {
    /// A page of the intents as they were at `snapshot_cut_position`, by agent and draft id.
    Baseline {
        snapshot_cut_position: u64,
        page_offset: u64,
        next_page_offset: Option<u64>,
        items: Vec<Item>,
    },
    /// The last change to each intent that changed after the cursor, oldest first.
    Delta { projection_position: u64, items: Vec<Item> },
}

impl Update {
    /// The items of either mode.
    pub fn items(&self) -> &[Item] {
        let (Self::Baseline { items, .. } | Self::Delta { items, .. }) = self;
        items
    }
}

impl Intent {
    /// The account-data key that its draft gets.
    pub fn draft_key(&self) -> DraftKey {
        DraftKey::new(&self.agent_id, &self.draft_id)
    }

    pub(in crate::private) fn into_removal(self, removed_at: Time) -> Removal {
        let Self { controller_account_id, agent_id, draft_id, .. } = self;
        Removal {
            key: IntentKey { controller_account_id, agent_id, draft_id },
            accepted_event_id: self.accepted_event_id,
            canonical_event_digest: self.canonical_event_digest,
            content_digest: self.content_digest,
            expires_at: self.expires_at,
            state: self.state,
            removed_at,
        }
    }
}
