//! Who owns a name or a service.

use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use super::Unreachable;
use crate::{
    Network,
    record::{Namespace, PublicKey, name_id},
};

/// Maps the first segment of a `/name` or `/svc` key to its owner.
///
/// A store calls it outside every lock, from several threads. Give each call a deadline.
pub trait Resolver: Debug + Send + Sync {
    /// Returns the identity behind the segment, or `None` if there is no such name.
    fn resolve(&self, query: &NameQuery<'_>) -> Result<Option<Identity>, Unreachable>;
}

/// What a [`Resolver`] is asked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NameQuery<'a> {
    /// [`Namespace::Name`] or [`Namespace::Svc`].
    pub namespace: Namespace,
    /// The key's first segment, which is a hash for a name that is not a valid segment.
    pub name_id: &'a str,
    /// The address of the signer in question. Its names can map a hash back to a name.
    pub signer_address: &'a str,
}

impl<'a> NameQuery<'a> {
    /// A query with these members.
    pub fn new(namespace: Namespace, name_id: &'a str, signer_address: &'a str) -> Self {
        Self { namespace, name_id, signer_address }
    }
}

/// A name and those who may sign for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// The canonical name.
    pub name: String,
    /// Keys that may sign, in their compressed form only.
    pub signing_keys: Vec<PublicKey>,
    /// Taproot addresses whose keys may sign.
    pub owner_addresses: Vec<String>,
    /// Nobody may sign for a name that is not active.
    pub active: bool,
}

impl Identity {
    /// An active name for which nobody may sign yet.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { name, signing_keys: Vec::new(), owner_addresses: Vec::new(), active: true }
    }

    /// Lets `key` sign.
    #[must_use]
    pub fn signed_by(mut self, key: PublicKey) -> Self {
        self.signing_keys.push(key);
        self
    }

    /// Lets the key behind `address` sign.
    #[must_use]
    pub fn owned_by(mut self, address: impl Into<String>) -> Self {
        self.owner_addresses.push(address.into());
        self
    }

    /// Whether `pubkey`, as a record spells it, may sign under the segment `id`.
    pub(crate) fn allows(&self, id: &str, pubkey: &[u8], network: Network) -> bool {
        // Whoever registered the 64 digits as a name would own the hashed name's key.
        let poses_as_hash = self.name.parse::<crate::record::Hash>().is_ok();
        let is_owner = || {
            let address = PublicKey::from_sec1(pubkey).map(|key| key.address(network));
            address.is_ok_and(|address| self.owner_addresses.contains(&address))
        };
        self.active
            && !poses_as_hash
            && name_id(&self.name) == id
            && (self.signing_keys.iter().any(|key| key.as_bytes() == pubkey) || is_owner())
    }
}
