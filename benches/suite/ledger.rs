//! The ledger's rates as shares of the bare library's, and the memory of a state root.
//!
//! Both sides have the same settings and data, and take turns in short rounds.

use std::{env, hint::black_box, path::Path, process::Command, sync::Arc, time::Duration};

use cpu_time::ProcessTime;
use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use sealkv::{
    backend::Backend,
    ledger::{Account, Address, Options, Profile, column::ACCOUNTS},
};

use crate::{
    buffer,
    data::DIVISOR,
    process::{run, status_field},
    report::Report,
    scratch::scratch,
};

const CACHE_BYTES: usize = 64 << 20;
/// The budget of which that is the cache's share.
const BUDGET_BYTES: usize = (14 << 20) + 5 * CACHE_BYTES;
const ROUNDS: usize = 200;
const PER_ROUND: usize = 1000;
const ROOT_ACCOUNTS: u64 = 1_000_000 / DIVISOR as u64;
const ACCOUNT: Account = Account { balance: 1, nonce: 1 };
const STORED: [u8; 24] = [1; 24];

/// A library as one would use it directly.
trait Bare {
    /// One commit, not synced.
    fn write(&self, addresses: &[Address]);
    /// Each read sees the latest commit.
    fn read(&self, addresses: &[Address]);
    /// All reads share one snapshot.
    fn read_snapshot(&self, addresses: &[Address]);
}

const TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("accounts");

impl Bare for redb::Database {
    fn write(&self, addresses: &[Address]) {
        let mut transaction = self.begin_write().unwrap();
        transaction.set_durability(redb::Durability::None).unwrap();
        let mut table = transaction.open_table(TABLE).unwrap();
        addresses.iter().for_each(|key| _ = table.insert(&key[..], &STORED[..]).unwrap());
        drop(table);
        transaction.commit().unwrap();
    }

    fn read(&self, addresses: &[Address]) {
        addresses.chunks(1).for_each(|one| self.read_snapshot(one));
    }

    fn read_snapshot(&self, addresses: &[Address]) {
        let table = self.begin_read().unwrap().open_table(TABLE).unwrap();
        for key in addresses {
            black_box(table.get(&key[..]).unwrap().unwrap().value());
        }
    }
}

#[cfg(feature = "rocksdb")]
impl Bare for sealkv_rocksdb::library::DB {
    fn write(&self, addresses: &[Address]) {
        let mut batch = sealkv_rocksdb::library::WriteBatch::default();
        addresses.iter().for_each(|key| batch.put(key, STORED));
        self.write(batch).unwrap();
    }

    fn read(&self, addresses: &[Address]) {
        addresses.iter().for_each(|key| _ = black_box(self.get_pinned(key).unwrap().unwrap()));
    }

    fn read_snapshot(&self, addresses: &[Address]) {
        let snapshot = self.snapshot();
        addresses.iter().for_each(|key| _ = black_box(snapshot.get_pinned(key).unwrap().unwrap()));
    }
}

pub fn against_bare_libraries(report: &mut Report) {
    let directory = scratch();
    let path = |name| directory.path().join(name);

    let bare = redb::Database::builder().set_cache_size(CACHE_BYTES).create(path("bare")).unwrap();
    let backend = sealkv_redb::Redb::open(path("redb"), CACHE_BYTES).unwrap();
    compare(report, "redb", &bare, Arc::new(backend));

    // A data directory has a write buffer too, and a cache that keeps to the budget.
    let bare = redb::Database::builder().set_cache_size(CACHE_BYTES).create(path("again")).unwrap();
    let mut options = sealkv::Options::default();
    options.memory_bytes = BUDGET_BYTES;
    let store = options.clone().open(path("directory")).unwrap();
    let [bare_time, mut own_time] = race_writes(&bare, store.backend());
    let merging = ProcessTime::now();
    store.close().unwrap();
    buffer::merge(&path("directory"));
    own_time += merging.elapsed();
    describe(report, "a data directory, batched writes", [bare_time, own_time]);
    let store = options.open(path("directory")).unwrap();
    compare_reads(report, "a data directory", &bare, store.backend());
    #[cfg(feature = "rocksdb")]
    {
        use sealkv_rocksdb::{Rocksdb, Tuning, library::DB};
        let bare = DB::open(&Tuning::within(CACHE_BYTES).options(), path("bare-rocksdb")).unwrap();
        let backend = Rocksdb::open(path("rocksdb"), CACHE_BYTES).unwrap();
        compare(report, "RocksDB", &bare, Arc::new(backend));
    }

    fill(&path("root"));
    // A fresh process, whose peak owes nothing to the work above.
    let child =
        run(Command::new(env::current_exe().unwrap()).arg("--state-root").arg(path("root")));
    report.seconds("state root of 1,000,000 accounts: CPU", child.cost.cpu);
    let peak_bytes = child.output.trim().parse().unwrap();
    report.mebibytes("state root of 1,000,000 accounts: peak memory", peak_bytes).at_most(64.0);
}

fn compare(report: &mut Report, name: &str, bare: &dyn Bare, backend: Arc<dyn Backend>) {
    describe(report, &format!("{name}, batched writes"), race_writes(bare, backend.clone()));
    compare_reads(report, name, bare, backend);
}

fn addresses() -> Vec<Address> {
    let mut addresses = vec![[0; 32]; ROUNDS * PER_ROUND];
    fastrand::Rng::with_seed(1).fill(addresses.as_flattened_mut());
    addresses
}

fn race_writes(bare: &dyn Bare, backend: Arc<dyn Backend>) -> [Duration; 2] {
    let ledger = Options::from(Profile::PRODUCTION).open(backend).unwrap();
    race(&addresses(), &|round| bare.write(round), &|round| {
        let mut batch = ledger.batch();
        round.iter().for_each(|address| batch.put(ACCOUNTS, address, &ACCOUNT));
        batch.commit().unwrap();
    })
}

fn compare_reads(report: &mut Report, name: &str, bare: &dyn Bare, backend: Arc<dyn Backend>) {
    let mut options = Options::from(Profile::PRODUCTION);
    options.account_cache_entries = 0;
    let ledger = options.open(backend).unwrap();
    let mut addresses = addresses();
    fastrand::Rng::with_seed(2).shuffle(&mut addresses);
    let times = race(&addresses, &|round| bare.read(round), &|round| {
        round.iter().for_each(|address| assert_eq!(ledger.account(address).unwrap(), ACCOUNT));
    });
    describe(report, &format!("{name}, uncached reads"), times);
    let times = race(&addresses, &|round| bare.read_snapshot(round), &|round| {
        let view = ledger.view().unwrap();
        round.iter().for_each(|address| assert_eq!(view.get(ACCOUNTS, address).unwrap(), ACCOUNT));
    });
    describe(report, &format!("{name}, snapshot reads"), times);
}

type Side<'a> = &'a dyn Fn(&[Address]);

/// Returns the CPU time of each side.
fn race(addresses: &[Address], bare: Side<'_>, ledger: Side<'_>) -> [Duration; 2] {
    let mut times = [Duration::ZERO; 2];
    for (number, round) in addresses.chunks(PER_ROUND).enumerate() {
        for side in [number % 2, 1 - number % 2] {
            let start = ProcessTime::now();
            [bare, ledger][side](round);
            times[side] += start.elapsed();
        }
    }
    times
}

fn describe(report: &mut Report, name: &str, [bare, ledger]: [Duration; 2]) {
    report.micros(format!("{name}: CPU per account"), ledger / (ROUNDS * PER_ROUND) as u32);
    report.ratio(format!("{name}: speed against the library"), bare, ledger).at_least(0.85);
}

fn fill(directory: &Path) {
    let options = Profile::DEVELOPMENT.into();
    let (store, ledger) = sealkv::Options::default().open_with_ledger(directory, options).unwrap();
    let mut batch = ledger.batch();
    for number in 0..ROOT_ACCOUNTS {
        let mut address = [0; 32];
        fastrand::Rng::with_seed(number).fill(&mut address);
        batch.put(ACCOUNTS, &address, &ACCOUNT);
    }
    batch.commit().unwrap();
    store.close().unwrap();
}

/// Works out the state root with the default memory budget, and prints the peak memory in bytes.
pub fn state_root(directory: &Path) {
    let (_store, ledger) =
        sealkv::Options::default().open_with_ledger(directory, Options::default()).unwrap();
    black_box(ledger.state_root().unwrap());
    assert_eq!(ledger.view().unwrap().count(ACCOUNTS.name()).unwrap(), ROOT_ACCOUNTS);
    println!("{}", status_field("/proc/self/status", "VmHWM") << 10);
}
