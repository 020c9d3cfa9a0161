//! `peer`, `subscribe` and `unsubscribe`.

use clap::{Args, Subcommand};
use sealkv::{
    node::{ConfiguredPeer, Peering, PeeringEntry, Role},
    record::{Filter, PublicKey},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    output::Escaped,
    records::Records,
    status,
    units::CommaList,
};

/// Change or list whom the node dials and trusts, whether or not it is running
#[derive(Debug, Subcommand)]
#[command(
    after_help = "Changes are kept in the data directory, and win over the file and the flags.

Examples:
  sealkv peer add example.org:7420 --trust NODE_ID
  sealkv peer remove --trust NODE_ID
  sealkv peer list"
)]
pub enum Peer {
    /// Dial a peer, trust a node id, or both
    #[command(after_help = "Example:\n  sealkv peer add example.org:7420 --trust NODE_ID")]
    Add(Named),
    /// Stop dialling a peer, stop trusting a node id, or both
    #[command(after_help = "Example:\n  sealkv peer remove example.org:7420 --trust NODE_ID")]
    Remove(Named),
    /// Show the peers, and for each that is down since when and why; and the trusted ids
    #[command(after_help = "Example:\n  sealkv peer list --json")]
    List,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = true)]
pub struct Named {
    /// The peer, as HOST:PORT
    #[arg(value_name = "ADDR")]
    peer: Option<CommaList<String>>,
    /// A node from which a Mirror may be taken, by the node_id that its `id` shows
    #[arg(long, value_name = "NODE_ID")]
    trust: Option<CommaList<PublicKey>>,
}

#[derive(Debug, Args)]
pub struct Subscription {
    /// key:KEY, prefix:PREFIX, mailbox:ID or service:ID
    #[arg(value_name = "TYPE:TARGET")]
    filter: CommaList<Filter>,
}

#[derive(Deserialize)]
struct Edited {
    changed: bool,
}

impl Peer {
    pub fn run(self, context: &Context) -> Result {
        match self {
            Self::Add(named) => change(context, named, Vec::new(), true),
            Self::Remove(named) => change(context, named, Vec::new(), false),
            Self::List => list(context),
        }
    }
}

impl Subscription {
    pub fn run(self, context: &Context, is_wanted: bool) -> Result {
        change(context, Named { peer: None, trust: None }, self.filter.0, is_wanted)
    }
}

fn change(context: &Context, named: Named, filters: Vec<Filter>, is_wanted: bool) -> Result {
    let is_subscription = !filters.is_empty();
    let (peers, trusted) = (named.peer.unwrap_or_default().0, named.trust.unwrap_or_default().0);
    let entries = PeeringEntry::list(peers, trusted, filters)?;
    let (unchanged, role) = context.with_records(Access::Write, |records| {
        let mut unchanged = Vec::new();
        for entry in &entries {
            if !edit(context, records, entry, is_wanted)? {
                unchanged.push(member_and_text(entry).1);
            }
        }
        Ok((unchanged, role(context, records)?))
    })?;
    if !is_wanted && !unchanged.is_empty() {
        let unknown = unchanged.join(" and ");
        return Err(Failure::Refused(format!(
            "not among what `sealkv peer list` shows: {unknown}"
        )));
    }
    if is_wanted && is_subscription && role != Some(Role::Ordinary) {
        log::warn!("only a node that is started with --role ordinary keeps to its subscriptions");
    }
    let changed = unchanged.len() < entries.len();
    let text = match (is_wanted, changed) {
        (true, true) => "added",
        (true, false) => "it was there already",
        (false, _) => "removed",
    };
    context.output.print(&json!({ "changed": changed }), text)
}

/// Adds `entry` if it `is_wanted`, or else removes it. Returns whether anything changed.
fn edit(
    context: &Context,
    records: &Records,
    entry: &PeeringEntry,
    is_wanted: bool,
) -> Result<bool> {
    match records {
        Records::Remote(node) => {
            let route = if is_wanted { "/admin/peers/add" } else { "/admin/peers/remove" };
            let (member, text) = member_and_text(entry);
            Ok(node.post_json::<Edited>(route, &json!({ member: text }))?.changed)
        }
        Records::Local(store) => {
            let configured = context.config.node.options().peering();
            Ok(Peering::edit_store(store, &configured, entry, is_wanted)?)
        }
    }
}

/// The name of the JSON member that carries `entry` in a request, and the entry as text.
fn member_and_text(entry: &PeeringEntry) -> (&'static str, String) {
    match entry {
        PeeringEntry::Peer(peer) => ("peer", peer.clone()),
        PeeringEntry::Trusted(node_id) => ("trust", node_id.to_string()),
        PeeringEntry::Subscription(filter) => ("subscription", filter.to_string()),
    }
}

/// The role in which the node runs, or would run without flags.
fn role(context: &Context, records: &Records) -> Result<Option<Role>> {
    Ok(match records {
        Records::Remote(node) => status::of_node(node)?.role.and_then(|role| role.parse().ok()),
        Records::Local(store) => {
            context.config.node.role.map(|it| it.0).or(store.remembered_role()?)
        }
    })
}

fn list(context: &Context) -> Result {
    #[derive(Deserialize)]
    struct Listed {
        peers: Vec<ConfiguredPeer>,
        trusted: Vec<PublicKey>,
        subscriptions: Vec<status::SubscriptionStatus>,
    }
    let json = context.with_records(Access::Read, |records| match records {
        Records::Remote(node) => {
            let reply: Value = node.get_json("/admin/peers")?;
            let [peers, trusted, subscriptions] =
                ["peers", "trusted", "subscriptions"].map(|member| &reply[member]);
            Ok(json!({ "peers": peers, "trusted": trusted, "subscriptions": subscriptions }))
        }
        Records::Local(store) => {
            let Peering { peers, trusted, subscriptions, .. } =
                Peering::of_store(store, &context.config.node.options().peering())?;
            let peers = Vec::from_iter(peers.iter().map(|peer| json!({ "peer": peer })));
            Ok(json!({ "peers": peers, "trusted": trusted, "subscriptions": subscriptions }))
        }
    })?;
    let Listed { peers, trusted, subscriptions } =
        Listed::deserialize(&json).map_err(std::io::Error::from)?;
    let peers = peers.iter().map(|peer| format!("peer       {}", status::describe_peer(peer)));
    let trusted = trusted.iter().map(|node_id| format!("trusted    {node_id}"));
    let subscriptions = subscriptions.iter().map(|filter| format!("subscribed {filter}"));
    let lines = peers.chain(trusted).chain(subscriptions);
    let text = Vec::from_iter(lines.map(|line| Escaped(line.as_bytes()).to_string())).join("\n");
    context.output.print(&json, if text.is_empty() { "no peers" } else { &text })
}
