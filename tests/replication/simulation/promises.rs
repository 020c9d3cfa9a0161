//! What was acknowledged, and the checks of what replication promises about it.

use std::{collections::BTreeMap, time::Duration};

use sealkv::{Key, Record, store::View};
use sealkv_testkit::disk::OUTBOX;

use super::{
    node::{Node, SYNC_INTERVAL},
    trace::brief,
    world::World,
};

/// How long a healed network gets to agree. It ends before any delete window of the run does.
const PATIENCE: Duration = Duration::from_secs(400);
const CHECK_PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broken {
    /// A reader saw a blob's parts without the rest.
    PartialBlob,
    /// An acknowledged write is not present, outranked, deleted or expired.
    LostWrite,
    /// A record is there that an acknowledged delete covers.
    Revived,
    /// A record is there whose write was never acknowledged.
    Unwritten,
    Disagreement,
    /// An ordinary node holds a key that it neither subscribes to nor wrote.
    OutOfRange,
    NotReady,
    /// An outbox still has an entry, so the node goes on sending it.
    Unretired,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub broken: Broken,
    pub detail: String,
}

#[derive(Default)]
pub struct Ledger {
    /// By key; for a blob, by its manifest's.
    writes: BTreeMap<String, Vec<Write>>,
    partial_blob: Option<Violation>,
}

pub struct Write {
    pub at: Duration,
    pub record: Record,
    node: usize,
    chunks: Vec<Record>,
}

impl Broken {
    fn unless(self, holds: bool, detail: impl FnOnce() -> String) -> Result<(), Violation> {
        if holds { Ok(()) } else { Err(Violation { broken: self, detail: detail() }) }
    }
}

impl Ledger {
    pub fn acknowledge(&mut self, node: usize, at: Duration, mut records: Vec<Record>) {
        let record = records.remove(0);
        let writes = self.writes.entry(record.key().into()).or_default();
        writes.push(Write { at, record, node, chunks: records });
    }

    pub fn writes_of(&self, key: &str) -> &[Write] {
        let object = key.split_once("/chunk/").map(|(blob, _)| format!("{blob}/manifest"));
        self.writes.get(object.as_deref().unwrap_or(key)).map_or(&[], Vec::as_slice)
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
        let is_whole = seen.iter().map(content).eq(whole.into_iter().map(content));
        let verdict = Broken::PartialBlob.unless(is_whole, || {
            format!("node {node} showed {:?}", Vec::from_iter(seen.iter().map(brief)))
        });
        self.partial_blob = self.partial_blob.take().or(verdict.err());
    }
}

impl World {
    /// Runs until the promises hold, and still do a round of syncs later.
    pub fn settle(&mut self) -> Result<(), Violation> {
        let (deadline, mut kept_since) = (self.now + PATIENCE, None);
        loop {
            self.run_for(CHECK_PERIOD);
            // As upkeep does many times in a delete window. An expired record blocks lower deletes.
            for process in self.nodes.iter().filter_map(|node| node.process.as_ref()) {
                process.store.prune().unwrap();
            }
            match self.check() {
                Ok(()) if self.now >= *kept_since.get_or_insert(self.now) + SYNC_INTERVAL => {
                    return Ok(());
                }
                Ok(()) => {}
                Err(violation) if self.now >= deadline => return Err(violation),
                Err(_) => kept_since = None,
            }
        }
    }

    /// Checks the nodes that are up and on the side of node 0, which stores everything.
    pub fn check(&self) -> Result<(), Violation> {
        self.ledger.partial_blob.clone().map_or(Ok(()), Err)?;
        let agreed = self.nodes[0].records();
        self.check_writes(&agreed)?;
        let is_present = |&node: &usize| self.is_up(node) && self.nodes[node].side == 0;
        (1..self.nodes.len()).filter(is_present).try_for_each(|node| self.check_node(node, &agreed))
    }

    fn check_writes(&self, agreed: &[Record]) -> Result<(), Violation> {
        let now = self.nodes[0].store().now();
        for record in agreed {
            let is_its = |write: &Write| write.record == *record || write.chunks.contains(record);
            let is_written = self.ledger.writes_of(&record.key()).iter().any(is_its);
            Broken::Unwritten.unless(is_written, || brief(record))?;
        }
        for (key, writes) in &self.ledger.writes {
            let held = self.nodes[0].get(&Key::new(key).unwrap());
            let deletes = writes.iter().map(|write| &write.record).filter(|it| it.is_delete());
            let floor = deletes.map(Record::seq).max();
            if let Some(held) = &held {
                Broken::Revived.unless(Some(held.seq()) > floor, || brief(held))?;
            }
            for Write { record, node, at, .. } in writes {
                let is_kept = held.as_ref().is_some_and(|held| held.rank() >= record.rank())
                    || Some(record.seq()) <= floor
                    || record.is_expired(now);
                Broken::LostWrite
                    .unless(is_kept, || format!("{}, at node {node} at {at:?}", brief(record)))?;
            }
        }
        Ok(())
    }

    fn check_node(&self, index: usize, agreed: &[Record]) -> Result<(), Violation> {
        let node @ Node { spec, .. } = &self.nodes[index];
        Broken::NotReady.unless(node.replica().is_ready(), || format!("node {index}"))?;
        let (held, others): (Vec<_>, Vec<_>) =
            node.records().into_iter().partition(|record| spec.covers(&record.key()));
        for record in others {
            let is_own = self.ledger.writes_of(&record.key()).iter().any(|it| it.node == index);
            Broken::OutOfRange.unless(is_own, || format!("node {index}: {}", brief(&record)))?;
        }
        let wanted = Vec::from_iter(agreed.iter().filter(|it| spec.covers(&it.key())).cloned());
        Broken::Disagreement.unless(held == wanted, || {
            let only = |these: &[Record], those: &[Record]| {
                Vec::from_iter(these.iter().filter(|it| !those.contains(it)).map(brief))
            };
            let (extra, missing) = (only(&held, &wanted), only(&wanted, &held));
            format!("node {index} has {extra:?} and lacks {missing:?}")
        })?;
        let outbox = node.disk.rows(OUTBOX);
        Broken::Unretired
            .unless(outbox.is_empty(), || format!("node {index}: {}", outbox[0].escape_ascii()))
    }
}
