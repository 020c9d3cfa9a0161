//! What a node chooses to take, within the protocol's rules.

use std::time::Duration;

use super::fees::FeePolicy;
use crate::record::{AccountId, BlobLimits, PublicKey, Record};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

/// A store's rules and limits. Nodes that should hold the same records need the same policy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// Which proofs pay for storage; `None` takes the network's default.
    pub fees: Option<FeePolicy>,
    /// The keys that may write `/sys`; none by default.
    pub system_keys: Vec<PublicKey>,
    /// If set, nobody else may write or delete anything.
    pub allowed_signers: Option<Vec<AccountId>>,
    /// The longest life of a `/tmp` record; a day by default.
    pub tmp_max_ttl: Duration,
    /// The largest `/tmp` record; the protocol's limit by default.
    pub tmp_record_bytes: u64,
    /// One mailbox's messages; by default 1024 in 1 MiB, for up to 30 days.
    pub messages: MailLimits,
    /// One mailbox's shares; by default 256 in 1 MiB, for up to 365 days.
    pub shares: MailLimits,
    /// The largest blobs.
    pub blobs: BlobLimits,
    /// How long a part of an incomplete blob waits for the others; an hour by default.
    pub pending_ttl: Duration,
    /// The waiting parts of one signer; 64 MiB by default.
    pub pending_bytes_per_signer: u64,
    /// All waiting parts; 256 MiB by default. Peers may fill three quarters of it.
    pub pending_bytes: u64,
    /// How long a delete is passed on to peers before it retires; 7 days by default.
    pub delete_window: Duration,
    /// The retired deletes, which still keep out what they cover. The default of 512 MiB holds over
    /// a million. They never take more than a quarter of `max_disk_bytes`.
    pub retired_bytes: u64,
    /// One signer's deletes of keys that were not stored, within the window; 65,536 by default.
    /// Those that come from peers are not held to it.
    pub absent_deletes_per_signer: u64,
    /// All deletes of keys that were not stored, within the window; 1,048,576 by default.
    pub absent_deletes: u64,
    /// How long a name's last signer may go on writing with no look-up. By default, until
    /// [`Store::names_transferred`](crate::Store::names_transferred) names it.
    pub resolve_again_after: Option<Duration>,
    /// The disk space past which growth is refused and slow readers are ended; 32 GiB by default.
    pub max_disk_bytes: u64,
    /// The most records in one Mirror or snapshot import; 50 million by default.
    pub max_staged_records: u64,
    /// The most record bytes in one Mirror or snapshot import; 16 GiB by default.
    pub max_staged_bytes: u64,
    /// The history kept for watchers and peers that fall behind; 16 MiB by default.
    pub change_log_bytes: u64,
}

/// The limits on one kind of mail in one mailbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MailLimits {
    /// The longest life.
    pub max_ttl: Duration,
    /// The largest record.
    pub record_bytes: u64,
    /// The most active records.
    pub count: u64,
    /// The sum of their sizes.
    pub total_bytes: u64,
    /// How much of `count` and of `total_bytes` one signer may fill, from 1 to 100: by default 25
    /// for messages. It does not apply to shares, which only the mailbox's owner writes.
    pub sender_percent: u8,
}

impl Default for Policy {
    fn default() -> Self {
        let record_bytes = Record::MAX_BYTES as u64;
        let mail = |days: u32, count| MailLimits {
            max_ttl: days * DAY,
            record_bytes,
            count,
            total_bytes: 1 << 20,
            sender_percent: 25,
        };
        Self {
            fees: None,
            system_keys: Vec::new(),
            allowed_signers: None,
            tmp_max_ttl: DAY,
            tmp_record_bytes: record_bytes,
            messages: mail(30, 1024),
            shares: mail(365, 256),
            blobs: BlobLimits::default(),
            pending_ttl: HOUR,
            pending_bytes_per_signer: 64 << 20,
            pending_bytes: 256 << 20,
            delete_window: 7 * DAY,
            retired_bytes: 512 << 20,
            absent_deletes_per_signer: 1 << 16,
            absent_deletes: 1 << 20,
            resolve_again_after: None,
            max_disk_bytes: 32 << 30,
            max_staged_records: 50_000_000,
            max_staged_bytes: 16 << 30,
            change_log_bytes: 16 << 20,
        }
    }
}

impl Policy {
    /// A seventh of the delete window, which is a day by default. A node is stale this long before
    /// the window ends, so what it knows of its source's deletes may be older by this much.
    pub(crate) fn delete_margin(&self) -> Duration {
        self.delete_window / 7
    }

    pub(in crate::store) fn retired_limit(&self) -> u64 {
        self.retired_bytes.min(self.max_disk_bytes / 4)
    }

    /// The limit of the displaced records that are not own writes.
    pub(in crate::store) fn displaced_limit(&self) -> u64 {
        self.max_disk_bytes / 10
    }

    pub(in crate::store) fn is_system_key(&self, pubkey: &[u8]) -> bool {
        self.system_keys.iter().any(|key| key.as_bytes() == pubkey)
    }
}
