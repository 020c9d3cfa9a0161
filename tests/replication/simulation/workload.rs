//! Random writes to a few keys, so that they collide.

use std::time::Duration;

use fastrand::Rng;
use sealkv::{
    Draft, Key, Signer,
    record::{BlobLimits, Filter},
};
use sealkv_testkit::clock::{DAY, HOUR};

use super::{
    node::{CHUNK_BYTES, SERVICE, height_at},
    signing::writer,
    world::World,
};

pub struct Workload {
    subjects: Vec<Subject>,
    /// Filters of every type that match some of the subjects.
    pub filters: Vec<Filter>,
}

/// Records of new keys that are written in one call.
#[derive(Clone, Copy)]
pub enum Burst {
    /// They have more bytes than a store gathers for one commit.
    Large,
    /// They have more deadlines than one slice of upkeep acts on.
    Many,
}

struct Subject {
    key: Key,
    authors: Vec<Signer>,
    deleter: Signer,
}

impl Workload {
    pub fn new() -> Self {
        let (ann, bob) = (writer(0), writer(1));
        let (a, b) = (ann.account_id(), bob.account_id());
        let mut subjects = Vec::new();
        let mut add = |key: Result<Key, _>, authors: &[&Signer], deleter: &Signer| {
            let authors = authors.iter().map(|&author| author.clone()).collect();
            subjects.push(Subject { key: key.unwrap(), authors, deleter: deleter.clone() });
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

    /// Writes or deletes one key at each of `nodes`, at the same moment.
    pub fn write(&self, world: &mut World, nodes: &[usize]) {
        let subject = &self.subjects[world.rng.usize(..self.subjects.len())];
        for &node in nodes {
            if world.is_up(node) {
                subject.write(world, node);
            }
        }
    }

    /// The records expire within the shortest absence, so that the rest of the run stays cheap.
    pub fn write_burst(&self, world: &mut World, node: usize, burst: Burst) {
        let (count, bytes) = match burst {
            Burst::Large => (16, 15_000),
            Burst::Many => (270, 1),
        };
        let (author, now) = (writer(0), world.nodes[node].store().now().time);
        let sign = |n: usize| {
            let path = format!("burst{}/{n:03}", world.now.as_micros());
            let key = Key::personal(author.account_id(), &path).unwrap();
            Draft::new(&key, vec![b'a'; bytes]).ttl(10 * HOUR).sign(&author, 1, now).unwrap()
        };
        let records = (0..count).map(sign).collect();
        world.put_burst(node, records);
    }
}

impl Subject {
    fn write(&self, world: &mut World, node: usize) {
        let rng = &mut world.rng;
        if rng.u8(..5) == 0 {
            return world.sign_and_put(node, &self.deleter, &Draft::delete(&self.key), false);
        }
        let is_blob = self.key.as_str().starts_with("/blob/");
        let longest = if rng.u8(..20) == 0 && !is_blob { 12_000 } else { 3 * CHUNK_BYTES };
        // Few letters, so that generations of a blob share chunks.
        let draft = Draft::new(&self.key, vec![rng.u8(b'a'..=b'c'); rng.usize(1..=longest)]);
        let draft = self.with_lifetime(draft, world.now, rng);
        let author = &self.authors[rng.usize(..self.authors.len())];
        world.sign_and_put(node, author, &draft, is_blob);
    }

    /// Each revision has a lifetime of its own, so many end before the one that they replace.
    fn with_lifetime(&self, draft: Draft, now: Duration, rng: &mut Rng) -> Draft {
        let is_under = |space| self.key.as_str().starts_with(space);
        let life = match rng.u8(..3) {
            0 => Duration::from_secs(rng.u64(10..120)),
            1 if !is_under("/tmp") => 20 * DAY,
            _ => 20 * HOUR,
        };
        match rng.u8(..8) {
            _ if is_under("/mail") || is_under("/tmp") => draft.ttl(life),
            0 | 1 => draft.ttl(life),
            2 => draft.expiry_height(height_at(now + life)),
            _ => draft,
        }
    }
}

pub fn small_chunks() -> BlobLimits {
    let mut limits = BlobLimits::default();
    limits.chunk_bytes = CHUNK_BYTES;
    limits
}
