//! The envelope, and the requests that carry it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    ids::{self, ActorId, CircleId, DidUrl, Digest, EventId, Name, RealmId, SidecarId},
    json,
    keys::PublicKey,
    payload::Payload,
    proof::{self, Proof},
    time::Time,
};
use crate::{
    private::{
        Code::{self, SchemaViolation},
        Result,
    },
    record::Hash,
};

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

/// The ways in. Each event has exactly one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Push routes, requests, rejections and proposals, as `{"event": …}`.
    Submit,
    /// A new value for this key, as `{"set_event": {"event": …}}`.
    Replace(String),
    /// A tombstone for this key, in the same wrapper.
    Delete(String),
    /// A read cursor, as `{"advance_event": {"event": …}}`.
    Advance,
    /// The way into shared streams, which refuses every private event.
    SubmitShared,
}

impl Operation {
    fn wrapper(&self) -> &[&str] {
        match self {
            Self::Submit | Self::SubmitShared => &["event"],
            Self::Replace(_) | Self::Delete(_) => &["set_event", "event"],
            Self::Advance => &["advance_event", "event"],
        }
    }

    /// The request body that carries `event`.
    pub fn wrap(&self, event: Value) -> Vec<u8> {
        let names = self.wrapper().iter().rev();
        json::canonical(&names.fold(event, |inner, &name| json!({ name: inner })))
    }

    fn unwrap(&self, body: Value) -> Result<Value> {
        self.wrapper().iter().try_fold(body, |mut outer, &name| {
            let alone = outer.as_object_mut().filter(|members| members.len() == 1);
            alone.and_then(|members| members.remove(name)).ok_or_else(|| {
                SchemaViolation.because(format_args!("expected an object with only `{name}`"))
            })
        })
    }
}

/// A Realm, or a part of one that has a stream of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs, reason = "the members are named for their types")]
pub enum ScopeRef {
    Realm { realm_id: RealmId },
    Circle { realm_id: RealmId, circle_id: CircleId },
    Sidecar { realm_id: RealmId, sidecar_id: SidecarId },
}

impl ScopeRef {
    /// The Realm that it is or lies in.
    pub fn realm_id(&self) -> &RealmId {
        let (Self::Realm { realm_id }
        | Self::Circle { realm_id, .. }
        | Self::Sidecar { realm_id, .. }) = self;
        realm_id
    }
}

/// An event of the right shape whose id fits its content. Its signature is not yet checked.
#[derive(Clone, Debug)]
pub struct Event {
    envelope: Envelope,
    payload: Payload,
    json: Value,
    canonical: Vec<u8>,
    content_digest: Digest,
    canonical_digest: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    event_id: EventId,
    kind: Kind,
    scope_ref: ScopeRef,
    realm_id: RealmId,
    actor_id: ActorId,
    created_at: Time,
    producer_proof: Proof,
    #[serde(skip_serializing_if = "Option::is_none")]
    semantic_refs: Option<Vec<SemanticRef>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    executed_by: Option<ActorId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    authorization_ref: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    applet_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    external_ref: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SemanticRef {
    id: String,
    role: Name,
    critical: bool,
}

impl Envelope {
    fn check(&self) -> Result<()> {
        let same_realm = self.scope_ref.realm_id() == &self.realm_id;
        SchemaViolation.unless(same_realm, "realm_id differs from that of scope_ref")?;
        if let Some(refs) = &self.semantic_refs {
            let fits_role = |SemanticRef { id, role, .. }: &SemanticRef| {
                ids::is_token_id(
                    id,
                    if role.as_str() == "authorized_by" { "grant" } else { "event" },
                )
            };
            SchemaViolation.unless(
                (1..=128).contains(&refs.len())
                    && BTreeSet::from_iter(refs).len() == refs.len()
                    && refs.iter().all(fits_role),
                "semantic_refs takes 1 to 128 distinct ids that fit their roles",
            )?;
        }
        let (applet, external) = (self.applet_id.as_ref(), self.external_ref.as_ref());
        SchemaViolation.unless(
            applet.is_none_or(|id| ids::is_uuid_id(id, "applet"))
                && external.is_none_or(|members| !members.is_empty() && applet.is_some())
                && (self.authorization_ref.is_some()
                    || (applet.is_none() && self.executed_by.is_none())),
            "the members for delegation are malformed or incomplete",
        )?;
        self.producer_proof.check()?;
        self.event_id.check_suite()
    }
}

impl Event {
    /// The largest event, in canonical form.
    pub const MAX_BYTES: usize = 1 << 20;
    /// The largest request body: such an event and its wrapper.
    pub const MAX_REQUEST_BYTES: usize = Self::MAX_BYTES + 64;

    /// Reads the event in a request body, and checks that `operation` is its way in.
    pub fn from_request(operation: &Operation, body: &[u8]) -> Result<Self> {
        Code::PayloadTooLarge
            .unless(body.len() <= Self::MAX_REQUEST_BYTES, "an event has at most 1 MiB")?;
        let body = json::parse(body)?;
        Code::UnsupportedEventKind.unless(
            *operation != Operation::SubmitShared,
            "no event enters a shared stream here",
        )?;
        let event = Self::shaped(operation.unwrap(body)?)?;
        SchemaViolation.unless(
            event.0.operation() == *operation,
            "the event is for another operation or key",
        )?;
        Self::identified(event)
    }

    /// Reads a bare event.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Code::PayloadTooLarge
            .unless(bytes.len() <= Self::MAX_BYTES, "an event has at most 1 MiB")?;
        Self::identified(Self::shaped(json::parse(bytes)?)?)
    }

    /// The event, and the id that its content has.
    fn shaped(mut json: Value) -> Result<(Self, EventId)> {
        let canonical = json::canonical(&json);
        Code::PayloadTooLarge
            .unless(canonical.len() <= Self::MAX_BYTES, "an event has at most 1 MiB")?;
        let is_content = |(name, _): &(&str, _)| !matches!(*name, "event_id" | "producer_proof");
        let hash = Hash::of(json::canonical_object(json::members(&json).filter(is_content)));
        let payload_json = json.as_object_mut().and_then(|members| members.remove("payload"));
        let payload_json =
            payload_json.ok_or_else(|| SchemaViolation.because("the event has no payload"))?;
        let envelope: Envelope = json::exact(&json)?;
        let payload = Payload::parse(envelope.kind, &payload_json)?;
        envelope.check()?;
        json["payload"] = payload_json;
        let (content_digest, canonical_digest) = (Digest::from_hash(hash), Digest::of(&canonical));
        let event = Self { envelope, payload, json, canonical, content_digest, canonical_digest };
        Ok((event, EventId::from_hash(hash)))
    }

    fn identified((event, id): (Self, EventId)) -> Result<Self> {
        if *event.id() != id {
            let problem = SchemaViolation.because("event_id is not the hash of the event");
            return Err(problem.with("reason_code", "event_id_digest_mismatch"));
        }
        Ok(event)
    }

    /// Whether `key` has signed this content.
    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        let binding = proof::binding(&self.json["actor_id"], &self.json["producer_proof"]);
        let Proof { event_digest, jws, .. } = &self.envelope.producer_proof;
        *event_digest == self.content_digest && proof::verifies(jws, &binding, key)
    }

    /// The one operation that takes this event.
    pub fn operation(&self) -> Operation {
        match &self.payload {
            Payload::AccountData(data) if data.tombstone => Operation::Delete(data.key.to_string()),
            Payload::AccountData(data) => Operation::Replace(data.key.to_string()),
            Payload::ReadCursor(_) => Operation::Advance,
            _ => Operation::Submit,
        }
    }

    /// The body of that operation's request. Keep it for retries: signing again makes other bytes.
    pub fn request_body(&self) -> Vec<u8> {
        self.operation().wrap(self.json.clone())
    }

    /// The hash of all but the proof.
    pub fn id(&self) -> &EventId {
        &self.envelope.event_id
    }

    /// The author.
    pub fn actor(&self) -> &ActorId {
        &self.envelope.actor_id
    }

    /// The Realm that the envelope names.
    pub fn realm_id(&self) -> &RealmId {
        &self.envelope.realm_id
    }

    /// When the author says it was made.
    pub fn created_at(&self) -> Time {
        self.envelope.created_at
    }

    /// What it says.
    pub fn payload(&self) -> &Payload {
        &self.payload
    }

    /// The whole event.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// The whole event in canonical form.
    pub fn as_bytes(&self) -> &[u8] {
        &self.canonical
    }

    /// The digest of [`as_bytes`](Self::as_bytes), which tells a retry from another signing.
    pub fn canonical_digest(&self) -> &Digest {
        &self.canonical_digest
    }

    pub(in crate::private) fn verification_method(&self) -> &DidUrl {
        &self.envelope.producer_proof.verification_method
    }

    pub(in crate::private) fn is_delegated(&self) -> bool {
        self.envelope.executed_by.is_some()
    }
}
