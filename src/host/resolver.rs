//! Who owns a name or a service.

use std::{collections::HashMap, fmt::Debug};

use parking_lot::RwLock;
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
    /// Returns the identity behind the segment, or `None` if there is no such name. `None` refuses
    /// a write, and hides nothing that is stored.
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
    /// The address of the record's signer. If `name_id` is a hash, a resolver can find the name
    /// among those that this address owns.
    pub signer_address: &'a str,
    /// The name behind `name_id`, if an earlier answer has shown it. Prefer it to the signer's
    /// names, since it finds the new owner too.
    pub known_name: Option<&'a str>,
}

impl<'a> NameQuery<'a> {
    /// A query with these members, about a name that has not been resolved before.
    pub fn new(namespace: Namespace, name_id: &'a str, signer_address: &'a str) -> Self {
        Self { namespace, name_id, signer_address, known_name: None }
    }
}

/// A name and those who may sign for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Identity {
    /// The canonical name.
    pub name: String,
    /// Keys that may sign, in their compressed form only.
    #[serde(default)]
    pub signing_keys: Vec<PublicKey>,
    /// Taproot addresses whose keys may sign.
    #[serde(default)]
    pub owner_addresses: Vec<String>,
    /// Nobody may sign for a name that is not active.
    #[serde(default = "active_by_default")]
    pub active: bool,
}

fn active_by_default() -> bool {
    true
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
        // A name that is not a valid segment is stored under its hash. Someone could register that
        // hash's 64 digits as a name, and must not get the other name's keys by it.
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

/// Names and services whose owners the host sets, from configuration for example.
#[derive(Debug, Default)]
pub struct StaticResolver {
    names: RwLock<HashMap<String, Identity>>,
    services: RwLock<HashMap<String, Identity>>,
}

impl StaticResolver {
    /// No names or services yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces an identity under `/name`.
    pub fn set_name(&self, identity: Identity) {
        self.names.write().insert(name_id(&identity.name), identity);
    }

    /// Adds or replaces an identity under `/svc`.
    pub fn set_service(&self, identity: Identity) {
        self.services.write().insert(name_id(&identity.name), identity);
    }

    /// Forgets a name.
    pub fn remove_name(&self, name: &str) {
        self.names.write().remove(&name_id(name));
    }

    /// Forgets a service.
    pub fn remove_service(&self, name: &str) {
        self.services.write().remove(&name_id(name));
    }
}

impl Resolver for StaticResolver {
    fn resolve(&self, query: &NameQuery<'_>) -> Result<Option<Identity>, Unreachable> {
        let identities = match query.namespace {
            Namespace::Name => &self.names,
            Namespace::Svc => &self.services,
            _ => return Ok(None),
        };
        Ok(identities.read().get(query.name_id).cloned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Signer;

    fn key(secret: u8) -> PublicKey {
        Signer::from_secret(&[secret; 32]).unwrap().public_key()
    }

    #[test]
    fn names_and_services_are_kept_apart_under_their_ids() {
        let resolver = StaticResolver::new();
        let ask =
            |namespace, name| resolver.resolve(&NameQuery::new(namespace, &name_id(name), ""));
        resolver.set_name(Identity::new("zoë"));
        resolver.set_service(Identity::new("relay"));
        assert_eq!(ask(Namespace::Name, "zoë"), Ok(Some(Identity::new("zoë"))));
        assert_eq!(ask(Namespace::Svc, "relay"), Ok(Some(Identity::new("relay"))));
        assert_eq!(ask(Namespace::Svc, "zoë"), Ok(None));
        resolver.remove_name("zoë");
        resolver.remove_service("relay");
        assert_eq!(ask(Namespace::Name, "zoë"), Ok(None));
        assert_eq!(ask(Namespace::Svc, "relay"), Ok(None));
    }

    #[test]
    fn only_the_keys_and_owners_of_an_active_name_may_sign() {
        let owner = key(2).address(Network::Local);
        let mut alice = Identity::new("alice").signed_by(key(1)).owned_by(owner);
        let allowed = |identity: &Identity, id| {
            [1, 2, 3].map(|secret| identity.allows(id, key(secret).as_bytes(), Network::Local))
        };
        assert_eq!(allowed(&alice, "alice"), [true, true, false]);
        assert_eq!(allowed(&alice, "bob"), [false; 3]);
        alice.active = false;
        assert_eq!(allowed(&alice, "alice"), [false; 3]);
    }

    #[test]
    fn a_name_that_spells_a_hash_owns_nothing() {
        let id = name_id("zoë");
        let allows = |name| {
            Identity::new(name).signed_by(key(1)).allows(&id, key(1).as_bytes(), Network::Local)
        };
        assert!(allows("zoë"));
        assert!(!allows(&id));
    }

    #[test]
    fn a_configured_identity_needs_only_its_name_and_refuses_typos() {
        let read = |json| serde_json::from_str::<Identity>(json).ok();
        assert_eq!(read(r#"{"name": "alice"}"#), Some(Identity::new("alice")));
        assert_eq!(read(r#"{"name": "alice", "activ": false}"#), None);
    }
}
