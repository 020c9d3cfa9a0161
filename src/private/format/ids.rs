//! Identifiers. A value of one of these types has been checked, and compares byte for byte.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, de};

use super::{array_from_b64u, b64u, is_b64u, random, time::Time};
use crate::{
    private::{Code, Problem, Result},
    record::Hash,
};

macro_rules! checked_text {
    ($($(#[$doc:meta])* $name:ident: $form:literal, $check:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub struct $name(String);

        impl $name {
            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Problem;

            fn try_from(text: String) -> Result<Self> {
                let check: fn(&str) -> bool = $check;
                Code::SchemaViolation.unless(check(&text), concat!("expected ", $form))?;
                Ok(Self(text))
            }
        }

        impl FromStr for $name {
            type Err = Problem;

            fn from_str(text: &str) -> Result<Self> {
                text.to_owned().try_into()
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let refuse = |problem: Problem| de::Error::custom(problem.detail());
                String::deserialize(deserializer)?.try_into().map_err(refuse)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

checked_text! {
    /// A principal or a Station.
    CoreId: "a core id, ak:did_core:METHOD:NAME",
        |text| is_did(text, "ak:did_core:", &['/', '?', '#']) && text.chars().count() <= 512;
    /// A decentralised identifier.
    Did: "a DID, did:METHOD:NAME",
        |text| is_did(text, "did:", &['/', '?', '#']) && text.chars().count() <= 2048;
    /// A DID with a fragment that names one of its keys.
    DidUrl: "a DID URL, did:METHOD:NAME#KEY", is_did_url;
    /// A device of an account.
    DeviceId: "a device id, ak:device: and a UUIDv7", |text| is_uuid_id(text, "device");
    /// An event, named by the hash of its content.
    EventId: "an event id", |text| is_token_id(text, "event");
    /// A shared space.
    RealmId: "a realm id, ak:realm: and 44 characters", |text| is_token_id(text, "realm");
    /// A circle in a Realm.
    CircleId: "a circle id", |text| is_token_id(text, "circle");
    /// A sidecar in a Realm.
    SidecarId: "a sidecar id", |text| is_token_id(text, "sidecar");
    /// A space in a Realm.
    SpaceId: "a space id", |text| is_token_id(text, "space");
    /// A strand in a Realm.
    StrandId: "a strand id", |text| is_token_id(text, "strand");
    /// A message in a Realm.
    MessageId: "a message id", |text| is_token_id(text, "message");
    /// A hash with the name of its algorithm.
    Digest: "a digest", is_digest;
    /// A hybrid logical clock. Sorting these as text sorts them by time.
    Hlc: "a hybrid logical clock", |text| is_hex_groups(text, &[12, 4, 8]);
    /// A name that its author chose, such as that of a draft.
    LocalId: "a local id, not empty and not beginning with ak:",
        |text| !text.is_empty() && !text.starts_with("ak:");
    /// Any text but the empty one.
    Name: "text that is not empty", |text| !text.is_empty();
    /// Text for people, without control characters other than line feeds.
    ShortText: "at most 2048 characters without control characters", is_short_text;
    /// A typed object id, a DID or a digest.
    ObjectRef: "an object id, a DID or a digest", is_object_ref;
    /// A track of a strand.
    TrackName: "a track name", is_track_name;
    /// The pseudonym under which a push gateway knows a device.
    PushTargetId: "a push target id",
        |text| text.strip_prefix(PUSH_TARGET).and_then(array_from_b64u::<32>).is_some();
}

const PUSH_TARGET: &str = "ak:pseudonym:push:";

/// A principal at one Station. The same principal at another Station is an unrelated account.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccountId {
    /// Who it is.
    pub principal_id: CoreId,
    /// Where its state lives.
    pub station_id: CoreId,
}

/// The author of an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs, reason = "the members are named for their types")]
pub enum ActorId {
    Account { account_id: AccountId },
    Service { service_id: CoreId },
}

impl ActorId {
    /// The account, unless the actor is a service.
    pub fn account(&self) -> Option<&AccountId> {
        match self {
            Self::Account { account_id } => Some(account_id),
            Self::Service { .. } => None,
        }
    }
}

impl From<AccountId> for ActorId {
    fn from(account_id: AccountId) -> Self {
        Self::Account { account_id }
    }
}

impl Did {
    /// The core id of a `did:webvh` or a `did:web`.
    pub fn core_id(&self) -> Option<CoreId> {
        let core = match self.0.strip_prefix("did:webvh:") {
            Some(rest) => format!("ak:did_core:webvh:{}", rest.split_once(':')?.0),
            None => format!("ak:did_core:web:{}", self.0.strip_prefix("did:web:")?),
        };
        core.try_into().ok()
    }

    /// The verification method of one of this principal's devices.
    pub fn method_of(&self, device: &DeviceId) -> DidUrl {
        DidUrl(format!("{self}#{device}"))
    }
}

impl DidUrl {
    /// The principal that the part before `#` maps to.
    pub fn principal(&self) -> Option<CoreId> {
        self.0.split_once('#')?.0.parse::<Did>().ok()?.core_id()
    }

    /// The device that the fragment names.
    pub fn device(&self) -> Option<DeviceId> {
        self.0.split_once('#')?.1.parse().ok()
    }
}

impl DeviceId {
    /// A new id, which holds a UUID of version 7: the time, followed by random bits.
    pub fn generate(now: Time) -> Result<Self> {
        let uuid = uuid::Builder::from_unix_timestamp_millis(now.unix_ms() as u64, &random()?);
        Ok(Self(format!("ak:device:{}", uuid.into_uuid().hyphenated())))
    }
}

impl EventId {
    /// The id of the event whose canonical form, without id and proof, is `preimage`.
    pub fn of(preimage: &[u8]) -> Self {
        Self::from_hash(Hash::of(preimage))
    }

    pub(super) fn from_hash(hash: Hash) -> Self {
        Self(token_id("event", hash.as_bytes()))
    }

    /// The 44 characters that follow the prefix.
    pub(in crate::private) fn token(&self) -> &str {
        &self.0["ak:event:".len()..]
    }

    /// Refuses an id that is made with another algorithm than SHA-256.
    pub(super) fn check_suite(&self) -> Result<()> {
        match array_from_b64u::<33>(self.token()) {
            Some([SHA_256, ..]) => Ok(()),
            Some([0..=0x0f, ..]) => {
                Err(Code::UnsupportedDigestAlgorithm.because("only SHA-256 ids are supported"))
            }
            _ => Err(Code::SchemaViolation.because("the event id has reserved bits set")),
        }
    }
}

impl RealmId {
    /// A new id, for a Realm that exists on this Station alone.
    pub fn generate() -> Result<Self> {
        Ok(Self(token_id("realm", &random()?)))
    }
}

impl PushTargetId {
    /// A new pseudonym.
    pub fn generate() -> Result<Self> {
        Ok(Self(format!("{PUSH_TARGET}{}", b64u(random::<32>()?))))
    }
}

impl Digest {
    /// The SHA-256 digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::from_hash(Hash::of(bytes))
    }

    pub(super) fn from_hash(hash: Hash) -> Self {
        let mut digits = [0; 64];
        hex::encode_to_slice(hash, &mut digits).expect("two digits a byte");
        Self(["sha256:", str::from_utf8(&digits).expect("digits are ASCII")].concat())
    }
}

const SHA_256: u8 = 0x01;

/// `ak:KIND:` and 44 characters of base64url, which hold the hash's algorithm and the hash.
fn token_id(kind: &str, hash: &[u8; 32]) -> String {
    ["ak:", kind, ":", &b64u([&[SHA_256], &hash[..]].concat())].concat()
}

fn after_kind<'a>(text: &'a str, kind: &str) -> Option<&'a str> {
    text.strip_prefix("ak:")?.strip_prefix(kind)?.strip_prefix(':')
}

pub(super) fn is_token_id(text: &str, kind: &str) -> bool {
    after_kind(text, kind).is_some_and(|token| token.len() == 44 && is_b64u(token))
}

/// Whether `text` is `ak:KIND:` and a UUID of version 7 in lower case.
pub(super) fn is_uuid_id(text: &str, kind: &str) -> bool {
    after_kind(text, kind).is_some_and(|uuid| {
        is_hex_groups(uuid, &[8, 4, 4, 4, 12])
            && uuid.as_bytes()[14] == b'7'
            && b"89ab".contains(&uuid.as_bytes()[19])
    })
}

/// Whether `text` is groups of lower-case hex digits of these lengths, joined by hyphens.
fn is_hex_groups(text: &str, lengths: &[usize]) -> bool {
    text.bytes().fold(true, |all, byte| all & matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
        && text.split('-').map(str::len).eq(lengths.iter().copied())
}

fn is_digest(text: &str) -> bool {
    matches!(text.split_once(':'), Some(("sha256" | "blake3", hex)) if is_hex_groups(hex, &[64]))
}

fn is_word(text: &str, banned: &[char]) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || banned.contains(&c))
}

fn is_did(text: &str, prefix: &str, banned: &[char]) -> bool {
    text.strip_prefix(prefix).and_then(|rest| rest.split_once(':')).is_some_and(|(method, name)| {
        !method.is_empty()
            && method.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
            && is_word(name, banned)
    })
}

fn is_did_url(text: &str) -> bool {
    text.split_once('#').is_some_and(|(did, key)| {
        is_did(did, "did:", &['?'])
            && !key.is_empty()
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte))
    })
}

fn is_short_text(text: &str) -> bool {
    let banned = |c: char| {
        (c.is_control() && c != '\n') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{feff}')
    };
    (1..=2048).contains(&text.chars().count()) && !text.contains(banned)
}

fn is_track_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

fn is_object_ref(text: &str) -> bool {
    const KINDS: &str = "realm circle space actor_profile strand message morph relation view \
                         event grant invite call report";
    KINDS.split(' ').any(|kind| is_token_id(text, kind))
        || is_uuid_id(text, "policy")
        || is_uuid_id(text, "blob")
        || is_digest(after_kind(text, "blob").unwrap_or(text))
        || text.strip_prefix("did:").is_some_and(|rest| is_word(rest, &[]))
}
