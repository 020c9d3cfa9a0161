//! The work that faults interrupt, as steps that can be repeated on any backend.

use std::{
    error::Error,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use sealkv::{
    Draft, Key, Options, Record, Store,
    backend::{Backend, Durability},
    host::ManualClock,
    ledger::{self, Block, Executed, Ledger, Profile, Receipt, Transaction, Update},
    node::Roster,
    private::{Directory, Event, Station, client::Author},
    record::BlobLimits,
    store::{Batch, BatchOutcome, Expected},
    sync::{Protocol, Replica, Replication, Role},
};
use sealkv_testkit::{
    alice::{key, record, sign},
    clock::START,
    signers::{ALICE, signer},
    station::{StationRig, set},
    store::in_memory,
};

use crate::judge::{batch_of, dump};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Work = Box<dyn Fn(&Parts) -> Outcome + Send + Sync>;

pub struct Scenario {
    pub name: &'static str,
    pub steps: Vec<Step>,
    profile: Option<Profile>,
}

pub struct Step {
    pub run: Work,
    pub promise: Promise,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Promise {
    /// All or nothing, and on disk when it returns.
    Whole,
    /// The same for each of its records alone.
    EachRecord,
    /// All or nothing, and on disk when a later step is.
    Deferred,
}

/// What a node has open.
pub struct Parts {
    pub store: Store,
    pub ledger: Ledger,
}

pub static SCENARIOS: LazyLock<[Scenario; 6]> =
    LazyLock::new(|| [records(), blobs(), mirrors(), blocks(), deferred_blocks(), private()]);

impl Scenario {
    fn new(name: &'static str, steps: impl Into<Vec<Step>>) -> Self {
        Self { name, steps: steps.into(), profile: None }
    }

    pub fn open(&self, backend: Arc<dyn Backend>) -> Outcome<Parts> {
        let mut settings = ledger::Options::default();
        settings.profile = self.profile;
        let store = options().open_backend(backend.clone())?;
        Ok(Parts { store, ledger: settings.open(backend)? })
    }
}

/// The smallest budget, so that little data goes in several steps, and a clock that stands still.
pub fn options() -> Options {
    let mut options = Options::default();
    options.memory_bytes = 16 << 20;
    options.threads = 1.try_into().unwrap();
    options.host.clock = Arc::new(ManualClock::new(START));
    options
}

fn step(run: impl Fn(&Parts) -> Outcome + Send + Sync + 'static) -> Step {
    Step { run: Box::new(run), promise: Promise::Whole }
}

fn put(records: impl Into<Vec<Record>>) -> Step {
    let records = records.into();
    step(move |parts| {
        let verdicts = parts.store.put_many(records.clone())?;
        Ok(verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))?)
    })
}

/// Large records, of which about eight fill one step of a commit.
pub fn bulk(numbers: impl Iterator<Item = u8>, seq: u64) -> Vec<Record> {
    let draft = |n| Draft::new(&key(&format!("bulk/{n:03}")), vec![n ^ seq as u8; 12_000]);
    numbers.map(|number| sign(&draft(number), seq)).collect()
}

pub fn blob_key() -> Key {
    Key::blob(ALICE.account_id(), "photo").unwrap()
}

/// A manifest and its chunks.
pub fn blob(seq: u64, bytes: usize) -> Vec<Record> {
    let draft = Draft::new(&blob_key(), vec![seq as u8; bytes]);
    draft.sign_blob(&ALICE, seq, START, &BlobLimits::default()).unwrap()
}

fn records() -> Scenario {
    let delete = |path, seq| sign(&Draft::delete(&key(path)), seq);
    let batch = [record("a", 3), delete("c", 2), record("d", 1)];
    let batch = batch.into_iter().fold(Batch::new(), |batch, it| batch.with(it, Expected::Any));
    let steps = [
        put([record("a", 1)]),
        put([record("b", 1), record("c", 1)]),
        put([record("a", 2)]),
        put([delete("b", 2)]),
        step(move |parts| {
            assert_eq!(parts.store.put_batch(batch.clone())?, BatchOutcome::Stored);
            Ok(())
        }),
        Step { promise: Promise::EachRecord, ..put(bulk(0..20, 1)) },
        put([record("b", 3)]),
    ];
    Scenario::new("records", steps)
}

/// Generations that come part by part, that shrink and grow, and a delete.
fn blobs() -> Scenario {
    let parts = [blob(1, 40_000), blob(2, 20_000)].concat();
    let mut steps = Vec::from_iter(parts.into_iter().map(|part| put([part])));
    // This one is longer than a step, so its parts wait in the backend before it replaces the old.
    steps.push(put(blob(3, 130_000)));
    steps.push(put([sign(&Draft::delete(&blob_key()), 4)]));
    Scenario::new("blobs", steps)
}

/// A first Mirror and a reconciled one, each of which adds, replaces and deletes. The first also
/// displaces own writes.
fn mirrors() -> Scenario {
    let old = [bulk(0..8, 1), blob(1, 20_000)].concat();
    let deletes = |count: u8| {
        let delete = |n| sign(&Draft::delete(&key(&format!("bulk/{n:03}"))), 3);
        Vec::from_iter((0..count).map(delete))
    };
    let first = [deletes(4), bulk(4..20, 2), blob(2, 30_000)].concat();
    let second = [deletes(6), bulk(6..10, 2), bulk(10..28, 3), blob(2, 30_000)].concat();
    let mirror = |records: Vec<Record>, reconciles| {
        let source = in_memory(&records);
        step(move |parts| mirror(&source, &parts.store, reconciles))
    };
    let fill = Step { promise: Promise::EachRecord, ..put(old) };
    Scenario::new("mirrors", [fill, mirror(first, false), mirror(second, true)])
}

/// Joins two real peers in memory until the receiver's session ends.
fn mirror(source: &Store, receiver: &Store, reconciles: bool) -> Outcome {
    let mut settings = Replication::default();
    settings.reconciles = reconciles;
    let theirs = Replica::new(source.clone(), signer("source"), settings.clone(), [1; 32])?;
    (settings.role, settings.trusted) = (Role::Ordinary, vec![signer("source").public_key()]);
    let ours = Replica::new(receiver.clone(), signer("receiver"), settings, [2; 32])?;
    for space in ["personal", "blob"] {
        ours.subscribe(format!("prefix:/{space}/{}", ALICE.account_id()).parse()?)?;
    }

    let (mut now, address) = (Instant::now(), "127.0.0.1:1".parse()?);
    let [theirs, ours] = [theirs, ours].map(Roster::new);
    let mut peers = [theirs.connect(address, false, now)?, ours.connect(address, true, now)?];
    for _ in 0..20_000 {
        now += Duration::from_millis(1);
        for (from, store) in [source, receiver].into_iter().enumerate() {
            peers[from].poll(now);
            let mut rest = None;
            while let Some(task) = rest.or_else(|| peers[from].poll_task()) {
                rest = task.run(store);
            }
            while let count @ 1.. = peers[from].output().len().min(peers[1 - from].wants_bytes()) {
                let bytes = peers[from].output()[..count].to_vec();
                peers[from].handle_sent(count);
                peers[1 - from].handle_bytes(&bytes);
            }
        }
        let status = ours.peers().pop().ok_or("the connection was closed")?;
        match status.last_error {
            Some(error) => return Err(error.into()),
            None if status.syncs > 0 => return Ok(()),
            None => {}
        }
    }
    Err("the session does not end".into())
}

pub fn commit_block(ledger: &Ledger, height: u64) -> Outcome {
    let transaction = Transaction {
        from: Default::default(),
        to: Default::default(),
        amount: 1,
        nonce: height,
        fee: None,
        data: None,
        pubkey: vec![],
        sig: [0; 64],
        pre_verified: false,
    };
    let executed = Executed { hash: transaction.hash()?, transaction, receipt: Receipt::default() };
    let pay = |update: &mut Update<'_>| (0..100).try_for_each(|n| update.credit(&[n; 32], 1));
    Ok(ledger.commit_block(&Block::at(height), &[executed], pay)?)
}

fn block(height: u64) -> Step {
    step(move |parts| commit_block(&parts.ledger, height))
}

fn blocks() -> Scenario {
    Scenario::new("blocks", [1, 2, 3, 4].map(block))
}

/// Under a profile, blocks become durable with a flush or with the next record.
fn deferred_blocks() -> Scenario {
    let mut profile = Profile::PRODUCTION;
    profile.sync_interval = Duration::MAX;
    let deferred = |height| Step { promise: Promise::Deferred, ..block(height) };
    let flush = step(|parts| Ok(parts.ledger.flush()?));
    let steps = [deferred(1), deferred(2), flush, deferred(3), deferred(4), put([record("a", 1)])];
    Scenario { profile: Some(profile), ..Scenario::new("deferred blocks", steps) }
}

/// Values, a draft and its consumption, a push route, and a revoked device.
fn private() -> Scenario {
    let rig = StationRig::new();
    let person = rig.person("a");
    let (agent, route) = (rig.agent(&person), rig.route(&person, 0));
    let facts = dump(&*rig.backend);
    let proposal = rig.propose(&agent, &person, "d");
    let consumption = person.consumption(&rig.intents(&person)[0]);

    let open = {
        let clock = rig.clock.clone();
        move |parts: &Parts| -> Outcome<Directory> {
            Ok(Directory::open(parts.store.backend(), clock.clone())?.ok_or("no directory")?)
        }
    };
    let send = |author: &Author, event: Event| {
        let (open, caller) = (open.clone(), author.caller());
        step(move |parts| {
            let station = Station::new(parts.store.backend(), Arc::new(open(parts)?));
            Ok(station.handle(&caller, &event.operation(), &event.request_body()).map(drop)?)
        })
    };
    let author = &person.author;
    let mut steps = vec![
        step(move |parts| {
            Ok(parts.store.backend().commit(batch_of(&facts), Durability::Synced)?)
        }),
        send(author, rig.sign(author, set("app.k", 0, 1))),
        send(author, rig.sign(author, set("app.k", 1, 2))),
        send(&agent, proposal),
        send(author, rig.sign(author, consumption)),
        send(author, rig.sign(author, route)),
    ];
    let (account, device) = (author.account_id.clone(), person.device.clone());
    steps.push(step(move |parts| Ok(open(parts)?.revoke_device(account.clone(), device.clone())?)));
    Scenario::new("private events", steps)
}
