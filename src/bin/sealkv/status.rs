//! `status`.

use std::{io, time::Duration};

use bytesize::ByteSize;
use clap::Args;
use sealkv::{Store, store::Checkpoint};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    context::{Access, Context},
    failure::Result,
    output::{self, Escaped, Extent},
    records::Records,
};

/// Show a node's role, readiness, peers, counts and roots, or what its directory holds
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv status
  sealkv status --no-roots --json")]
pub struct Status {
    /// Leave out the roots, which take a scan of all records
    #[arg(long)]
    no_roots: bool,
}

/// The members of a status that are shown to people.
#[derive(Deserialize)]
struct StatusReport {
    network: String,
    backend: Option<String>,
    height: u64,
    active_records: u64,
    active_total_size: u64,
    disk_bytes: u64,
    storage_failure: Option<String>,
    checkpoint: Option<Checkpoint>,
    #[serde(flatten)]
    node: Option<NodeStatus>,
}

#[derive(Deserialize)]
struct NodeStatus {
    url: String,
    node_id: String,
    role: String,
    ready: bool,
    uptime_seconds: u64,
    peers: Vec<PeerStatus>,
    subscriptions: Vec<SubscriptionStatus>,
}

#[derive(Deserialize)]
struct SubscriptionStatus {
    r#type: String,
    target: String,
}

#[derive(Deserialize)]
struct PeerStatus {
    address: String,
    is_established: bool,
    is_trusted: bool,
    sync: Option<SyncStatus>,
    syncs: u64,
    last_error: Option<String>,
}

#[derive(Deserialize)]
struct SyncStatus {
    is_mirror: bool,
    records: u64,
    bytes: u64,
}

impl Status {
    pub fn run(self, context: &Context) -> Result {
        let bar = output::progress("counting", Extent::Unknown);
        let status = context.with_records(Access::Read, |records| match records {
            Records::Local(store) => self.of_store(store),
            Records::Remote(node) => {
                let route = format!("/status?roots={}", !self.no_roots);
                let mut reply: serde_json::Map<_, _> = node.get_json(&route)?;
                let mut status = reply.remove("data").unwrap_or_default();
                if let Some(members) = status.as_object_mut() {
                    members.insert("running".into(), true.into());
                    members.insert("url".into(), node.url().into());
                }
                Ok(status)
            }
        })?;
        drop(bar);
        let lines = StatusReport::deserialize(&status).map_err(io::Error::from)?.lines();
        let line = |(name, text): &(_, String)| format!("{name:<11}{}", Escaped(text.as_bytes()));
        context.output.print(&status, Vec::from_iter(lines.iter().map(line)).join("\n"))
    }

    fn of_store(&self, store: &Store) -> Result<Value> {
        let view = store.view()?;
        let mut status = json!(view.total_usage()?);
        status["running"] = false.into();
        status["network"] = json!(store.network());
        status["height"] = json!(view.now().height);
        status["disk_bytes"] = 0.into();
        if let Some(directory) = store.directory() {
            status["backend"] = json!(directory.backend());
            status["disk_bytes"] =
                store.backend().size_bytes().map_err(sealkv::Error::from)?.into();
        }
        if !self.no_roots {
            status["checkpoint"] = json!(view.checkpoint(&[])?);
        }
        Ok(status)
    }
}

impl StatusReport {
    fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines =
            self.node.as_ref().map_or(vec![("node", "not running".into())], NodeStatus::lines);
        let backend = self.backend.as_deref().unwrap_or("no directory");
        lines.extend([
            ("network", self.network.clone()),
            ("storage", format!("{backend}, {}", ByteSize(self.disk_bytes))),
        ]);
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
    fn lines(&self) -> Vec<(&'static str, String)> {
        let uptime = humantime::format_duration(Duration::from_secs(self.uptime_seconds));
        let ready =
            if self.ready { "yes" } else { "no: it has no recent copy from a trusted peer" };
        let mut lines = vec![
            ("node", format!("running at {}, for {uptime}", self.url)),
            ("node id", self.node_id.clone()),
            ("role", self.role.clone()),
            ("ready", ready.into()),
            ("peers", self.peers.len().to_string()),
        ];
        lines.extend(self.peers.iter().map(|peer| ("", peer.describe())));
        lines.extend(
            self.subscriptions
                .iter()
                .map(|filter| ("subscribed", format!("{}:{}", filter.r#type, filter.target))),
        );
        lines
    }
}

impl PeerStatus {
    fn describe(&self) -> String {
        let trust = if self.is_trusted { " (trusted)" } else { "" };
        if !self.is_established {
            return format!("{}{trust}, connecting", self.address);
        }
        let state = match (&self.sync, &self.last_error) {
            (Some(SyncStatus { is_mirror, records, bytes }), _) => {
                let kind = if *is_mirror { "Mirror" } else { "Merge" };
                format!("{kind} under way: {records} records, {}", ByteSize(*bytes))
            }
            (None, Some(error)) => format!("the last sync failed: {error}"),
            (None, None) => format!("syncs done: {}", self.syncs),
        };
        format!("{}{trust}, {state}", self.address)
    }
}
