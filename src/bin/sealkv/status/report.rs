//! A status as lines for people to read.

use std::{fmt, io, time::Duration};

use bytesize::ByteSize;
use sealkv::{SyncStatus, node::ConfiguredPeer, store::Checkpoint};
use serde::Deserialize;
use serde_json::Value;

use crate::{failure::Result, output};

/// A name and its text.
type Line = (&'static str, String);

/// The members of a status that are shown to people.
#[derive(Deserialize)]
pub struct StatusReport {
    /// `None` if no node has run on the directory.
    pub role: Option<String>,
    network: String,
    backend: Option<String>,
    verifier: String,
    height: u64,
    active_records: u64,
    active_total_size: u64,
    disk_bytes: u64,
    storage_failure: Option<String>,
    checkpoint: Option<Checkpoint>,
    #[serde(flatten)]
    pub sync: SyncStatus,
    #[serde(flatten)]
    pub(super) node: Option<NodeStatus>,
}

#[derive(Deserialize)]
pub(super) struct NodeStatus {
    url: String,
    node_id: String,
    pub ready: bool,
    uptime_seconds: u64,
    pub peers: Vec<PeerStatus>,
    pub configured_peers: Vec<ConfiguredPeer>,
    subscriptions: Vec<SubscriptionStatus>,
}

#[derive(Deserialize)]
pub struct SubscriptionStatus {
    r#type: String,
    target: String,
}

#[derive(Deserialize)]
pub(super) struct PeerStatus {
    address: String,
    pub is_established: bool,
    pub is_trusted: bool,
    pub sync: Option<SessionStatus>,
    syncs: u64,
    pub last_error: Option<String>,
    left_out: Option<String>,
    pub not_taken: Option<u64>,
    behind: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct SessionStatus {
    is_mirror: bool,
    pub pages: u64,
    records: u64,
    bytes: u64,
}

impl StatusReport {
    pub(super) fn parse(status: &Value) -> Result<Self> {
        Ok(Self::deserialize(status).map_err(io::Error::from)?)
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let role = self.role.clone().map(|role| ("role", role));
        let mut lines = Vec::new();
        if let Some(node) = &self.node {
            let uptime = humantime::format_duration(Duration::from_secs(node.uptime_seconds));
            lines.push(("node", format!("running at {}, for {uptime}", node.url)));
            lines.push(("node id", node.node_id.clone()));
            lines.extend(role);
            lines.push(("ready", self.readiness(node).into()));
            lines.extend(node.peer_lines());
        } else {
            lines.push(("node", "not running".into()));
            lines.extend(role);
        }
        lines.extend(self.sync_lines());
        lines.extend(self.store_lines());
        lines
    }

    fn readiness(&self, node: &NodeStatus) -> &'static str {
        if node.ready {
            "yes"
        } else if self.sync.has_trust && self.sync.clock_problem.is_some() {
            "no: its clock is in doubt"
        } else if self.sync.has_trust && !self.sync.stale {
            "no: it does not know the chain's height"
        } else {
            "no: it has no recent copy from a trusted peer"
        }
    }

    fn sync_lines(&self) -> Vec<Line> {
        let SyncStatus { last_sync, stale, displaced, clock_problem, has_source, .. } = &self.sync;
        let mut lines = vec![("writes", self.describe_writes())];
        if *has_source == Some(true) {
            let time = last_sync.map_or("never".into(), |time| output::utc(time).to_string());
            let state = if *stale { "; stale, so it may have missed changes" } else { "" };
            lines.push(("last sync", format!("{time}{state}")));
        }
        if *displaced > 0 {
            lines.push(("displaced", format!("{displaced}, which `sealkv displaced` lists")));
        }
        lines.extend(clock_problem.iter().map(|problem| ("clock", problem.clone())));
        lines
    }

    fn store_lines(&self) -> Vec<Line> {
        let backend = self.backend.as_deref().unwrap_or("no directory");
        let mut lines = vec![
            ("verifier", self.verifier.clone()),
            ("network", self.network.clone()),
            ("storage", format!("{backend}, {}", ByteSize(self.disk_bytes))),
        ];
        if let Some(failure) = &self.storage_failure {
            lines.push(("", failure.clone()));
        }
        lines.extend([
            ("height", self.height.to_string()),
            ("records", format!("{}, {}", self.active_records, ByteSize(self.active_total_size))),
        ]);
        if let Some(checkpoint) = &self.checkpoint {
            lines.push(("root", checkpoint.active_record_root.to_string()));
            let roots = checkpoint.namespace_roots.iter();
            lines.extend(roots.map(|(namespace, root)| ("", format!("{root} /{namespace}"))));
        }
        lines
    }
}

impl NodeStatus {
    fn peer_lines(&self) -> Vec<Line> {
        let connected = self.peers.iter().filter(|peer| peer.is_established);
        let down = self.configured_peers.iter().filter(|peer| peer.down_since.is_some());
        let mut lines = vec![("peers", connected.clone().count().to_string())];
        lines.extend(down.map(|peer| ("", describe_peer(peer))));
        lines.extend(connected.map(|peer| ("", peer.describe())));
        lines.extend(self.subscriptions.iter().map(|filter| ("subscribed", filter.to_string())));
        lines
    }
}

/// Describes a configured peer. If no node is running, only its address is known.
pub fn describe_peer(peer: &ConfiguredPeer) -> String {
    let ConfiguredPeer { peer, address, down_since, down_because, .. } = peer;
    match down_since.zip(down_because.as_ref()) {
        Some((since, cause)) => format!("{peer}, down since {}: {cause}", output::utc(since)),
        None if address.is_some() => format!("{peer}, connected"),
        None => peer.clone(),
    }
}

impl fmt::Display for SubscriptionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.r#type, self.target)
    }
}

impl PeerStatus {
    fn describe(&self) -> String {
        let trust = if self.is_trusted { " (trusted)" } else { "" };
        let state = match (&self.sync, &self.last_error) {
            (Some(SessionStatus { is_mirror, records, bytes, .. }), _) => {
                let kind = if *is_mirror { "Mirror" } else { "Merge" };
                format!("{kind} under way: {records} records, {}", ByteSize(*bytes))
            }
            (None, Some(error)) => format!("the last sync failed: {error}"),
            (None, None) => format!("syncs done: {}", self.syncs),
        };
        let left_out = self.left_out.as_ref().map(|records| format!("; left out {records}"));
        let behind = match self.behind {
            None => "it has yet to sync with us".into(),
            Some(0) => "level".into(),
            Some(changes) => format!("{changes} changes behind"),
        };
        format!("{}{trust}, {behind}, {state}{}", self.address, left_out.unwrap_or_default())
    }
}
