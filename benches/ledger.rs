//! The ledger's rates as shares of the bare library's, and the memory of a state root.
//!
//! Both sides have the same settings and data, and take turns in short rounds. Times are the
//! process's CPU time. It needs Linux, for that and for the peak memory.

use std::{env, fs, hint::black_box, path::Path, process::Command, sync::Arc};

use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use rustix::time::{ClockId, clock_gettime};
use sealkv::{
    backend::Backend,
    ledger::{Account, Address, Options, Profile, column::ACCOUNTS},
};

const CACHE_BYTES: usize = 64 << 20;
const ROUNDS: usize = 200;
const PER_ROUND: usize = 1000;
const ROOT_ACCOUNTS: u64 = 1_000_000;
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

fn main() {
    if let Some(directory) = env::var_os("SEALKV_BENCH_ROOT") {
        return state_root(directory.as_ref());
    }
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = |name| directory.path().join(name);

    let bare = redb::Database::builder().set_cache_size(CACHE_BYTES).create(path("bare")).unwrap();
    compare("redb", &bare, Arc::new(sealkv_redb::Redb::open(path("redb"), CACHE_BYTES).unwrap()));
    #[cfg(feature = "rocksdb")]
    {
        use sealkv_rocksdb::{Rocksdb, Tuning, library::DB};
        let bare = DB::open(&Tuning::within(CACHE_BYTES).options(), path("bare-rocksdb")).unwrap();
        compare("rocksdb", &bare, Arc::new(Rocksdb::open(path("rocksdb"), CACHE_BYTES).unwrap()));
    }

    fill(&path("root"));
    // A fresh process, whose peak owes nothing to the work above.
    let mut child = Command::new(env::current_exe().unwrap());
    assert!(child.env("SEALKV_BENCH_ROOT", path("root")).status().unwrap().success());
}

fn compare(name: &str, bare: &dyn Bare, backend: Arc<dyn Backend>) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut addresses = vec![[0; 32]; ROUNDS * PER_ROUND];
    rng.fill(addresses.as_flattened_mut());

    let mut options = Options::from(Profile::PRODUCTION);
    let ledger = options.clone().open(backend.clone()).unwrap();
    race(name, "batched writes", &addresses, &|round| bare.write(round), &|round| {
        let mut batch = ledger.batch();
        round.iter().for_each(|address| batch.put(ACCOUNTS, address, &ACCOUNT));
        batch.commit().unwrap();
    });
    drop(ledger);

    options.account_cache_entries = 0;
    let ledger = options.open(backend).unwrap();
    rng.shuffle(&mut addresses);
    race(name, "uncached reads", &addresses, &|round| bare.read(round), &|round| {
        round.iter().for_each(|address| assert_eq!(ledger.account(address).unwrap(), ACCOUNT));
    });
    race(name, "snapshot reads", &addresses, &|round| bare.read_snapshot(round), &|round| {
        let view = ledger.view().unwrap();
        round.iter().for_each(|address| assert_eq!(view.get(ACCOUNTS, address).unwrap(), ACCOUNT));
    });
}

type Side<'a> = &'a dyn Fn(&[Address]);

fn race(name: &str, task: &str, addresses: &[Address], bare: Side<'_>, ledger: Side<'_>) {
    let mut seconds = [0.0; 2];
    for (number, round) in addresses.chunks(PER_ROUND).enumerate() {
        for side in [number % 2, 1 - number % 2] {
            let start = cpu_seconds();
            [bare, ledger][side](round);
            seconds[side] += cpu_seconds() - start;
        }
    }
    let [bare, ledger] = seconds.map(|seconds| seconds * 1e6 / addresses.len() as f64);
    let share = 100.0 * bare / ledger;
    println!("{name:8}{task}: bare {bare:.2} µs, ledger {ledger:.2} µs, {share:.0}% of the rate");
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

/// With the default memory budget.
fn state_root(directory: &Path) {
    let (_store, ledger) =
        sealkv::Options::default().open_with_ledger(directory, Options::default()).unwrap();
    let start = cpu_seconds();
    black_box(ledger.state_root().unwrap());
    let seconds = cpu_seconds() - start;
    let accounts = ledger.view().unwrap().count(ACCOUNTS.name()).unwrap();
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim();
    println!("redb    state root of {accounts} accounts: {seconds:.2} s, peak memory {peak}");
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
