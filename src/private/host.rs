//! The facts that a Station asks its host for.

use std::{fmt::Debug, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    AccountId, Code, CoreId, DeviceId, DidUrl, DraftKey, Event, EventId, HpkeKey, Outcome,
    PublicKey, RealmId, Result, ScopeRef, Time,
    payload::{PushRoute, Target},
};

/// What a [`Station`](super::Station) needs to know about the world.
///
/// Some look-ups run inside a commit that other submitters wait for, so keep them quick, and never
/// call the Station from one.
pub trait Host: Debug + Send + Sync {
    /// This Station.
    fn station_id(&self) -> &CoreId;

    /// The time, read once for each request.
    fn now(&self) -> Time;

    /// The Realm that an account's data events must name.
    fn control_realm(&self, account: &AccountId) -> Result<Option<RealmId>>;

    /// A device of exactly this account.
    fn device(&self, account: &AccountId, device: &DeviceId) -> Result<Option<Device>>;

    /// The agent with this principal.
    fn agent(&self, agent: &CoreId) -> Result<Option<Agent>>;

    /// Whether the agent may propose this action on this target. This one answer stands for all of
    /// the host's checks of capability, policy, accountability and risk.
    fn allows(&self, agent: &CoreId, action: &str, target: &Target) -> Result<bool>;

    /// How an account-data key may be written, if it is registered.
    fn key_rule(&self, key: &str) -> Result<Option<KeyRule>> {
        Ok(KeyRule::standard(key))
    }

    /// Whether the account has joined the Realm.
    fn is_member(&self, realm: &RealmId, account: &AccountId) -> Result<bool>;

    /// Where a shared event was committed, if that is known yet.
    fn place(&self, event: &EventId) -> Result<Option<Place>>;

    /// Whether the account may read a shared event whose place is known.
    fn may_read(&self, account: &AccountId, event: &EventId) -> Result<bool>;

    /// Refuses a target that the host did not issue ([`Code::ParamInvalid`]), and writes that come
    /// too fast ([`Code::RateLimited`]).
    fn admit_push_route(&self, route: &PushRoute, now: Time) -> Result<()>;

    /// How long things are kept.
    fn retention(&self) -> Retention {
        Retention::default()
    }

    /// Starts fan-out, notifications and gateway calls. It runs on the submitter's thread once the
    /// event is durable, and never for a retry or for a read cursor that lost to the stored one.
    fn committed(&self, effect: Effect<'_>);
}

/// Who the host has authenticated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// The caller's own account.
    pub account_id: AccountId,
    /// The device in use, or `None` for an agent.
    pub device_id: Option<DeviceId>,
}

impl Caller {
    /// A person at one of their devices.
    pub fn device(account_id: AccountId, device_id: DeviceId) -> Self {
        Self { account_id, device_id: Some(device_id) }
    }

    /// An agent.
    pub fn agent(account_id: AccountId) -> Self {
        Self { account_id, device_id: None }
    }
}

/// A device of an account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// False once it is revoked.
    pub active: bool,
    /// The key that its signatures are checked with.
    pub key: PublicKey,
    /// The key to which drafts are sealed for it.
    pub hpke_key: HpkeKey,
}

/// Looks a device up, and refuses one that is unknown or revoked.
pub(super) fn active_device(host: &dyn Host, account: &AccountId, id: &DeviceId) -> Result<Device> {
    let unknown = || Code::DeviceUnauthorized.because("the account has no such device");
    let device = host.device(account, id)?.ok_or_else(unknown)?;
    Code::DeviceRevoked.unless(device.active, "the device was revoked")?;
    Ok(device)
}

/// A program with an account of its own, which one person controls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// Its own account.
    pub account_id: AccountId,
    /// False while it is paused.
    pub active: bool,
    /// The account that receives its drafts and requests.
    pub controller: AccountId,
    /// The name of its current key.
    pub verification_method: DidUrl,
    /// That key.
    pub key: PublicKey,
}

/// Where a shared event was committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The stream.
    pub stream_ref: ScopeRef,
    /// The event's number in it.
    pub stream_position: u64,
}

/// How an account-data key may be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRule {
    /// Whether the account's devices may write it at all.
    pub holder_writable: bool,
    /// Whether it takes only encrypted values.
    pub encrypted: bool,
    /// Whether it can be deleted. If not, holders write a value that says so.
    pub deletable: bool,
}

impl KeyRule {
    /// The rule for one of the protocol's own keys.
    pub fn standard(key: &str) -> Option<Self> {
        const KEYS: [&str; 8] = [
            "ak.account.blocklist",
            "ak.push_rules",
            "ak.dnd_schedule",
            "ak.client.ui_state",
            "ak.collections.stickers",
            "ak.presence.visibility",
            "ak.presence.preference",
            "ak.read_receipt.preferences",
        ];
        const PREFIXES: [&str; 13] = [
            "ak.tags.realm.",
            "ak.notifications.inbox.",
            "ak.views.private.",
            "ak.contacts.actor.",
            "ak.contacts.realm.",
            "ak.reminders.v1:",
            "ak.scheduled_send.v1:",
            "ak.snooze.v1:",
            "ak.saved.v1:",
            "ak.draft.v1:",
            "ak.search.index_manifest.v1:",
            "ak.agent.sidecar_view_state.v1:",
            DraftKey::PREFIX,
        ];
        let usual = Self { holder_writable: true, encrypted: true, deletable: true };
        if KEYS.contains(&key) || PREFIXES.iter().any(|prefix| key.starts_with(prefix)) {
            Some(usual)
        } else if key.starts_with("ak.file_transfer.v1:") {
            Some(Self { deletable: false, ..usual })
        } else if ["ak.account.invite_delivery", "ak.account.holder_quarantine"].contains(&key) {
            Some(Self { holder_writable: false, encrypted: false, ..usual })
        } else {
            None
        }
    }
}

/// How long [`Station::upkeep`](super::Station::upkeep) leaves things. `Duration::MAX` is for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Rows of the retry log, which holds each accepted event so that an exact retry gets the first
    /// outcome again. Less than a day counts as a day.
    pub ledger: Duration,
    /// Tombstones. Their revisions stay for ever.
    pub tombstones: Duration,
    /// Consumed and expired intents, before they become removals.
    pub terminal_intents: Duration,
    /// Replaced push targets, and the ciphertext of intents that have ended. An unfinished baseline
    /// can be continued for as long. More than 23 hours counts as 23 hours.
    pub secrets: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        let month = Duration::from_secs(30 * 86_400);
        let secrets = Duration::from_secs(600);
        Self { ledger: month, tombstones: month, terminal_intents: month, secrets }
    }
}

/// An event that has just changed an account's state. Effects of concurrent events may overtake
/// each other; revisions tell their order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Effect<'a> {
    /// The account whose devices may be told.
    pub owner: &'a AccountId,
    /// The event.
    pub event: &'a Event,
    /// What its submitter is told.
    pub outcome: &'a Outcome,
}
