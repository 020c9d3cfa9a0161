//! Seeded records and the stores made from them, kept under `target/`.

use std::{
    env,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use sealkv::{Record, record::Hash};
use sealkv_testkit::bench::{self, Author, Bare, VALUE_BYTES};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    process::{Cost, SEALKV, run, sealkv, thread_cpu},
    scratch::{cache, scratch},
};

pub const SIGNERS: usize = 100;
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

    pub const fn of(count: usize) -> Self {
        Self { first: 0, count: count / DIVISOR, signers: SIGNERS, value_bytes: VALUE_BYTES }
    }

    /// The records as JSON Lines, made by another process so that this one stays small.
    pub fn file(&self) -> PathBuf {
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
        for number in self.first..self.first + self.count {
            let record = authors[number % self.signers].revision(number, 1, self.value_bytes);
            writeln!(output, "{}", serde_json::to_string(&record).unwrap()).unwrap();
            hashes.push(*record.hash().as_bytes());
        }
        output.into_inner().unwrap().sync_all().unwrap();
        hashes.sort_unstable();
        let root = Hash::of(hashes.as_flattened());
        let expected = Expected { active_record_count: self.count, active_record_root: root };
        fs::write(self.path("root"), serde_json::to_vec(&expected).unwrap()).unwrap();
    }

    pub fn lines(&self) -> impl Iterator<Item = String> + Send + use<> {
        BufReader::new(File::open(self.file()).unwrap()).lines().map(Result::unwrap)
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

    /// A store of the series, for the caller to change.
    pub fn store(&self) -> TempDir {
        let stamp = fs::read_to_string(self.path("stamp")).ok();
        if stamp != Some(binary_stamp()) {
            eprintln!("importing {} records, once for this build", self.count);
            let store = scratch();
            self.import(sealkv(store.path()));
            self.keep(store.path());
        }
        let copy = scratch();
        copy_files(&self.path("store"), copy.path());
        copy
    }

    /// Keeps a copy of a store that was just imported, for later scenarios.
    pub fn keep(&self, store: &Path) {
        fs::write(self.path("stamp"), "").unwrap();
        fs::create_dir_all(self.path("store")).unwrap();
        copy_files(store, &self.path("store"));
        fs::write(self.path("stamp"), binary_stamp()).unwrap();
    }

    pub fn path(&self, extension: &str) -> PathBuf {
        let Self { first, count, signers, value_bytes } = self;
        cache().join(format!("{first}-{count}-{signers}-{value_bytes}.{extension}"))
    }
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
    for name in ["sealkv.json", "data.redb"] {
        fs::copy(from.join(name), to.join(name)).unwrap();
        File::open(to.join(name)).unwrap().sync_all().unwrap();
    }
}

/// Brings a file into the kernel's page cache, so that what follows does not measure the disk.
pub fn warm(file: &Path) {
    io::copy(&mut BufReader::with_capacity(1 << 16, File::open(file).unwrap()), &mut io::sink())
        .unwrap();
}

/// Changes whenever `sealkv` is rebuilt, so that stores made by an older build are not reused.
fn binary_stamp() -> String {
    format!("{:?}", fs::metadata(SEALKV).unwrap().modified().unwrap())
}
