//! The rules for storing each of the six kinds of event, as one table of contracts.
//!
//! The Station takes from it each event's owner, its row's key, the value that is stored, the
//! condition for writing it and the code of a conflict.
#![allow(dead_code, reason = "some members of the table are only linted, or only document it")]

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::{AccountId, Code, Digest, Event, Kind, Result, json};

/// The table of the service contract `ak.actor_private.effects.v1`, as JSON.
pub const TABLE: &str = include_str!("contracts.json");

static CONTRACTS: LazyLock<Vec<Contract>> =
    LazyLock::new(|| load(TABLE).expect("the built-in table passes its lint"));

/// Checks a table like [`TABLE`]: one complete, private branch for each kind, and nothing else.
pub fn lint(table: &str) -> Result<()> {
    load(table)?;
    Ok(())
}

fn load(table: &str) -> Result<Vec<Contract>> {
    let contracts: Vec<Contract> =
        serde_json::from_str(table).map_err(|cause| Code::SchemaViolation.because(cause))?;
    for &kind in Kind::VARIANTS {
        let branches = contracts.iter().filter(|contract| contract.event_kind == kind);
        Code::SchemaViolation
            .unless(branches.count() == 1, "each kind needs exactly one branch")?;
    }
    for contract in &contracts {
        contract.check()?;
    }
    Ok(contracts)
}

/// The table's branch for one kind of event.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contract {
    event_kind: Kind,
    status: String,
    wire_scope: String,
    result_family: String,
    result_effect_ownership: Ownership,
    durable_effect: String,
    storage_owner: StorageOwner,
    unique_key: UniqueKey,
    value_projection: Projection,
    field_maintenance: Vec<DerivedMember>,
    pub concurrency: Concurrency,
    pub exact_retry: ExactRetry,
    rejection: RejectionRules,
    shared_realm_effect: String,
    pending_intent_lifecycle: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Ownership {
    kind: String,
    service_contract_id: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct StorageOwner {
    kind: String,
    account_id_source: String,
    station_id_source: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct UniqueKey {
    components: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Projection {
    kind: String,
    schema_ref: Schema,
    members: Vec<CopiedMember>,
}

/// The shapes of stored values. Each has a column.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Schema {
    AccountDataEntry,
    PendingIntent,
    ActionRequest,
    Rejection,
    PushRoute,
    ReadCursor,
}

/// A member of the stored value that is copied from the event, if the event has its `source`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct CopiedMember {
    target: String,
    source: String,
}

/// A member of the stored value that is computed from its `source`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct DerivedMember {
    target: String,
    source: String,
    rule: Derivation,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Derivation {
    Constant,
    Increment,
    Fallback,
    Digest,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Concurrency {
    pub kind: ConcurrencyKind,
    precondition: String,
    accepted_write: String,
    /// The code that refuses a conflicting event, or `null` if such an event is accepted as well.
    #[serde(deserialize_with = "Option::deserialize")]
    pub conflict: Option<Code>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ConcurrencyKind {
    ServerRevisionCas,
    PendingIntentCreateConsume,
    CreateOnceDigest,
    TargetStateCas,
    CausalThenHlcThenDevice,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExactRetry {
    identity: String,
    same_bytes: String,
    pub different_bytes: Code,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct RejectionRules {
    conditions: Vec<Code>,
    side_effects: String,
}

impl Contract {
    pub fn of(kind: Kind) -> &'static Self {
        let branch = CONTRACTS.iter().find(|contract| contract.event_kind == kind);
        branch.expect("the lint demands a branch for each kind")
    }

    /// The column of this kind's values.
    pub fn column(&self) -> &'static str {
        match self.value_projection.schema_ref {
            Schema::AccountDataEntry => "private.account_data",
            Schema::PendingIntent => "private.intents",
            Schema::ActionRequest => "private.requests",
            Schema::Rejection => "private.rejections",
            Schema::PushRoute => "private.push_routes",
            Schema::ReadCursor => "private.read_cursors",
        }
    }

    /// The account whose state the event changes. A service has none.
    pub fn owner(&self, event: &Event) -> Option<AccountId> {
        let source = select(event, &self.storage_owner.account_id_source)?;
        AccountId::deserialize(source.get("account_id").unwrap_or(source)).ok()
    }

    /// The components of the unique key that follow the owner.
    pub fn key_parts(&self, event: &Event) -> Vec<Vec<u8>> {
        let part = |component: &String| match select(event, source_of(component)) {
            Some(Value::String(text)) => text.clone().into_bytes(),
            other => json::canonical(other.unwrap_or(&Value::Null)),
        };
        self.unique_key.components[1..].iter().map(part).collect()
    }

    /// The value that the event stores.
    pub fn project(&self, event: &Event) -> Value {
        let mut value = Map::new();
        for CopiedMember { target, source } in &self.value_projection.members {
            if let Some(found) = select(event, source) {
                value.insert(target.clone(), found.clone());
            }
        }
        for DerivedMember { target, source, rule } in &self.field_maintenance {
            let found = select(event, source);
            let derived = match rule {
                Derivation::Constant => Some(json!(source)),
                Derivation::Increment => {
                    found.and_then(Value::as_u64).map(|number| json!(number + 1))
                }
                Derivation::Fallback => value.get(target).or(found).cloned(),
                Derivation::Digest => found.map(|found| json!(Digest::of(json::canonical(found)))),
            };
            if let Some(derived) = derived {
                value.insert(target.clone(), derived);
            }
        }
        value.into()
    }

    fn check(&self) -> Result<()> {
        let Self { result_effect_ownership: ownership, storage_owner: owner, .. } = self;
        let (owner_source, key_source) = match self.event_kind {
            Kind::AccountData | Kind::Rejection => ("envelope.actor_id", ".account_id"),
            Kind::Proposal | Kind::ActionRequest => ("payload.controller_account_id", ""),
            Kind::PushRoute => ("payload.account_id", ""),
            Kind::ReadCursor => ("payload.actor_id.account_id", ""),
        };
        let first_component = self.unique_key.components.first().map_or("", String::as_str);
        let fixed: [(&str, &str, &str); 12] = [
            ("status", &self.status, "active"),
            ("wire_scope", &self.wire_scope, "actor_private_event"),
            ("shared_realm_effect", &self.shared_realm_effect, "none"),
            ("the effect's ownership", &ownership.kind, "private_service_effect"),
            ("service_contract_id", &ownership.service_contract_id, "ak.actor_private.effects.v1"),
            ("the storage owner", &owner.kind, "account_station_private_store"),
            ("account_id_source", &owner.account_id_source, owner_source),
            ("station_id_source", &owner.station_id_source, "selected_account_id.station_id"),
            (
                "the key's owner",
                first_component,
                &format!("canonical_json({owner_source}{key_source})"),
            ),
            ("a retry's identity", &self.exact_retry.identity, "envelope.event_id"),
            ("same_bytes", &self.exact_retry.same_bytes, "first_outcome"),
            ("side_effects", &self.rejection.side_effects, "zero"),
        ];
        for (name, found, required) in fixed {
            if found != required {
                return Err(
                    Code::SchemaViolation.because(format_args!("{name} must be {required}"))
                );
            }
        }
        Code::SchemaViolation.unless(
            self.pending_intent_lifecycle.is_some() == (self.event_kind == Kind::Proposal),
            "the proposal, and no other kind, has pending_intent_lifecycle",
        )
    }
}

/// The source that a key's component names, without any `canonical_json(…)` around it.
fn source_of(component: &str) -> &str {
    let inner = component.strip_prefix("canonical_json(").and_then(|rest| rest.strip_suffix(')'));
    inner.unwrap_or(component)
}

/// Follows a source such as `envelope.created_at` or `payload.key`.
fn select<'a>(event: &'a Event, source: &str) -> Option<&'a Value> {
    let mut names = source.split('.').skip_while(|&name| name == "envelope");
    names.try_fold(event.json(), |value, name| value.get(name))
}
