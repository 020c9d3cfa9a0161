//! What was acknowledged, and what the nodes were seen to hold along the way.

use std::collections::{BTreeMap, HashSet};

use sealkv::{
    Key, Record, Store,
    record::{Hash, Moment, Timestamp},
    store::{Damage, DisplacedReason, Repair, View},
};

use super::{
    judge::{Broken, Violation},
    node::Node,
    trace::brief,
};

#[derive(Default)]
pub struct Ledger {
    /// In the order of their acknowledgement, by key; for a blob, by its manifest's.
    pub writes: BTreeMap<String, Vec<Write>>,
    /// The first violation that was seen in passing. The end of the run may no longer show it.
    pub violation: Option<Violation>,
    /// The records that were seen displaced on any node.
    pub ever_displaced: HashSet<Hash>,
    /// The records that a node's Mirror has displaced because its source lacked them.
    missing_at_source: Vec<(usize, Record)>,
    /// Each node's active records at the last look.
    last_seen: BTreeMap<usize, Vec<Record>>,
}

pub struct Write {
    pub record: Record,
    pub chunks: Vec<Record>,
    pub node: usize,
    /// The true time of its acknowledgement.
    pub at: Timestamp,
    /// The active record that it replaced there.
    pub replaced: Option<Record>,
    pub custody: Custody,
}

/// Who answers for a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Custody {
    /// The node that acknowledged it.
    Author,
    /// That node has lost its disk, but others had the write by then.
    Others,
    /// Every disk that had it is gone, which no program can mend.
    Nobody,
}

impl Write {
    /// A write that was dated ahead has had its life once its time to live has truly passed.
    pub fn is_expired(&self, now: Moment) -> bool {
        self.record.is_expired(now) || self.record.ttl().is_some_and(|ttl| self.at + ttl < now.time)
    }
}

impl Ledger {
    pub fn acknowledge(
        &mut self,
        node: usize,
        at: Timestamp,
        mut parts: Vec<Record>,
        replaced: Option<Record>,
    ) {
        let record = parts.remove(0);
        let writes = self.writes.entry(record.key().into()).or_default();
        writes.push(Write { record, at, chunks: parts, node, replaced, custody: Custody::Author });
    }

    pub fn writes_of(&self, key: &str) -> &[Write] {
        self.writes.get(&object_key(key)).map_or(&[], Vec::as_slice)
    }

    /// Whether a Mirror on the node of `write` has displaced a revision that had beaten it.
    pub fn was_rolled_back(&self, write: &Write) -> bool {
        self.missing_at_source.iter().any(|(node, record)| {
            *node == write.node
                && record.key() == write.record.key()
                && record.rank() > write.record.rank()
        })
    }

    pub fn note_lost_disk(&mut self, node: usize, nodes: &[Node]) {
        self.last_seen.remove(&node);
        for write in self.writes.values_mut().flatten() {
            let has_it = |node: &Node| node.disk.has_trace_of(write.record.fields().signature);
            // A subscriber gives back the records of others only within its subscriptions.
            // A revision that a node has only retired is no record there, and never becomes one.
            let can_give_it = |node: &Node| {
                let has_taken_it = node.disk.state().ever_stored.contains(&write.record.hash());
                has_it(node)
                    && node.spec.covers(&write.record.key())
                    && (has_taken_it || write.record.is_delete())
            };
            let is_affected = match write.custody {
                Custody::Author => write.node == node && !has_it(&nodes[node]),
                Custody::Others => true,
                Custody::Nobody => false,
            };
            if is_affected {
                write.custody =
                    if nodes.iter().any(can_give_it) { Custody::Others } else { Custody::Nobody };
            }
        }
    }

    /// A disk may be replaced, so what it has displaced must be noted before.
    pub fn note_displaced(&mut self, nodes: &[Node]) {
        for node in nodes {
            self.ever_displaced.extend(&node.disk.state().ever_displaced);
        }
    }

    /// Notes if a record has left `node` since the last look with nothing in its place: no
    /// successor, no delete and no displaced copy.
    pub fn inspect_records(&mut self, index: usize, node: &Node, now: Moment) {
        let view = node.store().view().unwrap();
        let active = node.records();
        let is_active = |record: &Record| {
            let place = active.binary_search_by_key(&record.fields().key, |it| it.fields().key);
            place.is_ok_and(|place| active[place] == *record)
        };
        let earlier = self.last_seen.remove(&index).unwrap_or_default();
        for record in earlier.iter().filter(|it| !is_active(it)) {
            let key = Key::new(object_key(&record.key())).unwrap();
            let copies = Vec::from_iter(view.displaced(Some(&key)).map(Result::unwrap));
            let missing = copies.iter().filter(|copy| copy.reason == DisplacedReason::Missing);
            self.missing_at_source.extend(missing.map(|copy| (index, copy.record.clone())));

            let is_its = |write: &&Write| write.record == *record || write.chunks.contains(record);
            if self
                .writes_of(&record.key())
                .iter()
                .filter(is_its)
                .any(|write| write.is_expired(now))
            {
                continue;
            }
            // The displaced copy of its successor may have expired since.
            let is_displaced_successor = |write: &Write| {
                write.record.rank() > record.rank()
                    && node.disk.state().ever_displaced.contains(&write.record.hash())
                    && write.record.is_expired(now)
            };
            // A key under `/tmp` remembers no revision that has expired.
            let is_explained = key.as_str().starts_with("/tmp/")
                || view.get_retained(&key).unwrap().is_some()
                || view.next_seq(&key).unwrap() > record.seq()
                || !copies.is_empty()
                || self.writes_of(&record.key()).iter().any(is_displaced_successor);
            let verdict = Broken::Vanished
                .unless(is_explained, || format!("node {index}: {}", brief(record)));
            self.note(verdict);
        }
        self.last_seen.insert(index, active);
    }

    /// Notes if the store's own check finds fault with it.
    pub fn inspect_indexes(&mut self, node: usize, store: &Store) {
        let mut faults = Vec::new();
        let note = |it: Damage<'_>| {
            faults.push(format!("{} {}: {}", it.column, it.key.escape_ascii(), it.fault));
        };
        store.check(Repair::Nothing, note, |_| Ok(())).unwrap();
        self.note(Broken::Damaged.unless(faults.is_empty(), || format!("node {node}: {faults:?}")));
    }

    /// Notes if a reader of `view` sees anything but whole generations.
    pub fn inspect_blobs(&mut self, node: usize, view: &View) {
        // No namespace sorts before this one.
        let is_blob = |record: &Record| record.key().starts_with("/blob/");
        let seen = Vec::from_iter(view.records(None).map(Result::unwrap).take_while(is_blob));
        let mut whole = Vec::new();
        for head in seen.iter().filter(|part| part.key().ends_with("/manifest")) {
            let write = self.writes_of(&head.key()).iter().find(|write| write.record == *head);
            whole.extend(write.iter().flat_map(|write| write.chunks.iter().chain([head])));
        }
        whole.sort_by_key(|part| part.key());
        // Equal chunks of two generations may stand in for each other, so contents are compared.
        let content = |part: &Record| (part.key().into_owned(), part.value().to_vec());
        let is_whole = seen.iter().map(content).eq(whole.into_iter().map(content))
            && seen
                .iter()
                .all(|part| view.get_blob(&Key::new(object_key(&part.key())).unwrap()).is_ok());
        let verdict = Broken::PartialBlob.unless(is_whole, || {
            format!("node {node} showed {:?}", Vec::from_iter(seen.iter().map(brief)))
        });
        self.note(verdict);
    }

    fn note(&mut self, verdict: Result<(), Violation>) {
        self.violation = self.violation.take().or(verdict.err());
    }
}

/// The key itself, or for a chunk its manifest's.
pub fn object_key(key: &str) -> String {
    key.split_once("/chunk/").map_or(key.into(), |(blob, _)| format!("{blob}/manifest"))
}
