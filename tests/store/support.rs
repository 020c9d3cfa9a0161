//! A store with a host that the test controls.

use std::{fmt::Debug, ops::Deref, sync::Arc, sync::LazyLock, time::Duration};

use sealkv::{
    Draft, Error, Key, Network, Options, Outcome, Prefix, Record, Result, Signer, Store,
    Unavailable,
    host::{ContractState, Identity, ManualClock},
    record::{Cause, FeeProof, Timestamp},
    store::{Autopay, BackendKind, FeePolicy, Imported},
};
use sealkv_backend::Backend;
use tempfile::TempDir;

use crate::services::Services;

pub const MS: Duration = Duration::from_millis(1);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);
pub const BACKENDS: &[BackendKind] = &[
    BackendKind::Memory,
    BackendKind::Redb,
    BackendKind::Sled,
    #[cfg(feature = "rocksdb")]
    BackendKind::Rocksdb,
];
const START: Timestamp = Timestamp(1_800_000_000_000);
const CONTRACT: &str = "pool";

pub static ALICE: LazyLock<Signer> = LazyLock::new(|| Signer::from_secret(&[1; 32]).unwrap());
pub static BOB: LazyLock<Signer> = LazyLock::new(|| Signer::from_secret(&[2; 32]).unwrap());
pub static CAROL: LazyLock<Signer> = LazyLock::new(|| Signer::from_secret(&[3; 32]).unwrap());

pub struct Rig {
    pub store: Store,
    pub backend: Arc<dyn Backend>,
    pub clock: Arc<ManualClock>,
    pub services: Arc<Services>,
    pub options: Options,
    pub kind: BackendKind,
    directory: TempDir,
}

/// An empty store on each backend.
pub fn rigs() -> impl Iterator<Item = Rig> {
    rigs_with(|_| ())
}

pub fn rigs_with(configure: impl Fn(&mut Options)) -> impl Iterator<Item = Rig> {
    BACKENDS.iter().map(move |&kind| Rig::new(kind, &configure))
}

impl Rig {
    /// The smallest budget, so that little data makes long work go in steps.
    pub fn new(kind: BackendKind, configure: impl Fn(&mut Options)) -> Self {
        println!("on {kind}");
        let (clock, services) = (Arc::new(ManualClock::new(START)), Arc::new(Services::default()));
        let mut options = Options::default();
        options.memory_bytes = 16 << 20;
        options.threads = 2.try_into().unwrap();
        options.host.clock = clock.clone();
        options.host.chain = Some(clock.clone());
        options.host.resolver = Some(services.clone());
        options.host.contracts = Some(services.clone());
        configure(&mut options);
        let directory = TempDir::new().unwrap();
        let backend = open_backend(kind, &directory);
        let store = options.clone().open_backend(backend.clone()).unwrap();
        Self { store, backend, clock, services, options, kind, directory }
    }

    /// Opens a new store on the same data, with `options` as they are now.
    pub fn reopen(&mut self) {
        if self.backend.is_persistent() {
            self.store.close().unwrap();
            self.backend = open_backend(self.kind, &self.directory);
        }
        self.store = self.options.clone().open_backend(self.backend.clone()).unwrap();
    }

    pub fn sign(&self, signer: &Signer, draft: &Draft, seq: u64) -> Record {
        draft.sign(signer, seq, self.now().time).unwrap()
    }

    pub fn sign_blob(&self, signer: &Signer, draft: &Draft, seq: u64) -> Vec<Record> {
        draft.sign_blob(signer, seq, self.now().time, &self.policy().blobs).unwrap()
    }

    /// Puts `draft` as revision `seq`.
    pub fn send(&self, signer: &Signer, draft: &Draft, seq: u64) -> Result<Outcome> {
        self.put(self.sign(signer, draft, seq))
    }

    /// Writes `draft`, which must change the store.
    #[track_caller]
    pub fn keep(&self, signer: &Signer, draft: &Draft) -> Record {
        let written = self.write(signer, draft).unwrap();
        assert_eq!(written.outcome, Outcome::Stored);
        written.record
    }

    /// Imports `records`, none of which may be rejected.
    pub fn load<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Imported {
        self.import(lines(records).as_bytes(), |rejected| panic!("{rejected:?}")).unwrap()
    }

    pub fn value(&self, key: &Key) -> Option<String> {
        self.get(key).unwrap().map(|record| String::from_utf8_lossy(record.value()).into())
    }

    pub fn active(&self) -> Vec<Record> {
        self.view().unwrap().records(None).collect::<Result<_>>().unwrap()
    }

    pub fn snapshot(&self) -> Vec<u8> {
        let mut snapshot = Vec::new();
        self.view().unwrap().export_snapshot(&mut snapshot).unwrap();
        snapshot
    }

    /// Makes `owner` the only one who may sign for the name and the service `name`.
    pub fn give(&self, name: &str, owner: &Signer) {
        let identity = Identity::new(name).owned_by(owner.public_key().address(Network::Local));
        self.services.names.set_name(identity.clone());
        self.services.names.set_service(identity);
    }

    /// Sets how many records each payer's payments cover under [`autopay`].
    pub fn fund(&self, payers: &[(&Signer, u64)]) {
        let state = payers.iter().fold(ContractState::autopay(), |state, (payer, slots)| {
            state.paid_by(payer.public_key().address(Network::Local), (*slots).into(), 1000.into())
        });
        self.services.contracts.set(CONTRACT, state);
    }
}

impl Deref for Rig {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

fn open_backend(kind: BackendKind, directory: &TempDir) -> Arc<dyn Backend> {
    let (path, cache_bytes) = (directory.path().join("data"), 2 << 20);
    match kind {
        BackendKind::Redb => Arc::new(sealkv_redb::Redb::open(path, cache_bytes).unwrap()),
        BackendKind::Sled => Arc::new(sealkv_sled::Sled::open(path, cache_bytes).unwrap()),
        #[cfg(feature = "rocksdb")]
        BackendKind::Rocksdb => Arc::new(sealkv_rocksdb::Rocksdb::open(path, cache_bytes).unwrap()),
        _ => Arc::new(sealkv_memory::Memory::new()),
    }
}

pub fn autopay(options: &mut Options) {
    options.policy.fees = Some(FeePolicy::Autopay(Autopay::new(CONTRACT, 1.into())));
}

pub fn paid(draft: Draft) -> Draft {
    draft.fee_proof(&FeeProof::Autopay { pool_contract: CONTRACT.into() })
}

/// Parses a key in which `@` stands for Alice's account.
pub fn key(text: &str) -> Key {
    Key::new(text.replace('@', &ALICE.account_id().to_string())).unwrap()
}

pub fn prefix(text: &str) -> Prefix {
    Prefix::new(&text.replace('@', &ALICE.account_id().to_string())).unwrap()
}

pub fn draft(text: &str, value: impl Into<Vec<u8>>) -> Draft {
    Draft::new(&key(text), value)
}

pub fn lines<'a>(records: impl IntoIterator<Item = &'a Record>) -> String {
    records.into_iter().map(|record| serde_json::to_string(record).unwrap() + "\n").collect()
}

/// Every order of `items`.
pub fn orders<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    items.iter().fold(vec![Vec::new()], |orders, item| {
        let insert =
            |order: &Vec<T>, at| [&order[..at], &[item.clone()][..], &order[at..]].concat();
        orders.iter().flat_map(|order| (0..=order.len()).map(move |at| insert(order, at))).collect()
    })
}

#[track_caller]
pub fn assert_stored(result: Result<Outcome>) {
    assert_eq!(result.unwrap(), Outcome::Stored);
}

#[track_caller]
pub fn assert_unchanged(result: Result<Outcome>) {
    assert_eq!(result.unwrap(), Outcome::Unchanged);
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, cause: Cause) {
    let error = result.unwrap_err();
    assert_eq!((error.cause(), error.is_retryable()), (Some(cause), false), "{error}");
}

/// Returns why the call should be tried again later.
#[track_caller]
pub fn unavailable<T: Debug>(result: Result<T>) -> Unavailable {
    let error = result.unwrap_err();
    assert!(error.is_retryable(), "{error}");
    let Error::Unavailable(reason) = error else { panic!("{error}") };
    reason
}
