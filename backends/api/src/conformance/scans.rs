//! The edges of ranges, keys, values and columns.

use super::{model::Model, subject::Subject};
use crate::{Batch, Durability::Deferred, KeyRange, Result};

const EDGE_KEYS: [&[u8]; 14] = [
    &[],
    &[0],
    &[0, 0],
    &[1],
    &[1, 0],
    &[1, 0xfe],
    &[1, 0xff],
    &[1, 0xff, 0xff],
    &[2],
    &[0x80],
    &[0xfe, 0xff],
    &[0xff],
    &[0xff, 0],
    &[0xff, 0xff],
];

/// Prefixes and every pair of bounds, empty ranges included, give just their own column's keys.
pub fn scans_stop_at_their_bounds(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    let mut model = Model::default();
    let mut batch = Batch::new();
    for column in ["l", "m", "m.", "n"] {
        for key in EDGE_KEYS {
            batch.put(column, key, [column.as_bytes(), key].concat());
        }
    }
    model.commit(&*backend, batch, Deferred)?;

    let snapshot = backend.snapshot()?;
    let absent: [&[u8]; 3] = [&[1, 1], &[0xfe], &[0xff, 0xff, 0xff]];
    let bounds = [&EDGE_KEYS[..], &absent].concat();
    for low in &bounds {
        model.check_scan(&*snapshot, "m", &KeyRange::prefix(low))?;
        model.check_scan(&*snapshot, "m", &KeyRange::all().after(low))?;
        for high in &bounds {
            model.check_scan(&*snapshot, "m", &KeyRange::all().from(low).before(high))?;
            model.check_scan(&*snapshot, "m", &KeyRange::all().after(low).through(high))?;
        }
    }
    Ok(())
}

/// Scans work where many pages of keys share a run of 0xFF, as inverted counters do.
///
/// This catches a backend that takes a few 0xFF bytes for "the greatest key with this prefix".
pub fn scans_cross_long_runs_of_0xff(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    let mut model = Model::default();
    let mut batch = Batch::new();
    for group in 0..30 {
        for counter in 0..40_u64 {
            batch.put("data", [&[group][..], &(!counter).to_be_bytes()].concat(), [group]);
        }
    }
    model.commit(&*backend, batch, Deferred)?;
    let snapshot = backend.snapshot()?;
    model.check_all(&*snapshot)?;
    for group in 0..30 {
        model.check_scan(&*snapshot, "data", &KeyRange::prefix(&[group]))?;
    }
    Ok(())
}

/// The empty key is a key, and an empty value is not a delete.
pub fn empty_keys_and_values_are_entries(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    let mut model = Model::default();
    let mut batch = Batch::new();
    batch.put("empty_key", "", "value");
    batch.put("empty_value", "key", "");
    batch.put("both", "", "");
    model.commit(&*backend, batch, Deferred)?;
    let before = backend.snapshot()?;
    let old_model = model.clone();
    old_model.check_all(&*before)?;

    let mut batch = Batch::new();
    batch.put("empty_key", "", "");
    batch.put("empty_value", "key", "value");
    batch.delete("both", "");
    model.commit(&*backend, batch, Deferred)?;
    old_model.check_all(&*before)?;
    model.check_all(&*backend.snapshot()?)
}

/// A column with no entries is not listed, and reading it is no error.
pub fn unknown_and_emptied_columns_read_as_empty(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    let mut model = Model::default();
    model.check_all(&*backend.snapshot()?)?;

    let mut batch = Batch::new();
    batch.put("emptied", "key", "value");
    batch.put(&"n".repeat(64), "key", "the longest name");
    model.commit(&*backend, batch, Deferred)?;
    let mut batch = Batch::new();
    batch.delete("emptied", "key");
    batch.delete("only_deleted", "key");
    model.commit(&*backend, batch, Deferred)?;

    let snapshot = backend.snapshot()?;
    for column in ["emptied", "only_deleted", "n", "unknown"] {
        model.check_get(&*snapshot, column, b"key")?;
        model.check_scan(&*snapshot, column, &KeyRange::all())?;
    }
    model.check_all(&*snapshot)
}
