//! The names of the messages, and how long each may be.

use strum::{Display, EnumString, IntoStaticStr};

/// The width of a header's command field.
const FIELD_BYTES: usize = 12;

/// The kinds of [`Message`](super::Message). Each prints as its name on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Command {
    /// Opens the handshake.
    Version,
    /// Ends the handshake.
    Verack,
    /// An optional part of the handshake.
    SendAddrV2,
    /// Asks for a pong.
    Ping,
    /// Answers a ping.
    Pong,
    /// Announces one record.
    #[strum(serialize = "dkvsnotify")]
    Notify,
    /// Lists records that the sender holds.
    #[strum(serialize = "dkvsinv")]
    Inv,
    /// Asks for records.
    #[strum(serialize = "dkvsget")]
    Get,
    /// Answers a get.
    #[strum(serialize = "dkvsdata")]
    Data,
    /// Asks for a sync page.
    #[strum(serialize = "dkvssyncreq")]
    SyncRequest,
    /// Carries a sync page.
    #[strum(serialize = "dkvssyncres")]
    SyncResponse,
    /// Asks about ranges; an extension of ours.
    #[strum(serialize = "sealrangereq")]
    RangeRequest,
    /// Answers a request about ranges.
    #[strum(serialize = "sealrangeres")]
    RangeReply,
    /// Says that some changes were not announced; an extension of ours.
    #[strum(serialize = "sealgap")]
    Gap,
}

impl Command {
    /// The longest payload that a peer takes for this command.
    pub fn max_payload(self) -> usize {
        match self {
            Self::Version => 358,
            Self::Verack | Self::SendAddrV2 | Self::Gap => 0,
            Self::Ping | Self::Pong => 8,
            Self::Notify => 16_394,
            Self::Inv => 312_329,
            Self::Get => 304_146,
            Self::SyncRequest | Self::RangeRequest => 74_782,
            Self::RangeReply => 384 << 10,
            Self::Data | Self::SyncResponse => 4_000_000,
        }
    }

    /// The command that a header's field names, if we know it.
    pub(super) fn from_field(field: [u8; FIELD_BYTES]) -> Option<Self> {
        str::from_utf8(&field).ok()?.trim_end_matches('\0').parse().ok()
    }

    /// The name, padded with zeros.
    pub(super) fn to_field(self) -> [u8; FIELD_BYTES] {
        let name: &str = self.into();
        let mut field = [0; FIELD_BYTES];
        field[..name.len()].copy_from_slice(name.as_bytes());
        field
    }
}
