//! What the fuzz targets share.

pub mod disk;
mod input;
pub mod private;
pub mod protocol;

use std::{
    fs,
    sync::{Arc, LazyLock},
};

use sealkv::{
    Draft, Key, Options, Record, Signer, Store,
    backend::{Backend, Batch, Direction, Durability, KeyRange},
    host::ManualClock,
    record::Timestamp,
    store::Repair,
};
use sealkv_memory::Memory;
use serde_json::Value;

pub use input::Input;

/// When every store begins. No record of the vectors is issued later.
pub const START: Timestamp = Timestamp(1_800_000_000_000);
pub const ADMIN_TOKEN: &str = "the-admin-token-of-the-target";

pub static ALICE: LazyLock<Signer> = LazyLock::new(|| Signer::from_secret(&[1; 32]).unwrap());
pub static BOB: LazyLock<Signer> = LazyLock::new(|| Signer::from_secret(&[2; 32]).unwrap());

/// A column, a key and a value.
pub type Row = (String, Vec<u8>, Vec<u8>);

/// The text of a file in `tests/vectors`.
pub fn vector_text(file: &str) -> String {
    fs::read_to_string(format!("{}/../tests/vectors/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn vectors(file: &str) -> Value {
    serde_json::from_str(&vector_text(file)).unwrap()
}

/// The items of a list or the members of an object, which must have some.
#[track_caller]
pub fn cases(list: &Value) -> Vec<&Value> {
    let members = list.as_object().into_iter().flat_map(|members| members.values());
    let cases = Vec::from_iter(members.chain(list.as_array().into_iter().flatten()));
    assert!(!cases.is_empty(), "no cases in {list}");
    cases
}

#[track_caller]
pub fn from_hex(text: &Value) -> Vec<u8> {
    hex::decode(text.as_str().unwrap()).unwrap()
}

pub fn clock() -> Arc<ManualClock> {
    Arc::new(ManualClock::new(START))
}

pub fn options(clock: &Arc<ManualClock>) -> Options {
    let mut options = Options::default();
    options.memory_bytes = 16 << 20;
    options.threads = 1.try_into().unwrap();
    options.host.clock = clock.clone();
    options.host.chain = Some(clock.clone());
    options
}

/// A store in memory, whose watch cursors are the same in every run.
pub fn store_of(records: impl IntoIterator<Item = Record>) -> Store {
    let epoch = ("dkvs.meta".into(), b"epoch".into(), b"7".into());
    let store = options(&clock()).open_backend(backend_of(&[epoch])).unwrap();
    for record in records {
        store.put(record).unwrap();
    }
    store
}

pub fn backend_of(rows: &[Row]) -> Arc<Memory> {
    let (backend, mut batch) = (Memory::new(), Batch::new());
    rows.iter().for_each(|(column, key, value)| batch.put(column, key.clone(), value.clone()));
    backend.commit(batch, Durability::Synced).unwrap();
    Arc::new(backend)
}

pub fn rows_of(backend: &dyn Backend) -> Vec<Row> {
    let (snapshot, mut rows) = (backend.snapshot().unwrap(), Vec::new());
    for column in snapshot.columns().unwrap() {
        let mut cursor = snapshot.scan(&column, &KeyRange::all(), Direction::Forward).unwrap();
        while let Some((key, value)) = cursor.next().unwrap() {
            rows.push((column.clone(), key.into(), value.into()));
        }
    }
    rows
}

pub fn active(store: &Store) -> Vec<Record> {
    store.view().unwrap().records(None).map(Result::unwrap).collect()
}

/// Checks every signature in the store, and every index against a recount.
pub fn assert_sound(store: &Store) {
    store.check(Repair::Nothing, |damage| panic!("{damage:?}"), |_| Ok(())).unwrap();
}

/// Revision `seq` of one of Alice's keys, which lie in four folders.
pub fn numbered(number: u8, seq: u64, is_delete: bool) -> Record {
    let key = Key::personal(ALICE.account_id(), &format!("{}/{}", number % 4, number / 4)).unwrap();
    let draft = if is_delete { Draft::delete(&key) } else { Draft::new(&key, [number]) };
    draft.sign(&ALICE, seq, START).unwrap()
}

/// From here on, a line at the level `error` fails the run. A node logs those for faults of its
/// own, which nobody outside should be able to cause.
pub fn forbid_logged_errors() {
    struct Strict;

    impl log::Log for Strict {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, line: &log::Record<'_>) {
            panic!("an error was logged: {}", line.args());
        }

        fn flush(&self) {}
    }

    log::set_logger(&Strict).unwrap();
    log::set_max_level(log::LevelFilter::Error);
}
