//! `sealkv::private::payload`

use std::fmt::Debug;

use sealkv::private::{
    AccountId, ActorId, CircleId, CoreId, DeviceId, Digest, EventId, Hlc, Kind, LocalId, MessageId,
    Name, ObjectRef, PushTargetId, RealmId, Result, ShortText, SpaceId, StrandId, Time, TrackName,
    payload::{
        AccountData, ActionRequest, CursorSchema, Delivery, Handoff, Payload, Proposal, PushRoute,
        ReadCursor, ReadPosition, ReadScope, Recipient, Rejection, Target, TargetKind,
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::is;

fn account_data(
    AccountData {
        key,
        expected_server_revision,
        body,
        encrypted_payload,
        tombstone,
        updated_at,
        source_pending_event_id,
    }: AccountData,
) {
    implements!(AccountData: Send + Sync + Clone + Debug + PartialEq + Serialize);
    implements!(AccountData: DeserializeOwned);
    implements!(Payload: From<AccountData>);
    let _: Name = key;
    let _: u64 = expected_server_revision;
    let _: Option<Value> = body;
    let _: Option<Value> = encrypted_payload;
    let _: bool = tombstone;
    let _: Option<Time> = updated_at;
    let _: Option<EventId> = source_pending_event_id;
    let _: fn(Name, u64, Value) -> AccountData = AccountData::plain;
    let _: fn(Name, u64, Value) -> AccountData = AccountData::encrypted;
    let _: fn(Name, u64) -> AccountData = AccountData::delete;
    let _: fn(&AccountData) -> Option<&Value> = AccountData::content;
}

fn action_request(
    ActionRequest {
        request_id,
        agent_id,
        controller_account_id,
        proposed_action,
        target,
        request_canonical_digest,
        expires_at,
        created_at,
        draft_id,
    }: ActionRequest,
) {
    implements!(ActionRequest: Send + Sync + Clone + Debug + PartialEq + Serialize);
    implements!(ActionRequest: DeserializeOwned);
    implements!(Payload: From<ActionRequest>);
    let _: LocalId = request_id;
    let _: CoreId = agent_id;
    let _: AccountId = controller_account_id;
    let _: Name = proposed_action;
    let _: Target = target;
    let _: Digest = request_canonical_digest;
    let _: Time = expires_at;
    let _: Time = created_at;
    let _: Option<LocalId> = draft_id;
}

fn cursor_schema(it: CursorSchema) {
    implements!(CursorSchema: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        CursorSchema::V1 => {}
    }
}

fn delivery(
    Delivery { push_target_id, push_gateway_id, encryption_key, capabilities, expires_at }: Delivery,
) {
    implements!(Delivery: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    let _: PushTargetId = push_target_id;
    let _: CoreId = push_gateway_id;
    let _: Name = encryption_key;
    let _: Vec<Name> = capabilities;
    let _: Option<Option<Time>> = expires_at;
}

fn handoff(Handoff { scheme, recipients }: Handoff) {
    implements!(Handoff: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    let _: String = scheme;
    let _: Vec<Recipient> = recipients;
    let _: &str = Handoff::SCHEME;
}

fn payload(it: Payload) {
    implements!(Payload: Send + Sync + Clone + Debug + PartialEq + Serialize + From<AccountData>);
    implements!(Payload: From<Proposal> + From<ActionRequest> + From<Rejection> + From<PushRoute>);
    implements!(Payload: From<ReadCursor>);
    match it {
        Payload::AccountData(value) => is::<AccountData>(value),
        Payload::Proposal(value) => is::<Proposal>(value),
        Payload::ActionRequest(value) => is::<ActionRequest>(value),
        Payload::Rejection(value) => is::<Rejection>(value),
        Payload::PushRoute(value) => is::<PushRoute>(value),
        Payload::ReadCursor(value) => is::<ReadCursor>(value),
        _ => {}
    }
    let _: fn(Kind, &Value) -> Result<Payload> = Payload::parse;
    let _: fn(&Payload) -> Kind = Payload::kind;
}

fn proposal(
    Proposal {
        draft_id,
        agent_id,
        controller_account_id,
        proposed_action,
        target,
        content_digest,
        content_handoff,
        expires_at,
        created_at,
        summary,
    }: Proposal,
) {
    implements!(Proposal: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    implements!(Payload: From<Proposal>);
    let _: LocalId = draft_id;
    let _: CoreId = agent_id;
    let _: AccountId = controller_account_id;
    let _: Name = proposed_action;
    let _: Target = target;
    let _: Digest = content_digest;
    let _: Handoff = content_handoff;
    let _: Time = expires_at;
    let _: Time = created_at;
    let _: Option<ShortText> = summary;
}

fn push_route(
    PushRoute {
        account_id,
        device_id,
        push_route,
        expected_server_revision,
        delivery,
        revoked,
        updated_at,
    }: PushRoute,
) {
    implements!(PushRoute: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    implements!(Payload: From<PushRoute>);
    let _: AccountId = account_id;
    let _: DeviceId = device_id;
    let _: Name = push_route;
    let _: u64 = expected_server_revision;
    let _: Option<Delivery> = delivery;
    let _: bool = revoked;
    let _: Option<Time> = updated_at;
}

fn read_cursor(
    ReadCursor { schema, actor_id, device_id, realm_id, read_scope, position }: ReadCursor,
) {
    implements!(ReadCursor: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    implements!(Payload: From<ReadCursor>);
    let _: CursorSchema = schema;
    let _: ActorId = actor_id;
    let _: DeviceId = device_id;
    let _: RealmId = realm_id;
    let _: ReadScope = read_scope;
    let _: ReadPosition = position;
}

fn read_position(ReadPosition { event_id, hlc }: ReadPosition) {
    implements!(ReadPosition: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: EventId = event_id;
    let _: Hlc = hlc;
}

fn read_scope(it: ReadScope) {
    implements!(ReadScope: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        ReadScope::Circle { container_ref } => is::<CircleId>(container_ref),
        ReadScope::Space { container_ref } => is::<SpaceId>(container_ref),
        ReadScope::Thread { container_ref } => is::<MessageId>(container_ref),
        ReadScope::Strand { container_ref, track_name } => {
            is::<(StrandId, Option<TrackName>)>((container_ref, track_name))
        }
        ReadScope::Realm => {}
    }
}

fn recipient(
    Recipient {
        recipient_device_id,
        recipient_hpke_key_digest,
        enc,
        ciphertext,
        ciphertext_digest,
    }: Recipient,
) {
    implements!(Recipient: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    let _: DeviceId = recipient_device_id;
    let _: Digest = recipient_hpke_key_digest;
    let _: String = enc;
    let _: String = ciphertext;
    let _: Digest = ciphertext_digest;
}

fn rejection(Rejection { rejection_id, request_id, agent_id, rejected_at, reason }: Rejection) {
    implements!(Rejection: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    implements!(Payload: From<Rejection>);
    let _: LocalId = rejection_id;
    let _: LocalId = request_id;
    let _: CoreId = agent_id;
    let _: Time = rejected_at;
    let _: Option<ShortText> = reason;
}

fn target(Target { kind, realm_id, object_ref, operation_id, account_data_key }: Target) {
    implements!(Target: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    let _: TargetKind = kind;
    let _: Option<RealmId> = realm_id;
    let _: Option<ObjectRef> = object_ref;
    let _: Option<LocalId> = operation_id;
    let _: Option<Name> = account_data_key;
    let _: fn(RealmId) -> Target = Target::realm;
}

fn target_kind(it: TargetKind) {
    implements!(TargetKind: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        TargetKind::Realm
        | TargetKind::Space
        | TargetKind::Strand
        | TargetKind::Message
        | TargetKind::Object
        | TargetKind::ServiceOperation
        | TargetKind::AccountData => {}
    }
}
