//! Replicating a store, and waiting for that.

use std::{
    ffi::{CString, c_char},
    mem::MaybeUninit,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, PoisonError},
    time::Duration,
};

use sealkv::{
    Store,
    node::{HttpOptions, Node, NodeOptions, PeeringEntry, listen_address},
};

use crate::{
    call::{call, fill, free, hand_out, required},
    record::RecordHandle,
    status::{Failure, Result, Status},
    store::StoreHandle,
    text::{Text, c_string},
};

/// A store's threads that exchange records with peers.
pub struct NodeHandle {
    node: Arc<Node>,
    node_id: CString,
    address: CString,
    http_url: CString,
}

/// How to run a node. Any member may be 0 or NULL. They mean what the options of `sealkv serve` do.
#[repr(C)]
pub struct NodeSettings {
    /// Where peers connect, as HOST:PORT: a free port of loopback by default.
    listen: Text,
    /// Where to serve REST: nowhere by default.
    http: Text,
    /// A list of the peers to stay connected to, each as HOST:PORT.
    peers: Text,
    /// A list of the node ids whose copy of the records this node takes over.
    trust: Text,
    /// A list of what to copy, such as "prefix:/personal/ACCOUNT_ID": everything by default.
    subscribe: Text,
    /// "bootstrap", "core", "miner" or "ordinary": by default what suits the other members.
    role: Text,
    /// Lets it listen beyond loopback although the store has no allowed_signers.
    allow_open_writes: bool,
}

/// How a node is reached, and how it is doing. The strings are valid until it is stopped.
#[derive(Default)]
#[repr(C)]
pub struct NodeInfo {
    /// The id by which other nodes trust this one.
    node_id: *const c_char,
    /// Where it listens for peers, as HOST:PORT.
    address: *const c_char,
    /// Where it serves REST. It is empty if it does not.
    http_url: *const c_char,
    connected_peers: usize,
    /// Whether it has synced with a trusted node lately, or needs none.
    is_ready: bool,
}

/// Whether all that was written to a store has reached another node.
#[derive(Default)]
#[repr(C)]
pub struct SyncInfo {
    /// The writes that have not been confirmed yet.
    unconfirmed: u64,
    /// The writes that lost a conflict, and the records that a trusted node lacks. They are kept for
    /// `sealkv displaced`.
    displaced: u64,
    /// The last sync in Unix milliseconds, or 0. It can be ten minutes early.
    last_sync_ms: u64,
    /// Whether the store may have missed changes.
    is_stale: bool,
    /// Whether it has never had the first sync that it needs.
    awaits_first_sync: bool,
}

impl NodeSettings {
    fn read(&self, store: &Store) -> Result<NodeOptions> {
        let mut options = NodeOptions::default();
        options.listen =
            address(&self.listen, "listen")?.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        if let Some(listen) = address(&self.http, "http")? {
            options.http.insert(HttpOptions::default()).listen = listen;
        }
        options.peers = self.peers.parse_list("peers")?;
        options.replication.trusted = self.trust.parse_list("trust")?;
        options.subscriptions = self.subscribe.parse_list("subscribe")?;
        options.allow_open_writes = self.allow_open_writes;
        options.choose_role(store, self.role.parse_optional("role")?)?;
        Ok(options)
    }
}

/// Starts a node on the store, under the key in its directory. It returns at once, whether or not
/// its peers can be reached. A store takes one node at a time. Give it to sealkv_node_stop.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_node_start(
    store: Option<&StoreHandle>,
    options: Option<&NodeSettings>,
    out: Option<&mut MaybeUninit<*mut NodeHandle>>,
) -> Status {
    hand_out(out, || {
        let handle = required(store, "store")?;
        let options = required(options, "options")?.read(&handle.store)?;
        let mut running = handle.node.lock().unwrap_or_else(PoisonError::into_inner);
        if running.strong_count() > 0 {
            return Err(Failure::bad_argument("the store has a node already"));
        }
        let node = Arc::new(Node::start(handle.store.clone(), handle.node_key()?, options)?);
        *running = Arc::downgrade(&node);
        Ok(NodeHandle {
            node_id: c_string(node.node_id()),
            address: c_string(node.p2p_address()),
            http_url: c_string(node.http_url().unwrap_or_default()),
            node,
        })
    })
}

/// The node's id, addresses and state.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_node_describe(
    node: Option<&NodeHandle>,
    info: Option<&mut MaybeUninit<NodeInfo>>,
) -> Status {
    fill(info, || {
        let handle = required(node, "node")?;
        Ok(NodeInfo {
            node_id: handle.node_id.as_ptr(),
            address: handle.address.as_ptr(),
            http_url: handle.http_url.as_ptr(),
            connected_peers: handle.node.peers().len(),
            is_ready: handle.node.is_ready(),
        })
    })
}

/// Adds peers, trusted ids and subscriptions. Each is a list or NULL. The store remembers them, on
/// top of the options of every later start. The role stays as it is.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_node_add(
    node: Option<&NodeHandle>,
    peers: Text,
    trust: Text,
    subscribe: Text,
) -> Status {
    call(|| edit(node, [peers, trust, subscribe], Node::add))
}

/// The opposite of sealkv_node_add. What the options name stays removed at later starts.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_node_remove(
    node: Option<&NodeHandle>,
    peers: Text,
    trust: Text,
    subscribe: Text,
) -> Status {
    call(|| edit(node, [peers, trust, subscribe], Node::remove))
}

/// Syncs with the peers now, and waits until that is done and every write of this store is
/// confirmed. After SEALKV_TIMEOUT the node goes on trying.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_node_sync(node: Option<&NodeHandle>, timeout_ms: u64) -> Status {
    call(|| {
        let is_synced = required(node, "node")?.node.sync(Duration::from_millis(timeout_ms))?;
        is_synced.then_some(()).ok_or_else(|| Failure::timeout("the node had synced"))
    })
}

/// Stops the node's threads and frees its handle. The store stays open.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_node_stop(node: Option<Box<NodeHandle>>) {
    free(node);
}

/// Waits until a source has shown `record`, or one that beats it. A source is a peer that the node
/// trusts, or if it trusts none, one that it dials; with neither, this is SEALKV_BAD_ARGUMENT. The
/// record must come from a write or a delete on this store, since no other is kept track of. After
/// SEALKV_TIMEOUT the write stays, and is sent when the link is back.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_wait_until_confirmed(
    store: Option<&StoreHandle>,
    record: Option<&RecordHandle>,
    timeout_ms: u64,
) -> Status {
    call(|| {
        let (store, record) = (&required(store, "store")?.store, required(record, "record")?);
        if store.sync_status()?.has_source == Some(false) {
            return Err(Failure::bad_argument("the node has no source that could confirm a write"));
        }
        let timeout = Duration::from_millis(timeout_ms);
        let is_confirmed = store.wait_until_confirmed(&record.record, timeout)?;
        is_confirmed.then_some(()).ok_or_else(|| Failure::timeout("the write was confirmed"))
    })
}

/// How far the store's replication has come, with or without a node.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_sync_describe(
    store: Option<&StoreHandle>,
    info: Option<&mut MaybeUninit<SyncInfo>>,
) -> Status {
    fill(info, || {
        let store = &required(store, "store")?.store;
        let status = store.sync_status()?;
        Ok(SyncInfo {
            unconfirmed: status.unconfirmed,
            displaced: status.displaced,
            last_sync_ms: status.last_sync.unwrap_or_default().0,
            is_stale: status.stale,
            awaits_first_sync: store.awaits_first_mirror()?,
        })
    })
}

fn address(text: &Text, name: &str) -> Result<Option<SocketAddr>> {
    let malformed = || Failure::bad_argument(format!("{name} is not HOST:PORT"));
    text.optional(name)?.map(|text| listen_address(text).ok_or_else(malformed)).transpose()
}

fn edit(
    node: Option<&NodeHandle>,
    [peers, trust, subscribe]: [Text; 3],
    change: fn(&Node, &PeeringEntry) -> sealkv::Result<bool>,
) -> Result {
    let node = &required(node, "node")?.node;
    let entries = PeeringEntry::list(
        peers.parse_list("peers")?,
        trust.parse_list("trust")?,
        subscribe.parse_list("subscribe")?,
    )?;
    for entry in &entries {
        change(node, entry)?;
    }
    Ok(())
}
