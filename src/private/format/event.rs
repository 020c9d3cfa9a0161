//! The envelope, and the requests that carry it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    ids::{self, ActorId, CircleId, DidUrl, Digest, EventId, Name, RealmId, SidecarId},
    json,
    keys::PublicKey,
    kind::Kind,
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

/// The requests that submit an event. Each event is accepted by exactly one of them.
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
    /// Submission to a shared stream, which refuses every private event.
    SubmitShared,
}

impl Operation {
    /// The names of the objects around the event in a request body, outermost first.
    fn wrapper(&self) -> &[&str] {
        match self {
            Self::Submit | Self::SubmitShared => &["event"],
            Self::Replace(_) | Self::Delete(_) => &["set_event", "event"],
            Self::Advance => &["advance_event", "event"],
        }
    }

    /// The request body that carries `event`.
    pub fn wrap(&self, event: Value) -> Vec<u8> {
        let mut body = event;
        for &name in self.wrapper().iter().rev() {
            body = json!({ name: body });
        }
        json::canonical(&body)
    }

    fn unwrap(&self, mut body: Value) -> Result<Value> {
        for &name in self.wrapper() {
            let inner = match body {
                Value::Object(mut members) if members.len() == 1 => members.remove(name),
                _ => None,
            };
            body = inner.ok_or_else(|| {
                SchemaViolation.because(format_args!("expected an object with only `{name}`"))
            })?;
        }
        Ok(body)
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
                let kind = if role.as_str() == "authorized_by" { "grant" } else { "event" };
                ids::is_token_id(id, kind)
            };
            SchemaViolation.unless(
                (1..=128).contains(&refs.len())
                    && BTreeSet::from_iter(refs).len() == refs.len()
                    && refs.iter().all(fits_role),
                "semantic_refs takes 1 to 128 distinct ids that fit their roles",
            )?;
        }
        let has_applet = self.applet_id.is_some();
        let applet_fits = self.applet_id.as_ref().is_none_or(|id| ids::is_uuid_id(id, "applet"));
        let external_ref_fits =
            self.external_ref.as_ref().is_none_or(|members| has_applet && !members.is_empty());
        let needs_authorization = has_applet || self.executed_by.is_some();
        let authorization_fits = !needs_authorization || self.authorization_ref.is_some();
        SchemaViolation.unless(
            applet_fits && external_ref_fits && authorization_fits,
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

    /// Reads the event in a request body, and checks that `operation` is the one that takes it.
    pub fn from_request(operation: &Operation, body: &[u8]) -> Result<Self> {
        check_size(body, Self::MAX_REQUEST_BYTES)?;
        let body = json::parse(body)?;
        Code::UnsupportedEventKind.unless(
            *operation != Operation::SubmitShared,
            "no event enters a shared stream here",
        )?;
        let (event, computed_id) = Self::from_json(operation.unwrap(body)?)?;
        SchemaViolation
            .unless(event.operation() == *operation, "the event is for another operation or key")?;
        event.check_id(&computed_id)?;
        Ok(event)
    }

    /// Reads a bare event.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        check_size(bytes, Self::MAX_BYTES)?;
        let (event, computed_id) = Self::from_json(json::parse(bytes)?)?;
        event.check_id(&computed_id)?;
        Ok(event)
    }

    /// Checks an event's shape. Returns the event and the id computed from its content, which the
    /// caller must still compare with the id that the event claims.
    fn from_json(mut json: Value) -> Result<(Self, EventId)> {
        let canonical = json::canonical(&json);
        check_size(&canonical, Self::MAX_BYTES)?;
        let is_content = |(name, _): &(&str, _)| !matches!(*name, "event_id" | "producer_proof");
        let hash = Hash::of(json::canonical_object(json::members(&json).filter(is_content)));
        let payload_json = json.as_object_mut().and_then(|members| members.remove("payload"));
        let payload_json =
            payload_json.ok_or_else(|| SchemaViolation.because("the event has no payload"))?;
        let envelope: Envelope = json::exact(&json)?;
        let payload = Payload::parse(envelope.kind, &payload_json)?;
        envelope.check()?;
        json["payload"] = payload_json;
        let content_digest = Digest::from_hash(hash);
        let canonical_digest = Digest::of(&canonical);
        let event = Self { envelope, payload, json, canonical, content_digest, canonical_digest };
        Ok((event, EventId::from_hash(hash)))
    }

    fn check_id(&self, computed: &EventId) -> Result<()> {
        if self.id() != computed {
            let problem = SchemaViolation.because("event_id is not the hash of the event");
            return Err(problem.with("reason_code", "event_id_digest_mismatch"));
        }
        Ok(())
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

    /// The event's id: the hash of all its members except the id itself and the proof.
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

    /// The event's payload.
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

    /// The digest of [`as_bytes`](Self::as_bytes), which tells an exact retry from the same content
    /// signed again.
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

fn check_size(json: &[u8], max_bytes: usize) -> Result<()> {
    Code::PayloadTooLarge.unless(json.len() <= max_bytes, "an event has at most 1 MiB")
}
