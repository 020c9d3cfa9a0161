//! Seeded records and the stores made from them, kept under `target/`.

use std::{
    env,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use rustix::fs::{Advice, fadvise};
use sealkv::{Record, record::Hash};
use sealkv_testkit::bench::{self, Author, Bare, VALUE_BYTES};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    buffer,
    process::{Cost, SEALKV, run, sealkv, thread_cpu},
    scratch::{cache, lock, scratch},
};

pub const SIGNERS: usize = 100;
/// How many records a core may sign before they are written.
const SIGNED_AHEAD: usize = 256;
/// A trial run has this many times fewer records than its labels say. It is set at build time.
pub const DIVISOR: usize = match option_env!("SUITE_DIVISOR") {
    Some(text) => match usize::from_str_radix(text, 10) {
        Ok(divisor @ 1..) => divisor,
        _ => panic!("SUITE_DIVISOR must be a positive whole number"),
    },
    None => 1,
};

/// A run of numbered records, which are the same each time they are made.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Series {
    /// The number of the first record. Series whose numbers do not overlap have no key in common.
    pub first: usize,
    pub count: usize,
    pub signers: usize,
    pub value_bytes: usize,
    /// The height at which the records expire, or 0 for none.
    pub expiry_height: u64,
}

/// The checkpoint that a store of a whole series must report. It is worked out without a store.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expected {
    active_record_count: usize,
    active_record_root: Hash,
}

impl Series {
    /// Records for writing to a store that already holds another series. A trial run writes as
    /// fast as any other, so it needs as many of these.
    pub const EXTRA: Self = Self { first: 1 << 30, count: 200_000, ..Self::of(0) };
    pub const MILLION: Self = Self::of(1_000_000);
    pub const FIVE_MILLION: Self = Self::of(5_000_000);

    pub const fn of(count: usize) -> Self {
        Self {
            first: 0,
            count: count / DIVISOR,
            signers: SIGNERS,
            value_bytes: VALUE_BYTES,
            expiry_height: 0,
        }
    }

    /// The records as JSON Lines, made by another process so that this one stays small.
    pub fn file(&self) -> PathBuf {
        let _lock = lock(&self.path("jsonl"));
        if !self.path("root").exists() {
            eprintln!("signing {} records, once", self.count);
            let series = serde_json::to_string(self).unwrap();
            run(Command::new("nice")
                .arg(env::current_exe().unwrap())
                .args(["--generate", &series]));
        }
        self.path("jsonl")
    }

    /// Writes the records, and then the checkpoint to expect, which marks the series as complete.
    pub fn generate(&self) {
        let authors: Vec<_> = (0..self.signers).map(Author::new).collect();
        let mut output = BufWriter::new(File::create(self.path("jsonl")).unwrap());
        let mut hashes = Vec::with_capacity(self.count);
        let sign = |number| {
            let record = self.record(&authors[number % self.signers], number);
            (serde_json::to_string(&record).unwrap(), *record.hash().as_bytes())
        };
        let cores = thread::available_parallelism().unwrap().get();
        thread::scope(|scope| {
            // The cores take the records in turn, and their results are read in the same turn.
            let start = |core| {
                let (sender, signed) = crossbeam_channel::bounded(SIGNED_AHEAD);
                let numbers = (self.first..self.first + self.count).skip(core).step_by(cores);
                scope.spawn(move || numbers.for_each(|number| sender.send(sign(number)).unwrap()));
                signed
            };
            let queues: Vec<_> = (0..cores).map(start).collect();
            for queue in queues.iter().cycle().take(self.count) {
                let (line, hash) = queue.recv().unwrap();
                writeln!(output, "{line}").unwrap();
                hashes.push(hash);
            }
        });
        output.into_inner().unwrap().sync_all().unwrap();
        hashes.sort_unstable();
        let root = Hash::of(hashes.as_flattened());
        let expected = Expected { active_record_count: self.count, active_record_root: root };
        fs::write(self.path("root"), serde_json::to_vec(&expected).unwrap()).unwrap();
    }

    /// Removes the file of the records.
    pub fn forget(&self) {
        for extension in ["root", "jsonl"] {
            fs::remove_file(self.path(extension)).unwrap();
        }
    }

    pub fn last(&self) -> Record {
        let number = self.first + self.count - 1;
        self.record(&Author::new(number % self.signers), number)
    }

    fn record(&self, author: &Author, number: usize) -> Record {
        author.expiring(number, 1, self.value_bytes, self.expiry_height)
    }

    pub fn lines(&self) -> impl Iterator<Item = String> + Send + use<> {
        lines_of(&self.file())
    }

    pub fn records(&self) -> impl Iterator<Item = Record> + Send + use<> {
        self.lines().map(|line| Record::from_json(line.as_bytes()).unwrap())
    }

    /// Asserts that `checkpoint` is that of a store with just these records.
    #[track_caller]
    pub fn assert_is(&self, checkpoint: &Value) {
        let expected = serde_json::from_slice(&fs::read(self.path("root")).unwrap()).unwrap();
        assert_eq!(Expected::deserialize(checkpoint).unwrap(), expected);
    }

    /// Runs `command`, which is `sealkv` with its options, as an import of the whole series.
    pub fn import(&self, mut command: Command) -> Cost {
        warm(&self.file());
        let finished = run(command.arg("import").arg(self.file()));
        assert_eq!(finished.json()["stored"], self.count);
        finished.cost
    }

    /// A store of the series with nothing in its buffer, for the caller to change.
    pub fn store(&self) -> TempDir {
        kept_store(&self.path("store"), || {
            eprintln!("importing {} records, once for this build", self.count);
            let store = scratch();
            self.import(sealkv(store.path()));
            buffer::merge_apart(store.path());
            store
        })
    }

    /// Keeps a copy of a store that was just imported, for later scenarios.
    pub fn keep(&self, store: &Path) {
        buffer::merge_apart(store);
        let _lock = lock(&self.path("store"));
        keep_store(store, &self.path("store"));
    }

    pub fn path(&self, extension: &str) -> PathBuf {
        let Self { first, count, signers, value_bytes, expiry_height } = self;
        cache().join(format!("{first}-{count}-{signers}-{value_bytes}-{expiry_height}.{extension}"))
    }
}

/// A copy of the store that is kept at `path`. If this build has not made it yet, `make` does.
pub fn kept_store(path: &Path, make: impl FnOnce() -> TempDir) -> TempDir {
    let _lock = lock(path);
    if fs::read_to_string(path.join("stamp")).ok() != Some(binary_stamp()) {
        keep_store(make().path(), path);
    }
    let copy = scratch();
    copy_files(path, copy.path());
    for file in fs::read_dir(copy.path()).unwrap() {
        recache(&file.unwrap().path());
    }
    copy
}

fn keep_store(store: &Path, path: &Path) {
    if path.exists() {
        fs::remove_dir_all(path).unwrap();
    }
    fs::create_dir(path).unwrap();
    copy_files(store, path);
    fs::write(path.join("stamp"), binary_stamp()).unwrap();
}

pub fn lines_of(file: &Path) -> impl Iterator<Item = String> + Send + use<> {
    BufReader::new(File::open(file).unwrap()).lines().map(Result::unwrap)
}

/// The CPU time of one verification by libsecp256k1, averaged over about a second.
pub fn bare_verification() -> Duration {
    const RECORDS: u32 = 1000;
    const PASSES: u32 = 25;
    let records = bench::records(RECORDS as usize, SIGNERS);
    let bare = Bare::new(&records);
    let cpu = thread_cpu(|| {
        for _ in 0..PASSES {
            bare.verify_all();
        }
    });
    cpu / (RECORDS * PASSES)
}

/// The bytes that the files under `path` take, holes left out.
pub fn disk_bytes(path: &Path) -> u64 {
    let usage = run(Command::new("du").args(["-s", "-B1"]).arg(path)).output;
    usage.split_whitespace().next().unwrap().parse().unwrap()
}

/// Copies a store. The copies are synced now, or the next measured commit would pay for that.
pub fn copy_files(from: &Path, to: &Path) {
    let names = ["sealkv.json", "data.redb", "journal.0", "journal.1"];
    for name in names.into_iter().filter(|name| from.join(name).exists()) {
        fs::copy(from.join(name), to.join(name)).unwrap();
        File::open(to.join(name)).unwrap().sync_all().unwrap();
    }
}

/// Brings a file into the kernel's page cache, so that what follows does not measure the disk.
pub fn warm(file: &Path) {
    let file = File::open(file).unwrap();
    // Without this the kernel reads ahead, into the large units that `recache` is there to avoid.
    fadvise(&file, 0, None, Advice::Random).unwrap();
    io::copy(&mut BufReader::with_capacity(1 << 20, file), &mut io::sink()).unwrap();
}

/// Caches a file anew, page by page. Linux may cache a copied file in units of up to 2 MiB, and
/// counts a whole unit as written when one page in it is.
pub fn recache(path: &Path) {
    let file = File::open(path).unwrap();
    file.sync_all().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    warm(path);
}

/// Changes whenever `sealkv` is rebuilt, so that stores made by an older build are not reused.
fn binary_stamp() -> String {
    format!("{:?}", fs::metadata(SEALKV).unwrap().modified().unwrap())
}
