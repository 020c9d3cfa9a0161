//! A store with a host that the test controls.

use std::{fmt::Debug, ops::Deref, sync::Arc};

use sealkv::{
    Draft, Error, Key, Network, Options, Outcome, Prefix, Record, Result, Signer, Store,
    Unavailable,
    backend::Backend,
    host::{ContractState, Identity, ManualClock},
    record::{Cause, FeeProof},
    store::{Autopay, BackendKind, FeePolicy, Imported},
};
use tempfile::TempDir;

use crate::{
    backends::{self, BACKENDS},
    clock::manual_clock,
    records::json_lines,
    services::Services,
    signers::ALICE,
};

const CONTRACT: &str = "pool";

/// A store with its backend, clock and host services. It dereferences to the store.
pub struct StoreRig {
    pub store: Store,
    pub backend: Arc<dyn Backend>,
    pub clock: Arc<ManualClock>,
    pub services: Arc<Services>,
    pub options: Options,
    pub kind: BackendKind,
    directory: TempDir,
}

/// An empty store on each backend.
pub fn rigs() -> impl Iterator<Item = StoreRig> {
    rigs_with(|_| ())
}

/// An empty store on each backend, with options as changed by `configure`.
pub fn rigs_with(configure: impl Fn(&mut Options)) -> impl Iterator<Item = StoreRig> {
    BACKENDS.iter().map(move |&kind| StoreRig::new(kind, &configure))
}

impl StoreRig {
    /// An empty store with [`small_options`], as changed by `configure`.
    pub fn new(kind: BackendKind, configure: impl Fn(&mut Options)) -> Self {
        println!("on {kind}");
        let clock = manual_clock();
        let services = Arc::new(Services::default());
        let mut options = small_options(&clock);
        options.threads = 2.try_into().unwrap();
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
        self.import(json_lines(records).as_bytes(), |rejected| panic!("{rejected:?}")).unwrap()
    }

    /// The value under `key`, as text.
    pub fn value(&self, key: &Key) -> Option<String> {
        self.get(key).unwrap().map(|record| String::from_utf8_lossy(record.value()).into())
    }

    pub fn active(&self) -> Vec<Record> {
        active(self)
    }

    /// The store's exported snapshot.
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

impl Deref for StoreRig {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

/// Options with the smallest memory budget, so that little data makes long work go in steps.
pub fn small_options(clock: &Arc<ManualClock>) -> Options {
    let mut options = Options::default();
    options.memory_bytes = 16 << 20;
    options.host.clock = clock.clone();
    options
}

/// A store with [`small_options`] on `backend`.
pub fn open_small(backend: Arc<dyn Backend>, clock: &Arc<ManualClock>) -> Store {
    small_options(clock).open_backend(backend).unwrap()
}

/// A store in memory that holds `records`. Its clock stands still.
pub fn in_memory(records: &[Record]) -> Store {
    let store = open_small(Arc::new(sealkv_memory::Memory::new()), &manual_clock());
    fill(&store, records);
    store
}

/// Puts `records`, none of which may be refused.
pub fn fill(store: &Store, records: &[Record]) {
    for verdict in store.put_many(records.to_vec()).unwrap() {
        verdict.unwrap();
    }
}

/// All active records, in key order.
pub fn active(store: &Store) -> Vec<Record> {
    store.view().unwrap().records(None).map(Result::unwrap).collect()
}

fn open_backend(kind: BackendKind, directory: &TempDir) -> Arc<dyn Backend> {
    backends::open(kind, directory.path().join("data"), 2 << 20)
}

/// Makes the store charge fees, from the contract that [`StoreRig::fund`] pays into.
pub fn autopay(options: &mut Options) {
    options.policy.fees = Some(FeePolicy::Autopay(Autopay::new(CONTRACT, 1.into())));
}

/// Adds the fee proof that a store under [`autopay`] asks for.
pub fn paid(draft: Draft) -> Draft {
    draft.fee_proof(&FeeProof::Autopay { pool_contract: CONTRACT.into() })
}

/// Parses a key in which `@` stands for Alice's account.
pub fn key(text: &str) -> Key {
    Key::new(text.replace('@', &ALICE.account_id().to_string())).unwrap()
}

/// Parses a prefix in which `@` stands for Alice's account.
pub fn prefix(text: &str) -> Prefix {
    Prefix::new(&text.replace('@', &ALICE.account_id().to_string())).unwrap()
}

/// A draft for the key that [`key`] makes of `text`.
pub fn draft(text: &str, value: impl Into<Vec<u8>>) -> Draft {
    Draft::new(&key(text), value)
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

/// Checks that the call was refused for good, with this cause.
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
