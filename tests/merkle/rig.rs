use std::sync::Arc;

use sealkv::{
    Draft, Key, Options, Record, Signer, Store,
    backend::Backend,
    host::ManualClock,
    record::{Hash, Timestamp},
};

pub const START: Timestamp = Timestamp(1_800_000_000_000);

pub fn signer(name: &str) -> Signer {
    Signer::from_secret(Hash::of(name).as_bytes()).unwrap()
}

pub fn key(path: &str) -> Key {
    static ACCOUNT: std::sync::LazyLock<sealkv::record::AccountId> =
        std::sync::LazyLock::new(|| signer("writer").account_id());
    Key::personal(*ACCOUNT, path).unwrap()
}

pub fn sign(draft: &Draft, seq: u64) -> Record {
    static WRITER: std::sync::LazyLock<Signer> = std::sync::LazyLock::new(|| signer("writer"));
    draft.sign(&WRITER, seq, START).unwrap()
}

pub fn record(path: &str, seq: u64) -> Record {
    sign(&Draft::new(&key(path), path), seq)
}

/// The smallest budget, so that work is cut into many steps.
pub fn open(backend: Arc<dyn Backend>, clock: &Arc<ManualClock>) -> Store {
    let mut options = Options::default();
    options.memory_bytes = 16 << 20;
    options.host.clock = clock.clone();
    options.open_backend(backend).unwrap()
}

pub fn in_memory(records: &[Record]) -> Store {
    let store = open(Arc::new(sealkv_memory::Memory::new()), &Arc::new(ManualClock::new(START)));
    fill(&store, records);
    store
}

pub fn fill(store: &Store, records: &[Record]) {
    store.put_many(records.to_vec()).unwrap().into_iter().for_each(|verdict| _ = verdict.unwrap());
}

pub fn active(store: &Store) -> Vec<Record> {
    store.view().unwrap().records(None).map(Result::unwrap).collect()
}
