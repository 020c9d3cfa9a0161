//! The side of devices and agents: all that needs a private key.

mod handoff;
mod value;

use ed25519_dalek::{Signer, SigningKey};
use serde_json::json;

use super::{
    AccountId, ActorId, Caller, DidUrl, Digest, Event, EventId, PublicKey, RealmId, Result,
    ScopeRef, Time,
    format::{b64u, random},
    http, json,
    payload::Payload,
    proof,
};
pub use handoff::{HpkeSecret, NewDraft, OpenedDraft};
pub use value::AccountSecret;

/// The private Ed25519 key of a device or an agent.
#[derive(Clone, Debug)]
pub struct SigningSecret(SigningKey);

impl SigningSecret {
    /// A new key.
    pub fn generate() -> Result<Self> {
        random().map(Self::from_bytes)
    }

    /// The key with this seed.
    pub fn from_bytes(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    /// The seed, to be kept safe.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// What the Station's directory holds.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// The detached JWS of a [`proof::binding`].
    pub fn detached_jws(&self, binding: &[u8]) -> String {
        format!("{}..{}", proof::HEADER, self.sign(&proof::signing_input(binding)))
    }

    /// The `DPoP` header for one request with this grant. Each request needs a new one.
    pub fn dpop(&self, grant: &str, method: &str, url: &str, now: Time) -> Result<String> {
        let input = http::unsigned_proof(&self.public_key(), grant, method, url, now)?;
        Ok(format!("{input}.{}", self.sign(&input)))
    }

    fn sign(&self, input: &str) -> String {
        b64u(self.0.sign(input.as_bytes()).to_bytes())
    }
}

/// A device or an agent that signs events.
#[derive(Clone, Debug)]
pub struct Author {
    /// Its account.
    pub account_id: AccountId,
    /// The name of its key: for a device, [`Did::method_of`](super::Did::method_of).
    pub verification_method: DidUrl,
    /// That key.
    pub secret: SigningSecret,
}

impl Author {
    /// This author as the Station knows it once it has authenticated.
    pub fn caller(&self) -> Caller {
        Caller { account_id: self.account_id.clone(), device_id: self.verification_method.device() }
    }

    /// Builds and signs an event of any kind, and refuses one of the wrong shape. Account data
    /// must name the account's control Realm, and a cursor its own Realm.
    pub fn sign(&self, realm: &RealmId, payload: impl Into<Payload>, now: Time) -> Result<Event> {
        let payload = payload.into();
        let mut event = json!({
            "kind": payload.kind(),
            "realm_id": realm,
            "scope_ref": ScopeRef::Realm { realm_id: realm.clone() },
            "actor_id": ActorId::from(self.account_id.clone()),
            "created_at": now,
            "payload": payload,
        });
        let preimage = json::canonical(&event);
        let mut proof = json!({
            "kind": "detached_jws",
            "verification_method": self.verification_method,
            "event_digest": Digest::of(&preimage),
            "created_at": now,
        });
        proof["jws"] = json!(self.secret.detached_jws(&proof::binding(&event["actor_id"], &proof)));
        event["event_id"] = json!(EventId::of(&preimage));
        event["producer_proof"] = proof;
        Event::parse(&json::canonical(&event))
    }
}
