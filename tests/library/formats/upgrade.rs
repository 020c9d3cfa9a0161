//! The step from format 1 to format 2.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use sealkv::{
    Options, Record, Store,
    backend::{Backend, Batch, Durability},
    host::ManualClock,
    record::Timestamp,
    store::{BackendKind, Repair},
    sync::Role,
};
use sealkv_testkit::{backends, clock::DAY, faulty::Faulty, store::active};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    BACKENDS,
    cast::{HOUR, START, options},
    copy, expected,
};

type Rows = Vec<(String, Vec<u8>, Vec<u8>)>;

fn fixture(kind: BackendKind) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/1/{kind}"))
}

fn expected_records(kind: BackendKind) -> Vec<Record> {
    serde_json::from_value(expected(&fixture(kind))["records"]["active"].take()).unwrap()
}

/// The rows as format 1 left them.
fn old_rows(kind: BackendKind) -> Rows {
    let directory = copy(&fixture(kind).join("data"));
    let backend = backends::open_in(directory.path(), kind);
    let rows = backends::rows(&*backend);
    backend.close().unwrap();
    rows
}

fn in_memory(rows: &Rows) -> Arc<dyn Backend> {
    let (backend, mut batch) = (Arc::new(sealkv_memory::Memory::new()), Batch::new());
    for (column, key, value) in rows {
        batch.put(column, &key[..], &value[..]);
    }
    backend.commit(batch, Durability::Synced).unwrap();
    backend
}

/// A store made from the fixture's directory, and one made from its backup.
fn upgraded(kind: BackendKind, options: &Options) -> [(Store, TempDir); 2] {
    let restored = TempDir::new().unwrap();
    let backup = fs::File::open(fixture(kind).join("backup")).unwrap();
    options.clone().restore(restored.path(), backup).unwrap();
    [copy(&fixture(kind).join("data")), restored]
        .map(|directory| (options.clone().open(directory.path()).unwrap(), directory))
}

fn format_in(json: &[u8]) -> Value {
    serde_json::from_slice::<Value>(json).unwrap()["format"].take()
}

#[test]
fn a_directory_and_a_backup_become_format_2_and_their_outbox_stays_unconfirmed() {
    for kind in BACKENDS {
        let outbox_of =
            |rows: &Rows| Rows::from_iter(rows.iter().filter(|it| it.0 == "dkvs.outbox").cloned());
        let outbox = outbox_of(&old_rows(kind));
        assert!(!outbox.is_empty());
        for (store, directory) in upgraded(kind, &options()) {
            let label = store.backend().snapshot().unwrap().get("dkvs.meta", b"label").unwrap();
            assert_eq!(format_in(&label.unwrap()), 2);
            assert_eq!(format_in(&fs::read(directory.path().join("sealkv.json")).unwrap()), 2);
            assert_eq!(outbox_of(&backends::rows(&*store.backend())), outbox);

            let (status, records) = (store.sync_status().unwrap(), active(&store));
            assert_eq!(records, expected_records(kind));
            assert!(records.iter().all(|record| !store.is_confirmed(record).unwrap()));
            // The blob's one chunk does not count, and the two deletes do.
            assert_eq!(status.unconfirmed, records.len() as u64 - 1 + 2);
            assert!(status.has_trust && status.stale);
            assert_eq!(store.remembered_role().unwrap(), Some(Role::Ordinary));
        }
    }
}

#[test]
fn a_wrong_clock_at_the_upgrade_destroys_nothing() {
    for (kind, wrong) in BACKENDS.into_iter().flat_map(|kind| {
        [START + 3650 * DAY, Timestamp(5000), START - 365 * DAY].map(|time| (kind, time))
    }) {
        let (mut options, clock) = (options(), Arc::new(ManualClock::new(wrong)));
        options.host.clock = clock.clone();
        let stores = upgraded(kind, &options);
        for (store, _) in &stores {
            assert_eq!(store.maintain().unwrap(), 0);
            store.close().unwrap();
        }
        clock.set_time(START + HOUR);
        for (_, directory) in &stores {
            let store = options.clone().open(directory.path()).unwrap();
            assert_eq!(active(&store), expected_records(kind), "{wrong:?}");
            let count = |column| {
                backends::rows(&*store.backend()).iter().filter(|it| it.0 == column).count()
            };
            assert_eq!(["dkvs.deletes", "dkvs.pending"].map(count), [2, 1]);
            store.check(Repair::Nothing, |damage| panic!("{damage:?}"), |_| Ok(())).unwrap();
        }
    }
}

#[test]
fn a_failure_at_any_call_leaves_the_old_rows_or_the_new_and_the_next_open_goes_on() {
    let old = old_rows(BackendKind::Redb);
    let rows_after_open = |backend: Arc<dyn Backend>| {
        let _store = options().open_backend(backend.clone()).unwrap();
        backends::rows(&*backend)
    };
    let new = rows_after_open(in_memory(&old));
    assert!(new != old);
    let mut outcomes = [0, 0];
    for call in 1.. {
        let backend = Faulty::new(in_memory(&old));
        backend.takes_deferred.store(true, SeqCst);
        backend.countdown.store(call, SeqCst);
        let opened = options().open_backend(backend.clone());
        if backend.countdown.load(SeqCst) > 0 {
            opened.unwrap();
            break;
        }
        let left = backend.dump();
        assert!(left == old || left == new, "call {call}");
        outcomes[usize::from(left == new)] += 1;
        assert!(rows_after_open(in_memory(&left)) == new, "call {call}");
    }
    assert!(outcomes[0] > 0 && outcomes[1] > 0, "{outcomes:?}");
}

/// The database is upgraded first, and the marker file after it.
#[test]
fn a_crash_before_the_marker_is_rewritten_is_mended_by_the_next_open() {
    for kind in BACKENDS {
        let directory = copy(&fixture(kind).join("data"));
        let marker = directory.path().join("sealkv.json");
        let old_marker = fs::read(&marker).unwrap();
        options().open(directory.path()).unwrap().close().unwrap();
        fs::write(&marker, old_marker).unwrap();
        assert_eq!(active(&options().open(directory.path()).unwrap()), expected_records(kind));
        assert_eq!(format_in(&fs::read(&marker).unwrap()), 2);
    }
}

#[test]
fn a_check_before_the_upgrade_does_not_miss_the_counts_of_senders() {
    for kind in BACKENDS {
        assert!(expected_records(kind).iter().any(|record| record.key().contains("/msg/")));
        let directory = copy(&fixture(kind).join("data"));
        let on_damage = |damage: sealkv::store::Damage<'_>| panic!("{damage:?}");
        options().check(directory.path(), Repair::Nothing, on_damage, |_| Ok(())).unwrap();
    }
}
