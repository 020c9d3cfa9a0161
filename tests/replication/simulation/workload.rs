//! Random writes to a few keys, so that they collide.

use std::time::Duration;

use fastrand::Rng;
use sealkv::{
    Draft, Key, Signer,
    record::{BlobLimits, Filter, Height},
};
use sealkv_testkit::clock::START;

use super::{
    node::{BLOCK_TIME, DELETE_WINDOW, SERVICE, writer},
    world::World,
};

pub const CHUNK_BYTES: usize = 64;
/// How much later each revision ends. One that ended earlier than the one before could bring
/// that back, which the rules allow.
const EXTENSION: Duration = BLOCK_TIME;

pub struct Workload {
    subjects: Vec<Subject>,
    /// Filters of every type that match some of the subjects.
    pub filters: Vec<Filter>,
}

struct Subject {
    key: Key,
    authors: Vec<Signer>,
    deleter: Signer,
    life: Life,
}

/// When a revision 0 would end, from the start of the run.
#[derive(Clone, Copy)]
enum Life {
    Endless,
    Timed(Duration),
    Blocks(Duration),
}

impl Workload {
    pub fn new(rng: &mut Rng) -> Self {
        let (ann, bob) = (writer(0), writer(1));
        let (a, b) = (ann.account_id(), bob.account_id());
        let mut subjects = Vec::new();
        let mut add = |key: Result<Key, _>, authors: &[&Signer], deleter: &Signer| {
            let key: Key = key.unwrap();
            let end = Duration::from_secs(if rng.bool() { rng.u64(10..120) } else { 20_000 });
            let needs_ttl = ["/mail", "/tmp"].iter().any(|space| key.as_str().starts_with(space));
            let life = match rng.u8(..5) {
                _ if needs_ttl => Life::Timed(end),
                0 => Life::Timed(end),
                1 => Life::Blocks(end),
                _ => Life::Endless,
            };
            let authors = authors.iter().map(|&author| author.clone()).collect();
            subjects.push(Subject { key, authors, deleter: deleter.clone(), life });
        };
        for n in 0..3 {
            add(Key::personal(a, &format!("notes/{n}")), &[&ann], &ann);
            add(Key::personal(b, &format!("notes/{n}")), &[&bob], &bob);
            add(Key::blob(a, &format!("photo{n}")), &[&ann], &ann);
        }
        for n in 0..2 {
            add(Key::message(a, b, &format!("m{n}")), &[&bob], &ann);
            add(Key::new(format!("/svc/{SERVICE}/room{n}")), &[&ann], &ann);
            add(Key::new(format!("/tmp/board{n}")), &[&ann, &bob], &bob);
        }
        let filters = [
            format!("key:/personal/{b}/notes/0"),
            format!("prefix:/personal/{a}"),
            format!("prefix:/blob/{a}"),
            format!("prefix:/blob/{a}/photo0"),
            "key:/tmp/board0".into(),
            format!("mailbox:{a}"),
            format!("service:{SERVICE}"),
        ];
        Self { subjects, filters: filters.iter().map(|filter| filter.parse().unwrap()).collect() }
    }

    /// Writes or deletes one key at each of `nodes`, all with the same seq.
    pub fn write(&self, world: &mut World, nodes: &[usize]) {
        let subject = &self.subjects[world.rng.usize(..self.subjects.len())];
        let next = world.nodes[nodes[0]].store().view().unwrap().next_seq(&subject.key).unwrap();
        // Nodes forget a floor at different times, so nothing is promised of a write below one
        // that is about to go.
        let writes = world.ledger.writes_of(subject.key.as_str()).iter();
        let old =
            writes.filter(|it| it.record.is_delete() && it.at + DELETE_WINDOW / 2 < world.now);
        let seq = old.map(|write| write.record.seq() + 1).fold(next, u64::max);
        for &node in nodes {
            if world.is_up(node) {
                subject.write(world, node, seq);
            }
        }
    }
}

impl Subject {
    fn write(&self, world: &mut World, node: usize, seq: u64) {
        let (now, rng) = (world.nodes[node].store().now().time, &mut world.rng);
        if rng.u8(..5) == 0 {
            let command = Draft::delete(&self.key).sign(&self.deleter, seq, now).unwrap();
            world.put(node, vec![command]);
            return;
        }
        let is_blob = self.key.as_str().starts_with("/blob/");
        let longest = if rng.u8(..20) == 0 && !is_blob { 12_000 } else { 3 * CHUNK_BYTES };
        // Few letters, so that generations of a blob share chunks.
        let draft = Draft::new(&self.key, vec![rng.u8(b'a'..=b'c'); rng.usize(1..=longest)]);
        let extension = EXTENSION * seq as u32;
        let draft = match self.life {
            Life::Endless => draft,
            Life::Timed(end) if START + end + extension <= now => return,
            Life::Timed(end) => draft.ttl((START + end + extension).since(now)),
            Life::Blocks(end) => {
                draft.expiry_height(Height((end + extension).as_secs() / BLOCK_TIME.as_secs()))
            }
        };
        let author = &self.authors[rng.usize(..self.authors.len())];
        let records = match is_blob {
            true => draft.sign_blob(author, seq, now, &small_chunks()).unwrap(),
            false => vec![draft.sign(author, seq, now).unwrap()],
        };
        world.put(node, records);
    }
}

pub fn small_chunks() -> BlobLimits {
    let mut limits = BlobLimits::default();
    limits.chunk_bytes = CHUNK_BYTES;
    limits
}
