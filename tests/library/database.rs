//! What records, the ledger and private events share when they share a database.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use sealkv::{
    Draft, Health, Options, Record, Store,
    backend::{self, Backend, Batch, KeyRange},
    host::{Clock, SystemClock},
    ledger::{Block, Ledger},
    private::{AccountId, Directory, Fact, Host, RealmId, Station},
    record::{Height, Timestamp},
};
use sealkv_testkit::{
    clock::{START, manual_clock},
    hooked::{Hooked, Stop},
    records::{key, record, records},
    signers::ALICE,
    store::{fill, small_options},
    wait::eventually,
};

/// All three kinds of state on one backend.
struct Parts {
    store: Store,
    ledger: Ledger,
    directory: Arc<Directory>,
    station: Station,
}

/// A write of one kind of state. Writes with different numbers do not collide.
type Write = fn(&Parts, u8) -> bool;

const WRITES: [(&str, Write); 4] = [
    ("a record", |parts, n| parts.store.put(record(&ALICE, &n.to_string(), "v")).is_ok()),
    ("a batch", |parts, n| {
        let record = record(&ALICE, &format!("batch{n}"), "v");
        let batch = sealkv::store::Batch::new().with(record, None.into());
        parts.store.put_batch(batch).is_ok()
    }),
    ("the ledger", |parts, n| parts.ledger.credit(&[n; 32], 1).is_ok()),
    ("private events", |parts, n| {
        let control_realm_id = RealmId::generate().unwrap();
        let fact = Fact::Account { account_id: parts.account(n), control_realm_id };
        parts.directory.record(fact).is_ok()
    }),
];

impl Parts {
    /// Gives each part the bare backend, as a program may that opened the backend itself.
    fn open(backend: Arc<dyn Backend>) -> Self {
        let mut options = Options::default();
        options.memory_bytes = 16 << 20;
        Self::beside(options.open_backend(backend.clone()).unwrap(), backend)
    }

    fn beside(store: Store, backend: Arc<dyn Backend>) -> Self {
        let id = "ak:did_core:web:station.example".parse().unwrap();
        let directory = Directory::create(backend.clone(), Arc::new(SystemClock), id).unwrap();
        let directory = Arc::new(directory);
        let station = Station::new(backend.clone(), directory.clone());
        Self { store, ledger: Ledger::open(backend).unwrap(), directory, station }
    }

    fn account(&self, number: u8) -> AccountId {
        let principal_id = format!("ak:did_core:web:user{number}.example").parse().unwrap();
        AccountId { principal_id, station_id: self.directory.station_id().clone() }
    }

    fn healths(&self) -> [Health; 3] {
        [self.store.health(), self.ledger.health(), self.station.health()]
    }
}

fn writes_records(batch: &Batch) -> bool {
    batch.range("dkvs.records", &KeyRange::all()).next().is_some()
}

#[test]
fn a_backup_during_an_install_has_every_acknowledged_write_and_nothing_of_the_install() {
    let source = Parts::open(Arc::new(Hooked::default())).store;
    fill(&source, &records(&ALICE, "staged", 300, 1000));
    let mut snapshot = Vec::new();
    source.view().unwrap().export_snapshot(&mut snapshot).unwrap();

    let backend = Arc::new(Hooked::default());
    let parts = Parts::open(backend.clone());
    parts.store.put(record(&ALICE, "before", "v")).unwrap();
    // The installer stops at the snapshot that follows its first step.
    let (has_stepped, stop) = (Arc::new(AtomicBool::new(false)), Arc::new(Stop::default()));
    let stepped = has_stepped.clone();
    backend.before_commit(move |batch| {
        stepped.fetch_or(writes_records(batch), SeqCst);
        Ok(())
    });
    let installer_stop = stop.clone();
    backend.before_snapshot(move || {
        if has_stepped.load(SeqCst) {
            installer_stop.reach();
        }
    });

    let mut backup = Vec::new();
    thread::scope(|scope| {
        let install = scope.spawn(|| parts.store.import_snapshot(&snapshot[..]));
        stop.wait_until_reached();
        assert!(WRITES[2..].iter().all(|(_, write)| write(&parts, 7)));
        parts.store.backup(&mut backup).unwrap();
        stop.release();
        assert_eq!(install.join().unwrap().unwrap(), 300);
    });

    let directory = tempfile::tempdir().unwrap();
    Options::default().restore(directory.path(), &backup[..]).unwrap();
    let store = Store::open(directory.path()).unwrap();
    let restored = Parts::beside(store.clone(), store.backend());
    assert_eq!(restored.ledger.account(&[7; 32]).unwrap().balance, 1);
    assert!(restored.directory.control_realm(&restored.account(7)).unwrap().is_some());
    assert_eq!(store.view().unwrap().total_usage().unwrap().active_records, 1);
}

#[test]
fn a_panic_in_a_commit_gives_every_waiting_writer_an_error() {
    for (first_kind, first_write) in WRITES {
        let backend = Arc::new(Hooked::default());
        let parts = &Parts::open(backend.clone());
        let stop = Arc::new(Stop::default());
        let commit_stop = stop.clone();
        backend.before_commit(move |_| {
            commit_stop.reach();
            panic!("planted panic");
        });
        let started = &AtomicUsize::new(0);
        thread::scope(|scope| {
            let mut writers = vec![scope.spawn(|| first_write(parts, 0))];
            stop.wait_until_reached();
            for (number, (_, write)) in (1..=12).zip(WRITES.iter().cycle()) {
                writers.push(scope.spawn(move || {
                    started.fetch_add(1, SeqCst);
                    write(parts, number)
                }));
            }
            eventually("all writers have started", || started.load(SeqCst) == 12);
            stop.release();
            for writer in writers {
                assert!(!writer.join().unwrap(), "a write succeeded after {first_kind} panicked");
            }
        });
        assert!(parts.healths().iter().all(Health::restart_would_help));
    }
}

#[test]
fn a_panic_in_the_hosts_clock_during_a_commit_is_an_error_too() {
    #[derive(Debug, Default)]
    struct BrokenClock(AtomicBool);
    impl Clock for BrokenClock {
        fn now(&self) -> Timestamp {
            assert!(!self.0.load(SeqCst), "planted panic");
            START
        }
    }
    let clock = Arc::new(BrokenClock::default());
    let mut options = Options::default();
    options.host.clock = clock.clone();
    let store = options.open_backend(Arc::new(Hooked::default())).unwrap();
    clock.0.store(true, SeqCst);
    assert!(matches!(store.prune(), Err(sealkv::Error::Storage(_))));
    assert!(store.health().restart_would_help());
}

#[test]
fn a_failed_commit_of_one_kind_stops_the_writes_of_all_until_the_database_is_opened_again() {
    for (failed_kind, failed_write) in WRITES {
        let backend = Arc::new(Hooked::default());
        let parts = Parts::open(backend.clone());
        assert!(WRITES.iter().all(|(_, write)| write(&parts, 1)));
        assert!(parts.healths().iter().all(Health::is_working));

        backend.before_commit(|_| Err(io::Error::other("planted fault").into()));
        assert!(!failed_write(&parts, 2));
        backend.before_commit(|_| Ok(()));
        for (kind, write) in WRITES {
            assert!(!write(&parts, 3), "{kind} was written after {failed_kind} failed");
        }
        assert!(parts.healths().iter().all(|health| health.to_string().contains("planted fault")));
        assert!(parts.store.get(&key(&ALICE, "1")).unwrap().is_some());
        assert_eq!(parts.ledger.account(&[1; 32]).unwrap().balance, 1);
        assert!(parts.directory.control_realm(&parts.account(1)).unwrap().is_some());

        drop(parts);
        let parts = Parts::open(backend);
        assert!(WRITES.iter().all(|(_, write)| write(&parts, 3)));
    }
}

#[test]
fn a_restart_is_advised_only_where_it_would_help() {
    let full = io::Error::from(io::ErrorKind::StorageFull).into();
    let damaged = backend::Error::Corrupt("planted".into());
    for (cause, helps) in
        [(io::Error::other("planted").into(), true), (full, false), (damaged, false)]
    {
        let backend = Arc::new(Hooked::default());
        let parts = Parts::open(backend.clone());
        assert!(!parts.store.health().restart_would_help());
        backend.before_commit(move |_| Err(backend::Error::clone(&cause)));
        parts.ledger.credit(&[1; 32], 1).unwrap_err();
        let health = parts.store.health();
        assert_eq!((health.is_working(), health.restart_would_help()), (false, helps), "{health}");
    }
    let parts = Parts::open(Arc::new(Hooked::default()));
    parts.ledger.close().unwrap();
    assert!(parts.healths().iter().all(|health| matches!(health, Health::Closed)));
}

#[test]
fn writes_of_different_kinds_share_a_commit() {
    // Whether the writers meet is up to the scheduler, so there are several tries.
    let have_shared = (0..20).any(|round| {
        let backend = Arc::new(Hooked::default());
        let parts = &Parts::open(backend.clone());
        let (stop, is_shared) = (Arc::new(Stop::default()), Arc::new(AtomicBool::new(false)));
        let (commit_stop, shared) = (stop.clone(), is_shared.clone());
        backend.before_commit(move |batch| {
            commit_stop.reach();
            let writes_accounts = batch.range("ledger.accounts", &KeyRange::all()).next().is_some();
            shared.fetch_or(writes_accounts && writes_records(batch), SeqCst);
            Ok(())
        });
        let [(_, put), _, (_, credit), (_, enrol)] = WRITES;
        thread::scope(|scope| {
            scope.spawn(|| assert!(enrol(parts, 1)));
            stop.wait_until_reached();
            scope.spawn(|| assert!(put(parts, 1)));
            scope.spawn(|| assert!(credit(parts, 1)));
            thread::sleep(std::time::Duration::from_millis(50 << round.min(5)));
            stop.release();
        });
        is_shared.load(SeqCst)
    });
    assert!(have_shared);
}

/// A store with a ledger, and `count` free records that expire at the block that is due to prune.
fn chain_with_expiring_records(
    options: Options,
    count: usize,
) -> (Store, Ledger, Vec<Record>, tempfile::TempDir) {
    let directory = tempfile::tempdir().unwrap();
    let (store, ledger) = options.open_with_ledger(directory.path(), Default::default()).unwrap();
    let sign = |number: usize| {
        let draft = Draft::new(&key(&ALICE, &number.to_string()), "v").expiry_height(Height(144));
        draft.sign(&ALICE, 1, START).unwrap()
    };
    let records = Vec::from_iter((0..count).map(sign));
    fill(&store, &records);
    (store, ledger, records, directory)
}

fn commit_block(ledger: &Ledger, height: u64) {
    ledger.commit_block(&Block::at(height), &[], |update| update.credit(&[1; 32], 1)).unwrap();
}

fn count_retained(store: &Store, records: &[Record]) -> usize {
    let view = store.view().unwrap();
    let retained = |record: &&Record| {
        view.get_retained(&sealkv::Key::new(record.key()).unwrap()).unwrap().is_some()
    };
    records.iter().filter(retained).count()
}

#[test]
fn a_block_is_committed_while_the_stores_writer_is_busy() {
    /// A transaction reads the clock once it has the writer's turn.
    #[derive(Debug, Default)]
    struct StoppingClock(Stop);
    impl Clock for StoppingClock {
        fn now(&self) -> Timestamp {
            if thread::current().name() == Some("long work") {
                self.0.reach();
            }
            START
        }
    }
    let clock = Arc::new(StoppingClock::default());
    let mut options = Options::default();
    options.host.clock = clock.clone();
    let (store, ledger, records, _directory) = chain_with_expiring_records(options, 3);

    thread::scope(|scope| {
        let builder = thread::Builder::new().name("long work".into());
        let long_work =
            builder.spawn_scoped(scope, || store.names_transferred(&["alice"])).unwrap();
        clock.0.wait_until_reached();
        commit_block(&ledger, 144);
        assert!(!long_work.is_finished());
        assert_eq!(store.view().unwrap().records(None).count(), 0);
        clock.0.release();
    });
    // The upkeep that the block left goes with the next write.
    assert_eq!(count_retained(&store, &records), 3);
    store.write(&ALICE, &Draft::new(&key(&ALICE, "later"), "v")).unwrap();
    assert_eq!(count_retained(&store, &records), 0);
}

#[test]
fn a_block_does_a_slice_of_a_mass_expiry_and_later_blocks_do_the_rest() {
    let (store, ledger, records, _directory) =
        chain_with_expiring_records(small_options(&manual_clock()), 1500);
    commit_block(&ledger, 144);
    assert_eq!(store.view().unwrap().records(None).count(), 0);
    assert_eq!(store.view().unwrap().total_usage().unwrap().active_records, 0);
    assert_eq!(count_retained(&store, &records), 1500 - 1024);
    commit_block(&ledger, 145);
    assert_eq!(count_retained(&store, &records), 0);
    let checked = store.check(sealkv::store::Repair::Nothing, |_| (), |_| Ok(())).unwrap();
    assert!(checked.damage.is_empty(), "{checked:?}");
}
