//! Reading several sorted sources as one, in which the newest write to each key wins.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, binary_heap::PeekMut},
    mem,
};

use sealkv_backend::{Cursor, Direction, KeyRange, Result};

use crate::{row::Row, run, table::TableView};

/// Something that yields rows in the order of their full keys.
pub(crate) enum Source<'a> {
    /// A table, and the full keys that are still to be read.
    Table(&'a TableView, KeyRange),
    Run(Box<dyn Cursor + 'a>),
    /// A real column, and its name.
    Column(Box<dyn Cursor + 'a>, String),
}

/// Yields the newest row of each key, deletes included.
pub(crate) struct NewestRows<'a> {
    heads: BinaryHeap<Box<Head<'a>>>,
    direction: Direction,
    sources: usize,
    current: Row,
    /// How many rows have been read, with those that newer ones hid.
    pub rows_read: u64,
}

/// A source with its next row. The greatest head is the one to take next.
struct Head<'a> {
    source: Source<'a>,
    row: Row,
    /// The newest source has age 0.
    age: usize,
    direction: Direction,
}

impl Source<'_> {
    /// It is `false` at the end.
    fn read(&mut self, direction: Direction, row: &mut Row) -> Result<bool> {
        match self {
            Self::Table(table, unread) => table.next(unread, direction, row),
            Self::Run(cursor) => run::read_row(&mut **cursor, row),
            Self::Column(cursor, column) => {
                let Some((key, value)) = cursor.next()? else { return Ok(false) };
                row.set(&[column.as_bytes(), &[0], key], Some(value));
                Ok(true)
            }
        }
    }
}

impl<'a> NewestRows<'a> {
    pub fn new(direction: Direction) -> Self {
        let heads = BinaryHeap::new();
        Self { heads, direction, sources: 0, current: Row::default(), rows_read: 0 }
    }

    /// Adds a source that is older than all so far.
    pub fn add(&mut self, mut source: Source<'a>) -> Result<()> {
        let mut row = Row::default();
        if source.read(self.direction, &mut row)? {
            let head = Head { source, row, age: self.sources, direction: self.direction };
            self.heads.push(Box::new(head));
        }
        self.sources += 1;
        Ok(())
    }

    /// The full key of the next row.
    pub fn next_key(&self) -> Option<&[u8]> {
        self.heads.peek().map(|head| &head.row.key[..])
    }

    /// The row that [`advance`](Self::advance) last moved to.
    pub fn current(&self) -> &Row {
        &self.current
    }

    /// Moves to the next key. It is `false` at the end.
    pub fn advance(&mut self) -> Result<bool> {
        let Some(mut newest) = self.heads.peek_mut() else { return Ok(false) };
        mem::swap(&mut newest.row, &mut self.current);
        refill(newest)?;
        self.rows_read += 1;
        while let Some(older) = self.heads.peek_mut()
            && older.row.key == self.current.key
        {
            refill(older)?;
            self.rows_read += 1;
        }
        Ok(true)
    }
}

fn refill(mut head: PeekMut<'_, Box<Head<'_>>>) -> Result<()> {
    let Head { source, row, direction, .. } = &mut **head;
    if !source.read(*direction, row)? {
        PeekMut::pop(head);
    }
    Ok(())
}

impl Ord for Head<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_key = match self.direction {
            Direction::Forward => other.row.key.cmp(&self.row.key),
            Direction::Backward => self.row.key.cmp(&other.row.key),
        };
        by_key.then(other.age.cmp(&self.age))
    }
}

impl PartialOrd for Head<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head<'_> {}
