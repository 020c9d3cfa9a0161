//! The core and its edges: their settings, and who copies whose records.

use sealkv::Signer;
use sealkv_testkit::{signers::signer, wait::eventually};

use crate::{
    node::Node,
    relay::{Link, Relay},
};

/// The core's number. The edges have the numbers from 1 on.
pub const CORE: usize = 0;
pub const NODES: usize = 21;
/// The one edge that is a miner, and so copies every record.
const MINER: usize = 1;
/// The smallest budget that a node promises to keep.
pub const MEMORY_BUDGET_KIB: u64 = 24 << 10;

pub struct Fleet {
    pub nodes: Vec<Node>,
    /// One for each edge, in order.
    relays: Vec<Relay>,
}

impl Fleet {
    /// Starts all nodes, and waits until they are Ready.
    pub fn start() -> Self {
        let core = Node::new("core".into(), &configuration(CORE), String::new());
        let core_id = core.served().node_id().to_owned();
        let relays = (1..NODES).map(|_| Relay::start()).collect();
        let mut fleet = Self { nodes: vec![core], relays };
        fleet.point_relays_at_core();
        for (edge, relay) in (1..).zip(&fleet.relays) {
            let flags = format!("--peer {} --trust {core_id} {}", relay.address(), role(edge));
            fleet.nodes.push(Node::new(format!("edge-{edge}"), &configuration(edge), flags));
        }
        for node in &fleet.nodes {
            eventually(&format!("{} is Ready", node.name), || node.status()["ready"] == true);
        }
        fleet
    }

    pub fn kill(&mut self, number: usize) {
        self.nodes[number].kill();
        self.point_relays_at_core();
    }

    pub fn restart(&mut self, number: usize) {
        self.nodes[number].start();
        self.point_relays_at_core();
    }

    pub fn set_link(&self, edge: usize, link: Link) {
        self.relays[edge - 1].set_link(link);
    }

    /// The core has a new port after each start.
    fn point_relays_at_core(&self) {
        let core = &self.nodes[CORE];
        let address = core.is_up().then(|| core.served().p2p().parse().unwrap());
        self.relays.iter().for_each(|relay| relay.set_core(address));
    }
}

/// The key that signs all writes to the node with this number.
pub fn signer_of(number: usize) -> Signer {
    signer(&format!("node {number}"))
}

/// Whether `reader` is to hold what was written to `origin`.
pub fn holds_writes_of(reader: usize, origin: usize) -> bool {
    [CORE, MINER, origin].contains(&reader) || subscriptions(reader).contains(&origin)
}

/// The nodes to whose records an edge subscribes. Every third edge leaves out its own, since the
/// protocol then confirms them in another way, and takes a neighbour's.
fn subscriptions(edge: usize) -> [usize; 2] {
    [CORE, if edge.is_multiple_of(3) { edge - 1 } else { edge }]
}

fn role(edge: usize) -> String {
    if edge == MINER {
        return "--role miner".into();
    }
    let flags = subscriptions(edge).map(|origin| {
        let account = signer_of(origin).account_id();
        format!("--subscribe prefix:/personal/{account},prefix:/blob/{account}")
    });
    flags.join(" ")
}

/// The change log and the journal, which follows `max_disk`, are so small that they fill in the
/// first minutes. Deletes retire, and a partition can leave an edge stale, within two minutes.
/// A session that a partition has stalled keeps old pages on disk until `page_timeout`.
fn configuration(number: usize) -> String {
    let max_disk = if [CORE, MINER].contains(&number) { "64MiB" } else { "16MiB" };
    format!(
        r#"
        memory = "{MEMORY_BUDGET_KIB}KiB"
        max_disk = "{max_disk}"
        threads = 2

        [policy]
        change_log_bytes = "16KiB"
        delete_window = "2m"
        pending_ttl = "2m"

        [node]
        sync_interval = "20s"
        page_timeout = "20s"
        "#
    )
}
