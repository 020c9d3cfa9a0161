//! A data directory with something in every column, and raw access to its rows.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use sealkv::{
    Draft, Key, Options, Outcome, Record, Store,
    backend::{Backend, Batch, Durability},
    host::ManualClock,
    store::{BackendKind, Checked, Cursor, DataDir, Repair, Update},
};
use sealkv_testkit::{
    alice::key,
    backends,
    clock::{HOUR, manual_clock},
    signers::ALICE,
    store::small_options,
};
use tempfile::TempDir;

/// Each value by its column and key.
pub type Dump = BTreeMap<(String, Vec<u8>), Vec<u8>>;
/// A column, a key and what is wrong there.
pub type Fault = (String, Vec<u8>, String);

pub struct Site {
    pub options: Options,
    pub clock: Arc<ManualClock>,
    directory: TempDir,
}

impl Site {
    /// A directory that is not made yet. The smallest budget makes little data go in steps.
    pub fn empty() -> Self {
        let clock = manual_clock();
        let mut options = small_options(&clock);
        options.threads = 2.try_into().unwrap();
        Self { options, clock, directory: TempDir::new().unwrap() }
    }

    /// Active, overwritten, lapsed and deleted records, a whole blob and a waiting one, and
    /// columns that are not the store's.
    pub fn filled(kind: BackendKind) -> Self {
        println!("on {kind}");
        let site = Self::empty();
        let store = site.on(kind).open(site.path()).unwrap();
        let write = |draft: Draft| store.write(&ALICE, &draft).unwrap();
        for name in ["a", "b", "c", "a"] {
            write(Draft::new(&key(name), format!("the value of {name}")));
        }
        write(Draft::new(&key("brief"), "x").ttl(HOUR));
        write(Draft::new(&key("lasting"), "x").ttl(100 * HOUR));
        site.clock.advance(2 * HOUR);
        store.delete(&ALICE, &key("c")).unwrap();
        store.delete(&ALICE, &key("never")).unwrap();
        for part in blob(&store, "whole") {
            store.put(part).unwrap();
        }
        assert_eq!(store.put(blob(&store, "waiting").remove(0)).unwrap(), Outcome::Pending);

        let mut others = Batch::new();
        others.put("ledger.blocks", [0, 255], vec![7; 200_000]);
        others.put("private.events", [], []);
        store.backend().commit(others, Durability::Synced).unwrap();
        store.close().unwrap();
        site
    }

    pub fn path(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    pub fn on(&self, kind: BackendKind) -> Options {
        let mut options = self.options.clone();
        options.backend = Some(kind);
        options
    }

    pub fn open(&self) -> Store {
        self.options.clone().open(self.path()).unwrap()
    }

    pub fn dump(&self) -> Dump {
        dump(&self.path())
    }

    /// Sets a row behind the store's back, or with `None` removes it.
    pub fn set(&self, column: &str, key: impl AsRef<[u8]>, value: Option<&[u8]>) {
        set(&self.path(), column, key.as_ref(), value);
    }

    pub fn row(&self, column: &str, key: impl AsRef<[u8]>) -> Vec<u8> {
        self.dump().remove(&(column.into(), key.as_ref().into())).unwrap()
    }

    pub fn check(&self, repair: Repair) -> (Checked, Vec<Fault>) {
        let mut faults = Vec::new();
        let checked = self.options.clone().check(
            self.path(),
            repair,
            |damage| faults.push((damage.column.into(), damage.key.into(), damage.fault.into())),
            |_| Ok(()),
        );
        (checked.unwrap(), faults)
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.check(Repair::Nothing).1, []);
    }

    /// The names in the directory.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path()).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// A manifest and three chunks.
pub fn blob(store: &Store, name: &str) -> Vec<Record> {
    let draft = Draft::new(&Key::blob(ALICE.account_id(), name).unwrap(), vec![9; 30_000]);
    draft.sign_blob(&ALICE, 1, store.now().time, &store.policy().blobs).unwrap()
}

/// Imports revision `seq` of so many records.
pub fn load(store: &Store, count: usize, value_bytes: usize, seq: u64) {
    let line = |index| {
        let draft = Draft::new(&key(&format!("bulk/{index}")), vec![seq as u8; value_bytes]);
        serde_json::to_string(&draft.sign(&ALICE, seq, store.now().time).unwrap()).unwrap() + "\n"
    };
    let lines: String = (0..count).map(line).collect();
    store.import(lines.as_bytes(), |rejected| panic!("{rejected:?}")).unwrap();
}

/// Whether a watch that resumes from `cursor` is told that it has missed changes.
pub fn has_gap(store: &Store, cursor: Cursor) -> bool {
    matches!(store.watch(None, Some(cursor)).unwrap().try_next().unwrap(), Some(Update::Gap { .. }))
}

/// A progress callback that stops the work at its call after `calls`.
pub fn stop_after(mut calls: usize) -> impl FnMut(u64) -> sealkv::Result<()> {
    move |_| {
        calls = calls.checked_sub(1).ok_or(io::Error::other("stopped"))?;
        Ok(())
    }
}

pub fn set(directory: &Path, column: &str, key: &[u8], value: Option<&[u8]>) {
    let mut batch = Batch::new();
    match value {
        Some(value) => batch.put(column, key, value),
        None => batch.delete(column, key),
    }
    raw(directory).commit(batch, Durability::Synced).unwrap();
}

pub fn dump(directory: &Path) -> Dump {
    let rows = backends::rows(&*raw(directory));
    rows.into_iter().map(|(column, key, value)| ((column, key), value)).collect()
}

pub fn raw(directory: &Path) -> Arc<dyn Backend> {
    let kind = DataDir::inspect(directory, None, None).unwrap().backend();
    backends::open_in(directory, kind)
}
