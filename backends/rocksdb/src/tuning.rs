//! RocksDB's settings, scaled to a memory budget.

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DBCompressionType, DBRecoveryMode, LogLevel,
    Options,
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// A write buffer gets a quarter of the budget, and RocksDB's smallest has 64 KiB.
const MIN_CACHE_BYTES: usize = 256 * KIB;
/// Larger buffers would only lengthen the replay of the log at open.
const MAX_WRITE_BUFFER_BYTES: usize = 64 * MIB;
/// One takes writes while the other is written out. Writers wait when both are full.
const WRITE_BUFFERS: usize = 2;
const BLOOM_BITS_PER_KEY: f64 = 10.0;
const MAX_OPEN_FILES: u32 = 256;
/// The bindings take these only as text.
const OPTIONS_WITHOUT_SETTERS: [&str; 2] = [
    // Each log names the one before it. Otherwise a manifest that has lost its end would silently
    // drop the newest tables.
    "track_and_verify_wals=true",
    // Otherwise megabytes are set aside for the log and the manifest, and count against `max_disk`.
    "allow_fallocate=false",
];

/// The settings that a caller can choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuning {
    /// The cache of blocks, indexes and filters.
    pub block_cache_bytes: usize,
    /// One write buffer, which all columns share. A second is used while it is written out.
    pub write_buffer_bytes: usize,
    /// The files that may be open at once.
    pub max_open_files: u32,
    /// Whether new files are compressed with LZ4, which the library must then have.
    pub compression: bool,
}

impl Tuning {
    /// Settings whose cache and write buffers together take `memory_bytes`.
    pub fn within(memory_bytes: usize) -> Self {
        let memory_bytes = memory_bytes.max(MIN_CACHE_BYTES);
        let write_buffer_bytes = (memory_bytes / 2 / WRITE_BUFFERS).min(MAX_WRITE_BUFFER_BYTES);
        Self {
            block_cache_bytes: memory_bytes - WRITE_BUFFERS * write_buffer_bytes,
            write_buffer_bytes,
            max_open_files: MAX_OPEN_FILES,
            // Compression is off by default, since the library may have been built without LZ4.
            compression: false,
        }
    }

    /// All of the library's options.
    #[doc(hidden)]
    pub fn options(self) -> Options {
        options(self)
    }
}

fn options(tuning: Tuning) -> Options {
    let write_buffer = tuning.write_buffer_bytes;
    let cache_bytes =
        tuning.block_cache_bytes.saturating_add(write_buffer.saturating_mul(WRITE_BUFFERS));

    let parsed = Options::default().get_options_from_string(OPTIONS_WITHOUT_SETTERS.join(";"));
    let mut options = parsed.expect("the pinned version of RocksDB has these options");
    options.create_if_missing(true);
    // Replay stops at the first torn commit, so a crash never keeps a later one without it.
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    options.set_compression_type(match tuning.compression {
        true => DBCompressionType::Lz4,
        false => DBCompressionType::None,
    });

    options.set_write_buffer_size(write_buffer);
    options.set_max_write_buffer_number(WRITE_BUFFERS as i32);
    options.set_block_based_table_factory(&tables(tuning.block_cache_bytes));
    options.set_max_open_files(tuning.max_open_files.try_into().unwrap_or(i32::MAX));
    // These buffers are outside the cache, and a compaction has one for each file that it uses.
    let file_buffer = (cache_bytes / 128).clamp(16 * KIB, MIB);
    options.set_compaction_readahead_size(file_buffer);
    options.set_writable_file_max_buffer_size(file_buffer as u64);

    // With the default sizes, every few small buffers would cause 256 MiB to be rewritten.
    options.set_max_bytes_for_level_base(write_buffer.saturating_mul(4).max(8 * MIB) as u64);
    options.set_target_file_size_base(write_buffer.max(8 * MIB) as u64);

    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(MIB);
    options.set_max_manifest_file_size(4 * MIB);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    options
}

/// Indexes and filters grow with the data, so they live in the cache too, in block-sized pieces.
fn tables(cache_bytes: usize) -> BlockBasedOptions {
    let mut tables = BlockBasedOptions::default();
    tables.set_block_cache(&Cache::new_lru_cache(cache_bytes));
    tables.set_bloom_filter(BLOOM_BITS_PER_KEY, false);
    tables.set_cache_index_and_filter_blocks(true);
    tables.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    tables.set_partition_filters(true);
    tables
}
