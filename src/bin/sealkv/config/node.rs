//! The table `[node]`.

use sealkv::{
    node::{HttpOptions, NodeOptions},
    record::PublicKey,
};
use serde::Deserialize;

use super::{Config, set};
use crate::units::{ListenAddress, RoleName, Span, Subscription};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct NodeTable {
    listen: Option<ListenAddress>,
    http: Option<ListenAddress>,
    role: Option<RoleName>,
    peers: Vec<String>,
    trust: Vec<PublicKey>,
    subscribe: Vec<Subscription>,
    allow_open_writes: bool,
    reconcile: Option<bool>,
    sync_interval: Option<Span>,
    page_timeout: Option<Span>,
    session_timeout: Option<Span>,
    stall_timeout: Option<Span>,
    max_sessions: Option<usize>,
    max_peers: Option<usize>,
    max_peers_per_address: Option<usize>,
    max_items_per_second: Option<u32>,
    ban_threshold: Option<u32>,
    ban_duration: Option<Span>,
    http_prefix: String,
    cors_origins: Vec<String>,
    loopback_needs_token: bool,
    max_connections: Option<usize>,
    max_connections_per_address: Option<usize>,
    request_timeout: Option<Span>,
    idle_timeout: Option<Span>,
}

impl Config {
    /// The node's settings, and its role if the file names one.
    pub fn node(&self) -> (NodeOptions, Option<RoleName>) {
        let (table, mut options) = (&self.node, NodeOptions::default());
        set(&mut options.listen, table.listen.map(|address| address.0));
        options.peers = table.peers.iter().map(|peer| peer.trim().to_owned()).collect();
        options.subscriptions = table.subscribe.iter().map(|filter| filter.0.clone()).collect();
        options.allow_open_writes = table.allow_open_writes;

        let replication = &mut options.replication;
        replication.trusted.clone_from(&table.trust);
        set(&mut replication.reconciles, table.reconcile);
        set(&mut replication.sync_interval, table.sync_interval);
        set(&mut replication.page_timeout, table.page_timeout);
        set(&mut replication.session_timeout, table.session_timeout);
        set(&mut replication.stall_timeout, table.stall_timeout);
        set(&mut replication.max_sessions, table.max_sessions);
        set(&mut replication.max_peers, table.max_peers);
        set(&mut replication.max_peers_per_address, table.max_peers_per_address);
        set(&mut replication.max_items_per_second, table.max_items_per_second);
        set(&mut replication.ban_threshold, table.ban_threshold);
        set(&mut replication.ban_duration, table.ban_duration);
        (options, table.role)
    }

    /// The settings of the node's HTTP interface.
    pub fn http(&self) -> HttpOptions {
        let (table, mut http) = (&self.node, HttpOptions::default());
        set(&mut http.listen, table.http.map(|address| address.0));
        http.prefix.clone_from(&table.http_prefix);
        http.cors_origins.clone_from(&table.cors_origins);
        http.loopback_needs_token = table.loopback_needs_token;
        set(&mut http.max_connections, table.max_connections);
        set(&mut http.max_connections_per_address, table.max_connections_per_address);
        set(&mut http.request_timeout, table.request_timeout);
        set(&mut http.idle_timeout, table.idle_timeout);
        http
    }
}
