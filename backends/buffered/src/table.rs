//! A table: the latest commits, sorted, in memory.
//!
//! Its *log* holds the rows in the order of their commits, exactly as the journal does. Its *index*
//! lists where they begin, ordered by key and then by age. Nothing is ever overwritten, so a
//! snapshot needs only the length that the log had.

use std::{
    borrow::Cow,
    fs::File,
    io::{BufWriter, Read, Seek, SeekFrom, Write},
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::{Mutex, RwLock};
use sealkv_backend::{Batch, Direction, Error, KeyRange, Result};

use crate::{
    files::Files,
    filter::{Filter, KeyHash, Probe},
    row::{Row, ends, garbled},
};

/// A row begins with the length of its full key, and that of its value or else `DELETED`.
const ROW_HEADER_BYTES: usize = 4 + 4;
const DELETED: u32 = u32::MAX;
const INDEX_ENTRY_BYTES: usize = 4;
/// The filter is sized for rows of this size. With smaller ones it only saves fewer searches.
const USUAL_ROW_BYTES: usize = 128;

pub(crate) struct Table(RwLock<Contents>);

enum Contents {
    InMemory(InMemory),
    /// The table is a run by now, but a slow reader still needs it as it was.
    Spilled(Spilled),
    /// It could not be spilled.
    Lost(Error),
}

struct InMemory {
    salt: u64,
    log: Vec<u8>,
    index: Vec<u32>,
    filter: Filter,
}

/// The log and then the index, in a temporary file.
struct Spilled {
    file: Mutex<File>,
    log_bytes: usize,
    rows: usize,
    /// The size of all of the buffer's files, to which this one's length is added.
    file_bytes: Arc<AtomicU64>,
}

/// A table as it was when its log had `log_bytes`.
#[derive(Clone)]
pub(crate) struct TableView {
    pub table: Arc<Table>,
    pub log_bytes: usize,
}

/// Where the parts of a row are in the log.
struct Place {
    start: usize,
    key_bytes: usize,
    /// `None` for a delete.
    value_bytes: Option<usize>,
}

impl Table {
    /// A table of the rows in `log`, which may grow to `capacity` bytes.
    pub fn new(salt: u64, mut log: Vec<u8>, capacity: usize) -> Result<Self> {
        log.reserve_exact(capacity.saturating_sub(log.len()));
        let filter = Filter::with_room_for(capacity / USUAL_ROW_BYTES);
        let mut contents = InMemory { salt, log, index: Vec::new(), filter };
        contents.index_from(0)?;
        Ok(Self(RwLock::new(Contents::InMemory(contents))))
    }

    /// The memory that `batch` would take in a table.
    pub fn size_of(batch: &Batch) -> usize {
        let size = |(column, key, value): (&str, &[u8], Option<&[u8]>)| {
            let overhead = INDEX_ENTRY_BYTES + ROW_HEADER_BYTES + column.len() + 1;
            overhead + key.len() + value.map_or(0, <[u8]>::len)
        };
        batch.iter().map(size).sum()
    }

    /// The memory that the rows take.
    pub fn size_bytes(&self) -> usize {
        self.in_memory(|it| it.log.len() + it.index.len() * INDEX_ENTRY_BYTES)
    }

    pub fn log_bytes(&self) -> usize {
        self.in_memory(|it| it.log.len())
    }

    /// Lends the log to `call`.
    pub fn with_log<T>(&self, call: impl FnOnce(&[u8]) -> T) -> T {
        self.in_memory(|it| call(&it.log))
    }

    /// Adds a batch that fits. Existing views do not show it.
    pub fn append(&self, batch: &Batch) -> Result<()> {
        let Contents::InMemory(contents) = &mut *self.0.write() else {
            unreachable!("a table is spilled only after its last write");
        };
        let log = &mut contents.log;
        let start = log.len();
        for (column, key, value) in batch.iter() {
            log.extend_from_slice(&((column.len() + 1 + key.len()) as u32).to_le_bytes());
            log.extend_from_slice(&value.map_or(DELETED, |it| it.len() as u32).to_le_bytes());
            for part in [column.as_bytes(), &[0], key, value.unwrap_or_default()] {
                log.extend_from_slice(part);
            }
        }
        contents.index_from(start)
    }

    /// Takes the memory of a table that is no longer current, and returns it as an empty log.
    /// Readers who still have the table go on from a temporary file.
    pub fn release(self: Arc<Self>, files: &dyn Files, file_bytes: &Arc<AtomicU64>) -> Vec<u8> {
        let mut replacement = Contents::Lost(Error::Closed);
        if Arc::strong_count(&self) > 1 {
            let spilled = self.in_memory(|it| it.spill(files.temporary()?, file_bytes));
            replacement = spilled.map_or_else(Contents::Lost, Contents::Spilled);
        }
        match mem::replace(&mut *self.0.write(), replacement) {
            Contents::InMemory(InMemory { mut log, .. }) => {
                log.clear();
                log
            }
            _ => Vec::new(),
        }
    }

    fn in_memory<T>(&self, call: impl FnOnce(&InMemory) -> T) -> T {
        match &*self.0.read() {
            Contents::InMemory(contents) => call(contents),
            _ => unreachable!("the writer lets go of a table as it spills it"),
        }
    }
}

impl TableView {
    /// All that the table holds now.
    pub fn of(table: &Arc<Table>) -> Self {
        Self { table: table.clone(), log_bytes: table.log_bytes() }
    }

    /// The latest write to a key: `None` if there is none, and `Some(None)` for a delete.
    pub fn get(&self, full_key: &[u8], probe: &Probe) -> Result<Option<Option<Vec<u8>>>> {
        if self.log_bytes == 0 {
            return Ok(None);
        }
        let contents = self.table.0.read();
        if matches!(&*contents, Contents::InMemory(it) if !it.filter.may_hold(probe)) {
            return Ok(None);
        }
        let Some(place) = contents.latest(full_key, self.log_bytes)? else { return Ok(None) };
        Ok(Some(contents.value(&place)?.map(Cow::into_owned)))
    }

    /// Reads the latest write to the first key of `unread` in `direction`, and takes that key out
    /// of the range. It is `false` if there is none.
    pub fn next(&self, unread: &mut KeyRange, direction: Direction, row: &mut Row) -> Result<bool> {
        if self.log_bytes == 0 {
            return Ok(false);
        }
        let contents = self.table.0.read();
        while let Some(key) = contents.first_key(unread, direction)? {
            *unread = match direction {
                Direction::Forward => mem::take(unread).after(&key),
                Direction::Backward => mem::take(unread).before(&key),
            };
            // All writes to the key may have come after this view.
            if let Some(place) = contents.latest(&key, self.log_bytes)? {
                row.set(&[&key], contents.value(&place)?.as_deref());
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Contents {
    /// The last row with this key that begins before `log_bytes`.
    fn latest(&self, full_key: &[u8], log_bytes: usize) -> Result<Option<Place>> {
        let Some(position) = self.rows_before(full_key, log_bytes)?.checked_sub(1) else {
            return Ok(None);
        };
        let place = self.place(position)?;
        Ok((*self.key(&place)? == *full_key).then_some(place))
    }

    fn first_key(&self, range: &KeyRange, direction: Direction) -> Result<Option<Cow<'_, [u8]>>> {
        let (start, end) = ends(range);
        let position = match (direction, end) {
            (Direction::Forward, _) => Some(self.rows_before(start, 0)?),
            (Direction::Backward, Some(end)) => self.rows_before(end, 0)?.checked_sub(1),
            (Direction::Backward, None) => self.rows()?.checked_sub(1),
        };
        let rows = self.rows()?;
        let Some(position) = position.filter(|&it| it < rows) else { return Ok(None) };
        let key = self.key(&self.place(position)?)?;
        Ok((start <= &*key && end.is_none_or(|end| &*key < end)).then_some(key))
    }

    /// How many rows the index lists before one with this key that begins at `start`.
    fn rows_before(&self, full_key: &[u8], start: usize) -> Result<usize> {
        let (mut low, mut high) = (0, self.rows()?);
        while low < high {
            let middle = low.midpoint(high);
            let place = self.place(middle)?;
            if (&*self.key(&place)?, place.start) < (full_key, start) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    fn rows(&self) -> Result<usize> {
        match self {
            Self::InMemory(it) => Ok(it.index.len()),
            Self::Spilled(it) => Ok(it.rows),
            Self::Lost(cause) => Err(cause.clone()),
        }
    }

    /// The row at `position` in the index.
    fn place(&self, position: usize) -> Result<Place> {
        let start = match self {
            Self::InMemory(it) => it.index[position],
            Self::Spilled(it) => {
                let entry =
                    it.read(it.log_bytes + position * INDEX_ENTRY_BYTES, INDEX_ENTRY_BYTES)?;
                u32::from_le_bytes(*entry.first_chunk().ok_or_else(garbled)?)
            }
            Self::Lost(cause) => return Err(cause.clone()),
        } as usize;
        Place::parse(start, &self.bytes(start, ROW_HEADER_BYTES)?).ok_or_else(garbled)
    }

    fn key(&self, place: &Place) -> Result<Cow<'_, [u8]>> {
        self.bytes(place.key_start(), place.key_bytes)
    }

    fn value(&self, place: &Place) -> Result<Option<Cow<'_, [u8]>>> {
        let start = place.key_start() + place.key_bytes;
        place.value_bytes.map(|length| self.bytes(start, length)).transpose()
    }

    fn bytes(&self, start: usize, length: usize) -> Result<Cow<'_, [u8]>> {
        match self {
            Self::InMemory(it) => Ok(Cow::Borrowed(&it.log[start..start + length])),
            Self::Spilled(it) => Ok(Cow::Owned(it.read(start, length)?)),
            Self::Lost(cause) => Err(cause.clone()),
        }
    }
}

impl InMemory {
    /// Adds the rows of the log from `start` on to the index and the filter.
    fn index_from(&mut self, mut start: usize) -> Result<()> {
        let Self { salt, log, index, filter } = self;
        let mut new_rows = Vec::new();
        while start < log.len() {
            let place = Place::parse(start, &log[start..]).ok_or_else(garbled)?;
            let end = place.end().filter(|&end| end <= log.len()).ok_or_else(garbled)?;
            let key = &log[place.key_start()..][..place.key_bytes];
            filter.insert(&KeyHash::of(*salt, key).probe());
            new_rows.push((key, start as u32));
            start = end;
        }
        new_rows.sort_unstable();

        // Going from the back, each old entry moves only once.
        let mut old_rows = index.len();
        index.resize(old_rows + new_rows.len(), 0);
        for (earlier_new_rows, &(key, start)) in new_rows.iter().enumerate().rev() {
            let position = index[..old_rows].partition_point(|&old| key_at(log, old) <= key);
            index.copy_within(position..old_rows, position + earlier_new_rows + 1);
            index[position + earlier_new_rows] = start;
            old_rows = position;
        }
        Ok(())
    }

    fn spill(&self, file: File, file_bytes: &Arc<AtomicU64>) -> Result<Spilled> {
        let mut out = BufWriter::new(&file);
        out.write_all(&self.log)?;
        for start in &self.index {
            out.write_all(&start.to_le_bytes())?;
        }
        out.flush()?;
        drop(out);
        let spilled = Spilled {
            file: Mutex::new(file),
            log_bytes: self.log.len(),
            rows: self.index.len(),
            file_bytes: file_bytes.clone(),
        };
        file_bytes.fetch_add(spilled.size_bytes(), Relaxed);
        Ok(spilled)
    }
}

/// The key of a row that has been indexed.
fn key_at(log: &[u8], start: u32) -> &[u8] {
    let start = start as usize;
    let place = Place::parse(start, &log[start..]).expect("indexing has parsed this row");
    &log[place.key_start()..][..place.key_bytes]
}

impl Spilled {
    fn size_bytes(&self) -> u64 {
        (self.log_bytes + self.rows * INDEX_ENTRY_BYTES) as u64
    }

    fn read(&self, start: usize, length: usize) -> Result<Vec<u8>> {
        if start as u64 + length as u64 > self.size_bytes() {
            return Err(garbled());
        }
        let mut bytes = vec![0; length];
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(start as u64))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Drop for Spilled {
    fn drop(&mut self) {
        self.file_bytes.fetch_sub(self.size_bytes(), Relaxed);
    }
}

impl Place {
    /// Reads the header that `bytes` begins with, of the row at `start`.
    fn parse(start: usize, bytes: &[u8]) -> Option<Self> {
        let (key_bytes, rest) = bytes.split_first_chunk()?;
        let value_bytes = u32::from_le_bytes(*rest.first_chunk()?);
        Some(Self {
            start,
            key_bytes: u32::from_le_bytes(*key_bytes) as usize,
            value_bytes: (value_bytes != DELETED).then_some(value_bytes as usize),
        })
    }

    fn key_start(&self) -> usize {
        self.start + ROW_HEADER_BYTES
    }

    fn end(&self) -> Option<usize> {
        self.key_start().checked_add(self.key_bytes)?.checked_add(self.value_bytes.unwrap_or(0))
    }
}
