//! The account-data key of an agent's draft.

use std::{fmt, str::FromStr};

use super::{
    array_from_b64u, b64u,
    ids::{CoreId, LocalId},
};
use crate::{
    private::{Code, Problem},
    record::Hash,
};

/// Two opaque digests, of the agent's id and of the draft's. Its text has 105 characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DraftKey {
    agent: Hash,
    draft: Hash,
}

impl DraftKey {
    /// What every draft key begins with.
    pub const PREFIX: &str = "ak.agent.draft.v1:";

    /// The key of this agent's draft.
    pub fn new(agent_id: &CoreId, draft_id: &LocalId) -> Self {
        Self {
            agent: Hash::of(format!("ak.agent-draft.account-data-key.agent-id.v1\n{agent_id}")),
            draft: Hash::of(format!("ak.agent-draft.account-data-key.draft-id.v1\n{draft_id}")),
        }
    }
}

impl FromStr for DraftKey {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let malformed = || Code::SchemaViolation.because("the draft key is malformed");
        let digest = |text| array_from_b64u::<32>(text).map(Hash::from).ok_or_else(malformed);
        let digests = text.strip_prefix(Self::PREFIX).ok_or_else(malformed)?;
        let (agent, draft) = digests.split_once(':').ok_or_else(malformed)?;
        Ok(Self { agent: digest(agent)?, draft: digest(draft)? })
    }
}

impl fmt::Display for DraftKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}:{}", Self::PREFIX, b64u(self.agent), b64u(self.draft))
    }
}

super::serde_as_text!(DraftKey);
