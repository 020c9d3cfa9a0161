//! The payloads of the six kinds.
#![allow(missing_docs, reason = "members have the protocol's names, which the manual explains")]

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    draft_key::DraftKey,
    ids::*,
    is_b64u,
    json::{exact, present},
    kind::Kind,
    time::Time,
};
use crate::private::{Code::SchemaViolation, Result};

/// What an event says.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Payload {
    AccountData(AccountData),
    Proposal(Proposal),
    ActionRequest(ActionRequest),
    Rejection(Rejection),
    PushRoute(PushRoute),
    ReadCursor(ReadCursor),
}

impl Payload {
    /// Checks that `value` has the shape of this kind's payload.
    pub fn parse(kind: Kind, value: &Value) -> Result<Self> {
        let payload = match kind {
            Kind::AccountData => Self::AccountData(exact(value)?),
            Kind::Proposal => Self::Proposal(exact(value)?),
            Kind::ActionRequest => Self::ActionRequest(exact(value)?),
            Kind::Rejection => Self::Rejection(exact(value)?),
            Kind::PushRoute => Self::PushRoute(exact(value)?),
            Kind::ReadCursor => Self::ReadCursor(exact(value)?),
        };
        match &payload {
            Self::AccountData(data) => data.check()?,
            Self::Proposal(draft) => {
                draft.target.check()?;
                draft.content_handoff.check()?;
            }
            Self::ActionRequest(request) => request.target.check()?,
            Self::Rejection(_) => {}
            Self::PushRoute(route) => route.check()?,
            Self::ReadCursor(cursor) => {
                let is_account = cursor.actor_id.account().is_some();
                SchemaViolation.unless(is_account, "a cursor belongs to an account")?;
            }
        }
        Ok(payload)
    }

    /// The kind of event that carries it.
    pub fn kind(&self) -> Kind {
        match self {
            Self::AccountData(_) => Kind::AccountData,
            Self::Proposal(_) => Kind::Proposal,
            Self::ActionRequest(_) => Kind::ActionRequest,
            Self::Rejection(_) => Kind::Rejection,
            Self::PushRoute(_) => Kind::PushRoute,
            Self::ReadCursor(_) => Kind::ReadCursor,
        }
    }
}

macro_rules! into_payload {
    ($($kind:ident)*) => {$(
        impl From<$kind> for Payload {
            fn from(payload: $kind) -> Self {
                Self::$kind(payload)
            }
        }
    )*};
}
into_payload!(AccountData Proposal ActionRequest Rejection PushRoute ReadCursor);

/// Replaces or deletes one value of an account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccountData {
    pub key: Name,
    pub expected_server_revision: u64,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted_payload: Option<Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tombstone: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_pending_event_id: Option<EventId>,
}

impl AccountData {
    /// Sets a value that the Station can read, if the key is at `revision` (0 if never written).
    pub fn plain(key: Name, revision: u64, body: Value) -> Self {
        Self { body: Some(body), tombstone: false, ..Self::delete(key, revision) }
    }

    /// Sets a value that [`AccountSecret::encrypt`](crate::private::client::AccountSecret) made.
    pub fn encrypted(key: Name, revision: u64, sealed: Value) -> Self {
        Self { encrypted_payload: Some(sealed), tombstone: false, ..Self::delete(key, revision) }
    }

    /// Deletes the value.
    pub fn delete(key: Name, revision: u64) -> Self {
        Self {
            key,
            expected_server_revision: revision,
            body: None,
            encrypted_payload: None,
            tombstone: true,
            updated_at: None,
            source_pending_event_id: None,
        }
    }

    /// The new value, in whichever member it came.
    pub fn content(&self) -> Option<&Value> {
        self.body.as_ref().or(self.encrypted_payload.as_ref())
    }

    fn check(&self) -> Result<()> {
        let forms = [self.body.is_some(), self.encrypted_payload.is_some(), self.tombstone];
        SchemaViolation.unless(
            forms.into_iter().filter(|&given| given).count() == 1,
            "give exactly one of body, encrypted_payload and tombstone",
        )?;
        let is_object = self.encrypted_payload.as_ref().is_none_or(Value::is_object);
        SchemaViolation.unless(is_object, "encrypted_payload must be an object")?;
        let is_draft = self.key.as_str().starts_with(DraftKey::PREFIX);
        if is_draft {
            self.key.as_str().parse::<DraftKey>()?;
        }
        let has_source = self.source_pending_event_id.is_some();
        if is_draft && self.expected_server_revision == 0 {
            let complete = has_source && self.encrypted_payload.is_some();
            SchemaViolation
                .unless(complete, "a new draft needs encrypted_payload and source_pending_event_id")
        } else {
            SchemaViolation.unless(!has_source, "only a new draft has source_pending_event_id")
        }
    }
}

/// An agent offers a draft, sealed to its controller's devices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub draft_id: LocalId,
    pub agent_id: CoreId,
    pub controller_account_id: AccountId,
    pub proposed_action: Name,
    pub target: Target,
    pub content_digest: Digest,
    pub content_handoff: Handoff,
    pub expires_at: Time,
    pub created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<ShortText>,
}

/// A draft's content, sealed once for each device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handoff {
    pub scheme: String,
    pub recipients: Vec<Recipient>,
}

impl Handoff {
    /// The only scheme: HPKE with X25519, HKDF-SHA256 and ChaCha20-Poly1305.
    pub const SCHEME: &str = "ak.hpke_x25519_aead_chacha20poly1305.v1";

    fn check(&self) -> Result<()> {
        SchemaViolation.unless(self.scheme == Self::SCHEME, "the handoff's scheme is unknown")?;
        let count = self.recipients.len();
        SchemaViolation.unless((1..=32).contains(&count), "a handoff has 1 to 32 recipients")?;
        let is_sealed = |Recipient { enc, ciphertext, .. }: &Recipient| {
            enc.len() >= 43 && is_b64u(enc) && ciphertext.len() >= 22 && is_b64u(ciphertext)
        };
        SchemaViolation
            .unless(self.recipients.iter().all(is_sealed), "enc or ciphertext is malformed")
    }
}

/// One device's copy of a draft's content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipient {
    pub recipient_device_id: DeviceId,
    pub recipient_hpke_key_digest: Digest,
    pub enc: String,
    pub ciphertext: String,
    pub ciphertext_digest: Digest,
}

/// An agent asks for approval of an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActionRequest {
    pub request_id: LocalId,
    pub agent_id: CoreId,
    pub controller_account_id: AccountId,
    pub proposed_action: Name,
    pub target: Target,
    pub request_canonical_digest: Digest,
    pub expires_at: Time,
    pub created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft_id: Option<LocalId>,
}

/// A controller turns a request down, for good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rejection {
    pub rejection_id: LocalId,
    pub request_id: LocalId,
    pub agent_id: CoreId,
    pub rejected_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<ShortText>,
}

/// What an agent wants to act on. At least one of the optional members is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub kind: TargetKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub realm_id: Option<RealmId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_ref: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation_id: Option<LocalId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_data_key: Option<Name>,
}

/// What sort of thing a [`Target`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetKind {
    Realm,
    Space,
    Strand,
    Message,
    Object,
    ServiceOperation,
    AccountData,
}

impl Target {
    /// A whole Realm.
    pub fn realm(realm_id: RealmId) -> Self {
        Self {
            kind: TargetKind::Realm,
            realm_id: Some(realm_id),
            object_ref: None,
            operation_id: None,
            account_data_key: None,
        }
    }

    fn check(&self) -> Result<()> {
        let names_something = self.realm_id.is_some()
            || self.object_ref.is_some()
            || self.operation_id.is_some()
            || self.account_data_key.is_some();
        SchemaViolation.unless(names_something, "the target names nothing")
    }
}

/// Sets or revokes a way to wake a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PushRoute {
    pub account_id: AccountId,
    pub device_id: DeviceId,
    pub push_route: Name,
    pub expected_server_revision: u64,
    /// Present if, and only if, the route is not `revoked`.
    #[serde(flatten)]
    pub delivery: Option<Delivery>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub revoked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
}

/// Where an active push route leads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub push_target_id: PushTargetId,
    pub push_gateway_id: CoreId,
    pub encryption_key: Name,
    pub capabilities: Vec<Name>,
    /// `Some(None)` is an explicit `null`.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Option<Time>>,
}

impl PushRoute {
    fn check(&self) -> Result<()> {
        SchemaViolation
            .unless(self.revoked != self.delivery.is_some(), "a route is either active or revoked")
    }
}

/// Says how far a device has read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadCursor {
    pub schema: CursorSchema,
    pub actor_id: ActorId,
    pub device_id: DeviceId,
    pub realm_id: RealmId,
    pub read_scope: ReadScope,
    pub position: ReadPosition,
}

/// The version of a [`ReadCursor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CursorSchema {
    #[serde(rename = "ak.schema.read_cursor.v1")]
    V1,
}

/// The part of a Realm that a cursor covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum ReadScope {
    Realm,
    Circle {
        container_ref: CircleId,
    },
    Space {
        container_ref: SpaceId,
    },
    Thread {
        container_ref: MessageId,
    },
    Strand {
        container_ref: StrandId,
        #[serde(skip_serializing_if = "Option::is_none")]
        track_name: Option<TrackName>,
    },
}

/// The last event that was read, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadPosition {
    pub event_id: EventId,
    pub hlc: Hlc,
}
