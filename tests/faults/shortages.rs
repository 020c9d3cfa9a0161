//! A program that embeds the library runs out of space or of file descriptors, and gets them back.
//!
//! Limits on the process stand for both. All its threads share those, so each test has a process
//! to itself.
#![cfg(unix)]

use std::{fs::File, iter, sync::Arc};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sealkv::{
    Error, Health, Options, Store, backend,
    host::SystemClock,
    ledger::{self, Ledger, Profile},
    private::{AccountId, Directory, Fact, Host, RealmId},
    store::{BackendKind, Repair, Update},
};
use sealkv_testkit::{
    process::ran_in_own_process,
    records::{key, record, records},
    signers::ALICE,
    store::{active, fill},
    wait::eventually,
};
use tempfile::TempDir;

/// Lowers a limit of this process until it is dropped.
struct Limit(Resource, Rlimit);

impl Limit {
    fn lower(resource: Resource, to: u64) -> Self {
        // Unless it is handled, this signal ends a process that passes the limit on files.
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()).unwrap();
        let before = getrlimit(resource);
        setrlimit(resource, Rlimit { current: Some(to), ..before }).unwrap();
        Self(resource, before)
    }

    /// No write to any file succeeds.
    fn full_disk() -> Self {
        Self::lower(Resource::Fsize, 0)
    }
}

impl Drop for Limit {
    fn drop(&mut self) {
        setrlimit(self.0, self.1).unwrap();
    }
}

/// Its cache is smaller than the rows of these tests, so that reads reach the files.
fn options() -> Options {
    let mut options = Options::default();
    options.memory_bytes = 16 << 20;
    options
}

#[track_caller]
fn assert_full<T: std::fmt::Debug>(result: sealkv::Result<T>) {
    assert!(matches!(result, Err(Error::Storage(backend::Error::OutOfSpace(_)))), "{result:?}");
}

#[track_caller]
fn assert_sound(store: &Store) {
    store.check(Repair::Nothing, |damage| panic!("{damage:?}"), |_| Ok(())).unwrap();
}

#[test]
fn reads_go_on_and_every_kind_of_write_resumes_on_the_same_handles() {
    let name = "reads_go_on_and_every_kind_of_write_resumes_on_the_same_handles";
    if ran_in_own_process(module_path!(), name) {
        return;
    }
    let path = TempDir::new().unwrap();
    let (store, ledger) = options().open_with_ledger(&path, Default::default()).unwrap();
    let station_id = "ak:did_core:web:station.example".parse().unwrap();
    let directory = Directory::create(store.backend(), Arc::new(SystemClock), station_id).unwrap();
    let account = AccountId {
        principal_id: "ak:did_core:web:user.example".parse().unwrap(),
        station_id: directory.station_id().clone(),
    };
    let control_realm_id = RealmId::generate().unwrap();
    let fact = Fact::Account { account_id: account.clone(), control_realm_id };
    let stored = records(&ALICE, "old", 200, 14_000);
    fill(&store, &stored);
    ledger.credit(&[1; 32], 1).unwrap();
    let mut watch = store.watch(None, None).unwrap();

    let full = Limit::full_disk();
    assert_full(store.put(record(&ALICE, "refused", "v")));
    assert!(active(&store) == stored);
    // Each of these also tries to open the database again, which fails.
    ledger.credit(&[1; 32], 10).unwrap_err();
    directory.record(fact.clone()).unwrap_err();
    assert!(matches!(store.health(), Health::Failed(backend::Error::OutOfSpace(_))));
    assert!(active(&store) == stored);
    assert_eq!(ledger.account(&[1; 32]).unwrap().balance, 1);
    assert!(directory.control_realm(&account).unwrap().is_none());
    let early_view = store.view().unwrap();

    drop(full);
    eventually("the ledger writes again", || ledger.credit(&[1; 32], 100).is_ok());
    directory.record(fact).unwrap();
    store.put(record(&ALICE, "new", "v")).unwrap();
    assert_eq!(ledger.account(&[1; 32]).unwrap().balance, 101);
    assert!(directory.control_realm(&account).unwrap().is_some());
    assert!(store.get(&key(&ALICE, "refused")).unwrap().is_none());
    let Some(Update::Change(change)) = watch.try_next().unwrap() else { panic!("no change") };
    assert_eq!(change.record, store.get(&key(&ALICE, "new")).unwrap());
    let ended = early_view.get(&key(&ALICE, "new")).unwrap_err().to_string();
    assert!(ended.contains("the database was opened again"), "{ended}");
    assert_sound(&store);
}

#[test]
fn a_store_opens_on_a_full_disk_and_stays_closed_once_it_is_closed() {
    let name = "a_store_opens_on_a_full_disk_and_stays_closed_once_it_is_closed";
    if ran_in_own_process(module_path!(), name) {
        return;
    }
    let (path, stored) = (TempDir::new().unwrap(), records(&ALICE, "old", 3, 100));
    fill(&options().open(&path).unwrap(), &stored);

    let full = Limit::full_disk();
    let closed = options().open(&path).unwrap();
    closed.close().unwrap();
    let store = options().open(&path).unwrap();
    assert!(active(&store) == stored);
    assert_full(store.put(record(&ALICE, "new", "v")));

    drop(full);
    eventually("a health check brings writes back", || store.health().is_working());
    store.put(record(&ALICE, "new", "v")).unwrap();
    store.close().unwrap();
    closed.put(record(&ALICE, "late", "v")).unwrap_err();
}

#[test]
fn an_import_that_a_full_disk_cuts_short_ends_up_whole_or_not_at_all() {
    let name = "an_import_that_a_full_disk_cuts_short_ends_up_whole_or_not_at_all";
    if ran_in_own_process(module_path!(), name) {
        return;
    }
    let (source, mut snapshot) = (TempDir::new().unwrap(), Vec::new());
    let (source, all) = (options().open(&source).unwrap(), records(&ALICE, "r", 200, 14_000));
    fill(&source, &all);
    source.view().unwrap().export_snapshot(&mut snapshot).unwrap();

    let (mut undone, mut finished) = (0, 0);
    for mebibytes in [2, 3, 5, 9, 17] {
        let path = TempDir::new().unwrap();
        let store = options().open(&path).unwrap();
        let full = Limit::lower(Resource::Fsize, mebibytes << 20);
        let imported = store.import_snapshot(&snapshot[..]);
        drop(full);
        if imported.is_ok() {
            break;
        }
        assert_full(imported);
        eventually("upkeep brings writes back", || store.maintain().is_ok());
        let found = active(&store);
        assert!(found.is_empty() || found == all, "{} records are there", found.len());
        *(if found.is_empty() { &mut undone } else { &mut finished }) += 1;
        let columns = store.backend().snapshot().unwrap().columns().unwrap();
        assert!(!columns.contains(&"dkvs.staging".into()), "staged rows were left");
        assert_sound(&store);
    }
    assert!(undone > 0 && finished > 0, "{undone} were cut before the install, {finished} in it");
}

/// Going on would let the program build its next block on balances that are gone.
#[test]
fn a_ledger_that_may_have_lost_unsynced_commits_asks_for_a_restart() {
    let name = "a_ledger_that_may_have_lost_unsynced_commits_asks_for_a_restart";
    if ran_in_own_process(module_path!(), name) {
        return;
    }
    for is_synced in [true, false] {
        let path = TempDir::new().unwrap();
        let store = options().open(&path).unwrap();
        let ledger: Ledger =
            ledger::Options::from(Profile::PRODUCTION).open(store.backend()).unwrap();
        ledger.credit(&[1; 32], 1).unwrap();
        if is_synced {
            ledger.flush().unwrap();
        }
        let full = Limit::full_disk();
        assert_full(store.put(record(&ALICE, "refused", "v")));
        drop(full);
        if is_synced {
            eventually("writes are back", || ledger.credit(&[1; 32], 1).is_ok());
            assert_eq!(ledger.account(&[1; 32]).unwrap().balance, 2);
        } else {
            eventually("a restart is advised", || ledger.health().restart_would_help());
            ledger.credit(&[1; 32], 1).unwrap_err();
            ledger.flush().unwrap_err();
        }
    }
}

/// sled opens files in each commit, so it is the first to notice.
#[test]
fn writing_resumes_once_files_can_be_opened_again() {
    if ran_in_own_process(module_path!(), "writing_resumes_once_files_can_be_opened_again") {
        return;
    }
    for kind in [BackendKind::Redb, BackendKind::Sled] {
        let (path, mut options) = (TempDir::new().unwrap(), options());
        options.backend = Some(kind);
        let store = options.open(&path).unwrap();
        store.put(record(&ALICE, "old", "v")).unwrap();

        let _limit = Limit::lower(Resource::Nofile, 64);
        let hoard = Vec::from_iter(iter::from_fn(|| File::open(path.path()).ok()));
        let written = store.put(record(&ALICE, "during", "v"));
        let is_short = matches!(written, Err(Error::Storage(backend::Error::OutOfFiles(_))));
        assert!(if kind == BackendKind::Sled { is_short } else { written.is_ok() }, "{written:?}");
        assert!(!store.health().restart_would_help());
        drop(hoard);

        eventually("writes are back", || store.put(record(&ALICE, "new", "v")).is_ok());
        assert!(store.get(&key(&ALICE, "old")).unwrap().is_some());
        assert_sound(&store);
    }
}
