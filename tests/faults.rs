//! Power cuts, failing calls, kills, full disks and damaged files.
//!
//! Each test is brief by default, and a campaign with a count from the environment.
//! `docs/guarantees.md` has the commands.

#[path = "faults/damage.rs"]
mod damage;
#[path = "faults/failing_calls.rs"]
mod failing_calls;
#[path = "faults/full_disk.rs"]
mod full_disk;
#[path = "faults/judge.rs"]
mod judge;
#[path = "faults/kills.rs"]
mod kills;
#[path = "faults/load.rs"]
mod load;
#[path = "faults/power_cuts.rs"]
mod power_cuts;
#[path = "faults/scenarios.rs"]
mod scenarios;
#[path = "faults/small_files.rs"]
mod small_files;
#[path = "faults/storage.rs"]
mod storage;
mod support;

// Parts of other test programs, which use the rest of them.
#[allow(dead_code)]
#[path = "simulation/disk.rs"]
mod disk;
#[path = "private/faults.rs"]
mod faults;
#[allow(dead_code)]
#[path = "private/support.rs"]
mod private;
#[allow(dead_code)]
#[path = "merkle/rig.rs"]
mod rig;

/// The number in the environment variable `name`.
fn count(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |count| count.parse().expect("a whole number"))
}

/// A module of tests, one for each disk backend, that call `$run` with its kind.
macro_rules! on_each_backend {
    ($name:ident, $run:ident) => {
        mod $name {
            use sealkv::store::BackendKind;

            #[test]
            fn redb() {
                super::$run(BackendKind::Redb);
            }

            #[test]
            fn sled() {
                super::$run(BackendKind::Sled);
            }

            #[cfg(feature = "rocksdb")]
            #[test]
            fn rocksdb() {
                super::$run(BackendKind::Rocksdb);
            }
        }
    };
}
use on_each_backend;
