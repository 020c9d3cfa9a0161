//! `sealkv::private`

use std::{
    error::Error as StdError,
    fmt::{Debug, Display},
    ops::{Add, Sub},
    result::Result as StdResult,
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use sealkv::{
    host::Clock,
    private::{
        AccountId, ActorId, Agent, Caller, CircleId, Code, CoreId, Device, DeviceId, Did, DidUrl,
        Digest, Directory, DraftKey, Effect, Entry, Event, EventId, Fact, Frame, Hlc, Host,
        HpkeKey, KeyRule, Kind, LocalId, MessageId, Name, ObjectRef, Operation, Outcome, Page,
        Place, Problem, PublicKey, PushTargetId, RealmId, Result, Retention, ScopeRef, ShortText,
        SidecarId, SpaceId, Station, StrandId, Time, TrackName,
        http::{Grant, Request, Response},
        intent::Update,
        payload::{Payload, PushRoute, Target},
    },
    record::Timestamp,
};
use sealkv_backend::{Backend, Error};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::is;

fn account_id(AccountId { principal_id, station_id }: AccountId) {
    implements!(AccountId: Send + Sync + Clone + Debug + Eq + std::hash::Hash + Serialize);
    implements!(AccountId: DeserializeOwned);
    implements!(ActorId: From<AccountId>);
    let _: CoreId = principal_id;
    let _: CoreId = station_id;
}

fn actor_id(it: ActorId) {
    implements!(ActorId: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    implements!(ActorId: From<AccountId>);
    match it {
        ActorId::Account { account_id } => is::<AccountId>(account_id),
        ActorId::Service { service_id } => is::<CoreId>(service_id),
    }
    let _: fn(&ActorId) -> Option<&AccountId> = ActorId::account;
}

fn agent(Agent { account_id, active, controller, verification_method, key }: Agent) {
    implements!(Agent: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    let _: AccountId = account_id;
    let _: bool = active;
    let _: AccountId = controller;
    let _: DidUrl = verification_method;
    let _: PublicKey = key;
}

fn caller(Caller { account_id, device_id }: Caller) {
    implements!(Caller: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: AccountId = account_id;
    let _: Option<DeviceId> = device_id;
    let _: fn(AccountId, DeviceId) -> Caller = Caller::device;
    let _: fn(AccountId) -> Caller = Caller::agent;
}

fn circle_id() {
    implements!(CircleId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(CircleId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(CircleId: DeserializeOwned + Display);
    let _: fn(&CircleId) -> &str = CircleId::as_str;
}

fn code(it: Code) {
    implements!(Code: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned + Display);
    match it {
        Code::JsonInvalid
        | Code::ParamInvalid
        | Code::CursorIntegrityInvalid
        | Code::Unauthenticated
        | Code::SignatureInvalid
        | Code::CapabilityDenied
        | Code::DeviceUnauthorized
        | Code::NotFound
        | Code::CasConflict
        | Code::DuplicateConflict
        | Code::FailedPrecondition
        | Code::DeviceRevoked
        | Code::CursorExpired
        | Code::PayloadTooLarge
        | Code::LimitExceeded
        | Code::SchemaViolation
        | Code::UnsupportedDigestAlgorithm
        | Code::RateLimited
        | Code::InternalError
        | Code::UnsupportedEventKind
        | Code::TemporarilyUnavailable => {}
        _ => {}
    }
    let _: fn(Code) -> u16 = Code::status;
    fn because(it: Code, detail: impl Display) -> Problem {
        Code::because(it, detail)
    }
}

fn core_id() {
    implements!(CoreId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(CoreId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(CoreId: DeserializeOwned + Display);
    let _: fn(&CoreId) -> &str = CoreId::as_str;
}

fn device(Device { active, key, hpke_key }: Device) {
    implements!(Device: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    let _: bool = active;
    let _: PublicKey = key;
    let _: HpkeKey = hpke_key;
}

fn device_id() {
    implements!(DeviceId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(DeviceId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(DeviceId: DeserializeOwned + Display);
    let _: fn(&DeviceId) -> &str = DeviceId::as_str;
    let _: fn(Time) -> Result<DeviceId> = DeviceId::generate;
}

fn did() {
    implements!(Did: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(Did: TryFrom<String, Error = Problem> + FromStr<Err = Problem> + DeserializeOwned);
    implements!(Did: Display);
    let _: fn(&Did) -> &str = Did::as_str;
    let _: fn(&Did) -> Option<CoreId> = Did::core_id;
    let _: fn(&Did, &DeviceId) -> DidUrl = Did::method_of;
}

fn did_url() {
    implements!(DidUrl: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(DidUrl: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(DidUrl: DeserializeOwned + Display);
    let _: fn(&DidUrl) -> &str = DidUrl::as_str;
    let _: fn(&DidUrl) -> Option<CoreId> = DidUrl::principal;
    let _: fn(&DidUrl) -> Option<DeviceId> = DidUrl::device;
}

fn digest() {
    implements!(Digest: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(Digest: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(Digest: DeserializeOwned + Display);
    let _: fn(&Digest) -> &str = Digest::as_str;
    fn of(bytes: impl AsRef<[u8]>) -> Digest {
        Digest::of(bytes)
    }
}

fn directory() {
    implements!(Directory: Send + Sync + Debug + Host);
    let _: fn(Arc<dyn Backend>, Arc<dyn Clock>, CoreId) -> Result<Directory> = Directory::create;
    let _: fn(Arc<dyn Backend>, Arc<dyn Clock>) -> Result<Option<Directory>> = Directory::open;
    let _: fn(Directory, Retention) -> Directory = Directory::with_retention;
    let _: fn(&Directory, Fact) -> Result<()> = Directory::record;
    let _: fn(&Directory, AccountId, DeviceId) -> Result<()> = Directory::revoke_device;
    let _: fn(&Directory, &CoreId, bool) -> Result<()> = Directory::set_agent_active;
    let _: fn(&Directory, Option<&str>) -> Result<Page<Fact>> = Directory::facts;
}

fn draft_key() {
    implements!(DraftKey: Send + Sync + Copy + Debug + Eq + FromStr<Err = Problem> + Display);
    implements!(DraftKey: Serialize + DeserializeOwned);
    let _: &str = DraftKey::PREFIX;
    let _: fn(&CoreId, &LocalId) -> DraftKey = DraftKey::new;
}

fn effect<'a>(it: &Effect<'a>) {
    implements!(Effect<'static>: Send + Sync + Copy + Debug);
    let _: &&'a AccountId = &it.owner;
    let _: &&'a Event = &it.event;
    let _: &&'a Outcome = &it.outcome;
}

fn entry(it: &Entry) {
    implements!(Entry: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    let _: &String = &it.account_data_key;
    let _: &u64 = &it.revision;
    let _: &Value = &it.content;
    let _: &Time = &it.updated_at;
}

fn event() {
    implements!(Event: Send + Sync + Clone + Debug);
    let _: usize = Event::MAX_BYTES;
    let _: usize = Event::MAX_REQUEST_BYTES;
    let _: fn(&Operation, &[u8]) -> Result<Event> = Event::from_request;
    let _: fn(&[u8]) -> Result<Event> = Event::parse;
    let _: fn(&Event, &PublicKey) -> bool = Event::is_signed_by;
    let _: fn(&Event) -> Operation = Event::operation;
    let _: fn(&Event) -> Vec<u8> = Event::request_body;
    let _: fn(&Event) -> &EventId = Event::id;
    let _: fn(&Event) -> &ActorId = Event::actor;
    let _: fn(&Event) -> &RealmId = Event::realm_id;
    let _: fn(&Event) -> Time = Event::created_at;
    let _: fn(&Event) -> &Payload = Event::payload;
    let _: fn(&Event) -> &Value = Event::json;
    let _: fn(&Event) -> &[u8] = Event::as_bytes;
    let _: fn(&Event) -> &Digest = Event::canonical_digest;
}

fn event_id() {
    implements!(EventId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(EventId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(EventId: DeserializeOwned + Display);
    let _: fn(&EventId) -> &str = EventId::as_str;
    let _: fn(&[u8]) -> EventId = EventId::of;
}

fn fact(it: Fact) {
    implements!(Fact: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    match it {
        Fact::Account { account_id, control_realm_id } => {
            is::<(AccountId, RealmId)>((account_id, control_realm_id))
        }
        Fact::Device { account_id, device_id, device } => {
            is::<(AccountId, DeviceId, Device)>((account_id, device_id, device))
        }
        Fact::Agent { agent, actions } => is::<(Agent, Vec<Name>)>((agent, actions)),
        Fact::Member { realm_id, account_id, joined } => {
            is::<(RealmId, AccountId, bool)>((realm_id, account_id, joined))
        }
        Fact::Position { event_id, place, unreadable_for } => {
            is::<(EventId, Place, Vec<AccountId>)>((event_id, place, unreadable_for))
        }
        Fact::Keys { prefix, rule } => is::<(Name, KeyRule)>((prefix, rule)),
        Fact::PushTarget { account_id, device_id, target_digest } => {
            is::<(AccountId, DeviceId, Digest)>((account_id, device_id, target_digest))
        }
        _ => {}
    }
}

fn frame(it: &Frame) {
    implements!(Frame: Send + Sync + Clone + Debug + PartialEq);
    let _: &Update = &it.update;
    let _: &String = &it.cursor;
    let _: &bool = &it.has_more;
    let _: usize = Frame::MAX_ITEMS;
    let _: fn(&Frame) -> Value = Frame::to_json;
}

fn hlc() {
    implements!(Hlc: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(Hlc: TryFrom<String, Error = Problem> + FromStr<Err = Problem> + DeserializeOwned);
    implements!(Hlc: Display);
    let _: fn(&Hlc) -> &str = Hlc::as_str;
}

fn host() {
    #[derive(Debug)]
    struct Own;
    impl Host for Own {
        fn station_id(&self) -> &CoreId {
            unimplemented!()
        }
        fn now(&self) -> Time {
            unimplemented!()
        }
        fn control_realm(&self, _: &AccountId) -> Result<Option<RealmId>> {
            unimplemented!()
        }
        fn device(&self, _: &AccountId, _: &DeviceId) -> Result<Option<Device>> {
            unimplemented!()
        }
        fn agent(&self, _: &CoreId) -> Result<Option<Agent>> {
            unimplemented!()
        }
        fn allows(&self, _: &CoreId, _: &str, _: &Target) -> Result<bool> {
            unimplemented!()
        }
        fn is_member(&self, _: &RealmId, _: &AccountId) -> Result<bool> {
            unimplemented!()
        }
        fn place(&self, _: &EventId) -> Result<Option<Place>> {
            unimplemented!()
        }
        fn may_read(&self, _: &AccountId, _: &EventId) -> Result<bool> {
            unimplemented!()
        }
        fn admit_push_route(&self, _: &PushRoute, _: Time) -> Result<()> {
            unimplemented!()
        }
        fn committed(&self, _: Effect<'_>) {
            unimplemented!()
        }
    }
    let _: fn(&Own, &str) -> Result<Option<KeyRule>> = Own::key_rule;
    let _: fn(&Own) -> Retention = Own::retention;
    implements!(Box<dyn Host>: Debug + Send + Sync);
}

fn hpke_key() {
    implements!(HpkeKey: Send + Sync + Copy + Debug + Eq + FromStr<Err = Problem> + Display);
    implements!(HpkeKey: Serialize + DeserializeOwned);
    let _: fn(&HpkeKey) -> Digest = HpkeKey::digest;
}

fn key_rule(KeyRule { holder_writable, encrypted, deletable }: KeyRule) {
    implements!(KeyRule: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    let _: bool = holder_writable;
    let _: bool = encrypted;
    let _: bool = deletable;
    let _: fn(&str) -> Option<KeyRule> = KeyRule::standard;
}

fn kind(it: Kind) {
    implements!(Kind: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        Kind::AccountData
        | Kind::Proposal
        | Kind::ActionRequest
        | Kind::Rejection
        | Kind::PushRoute
        | Kind::ReadCursor => {}
        _ => {}
    }
}

fn local_id() {
    implements!(LocalId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(LocalId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(LocalId: DeserializeOwned + Display);
    let _: fn(&LocalId) -> &str = LocalId::as_str;
}

fn message_id() {
    implements!(MessageId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(MessageId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(MessageId: DeserializeOwned + Display);
    let _: fn(&MessageId) -> &str = MessageId::as_str;
}

fn name() {
    implements!(Name: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(Name: TryFrom<String, Error = Problem> + FromStr<Err = Problem> + DeserializeOwned);
    implements!(Name: Display);
    let _: fn(&Name) -> &str = Name::as_str;
}

fn object_ref() {
    implements!(ObjectRef: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(ObjectRef: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(ObjectRef: DeserializeOwned + Display);
    let _: fn(&ObjectRef) -> &str = ObjectRef::as_str;
}

fn operation(it: Operation) {
    implements!(Operation: Send + Sync + Clone + Debug + Eq);
    match it {
        Operation::Replace(value) => is::<String>(value),
        Operation::Delete(value) => is::<String>(value),
        Operation::Submit | Operation::Advance | Operation::SubmitShared => {}
        _ => {}
    }
    let _: fn(&Operation, Value) -> Vec<u8> = Operation::wrap;
    let _: fn(&Operation) -> (&'static str, String) = Operation::route;
}

fn outcome(it: &Outcome) {
    implements!(Outcome: Send + Sync + Clone + Debug + PartialEq);
    let _: &Value = &it.body;
    let _: &bool = &it.created;
    let _: &bool = &it.replayed;
    let _: &bool = &it.changed;
}

fn page<T>(it: &Page<T>) {
    implements!(Page<u64>: Send + Sync + Clone + Debug);
    let _: &Vec<T> = &it.items;
    let _: &Option<String> = &it.next;
}

fn place(Place { stream_ref, stream_position }: Place) {
    implements!(Place: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: ScopeRef = stream_ref;
    let _: u64 = stream_position;
}

fn problem<'s>() {
    implements!(Problem: Send + Sync + Clone + Eq + StdError + From<Error>);
    implements!(Response: From<Problem>);
    let _: fn(&Problem) -> Code = Problem::code;
    let _: fn(&Problem) -> &str = Problem::detail;
    let _: fn(&'s Problem, &str) -> Option<&'s Value> = Problem::extension;
    let _: fn(&Problem) -> Value = Problem::to_json;
    let _: fn(&Value) -> Option<Problem> = Problem::from_json;
}

fn public_key() {
    implements!(PublicKey: Send + Sync + Copy + Eq + FromStr<Err = Problem> + Display + Debug);
    implements!(PublicKey: Serialize + DeserializeOwned);
    let _: fn(&PublicKey) -> &[u8; 32] = PublicKey::as_bytes;
    let _: fn(&[u8; 32]) -> Option<PublicKey> = PublicKey::from_bytes;
}

fn push_target_id() {
    implements!(PushTargetId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(PushTargetId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(PushTargetId: DeserializeOwned + Display);
    let _: fn(&PushTargetId) -> &str = PushTargetId::as_str;
    let _: fn() -> Result<PushTargetId> = PushTargetId::generate;
}

fn realm_id() {
    implements!(RealmId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(RealmId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(RealmId: DeserializeOwned + Display);
    let _: fn(&RealmId) -> &str = RealmId::as_str;
    let _: fn() -> Result<RealmId> = RealmId::generate;
}

fn result<T, E>(it: Result<T, E>) {
    let _: StdResult<T, E> = it;
}

fn retention(it: &Retention) {
    implements!(Retention: Send + Sync + Copy + Debug + Eq + Default);
    let _: &Duration = &it.ledger;
    let _: &Duration = &it.tombstones;
    let _: &Duration = &it.terminal_intents;
    let _: &Duration = &it.secrets;
}

fn scope_ref(it: ScopeRef) {
    implements!(ScopeRef: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        ScopeRef::Realm { realm_id } => is::<RealmId>(realm_id),
        ScopeRef::Circle { realm_id, circle_id } => {
            is::<(RealmId, CircleId)>((realm_id, circle_id))
        }
        ScopeRef::Sidecar { realm_id, sidecar_id } => {
            is::<(RealmId, SidecarId)>((realm_id, sidecar_id))
        }
    }
    let _: fn(&ScopeRef) -> &RealmId = ScopeRef::realm_id;
}

fn short_text() {
    implements!(ShortText: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(ShortText: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(ShortText: DeserializeOwned + Display);
    let _: fn(&ShortText) -> &str = ShortText::as_str;
}

fn sidecar_id() {
    implements!(SidecarId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(SidecarId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(SidecarId: DeserializeOwned + Display);
    let _: fn(&SidecarId) -> &str = SidecarId::as_str;
}

fn space_id() {
    implements!(SpaceId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(SpaceId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(SpaceId: DeserializeOwned + Display);
    let _: fn(&SpaceId) -> &str = SpaceId::as_str;
}

fn station() {
    implements!(Station: Send + Sync + Debug);
    let _: fn(&Station, &Caller, Duration) -> Result<Grant> = Station::issue_grant;
    let _: fn(&Station, &Request<'_>) -> Response = Station::respond;
    let _: fn(&Station, &Caller, Option<&str>, usize) -> Result<Option<Frame>> = Station::intents;
    let _: fn(&Station, &Caller, &str) -> Result<Entry> = Station::get;
    let _: fn(&Station, &Caller, Option<&str>) -> Result<Page<Entry>> = Station::list;
    let _: fn(&Station, &Caller, Option<&RealmId>, Option<&str>) -> Result<Page<Value>> =
        Station::read_cursors;
    let _: fn(&Station, &AccountId, Kind, Option<&str>) -> Result<Page<Value>> = Station::stored;
    let _: fn(&Station) -> Result<usize> = Station::upkeep;
    let _: fn(Arc<dyn Backend>, Arc<dyn Host>) -> Station = Station::new;
    let _: fn(&Station, &Caller, &Operation, &[u8]) -> Result<Outcome> = Station::handle;
    let _: fn(&Station, &Caller, Event) -> Result<Outcome> = Station::submit;
}

fn strand_id() {
    implements!(StrandId: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(StrandId: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(StrandId: DeserializeOwned + Display);
    let _: fn(&StrandId) -> &str = StrandId::as_str;
}

fn time() {
    implements!(Time: Send + Sync + Copy + Debug + Ord + std::hash::Hash + From<Timestamp>);
    implements!(Time: Add<Duration, Output = Time> + Sub<Duration, Output = Time>);
    implements!(Time: FromStr<Err = Problem> + Display + Serialize + DeserializeOwned);
    let _: fn(i64) -> Time = Time::from_unix_ms;
    let _: fn(Time) -> i64 = Time::unix_ms;
}

fn track_name() {
    implements!(TrackName: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(TrackName: TryFrom<String, Error = Problem> + FromStr<Err = Problem>);
    implements!(TrackName: DeserializeOwned + Display);
    let _: fn(&TrackName) -> &str = TrackName::as_str;
}
