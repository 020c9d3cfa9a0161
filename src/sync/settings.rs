//! What a node replicates, from whom, and within which limits.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::{Error, record::PublicKey, wire::services};

/// What a node stores and serves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Role {
    /// Like a core node, but if it trusts nobody it is its own baseline and always Ready.
    #[default]
    Bootstrap,
    /// A miner that also serves subscribers.
    Core,
    /// Stores every record and merges with other miners.
    Miner,
    /// Stores what its subscriptions match, as a trusted source has it.
    Ordinary,
}

/// The settings of replication.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replication {
    /// Bootstrap by default, which a node takes to mean the role that its store remembers.
    pub role: Role,
    /// The node ids from which a Mirror is taken.
    pub trusted: Vec<PublicKey>,
    /// Whether to compare Merkle trees with peers that can, and copy only what differs; on by
    /// default.
    pub reconciles: bool,
    /// How often each miner peer is compared with; a minute by default. The pause grows after
    /// a sync that took long or brought nothing.
    pub sync_interval: Duration,
    /// The longest wait for a page, or for the request for the next; two minutes by default.
    pub page_timeout: Duration,
    /// The longest session, for which a source keeps a snapshot; six hours by default.
    pub session_timeout: Duration,
    /// How long a peer may leave our output unread; a minute by default.
    pub stall_timeout: Duration,
    /// How many sessions are served at once; 64 by default. Strangers get three quarters.
    pub max_sessions: usize,
    /// How many peers may dial in; 2048 by default, or as many as the memory budget has room for.
    /// Those that we dial do not count.
    pub max_peers: usize,
    /// How many of them may come from one address other than loopback; 512 by default.
    pub max_peers_per_address: usize,
    /// The messages and list items read from one peer in a second; 50,000 by default.
    pub max_items_per_second: u32,
    /// The score above which a peer is dropped and its address banned; 100 by default.
    pub ban_threshold: u32,
    /// How long a ban lasts; an hour by default.
    pub ban_duration: Duration,
    /// Whether the node dials any peer. A node sets this from its list of peers.
    #[doc(hidden)]
    pub has_configured_peers: bool,
}

/// The settings that can change while a node runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Sources {
    pub trusted: Arc<[PublicKey]>,
    pub has_configured_peers: bool,
}

impl Default for Replication {
    fn default() -> Self {
        Self {
            role: Role::default(),
            trusted: Vec::new(),
            reconciles: true,
            sync_interval: Duration::from_secs(60),
            page_timeout: Duration::from_secs(120),
            session_timeout: Duration::from_secs(6 * 3600),
            stall_timeout: Duration::from_secs(60),
            max_sessions: 64,
            max_peers: 2048,
            max_peers_per_address: 512,
            max_items_per_second: 50_000,
            ban_threshold: 100,
            ban_duration: Duration::from_secs(3600),
            has_configured_peers: false,
        }
    }
}

impl Replication {
    /// Refuses a limit of zero, and a duration so long that adding it to a time could overflow.
    pub(super) fn check(&self) -> crate::Result<()> {
        let allowed = Duration::from_millis(1)..=Duration::from_secs(365 * 86_400);
        let spans = [
            ("sync_interval", self.sync_interval),
            ("page_timeout", self.page_timeout),
            ("session_timeout", self.session_timeout),
            ("stall_timeout", self.stall_timeout),
            ("ban_duration", self.ban_duration),
        ];
        for (name, span) in spans {
            if !allowed.contains(&span) {
                let problem = format!("{name} must be from a millisecond to a year");
                return Err(Error::Settings(problem));
            }
        }
        if self.max_sessions == 0 {
            return Err(Error::Settings("max_sessions must be above 0".into()));
        }
        if self.max_items_per_second == 0 {
            return Err(Error::Settings("max_items_per_second must be above 0".into()));
        }
        Ok(())
    }
}

impl Role {
    pub(super) fn stores_all(self) -> bool {
        self != Self::Ordinary
    }

    /// Whether it serves subscribers, and keeps what its own sources lack.
    pub(super) fn is_authority(self) -> bool {
        matches!(self, Self::Bootstrap | Self::Core)
    }

    pub(super) fn services(self) -> u64 {
        let miner = if self.stores_all() { services::MINER } else { 0 };
        let extensions = services::SKIP_TO_DELETES | services::GAPS | services::RESUME;
        services::NETWORK | services::WITNESS | extensions | miner
    }
}
