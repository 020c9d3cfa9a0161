//! The ordered map that a backend is compared with.

use std::{collections::BTreeMap, ops::RangeBounds};

use crate::{Backend, Batch, Cursor, Direction, Durability, KeyRange, Result, Snapshot};

pub(super) type Entry = (Vec<u8>, Vec<u8>);

pub(super) const DIRECTIONS: [Direction; 2] = [Direction::Forward, Direction::Backward];

#[derive(Clone, Default)]
pub(super) struct Model {
    /// The columns by name. A column is removed when its last entry is.
    columns: BTreeMap<String, BTreeMap<Vec<u8>, Vec<u8>>>,
}

impl Model {
    /// Applies the batch to both the model and the backend.
    pub(super) fn commit(
        &mut self,
        backend: &dyn Backend,
        batch: Batch,
        durability: Durability,
    ) -> Result<()> {
        for (column, writes) in batch.clone().into_columns() {
            let entries = self.columns.entry(column).or_default();
            for (key, value) in writes {
                match value {
                    Some(value) => entries.insert(key, value),
                    None => entries.remove(&key),
                };
            }
        }
        self.columns.retain(|_, entries| !entries.is_empty());
        backend.commit(batch.clone(), durability)?;
        // `Backend::get` need not go through a snapshot, so it gets a check of its own.
        for (column, writes) in batch.into_columns() {
            for (key, value) in writes.take(4) {
                compare_get(&column, &key, backend.get(&column, &key)?, value.as_ref());
            }
        }
        Ok(())
    }

    pub(super) fn scan(&self, column: &str, range: &KeyRange, direction: Direction) -> Vec<Entry> {
        let mut entries: Vec<Entry> = (self.columns.get(column).into_iter().flatten())
            .filter(|(key, _)| RangeBounds::<[u8]>::contains(&range.bounds(), &key[..]))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        if direction == Direction::Backward {
            entries.reverse();
        }
        entries
    }

    pub(super) fn check_get(
        &self,
        snapshot: &dyn Snapshot,
        column: &str,
        key: &[u8],
    ) -> Result<()> {
        let expected = self.columns.get(column).and_then(|entries| entries.get(key));
        compare_get(column, key, snapshot.get(column, key)?, expected);
        Ok(())
    }

    /// Scans `range` in both directions.
    pub(super) fn check_scan(
        &self,
        snapshot: &dyn Snapshot,
        column: &str,
        range: &KeyRange,
    ) -> Result<()> {
        for direction in DIRECTIONS {
            check_cursor(
                &mut *snapshot.scan(column, range, direction)?,
                &self.scan(column, range, direction),
                &format!("{direction:?} scan of {range:02x?} in {column:?}"),
            )?;
        }
        Ok(())
    }

    /// Checks the list of columns, a scan of each in both directions, and a get of every key.
    pub(super) fn check_all(&self, snapshot: &dyn Snapshot) -> Result<()> {
        assert_eq!(snapshot.columns()?, Vec::from_iter(self.columns.keys().cloned()), "columns");
        for (column, entries) in &self.columns {
            self.check_scan(snapshot, column, &KeyRange::all())?;
            for key in entries.keys() {
                self.check_get(snapshot, column, key)?;
            }
        }
        Ok(())
    }
}

/// Checks that the cursor yields just `expected`, and then stays at its end.
pub(super) fn check_cursor(cursor: &mut dyn Cursor, expected: &[Entry], what: &str) -> Result<()> {
    check_entries(cursor, expected, what)?;
    for _ in 0..3 {
        assert_eq!(cursor.next()?.map(brief_entry), None, "{what}: entry past the end");
    }
    Ok(())
}

/// Checks that the cursor's next entries are `expected`.
pub(super) fn check_entries(cursor: &mut dyn Cursor, expected: &[Entry], what: &str) -> Result<()> {
    for (key, value) in expected {
        let found = cursor.next()?;
        let wanted = (&key[..], &value[..]);
        assert!(
            found == Some(wanted),
            "{what}: found {:?}, expected {:?}",
            found.map(brief_entry),
            brief_entry(wanted)
        );
    }
    Ok(())
}

/// Puts `count` numbered keys, with values that differ by key and by `round`.
pub(super) fn numbered(column: &str, count: u32, round: u8, value_bytes: usize) -> Batch {
    let mut random = fastrand::Rng::with_seed(round.into());
    let mut batch = Batch::new();
    for number in 0..count {
        let mut value = vec![0; value_bytes];
        random.fill(&mut value);
        batch.put(column, number.to_be_bytes(), value);
    }
    batch
}

fn brief_entry((key, value): (&[u8], &[u8])) -> String {
    format!("{key:02x?} = {}", brief(value))
}

/// Describes a value by its length and first bytes, since values are too long to print whole.
fn brief(value: &[u8]) -> String {
    format!("{} bytes from {:02x?}", value.len(), &value[..value.len().min(8)])
}

fn compare_get(column: &str, key: &[u8], found: Option<Vec<u8>>, expected: Option<&Vec<u8>>) {
    let shown = found.as_deref().map(brief);
    let wanted = expected.map(|value| brief(value));
    assert!(
        found.as_ref() == expected,
        "get of {key:02x?} in {column:?}: found {shown:?}, expected {wanted:?}"
    );
}
