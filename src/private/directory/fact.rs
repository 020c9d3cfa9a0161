//! The entries of the stored directory.

use serde::{Deserialize, Serialize};

use crate::private::{
    AccountId, Agent, Code::ParamInvalid, CoreId, Device, DeviceId, Digest, EventId, KeyRule, Name,
    Place, PublicKey, RealmId, Result, station::rows::RowKey,
};

/// Keys whose private halves are printed in RFC 8032 and in Arkret's fixtures.
const PUBLISHED_KEYS: [&str; 2] = [
    "did:key:z6MktwupdmLXVVqTzCw4i46r4uGyosGXRnR3XjN4Zq7oMMsw",
    "did:key:z6MkehRgf7yJbgaGfYsdoAsKdBPE3dj2CYhowQdcjqSJgvVd",
];

/// One thing that a [`Directory`](super::Directory) knows. A later fact about the same subject
/// replaces the earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants explain their members")]
pub enum Fact {
    /// A person's account, and the Realm that its data events name, which cannot change.
    Account { account_id: AccountId, control_realm_id: RealmId },
    /// A device of an account. Revoking one is final.
    Device { account_id: AccountId, device_id: DeviceId, device: Device },
    /// An agent, and the only actions that it may propose.
    Agent { agent: Agent, actions: Vec<Name> },
    /// Whether an account is in a Realm.
    Member { realm_id: RealmId, account_id: AccountId, joined: bool },
    /// Where a shared event was committed, and which members may not read it.
    Position { event_id: EventId, place: Place, unreadable_for: Vec<AccountId> },
    /// The rule for the account-data keys with a prefix outside `ak.`. The longest prefix wins.
    Keys { prefix: Name, rule: KeyRule },
    /// A push target that was issued to a device. Only its digest is kept.
    PushTarget { account_id: AccountId, device_id: DeviceId, target_digest: Digest },
}

/// What a fact is about.
pub enum Subject<'a> {
    Account(&'a AccountId),
    Device(&'a AccountId, &'a DeviceId),
    Agent(&'a CoreId),
    Member(&'a RealmId, &'a AccountId),
    Position(&'a EventId),
    Keys(&'a str),
    PushTarget(&'a AccountId, &'a DeviceId, &'a Digest),
}

impl Subject<'_> {
    /// What the keys of all [`Fact::Keys`] begin with.
    pub const KEYS: u8 = b'k';

    pub fn key(&self) -> Vec<u8> {
        let of = |tag: u8, account| RowKey([vec![tag], RowKey::of(account).0].concat());
        let key = match *self {
            Self::Account(account) => of(b'a', account),
            Self::Device(account, device) => of(b'd', account).part(device.as_str()),
            Self::Agent(agent) => RowKey(vec![b'g']).part(agent.as_str()),
            Self::Member(realm, account) => of(b'm', account).part(realm.as_str()),
            Self::Position(event) => RowKey(vec![b'p']).part(event.as_str()),
            Self::Keys(prefix) => RowKey(vec![Self::KEYS]).part(prefix),
            Self::PushTarget(account, device, digest) => {
                of(b't', account).part(device.as_str()).part(digest.as_str())
            }
        };
        key.0
    }
}

impl Fact {
    pub(super) fn subject(&self) -> Subject<'_> {
        match self {
            Self::Account { account_id, .. } => Subject::Account(account_id),
            Self::Device { account_id, device_id, .. } => Subject::Device(account_id, device_id),
            Self::Agent { agent, .. } => Subject::Agent(&agent.account_id.principal_id),
            Self::Member { realm_id, account_id, .. } => Subject::Member(realm_id, account_id),
            Self::Position { event_id, .. } => Subject::Position(event_id),
            Self::Keys { prefix, .. } => Subject::Keys(prefix.as_str()),
            Self::PushTarget { account_id, device_id, target_digest } => {
                Subject::PushTarget(account_id, device_id, target_digest)
            }
        }
    }

    /// The subject that the directory must know before it takes this fact.
    pub(super) fn parent(&self) -> Option<Subject<'_>> {
        match self {
            Self::Device { account_id, .. } | Self::Member { account_id, .. } => {
                Some(Subject::Account(account_id))
            }
            Self::Agent { agent, .. } => Some(Subject::Account(&agent.controller)),
            Self::PushTarget { account_id, device_id, .. } => {
                Some(Subject::Device(account_id, device_id))
            }
            Self::Account { .. } | Self::Position { .. } | Self::Keys { .. } => None,
        }
    }

    /// Checks a fact that is about to be stored, in place of `earlier` if there is one.
    pub(super) fn check(&self, station: &CoreId, earlier: Option<&Self>) -> Result<()> {
        match self {
            Self::Account { account_id, .. } => {
                // An account cannot be changed, because its devices would go on naming the old
                // control Realm.
                ParamInvalid.unless(earlier.is_none_or(|it| it == self), "the account exists")?;
                ParamInvalid
                    .unless(account_id.station_id == *station, "the account is at another Station")
            }
            Self::Device { device, .. } => {
                let was_revoked =
                    matches!(earlier, Some(Self::Device { device, .. }) if !device.active);
                ParamInvalid.unless(!(was_revoked && device.active), "the device was revoked")?;
                check_unpublished(&device.key)
            }
            Self::Agent { agent, .. } => {
                let principal = agent.verification_method.principal();
                let is_own = principal.as_ref() == Some(&agent.account_id.principal_id);
                ParamInvalid.unless(is_own, "the verification method is another principal's")?;
                check_unpublished(&agent.key)
            }
            Self::Keys { prefix, .. } => {
                let prefix = prefix.as_str();
                let overlaps = prefix.starts_with("ak.") || "ak.".starts_with(prefix);
                ParamInvalid.unless(!overlaps, "keys that begin with ak. are the protocol's")
            }
            Self::Member { .. } | Self::Position { .. } | Self::PushTarget { .. } => Ok(()),
        }
    }
}

fn check_unpublished(key: &PublicKey) -> Result<()> {
    let is_published = PUBLISHED_KEYS.contains(&key.to_string().as_str());
    ParamInvalid.unless(!is_published, "that is a published test key")
}
