//! Who may write under a name or a service, given what the store knows of its owner.

use super::policy::Policy;
use crate::{
    Network,
    host::Identity,
    record::{Record, Timestamp},
    store::schema::{names::NameRow, slot::Slot},
};

pub const NOT_THE_OWNER: &str = "the signer does not own this name";

/// A name or a service: `/name/<id>` or `/svc/<id>`.
#[derive(Clone, Copy, Debug)]
pub struct OwnedPath<'a> {
    pub path: &'a str,
    pub network: Network,
}

impl<'a> OwnedPath<'a> {
    pub fn id(self) -> &'a str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether the owner `identity` lets the signer of `record` write here.
    pub fn allows(self, identity: &Identity, record: &Record) -> bool {
        identity.allows(self.id(), record.pubkey(), self.network)
    }

    /// Whether `record` may be written without asking the resolver. Its signer must have written
    /// what the key holds, and nothing may suggest that the name has changed hands since.
    pub fn needs_no_look_up(
        self,
        record: &Record,
        slot: &Slot,
        known: &NameRow,
        policy: &Policy,
        now: Timestamp,
    ) -> bool {
        let age = now.since(known.resolved_at);
        slot.retained().is_some_and(|holder| holder.pubkey() == record.pubkey())
            && !known.is_marked
            && policy.resolve_again_after.is_none_or(|limit| age < limit)
            && known.identity.as_ref().is_some_and(|identity| self.allows(identity, record))
    }
}
