//! How much the buffer may take, and the sizes that follow from that.

/// The most memory and disk that a buffer takes. With more of either, it writes less.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// For the two tables, and the filters of the runs.
    pub memory_bytes: usize,
    /// For the journal and the runs. They also stay within a share of the free space.
    pub disk_bytes: u64,
}

/// The sizes that the buffer works with. Tests choose tiny ones, to reach every state quickly.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The memory of one table, and so about the size of one journal file.
    pub table_bytes: usize,
    /// A merge begins at this many runs.
    pub merge_at_runs: usize,
    /// A merge begins when the runs' filters take this much memory.
    pub merge_at_filter_bytes: usize,
    /// A merge begins when the runs take, or keep from being freed, this much disk.
    pub merge_at_run_bytes: u64,
    /// A merge begins when the runs reach the inner backend's size, or the free space, divided by
    /// this. By then most pages of a column get several rows, so waiting would save little.
    pub merge_at_share_of_disk: Option<u64>,
    /// The fewest rows that a slice of a merge moves.
    pub slice_rows: u64,
    /// The fewest neighbouring rows that are worth writing straight into their column.
    pub min_dense_rows: usize,
    /// How many bytes of other rows such a write may copy for each row, besides the row's size.
    pub copied_bytes_per_row: usize,
}

/// A merge moves rows this many times as fast as new ones arrive. A slower one would need more
/// room for the runs that are made meanwhile, and a faster one would make writers wait longer.
pub(crate) const MERGE_PACE: u64 = 3;

/// Opening replays a table, so a larger one would slow down every short-lived process.
pub(crate) const MAX_TABLE_BYTES: usize = 16 << 20;
const MIN_TABLE_BYTES: usize = 64 << 10;
/// A scan keeps a page or two of each run, so the number of runs follows the memory.
const MEMORY_BYTES_PER_RUN: usize = 96 << 10;
const MIN_RUNS: usize = 4;
const MAX_RUNS: usize = 128;

impl Sizes {
    /// Keeps the journal's two files to an eighth of the `room` that the disk has for them. The
    /// rest is needed by the deletes and merges that free space.
    pub(crate) fn within_room(self, room: u64) -> Self {
        let by_room = usize::try_from(room / 16).unwrap_or(usize::MAX);
        Self { table_bytes: self.table_bytes.min(by_room.max(MIN_TABLE_BYTES)), ..self }
    }
}

impl From<Limits> for Sizes {
    fn from(Limits { memory_bytes, disk_bytes }: Limits) -> Self {
        let table_by_disk = usize::try_from(disk_bytes / 8).unwrap_or(usize::MAX);
        let table_bytes = (memory_bytes / 5 * 2).min(table_by_disk);
        // The thresholds leave room for what arrives during a merge.
        Self {
            table_bytes: table_bytes.clamp(MIN_TABLE_BYTES, MAX_TABLE_BYTES),
            merge_at_runs: (memory_bytes / MEMORY_BYTES_PER_RUN).clamp(MIN_RUNS, MAX_RUNS),
            merge_at_filter_bytes: memory_bytes / 7,
            merge_at_run_bytes: disk_bytes / 2,
            merge_at_share_of_disk: Some(4),
            slice_rows: 128,
            min_dense_rows: 32,
            copied_bytes_per_row: 512,
        }
    }
}
