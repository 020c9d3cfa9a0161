//! Keeping each collection's summary in step with its records.

use crate::{
    Result,
    db::Rows,
    record::{Hash, Moment, Record},
    store::schema::{
        counters::Tally,
        paths::{Extremes, PathRow},
    },
};

/// Accounts for a key whose active record goes from `old` to `new`, in change number `change`.
pub fn update(
    rows: &mut Rows,
    old: Option<&Record>,
    new: Option<&Record>,
    change: u64,
    now: Moment,
) -> Result<()> {
    let Some(path) = old.or(new).and_then(collection_of) else { return Ok(()) };
    let mut row = match PathRow::get(rows, path)? {
        Some(stored) => PathRow { generation: stored.generation + 1, ..stored },
        // The change's number is above any generation that the collection had before it emptied.
        None => PathRow { generation: change, ..PathRow::default() },
    };
    row.updated = now;
    replace(&mut row, old, new);
    row.put(rows, path);
    Ok(())
}

pub fn collection_of(record: &Record) -> Option<&str> {
    record.shape().ok()?.collection()
}

/// Takes `old` out of a summary, and puts `new` in.
pub fn replace(row: &mut PathRow, old: Option<&Record>, new: Option<&Record>) {
    if let Some(record) = new {
        row.tally = row.tally.plus(Tally::of(record));
        toggle_in_root(row, record);
    }
    if let Some(record) = old {
        row.tally = row.tally.minus(Tally::of(record));
        toggle_in_root(row, record);
    }

    let old = old.map(extremes_of).unwrap_or_default();
    let new = new.map(extremes_of).unwrap_or_default();
    row.extremes = join_extremes(row.extremes, new);
    let was_set_by_old = |extreme: fn(Extremes) -> u64| {
        extreme(old) == extreme(row.extremes)
            && extreme(old) != extreme(new)
            && extreme(old) != extreme(Extremes::default())
    };
    row.needs_rescan |= was_set_by_old(|it| it.max_seq)
        || was_set_by_old(|it| it.min_height)
        || was_set_by_old(|it| it.min_time);
}

/// The summary of the records of two summaries together.
pub fn join(mut sum: PathRow, more: &PathRow) -> PathRow {
    sum.tally = sum.tally.plus(more.tally);
    xor(&mut sum.root, &more.root);
    sum.extremes = join_extremes(sum.extremes, more.extremes);
    sum
}

pub fn extremes_of(record: &Record) -> Extremes {
    Extremes {
        max_seq: record.seq(),
        min_height: record.expiry_height().map_or(u64::MAX, |height| height.0),
        // The protocol shows the last millisecond of life, which is one before the expiry time.
        min_time: record.ttl().map_or(u64::MAX, |ttl| (record.issue_time() + ttl).0),
    }
}

pub fn join_extremes(first: Extremes, second: Extremes) -> Extremes {
    Extremes {
        max_seq: first.max_seq.max(second.max_seq),
        min_height: first.min_height.min(second.min_height),
        min_time: first.min_time.min(second.min_time),
    }
}

/// The root is an XOR, so the same step adds a record and takes it out.
fn toggle_in_root(row: &mut PathRow, record: &Record) {
    let leaf = Hash::double([record.key_bytes(), record.hash().as_bytes()].concat());
    xor(&mut row.root, leaf.as_bytes());
}

fn xor(sum: &mut [u8; 32], more: &[u8; 32]) {
    for (sum, byte) in sum.iter_mut().zip(more) {
        *sum ^= byte;
    }
}
