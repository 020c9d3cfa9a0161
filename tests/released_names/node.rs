//! `sealkv::node`

use std::{
    fmt::{Debug, Display},
    net::SocketAddr,
    str::FromStr,
    time::Duration,
};

use sealkv::{
    Result,
    node::{HttpOptions, Node, NodeOptions, PeerStatus, Replication, Role, SyncProgress},
    record::{Filter, PublicKey, Signer},
    store::Store,
};
use serde::{Serialize, de::DeserializeOwned};

fn http_options(it: &HttpOptions) {
    implements!(HttpOptions: Send + Sync + Clone + Default + Debug);
    let _: &SocketAddr = &it.listen;
    let _: &String = &it.prefix;
    let _: &Vec<String> = &it.cors_origins;
    let _: &Option<String> = &it.admin_token;
    let _: &bool = &it.loopback_needs_token;
    let _: &usize = &it.max_connections;
    let _: &usize = &it.max_connections_per_address;
    let _: &Duration = &it.request_timeout;
    let _: &Duration = &it.idle_timeout;
}

fn node() {
    implements!(Node: Send + Sync + Debug);
    let _: fn(Store, Signer, NodeOptions) -> Result<Node> = Node::start;
    let _: fn(&Node) -> SocketAddr = Node::p2p_address;
    let _: fn(&Node) -> Option<SocketAddr> = Node::http_address;
    let _: fn(&Node) -> Option<String> = Node::http_url;
    let _: fn(&Node) -> PublicKey = Node::node_id;
    let _: fn(&Node) -> bool = Node::is_ready;
    let _: fn(&Node) -> Vec<PeerStatus> = Node::peers;
    let _: fn(&Node) -> Vec<Filter> = Node::subscriptions;
    let _: fn(&Node, Filter) -> Result<bool> = Node::subscribe;
    let _: fn(&Node, &Filter) -> Result<bool> = Node::unsubscribe;
}

fn node_options(it: &NodeOptions) {
    implements!(NodeOptions: Send + Sync + Clone + Debug + Default);
    let _: &SocketAddr = &it.listen;
    let _: &Option<HttpOptions> = &it.http;
    let _: &Vec<String> = &it.peers;
    let _: &Vec<Filter> = &it.subscriptions;
    let _: &bool = &it.allow_open_writes;
    let _: &Replication = &it.replication;
}

fn peer_status(it: &PeerStatus) {
    implements!(PeerStatus: Send + Sync + Clone + Debug + Serialize);
    let _: &SocketAddr = &it.address;
    let _: &bool = &it.is_configured;
    let _: &bool = &it.is_established;
    let _: &Option<PublicKey> = &it.node_id;
    let _: &bool = &it.is_trusted;
    let _: &bool = &it.is_miner;
    let _: &Option<SyncProgress> = &it.sync;
    let _: &u64 = &it.syncs;
    let _: &Option<String> = &it.last_error;
}

fn replication(it: &Replication) {
    implements!(Replication: Send + Sync + Clone + Debug + Default);
    let _: &Role = &it.role;
    let _: &Vec<PublicKey> = &it.trusted;
    let _: &bool = &it.reconciles;
    let _: &Duration = &it.sync_interval;
    let _: &Duration = &it.page_timeout;
    let _: &Duration = &it.session_timeout;
    let _: &Duration = &it.stall_timeout;
    let _: &usize = &it.max_sessions;
    let _: &usize = &it.max_peers;
    let _: &usize = &it.max_peers_per_address;
    let _: &u32 = &it.max_items_per_second;
    let _: &u32 = &it.ban_threshold;
    let _: &Duration = &it.ban_duration;
}

fn role(it: Role) {
    implements!(Role: Send + Sync + Copy + Debug + Default + Eq + Display + FromStr + Serialize + DeserializeOwned);
    match it {
        Role::Bootstrap | Role::Core | Role::Miner | Role::Ordinary => {}
        _ => {}
    }
}

fn sync_progress(it: &SyncProgress) {
    implements!(SyncProgress: Send + Sync + Copy + Debug + Default + Serialize);
    let _: &bool = &it.is_mirror;
    let _: &u64 = &it.pages;
    let _: &u64 = &it.records;
    let _: &u64 = &it.bytes;
}
