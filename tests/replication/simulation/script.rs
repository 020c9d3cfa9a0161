//! Steps that the scripted scenarios share.

use std::time::Duration;

use sealkv::{
    Draft, Key, Record, SyncStatus,
    record::Filter,
    store::DisplacedReason,
    sync::Role,
    wire::{Message, SyncPage},
};

use super::{network::Sent, node::Spec, signing::writer, world::World};

/// The bootstrap node that every scenario has.
pub const SOURCE: usize = 0;
/// Long enough to connect and sync, and shorter than the sync interval.
pub const A_WHILE: Duration = Duration::from_secs(10);
pub const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub fn key(path: &str) -> Key {
    Key::personal(writer(0).account_id(), path).unwrap()
}

pub fn prefix(path: &str) -> Filter {
    format!("prefix:{}", key(path).as_str()).parse().unwrap()
}

pub fn miner() -> Spec {
    Spec::new(Role::Miner, &[SOURCE])
}

pub fn subscriber(path: &str) -> Spec {
    Spec { filters: vec![prefix(path)], ..Spec::new(Role::Ordinary, &[SOURCE]) }
}

impl World {
    pub fn scripted() -> Self {
        Self::scripted_from(Spec::new(Role::Bootstrap, &[]))
    }

    pub fn scripted_from(source: Spec) -> Self {
        let mut world = Self::new(0);
        world.transcript = Some(Vec::new());
        world.add(source);
        world
    }

    /// Adds a node, and lets it take its first Mirror.
    pub fn join(&mut self, spec: Spec) -> usize {
        let node = self.add(spec);
        self.run_for(A_WHILE);
        assert!(self.is_ready(node));
        node
    }

    pub fn write_draft(&mut self, node: usize, draft: &Draft) -> Record {
        let view = self.nodes[node].store().view().unwrap();
        let seq = view.next_seq(draft.key()).unwrap();
        let record = draft.sign(&writer(0), seq, view.now().time).unwrap();
        assert!(self.put(node, vec![record.clone()]));
        record
    }

    pub fn write_key(&mut self, node: usize, path: &str) -> Record {
        self.write_draft(node, &Draft::new(&key(path), format!("written at {node}")))
    }

    pub fn delete_key(&mut self, node: usize, path: &str) {
        self.write_draft(node, &Draft::delete(&key(path)));
    }

    /// Cuts a node off from all others, or joins it to them again.
    pub fn set_away(&mut self, node: usize, is_away: bool) {
        self.nodes[node].side = usize::from(is_away) * (node + 1);
        self.sockets_of(node).into_iter().for_each(|socket| self.cut(socket));
    }

    pub fn status(&self, node: usize) -> SyncStatus {
        self.nodes[node].store().sync_status().unwrap()
    }

    /// The reason and the record of all that is displaced on a node.
    pub fn displaced(&self, node: usize) -> Vec<(DisplacedReason, Record)> {
        self.nodes[node].displaced().into_iter().map(|it| (it.reason, it.record)).collect()
    }

    pub fn has(&self, node: usize, path: &str) -> bool {
        self.nodes[node].get(&key(path)).is_some()
    }

    pub fn is_ready(&self, node: usize) -> bool {
        self.nodes[node].replica().is_ready()
    }

    pub fn is_mirroring(&self, node: usize) -> bool {
        let peers = self.nodes[node].roster().peers();
        peers.iter().any(|peer| peer.sync.is_some_and(|sync| sync.is_mirror && sync.pages > 0))
    }

    /// The sessions that a node has finished on its present connections.
    pub fn syncs(&self, node: usize) -> u64 {
        self.nodes[node].roster().peers().iter().map(|peer| peer.syncs).sum()
    }

    /// Takes what has been sent since the last call.
    pub fn heard(&mut self) -> Vec<Sent> {
        self.transcript.replace(Vec::new()).unwrap()
    }
}

impl Sent {
    pub fn page(&self) -> Option<&SyncPage> {
        if let Message::SyncResponse(page) = &self.message { Some(page) } else { None }
    }

    /// The records in it, however they travel.
    pub fn records(&self) -> Vec<Record> {
        match &self.message {
            Message::Notify { data, .. } => vec![Record::decode(data).unwrap()],
            Message::Data { records, .. } => records.clone(),
            Message::SyncResponse(page) => page.records.clone(),
            _ => Vec::new(),
        }
    }
}
