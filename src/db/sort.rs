//! Sorting more rows than fit in memory.
//!
//! Rows gather in memory, go to unnamed files as sorted runs, and are merged on the way out.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    iter, mem,
    ops::Range,
    path::PathBuf,
    sync::Arc,
};

use integer_encoding::{VarIntReader, VarIntWriter};
use itertools::Itertools;

use super::rows::Row;

/// So many runs of one size are merged into one. That bounds the number of read buffers.
const FAN_IN: usize = 128;
const MIN_READ_BYTES: usize = 512;
const MAX_READ_BYTES: usize = 16 << 10;
const WRITE_BYTES: usize = 64 << 10;
/// Keeps the offsets of the rows in memory within 32 bits.
const MAX_MEMORY_BYTES: usize = 1 << 30;

/// Rows in key order.
pub(crate) type SortedRows = Box<dyn Iterator<Item = io::Result<Row>> + Send>;

/// Makes one value of an earlier and a later one that have the same key.
pub(crate) type Combine = fn(&[u8], &[u8]) -> Vec<u8>;

/// Takes rows in any order, and gives them back by key. Rows with equal keys keep their order.
#[derive(Debug)]
pub(crate) struct Sorter {
    newest: InMemory,
    /// The runs of `levels[n]` have been merged `n` times, so later levels hold older rows.
    levels: Vec<Level>,
    combine: Option<Combine>,
    memory_bytes: usize,
    directory: PathBuf,
}

/// Rows packed into one buffer, so that a small row costs no allocation.
#[derive(Debug, Default)]
struct InMemory {
    bytes: Vec<u8>,
    /// For each row, where its key starts, where its value starts, and where it ends.
    rows: Vec<[u32; 3]>,
}

/// One file of runs, oldest first.
#[derive(Debug)]
struct Level {
    file: Arc<File>,
    runs: Vec<Range<u64>>,
}

/// Reads one run of a file that other runs share.
struct RunReader {
    file: Arc<File>,
    unread: Range<u64>,
}

impl Sorter {
    /// A sorter that makes its files in `directory`, and only if the rows outgrow `memory_bytes`.
    pub fn new(memory_bytes: usize, directory: PathBuf) -> Self {
        Self {
            newest: InMemory::default(),
            levels: Vec::new(),
            combine: None,
            memory_bytes: memory_bytes.min(MAX_MEMORY_BYTES),
            directory,
        }
    }

    /// Makes the sorter join rows that have equal keys into one, with `combine`.
    pub fn combining(self, combine: Combine) -> Self {
        Self { combine: Some(combine), ..self }
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.newest.push(key, value);
        // The other half is for a buffer's spare capacity, and later for reading the runs.
        if self.newest.size_bytes() >= self.memory_bytes / 2 {
            self.spill()?;
        }
        Ok(())
    }

    /// Takes rows that are in key order already. They go straight to disk, and need no memory.
    pub fn push_sorted(&mut self, rows: impl Iterator<Item = Row>) -> io::Result<()> {
        self.spill()?;
        self.add_run(0, rows.map(Ok))
    }

    pub fn into_sorted(mut self) -> SortedRows {
        let levels = mem::take(&mut self.levels);
        let newest = mem::take(&mut self.newest);
        let mut runs = self.read_runs(levels.iter().rev());
        runs.push(newest.into_sorted());
        self.combined(merge(runs))
    }

    fn spill(&mut self) -> io::Result<()> {
        if self.newest.rows.is_empty() {
            return Ok(());
        }
        let run = mem::take(&mut self.newest).into_sorted();
        self.add_run(0, self.combined(run))
    }

    fn add_run(
        &mut self,
        depth: usize,
        rows: impl Iterator<Item = io::Result<Row>>,
    ) -> io::Result<()> {
        if depth == self.levels.len() {
            let file = Arc::new(tempfile::tempfile_in(&self.directory)?);
            self.levels.push(Level { file, runs: Vec::new() });
        }
        self.levels[depth].append(rows)?;
        if self.levels[depth].runs.len() < FAN_IN {
            return Ok(());
        }
        let runs = self.read_runs(iter::once(&self.levels[depth]));
        let merged: SortedRows = self.combined(merge(runs));
        self.add_run(depth + 1, merged)?;
        self.levels[depth].clear()
    }

    fn read_runs<'a>(&self, levels: impl Iterator<Item = &'a Level> + Clone) -> Vec<SortedRows> {
        let count: usize = levels.clone().map(|level| level.runs.len()).sum();
        let share = self.memory_bytes / 2 / count.max(1);
        let buffer_bytes = share.clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        levels.flat_map(|level| level.read(buffer_bytes)).collect()
    }

    fn combined(&self, rows: SortedRows) -> SortedRows {
        let Some(combine) = self.combine else { return rows };
        Box::new(rows.coalesce(move |earlier, later| match (earlier, later) {
            (Ok((key, earlier)), Ok((next_key, later))) if key == next_key => {
                Ok(Ok((key, combine(&earlier, &later))))
            }
            apart => Err(apart),
        }))
    }
}

/// Merges runs that are given oldest first. An error comes out as soon as it is met.
fn merge(runs: Vec<SortedRows>) -> SortedRows {
    type Numbered = io::Result<(Row, usize)>;
    let comes_first = |a: &Numbered, b: &Numbered| match (a, b) {
        (Ok(((a_key, _), a_run)), Ok(((b_key, _), b_run))) => (a_key, a_run) < (b_key, b_run),
        _ => a.is_err(),
    };
    let numbered = runs.into_iter().enumerate();
    let numbered = numbered.map(|(number, run)| run.map_ok(move |row| (row, number)));
    Box::new(numbered.kmerge_by(comes_first).map_ok(|(row, _)| row))
}

impl InMemory {
    fn push(&mut self, key: &[u8], value: &[u8]) {
        let key_start = self.bytes.len() as u32;
        self.bytes.extend(key);
        let value_start = self.bytes.len() as u32;
        self.bytes.extend(value);
        self.rows.push([key_start, value_start, self.bytes.len() as u32]);
    }

    fn size_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.rows[..])
    }

    fn into_sorted(self) -> SortedRows {
        let Self { bytes, mut rows } = self;
        // Offsets grow with each row, so comparing them keeps equal keys in their order.
        rows.sort_unstable_by_key(|&row| (&bytes[row[0] as usize..row[1] as usize], row));
        Box::new(rows.into_iter().map(move |row| {
            let [key_start, value_start, end] = row.map(|offset| offset as usize);
            Ok((bytes[key_start..value_start].to_vec(), bytes[value_start..end].to_vec()))
        }))
    }
}

impl Level {
    /// Writes a run, in which each key and each value follows its length.
    fn append(&mut self, rows: impl Iterator<Item = io::Result<Row>>) -> io::Result<()> {
        let mut file = BufWriter::with_capacity(WRITE_BYTES, &*self.file);
        let start = file.seek(SeekFrom::End(0))?;
        for row in rows {
            let (key, value) = row?;
            for field in [key, value] {
                file.write_varint(field.len())?;
                file.write_all(&field)?;
            }
        }
        file.flush()?;
        self.runs.push(start..file.stream_position()?);
        Ok(())
    }

    fn read(&self, buffer_bytes: usize) -> impl Iterator<Item = SortedRows> {
        self.runs.iter().map(move |run| -> SortedRows {
            let reader = RunReader { file: self.file.clone(), unread: run.clone() };
            let mut reader = BufReader::with_capacity(buffer_bytes, reader);
            Box::new(iter::from_fn(move || read_row(&mut reader).transpose()))
        })
    }

    fn clear(&mut self) -> io::Result<()> {
        self.runs.clear();
        self.file.set_len(0)
    }
}

impl Read for RunReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.unread.start))?;
        let count = file.take(self.unread.end - self.unread.start).read(buffer)?;
        self.unread.start += count as u64;
        Ok(count)
    }
}

fn read_row(run: &mut impl BufRead) -> io::Result<Option<Row>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let key = read_field(run)?;
    Ok(Some((key, read_field(run)?)))
}

fn read_field(run: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut field = vec![0; run.read_varint()?];
    run.read_exact(&mut field)?;
    Ok(field)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::{FAN_IN, Sorter};

    fn sorted(sorter: Sorter) -> Vec<(Vec<u8>, Vec<u8>)> {
        sorter.into_sorted().map(Result::unwrap).collect()
    }

    #[test]
    fn any_number_of_runs_comes_out_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 9, 10, 11, 20, 21, 999] {
            let mut keys: Vec<_> = (0..count).map(|_| random.u16(..).to_be_bytes()).collect();
            let mut sorter = Sorter::new(280, std::env::temp_dir());
            keys.iter().for_each(|key| sorter.push(key, &[]).unwrap());
            keys.sort_unstable();
            assert!(sorted(sorter).into_iter().map(|(key, _)| key).eq(keys.iter().map(Vec::from)));
        }
    }

    #[test]
    fn rows_with_equal_keys_come_out_whole_and_in_their_order() {
        for memory_bytes in [0, 100, 1 << 20] {
            let row = |number: u32| (vec![(number % 3) as u8], number.to_le_bytes().to_vec());
            let mut sorter = Sorter::new(memory_bytes, std::env::temp_dir());
            (0..500).map(row).for_each(|(key, value)| sorter.push(&key, &value).unwrap());
            sorter.push_sorted([501, 502, 500].map(row).into_iter()).unwrap();
            (503..1000).map(row).for_each(|(key, value)| sorter.push(&key, &value).unwrap());
            let expected = (0..3).flat_map(|first| (first..1000).step_by(3)).map(row);
            assert_eq!(sorted(sorter), Vec::from_iter(expected));
        }
    }

    #[test]
    fn values_are_combined_in_their_order_through_every_level_of_merging() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sorter = Sorter::new(100, std::env::temp_dir()).combining(|a, b| [a, b].concat());
        let mut model = BTreeMap::<_, Vec<u8>>::new();
        for _ in 0..2 * FAN_IN * FAN_IN {
            let (key, byte) = (vec![7; random.usize(..200)], random.u8(..));
            model.entry(key.clone()).or_default().push(byte);
            sorter.push(&key, &[byte]).unwrap();
        }
        assert_eq!(sorter.levels.len(), 3);
        assert!(sorter.levels.iter().all(|level| level.runs.len() < FAN_IN));
        assert_eq!(sorted(sorter), Vec::from_iter(model));
    }
}
