//! `sealkv_backend::conformance`

use std::{fmt::Debug, path::Path};

use sealkv_backend::{
    Backend, Result,
    conformance::{
        Subject, calls_after_close_are_refused, concurrent_readers_see_whole_batches,
        empty_keys_and_values_are_entries, flush_and_compact_keep_data,
        half_read_cursors_hold_still_under_writes, random_operations_match_an_ordered_map,
        reopens_at_once_after_close, reopens_at_once_after_drop,
        reopens_at_once_while_a_snapshot_is_alive, scans_cross_long_runs_of_0xff,
        scans_stop_at_their_bounds, second_open_never_shares_the_data, size_grows_with_data,
        snapshots_hold_still_under_writes, snapshots_outlast_megabytes_of_overwrites,
        unknown_and_emptied_columns_read_as_empty,
    },
};

fn constants_and_functions() {
    let _: fn(&Subject) -> Result<()> = calls_after_close_are_refused;
    let _: fn(&Subject) -> Result<()> = concurrent_readers_see_whole_batches;
    let _: fn(&Subject) -> Result<()> = empty_keys_and_values_are_entries;
    let _: fn(&Subject) -> Result<()> = flush_and_compact_keep_data;
    let _: fn(&Subject) -> Result<()> = half_read_cursors_hold_still_under_writes;
    let _: fn(&Subject) -> Result<()> = random_operations_match_an_ordered_map;
    let _: fn(&Subject) -> Result<()> = reopens_at_once_after_close;
    let _: fn(&Subject) -> Result<()> = reopens_at_once_after_drop;
    let _: fn(&Subject) -> Result<()> = reopens_at_once_while_a_snapshot_is_alive;
    let _: fn(&Subject) -> Result<()> = scans_cross_long_runs_of_0xff;
    let _: fn(&Subject) -> Result<()> = scans_stop_at_their_bounds;
    let _: fn(&Subject) -> Result<()> = second_open_never_shares_the_data;
    let _: fn(&Subject) -> Result<()> = size_grows_with_data;
    let _: fn(&Subject) -> Result<()> = snapshots_hold_still_under_writes;
    let _: fn(&Subject) -> Result<()> = snapshots_outlast_megabytes_of_overwrites;
    let _: fn(&Subject) -> Result<()> = unknown_and_emptied_columns_read_as_empty;
}

fn subject() {
    implements!(Subject: Debug);
    fn new<B: Backend + 'static>(opener: impl Fn(&Path) -> Result<B> + 'static) -> Result<Subject> {
        Subject::new(opener)
    }
}
