//! Tests that every [`Backend`](crate::Backend) must pass. Needs the feature `conformance`.
//!
//! One line in a test file gives a `#[test]` per check. Its argument opens the backend in a
//! directory. Each check gets a fresh one, and may open it several times.
//!
//! ```
//! # use sealkv_memory::Memory;
//! # struct MyBackend;
//! # impl MyBackend {
//! #     fn open(_: std::path::PathBuf) -> sealkv_backend::Result<Memory> { Ok(Memory::new()) }
//! # }
//! sealkv_backend::conformance_tests!(|dir| MyBackend::open(dir.join("data")));
//! ```
//!
//! A check is also a plain function. It panics at a wrong answer and returns the backend's errors.
//!
//! ```
//! use sealkv_backend::conformance::{self, Subject};
//!
//! let subject = Subject::new(|_dir| Ok(sealkv_memory::Memory::new()))?;
//! conformance::scans_stop_at_their_bounds(&subject)?;
//! # Ok::<(), sealkv_backend::Error>(())
//! ```
//!
//! The checks are seeded, so a failure repeats. They do not crash the process or cut the power.

mod isolation;
mod lifecycle;
mod model;
mod random;
mod scans;
mod subject;

pub use {isolation::*, lifecycle::*, random::*, scans::*, subject::Subject};

/// Defines a `#[test]` for each check in [`conformance`](crate::conformance).
///
/// The argument is a `Fn(&Path) -> Result<impl Backend>`.
#[macro_export]
macro_rules! conformance_tests {
    (@each $opener:expr; $($check:ident)*) => {$(
        #[test]
        fn $check() -> $crate::Result<()> {
            $crate::conformance::$check(&$crate::conformance::Subject::new($opener)?)
        }
    )*};
    ($opener:expr $(,)?) => {
        $crate::conformance_tests! { @each $opener;
            random_operations_match_an_ordered_map
            concurrent_readers_see_whole_batches
            snapshots_hold_still_under_writes
            half_read_cursors_hold_still_under_writes
            snapshots_outlast_megabytes_of_overwrites
            scans_stop_at_their_bounds
            scans_cross_long_runs_of_0xff
            empty_keys_and_values_are_entries
            unknown_and_emptied_columns_read_as_empty
            reopens_at_once_after_close
            reopens_at_once_while_a_snapshot_is_alive
            reopens_at_once_after_drop
            second_open_never_shares_the_data
            calls_after_close_are_refused
            flush_and_compact_keep_data
            size_grows_with_data
        }
    };
}
