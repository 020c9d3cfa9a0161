//! The table `[node]`.

use sealkv::{
    node::{HttpOptions, NodeOptions},
    record::{Filter, PublicKey},
};
use serde::Deserialize;

use super::file::set;
use crate::units::{CommaList, ListenAddress, RoleName, Span};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct NodeTable {
    listen: Option<ListenAddress>,
    http: Option<ListenAddress>,
    pub role: Option<RoleName>,
    peers: CommaList<String>,
    trust: CommaList<PublicKey>,
    subscribe: CommaList<Filter>,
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
    cors_origins: CommaList<String>,
    loopback_needs_token: Option<bool>,
    max_connections: Option<usize>,
    max_connections_per_address: Option<usize>,
    request_timeout: Option<Span>,
    idle_timeout: Option<Span>,
}

impl NodeTable {
    /// The node's settings, without its role and its HTTP interface.
    pub fn options(&self) -> NodeOptions {
        let mut options = NodeOptions::default();
        set(&mut options.listen, self.listen.map(|address| address.0));
        options.peers.clone_from(&self.peers.0);
        options.subscriptions.clone_from(&self.subscribe.0);
        options.allow_open_writes = self.allow_open_writes;

        let replication = &mut options.replication;
        replication.trusted.clone_from(&self.trust.0);
        set(&mut replication.reconciles, self.reconcile);
        set(&mut replication.sync_interval, self.sync_interval);
        set(&mut replication.page_timeout, self.page_timeout);
        set(&mut replication.session_timeout, self.session_timeout);
        set(&mut replication.stall_timeout, self.stall_timeout);
        set(&mut replication.max_sessions, self.max_sessions);
        set(&mut replication.max_peers, self.max_peers);
        set(&mut replication.max_peers_per_address, self.max_peers_per_address);
        set(&mut replication.max_items_per_second, self.max_items_per_second);
        set(&mut replication.ban_threshold, self.ban_threshold);
        set(&mut replication.ban_duration, self.ban_duration);
        options
    }

    /// The settings of the node's HTTP interface.
    pub fn http(&self) -> HttpOptions {
        let mut http = HttpOptions::default();
        set(&mut http.listen, self.http.map(|address| address.0));
        http.prefix.clone_from(&self.http_prefix);
        http.cors_origins.clone_from(&self.cors_origins.0);
        set(&mut http.loopback_needs_token, self.loopback_needs_token);
        set(&mut http.max_connections, self.max_connections);
        set(&mut http.max_connections_per_address, self.max_connections_per_address);
        set(&mut http.request_timeout, self.request_timeout);
        set(&mut http.idle_timeout, self.idle_timeout);
        http
    }
}
