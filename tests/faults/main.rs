//! Power cuts, failing calls, kills, full disks and damaged files.
//!
//! Each test is brief by default, and a campaign with a count from the environment.
//! `docs/guarantees.md` has the commands.

mod buffer;
mod damage;
mod failing_calls;
mod full_disk;
mod judge;
mod kills;
mod load;
mod power_cuts;
mod scenarios;
mod shortages;
mod small_files;
mod storage;
mod upgrade;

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
