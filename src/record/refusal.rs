//! Why a record or a request is refused.

use std::{borrow::Cow, fmt};

/// A rule that a record or a request broke. Sending the same thing again will not help.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    cause: Cause,
    detail: Cow<'static, str>,
}

impl Refusal {
    /// Which kind of rule was broken.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// What exactly was wrong, for people.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// Puts the key that was refused in front of the detail.
    pub(crate) fn about(self, key: &[u8]) -> Self {
        self.cause.because(format!("{}: {}", key.escape_ascii(), self.detail))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cause.protocol_text(), self.detail)
    }
}

impl std::error::Error for Refusal {}

/// The kinds of [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The encoding, version, flags or issue time cannot be right.
    InvalidRecord,
    /// The record is over its size limit.
    TooLarge,
    /// The key or prefix breaks the grammar.
    InvalidKey,
    /// The key's namespace does not exist.
    InvalidNamespace,
    /// The issue time is more than ten minutes ahead of this node's clock.
    IssuedInFuture,
    /// The record's time or height has passed.
    Expired,
    /// The namespace does not allow this time to live.
    InvalidTtl,
    /// The key cannot take this seq.
    InvalidSeq,
    /// The delete is dated a week or more before the record that it is meant to remove.
    DeleteTooOld,
    /// The signature is wrong, or is not strict DER with a low S.
    InvalidSignature,
    /// The signer may not write or delete this key.
    PermissionDenied,
    /// There is no resolver, or it does not know the name.
    Unresolved,
    /// The mailbox has no room.
    MailboxFull,
    /// The node wants a fee proof and the record has none.
    FeeProofRequired,
    /// The fee proof is malformed or does not pay.
    InvalidFeeProof,
    /// The payer has no slot left.
    FeeCapacityExceeded,
    /// A blob's manifest is malformed or missing.
    InvalidManifest,
    /// A blob's chunk is missing or does not fit its manifest.
    InvalidChunk,
    /// A snapshot does not match its checkpoint.
    InvalidSnapshot,
    /// The node has as many subscriptions as the protocol allows.
    TooManySubscriptions,
    /// The value is sealed, and no key was given that opens it.
    Sealed,
    /// A plain value would replace a sealed one, and its draft does not say that it should.
    WouldUnseal,
    /// The value is not what was asked for, such as the JSON of a type, or cannot be made.
    InvalidValue,
}

impl Cause {
    /// The protocol's error text, which wallets match on. Nodes never give the last three causes.
    pub fn protocol_text(self) -> &'static str {
        match self {
            Self::InvalidRecord
            | Self::IssuedInFuture
            | Self::InvalidTtl
            | Self::InvalidSeq
            | Self::DeleteTooOld => "invalid dkvs record",
            Self::TooLarge => "dkvs record too large",
            Self::InvalidKey => "invalid dkvs key",
            Self::InvalidNamespace => "invalid dkvs namespace",
            Self::Expired => "expired dkvs record",
            Self::InvalidSignature => "invalid dkvs signature",
            Self::PermissionDenied => "dkvs permission denied",
            Self::Unresolved => "dkvs did resolver unavailable",
            Self::MailboxFull => "dkvs mailbox full",
            Self::FeeProofRequired => "dkvs fee proof required",
            Self::InvalidFeeProof => "invalid dkvs fee proof",
            Self::FeeCapacityExceeded => "dkvs fee capacity exceeded",
            Self::InvalidManifest => "dkvs blob manifest invalid",
            Self::InvalidChunk => "dkvs blob chunk invalid",
            Self::InvalidSnapshot => "invalid dkvs snapshot",
            Self::TooManySubscriptions => "too many dkvs subscriptions",
            Self::Sealed => "sealed value",
            Self::WouldUnseal => "plain value in place of a sealed one",
            Self::InvalidValue => "invalid value",
        }
    }

    pub(crate) fn because(self, detail: impl Into<Cow<'static, str>>) -> Refusal {
        Refusal { cause: self, detail: detail.into() }
    }

    /// Refuses for this cause unless `rule` holds.
    pub(crate) fn unless(self, rule: bool, detail: &'static str) -> Result<(), Refusal> {
        if rule { Ok(()) } else { Err(self.because(detail)) }
    }
}
