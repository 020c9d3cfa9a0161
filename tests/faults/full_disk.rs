//! The real binary on a disk that fills up.
//!
//! By default a limit on the size of files stands for that. With `SEALKV_SMALL_DISK` set to a
//! directory on a file system of 32 to 256 MiB of its own, the test fills that one.
#![cfg(unix)]

use std::{
    env,
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    process::Command,
};

use sealkv::{
    client::{Client, Error},
    store::BackendKind,
};
use sealkv_testkit::{process::Running, sandbox::Sandbox};
use tempfile::TempDir;

use crate::{buffer::inspect, count, load::Writer, on_each_backend};

const MOST_SMALL_DISK_BYTES: u64 = 256 << 20;
/// What the sled backend keeps free.
const SLED_SPARE: u64 = 8 << 20;

on_each_backend!(writes_are_refused_and_a_restart_with_space_mends_all, fill_repeatedly);

/// With its usual sizes, the write buffer would meet the full disk in its first journal file.
#[test]
fn a_disk_that_fills_among_runs_and_merges_loses_nothing() {
    fill_with(BackendKind::Redb, Tables::Small);
}

/// The size of the write buffer's tables.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Tables {
    Usual,
    Small,
}

struct Site {
    sandbox: Sandbox,
    root: TempDir,
    is_small: bool,
    flags: String,
}

impl Site {
    fn new(kind: BackendKind, tables: Tables) -> Self {
        let small = env::var_os("SEALKV_SMALL_DISK").map(PathBuf::from);
        let root = TempDir::new_in(small.clone().unwrap_or_else(env::temp_dir)).unwrap();
        let mut flags = format!("--json --backend {kind} --data {}/data", root.path().display());
        if tables == Tables::Small {
            // Tables follow these limits. The disk still fills before `--max-disk` is reached.
            let max_disk = if small.is_some() { "32MiB" } else { "12MiB" };
            flags += &format!(" --memory 16MiB --max-disk {max_disk}");
        }
        Self { sandbox: Sandbox::new(), root, is_small: small.is_some(), flags }
    }

    /// Starts the binary with about so many bytes of room.
    fn spawn_with(&self, room: u64, line: &str) -> Running {
        let mut limit = (room / 512).to_string();
        if self.is_small {
            let mut ballast = File::create(self.root.path().join("ballast")).unwrap();
            let filled = io::copy(&mut io::repeat(1).take(MOST_SMALL_DISK_BYTES), &mut ballast);
            assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
            ballast.set_len(ballast.metadata().unwrap().len().saturating_sub(room)).unwrap();
            limit = "unlimited".into();
        }
        spawn_within(&self.sandbox, &limit, &format!("{} {line}", self.flags))
    }

    /// What a store keeps free on the small disk.
    fn reserve(&self) -> u64 {
        let disk = rustix::fs::statvfs(self.root.path()).unwrap();
        (disk.f_blocks * disk.f_frsize / 8).max(6 << 20)
    }

    fn free_space(&self) {
        if self.is_small {
            fs::remove_file(self.root.path().join("ballast")).unwrap();
        }
    }
}

/// Starts the binary with a limit on the size of its files, in blocks of 512 bytes.
pub fn spawn_within(sandbox: &Sandbox, limit: &str, line: &str) -> Running {
    // Unless it is ignored, this signal ends a process that passes the limit.
    let script = format!("trap '' XFSZ; ulimit -f {limit}; exec \"$@\"");
    let (binary, mut shell) = (sandbox.command(line), Command::new("sh"));
    shell.args(["-c", &script, "sh"]).arg(binary.get_program()).args(binary.get_args());
    Running::start(shell.current_dir(sandbox.path("")))
}

fn fill_repeatedly(kind: BackendKind) {
    fill_with(kind, Tables::Usual);
}

fn fill_with(kind: BackendKind, tables: Tables) {
    let (rounds, mut writes) = (count("SEALKV_FILLS", 1), 0);
    for round in 0..rounds {
        let (site, mut writer) = (Site::new(kind, tables), Writer::new(round));
        let room = fastrand::Rng::with_seed(round).u64(1_200_000..2_400_000);
        // On the small disk the tables are larger, so it takes more to reach a merge.
        let until_merge = if site.is_small { 12_000_000 } else { 3_200_000 };
        let room = if tables == Tables::Small { room + until_merge } else { room };
        let spare = if kind == BackendKind::Sled { SLED_SPARE } else { 0 };
        let room = room + if site.is_small { spare + site.reserve() } else { 0 };
        // Or the lack of room could first be met when the key is made.
        site.sandbox.ok(&format!("{} id", site.flags));
        let node = site.spawn_with(room, "serve --listen 127.0.0.1:0 --http 127.0.0.1:0");
        let greeting: serde_json::Value = serde_json::from_str(&node.output_line()).unwrap();
        let client = Client::new(greeting["url"].as_str().unwrap()).unwrap();
        if tables == Tables::Small {
            writer.scatter(&client).unwrap();
        }

        let mut attempts =
            (0..1000).map(|_| writer.change(&client).and_then(|()| writer.grow(&client)));
        assert_full(&site, attempts.find_map(Result::err).expect("the disk fills up"));
        if kind != BackendKind::Sled {
            writer.verify(&client);
        }
        let mut latecomer = Writer::new(u64::MAX);
        assert_full(
            &site,
            (0..1000).find_map(|_| latecomer.grow(&client).err()).expect("it is full"),
        );
        node.signal(rustix::process::Signal::TERM);
        let log = node.wait().stderr;
        let names_file = log.contains(&format!("data.{kind}")) || log.contains("data/journal.");
        assert!(site.is_small || names_file, "{log}");
        assert!(!log.contains("panicked"), "{log}");
        if tables == Tables::Small {
            let progress = inspect(&site.root.path().join("data")).progress().unwrap();
            assert!(progress.merged_runs > 0, "the disk was full before a merge: {progress:?}");
        }

        // A start that fails for want of space must do no harm either.
        site.sandbox.write("large", vec![7; 1 << 20]);
        site.spawn_with(0, "blob put large large").finish().says(3, "the disk is full");

        site.free_space();
        let node = site.sandbox.serve(site.flags.trim_start_matches("--json"));
        let client = Client::new(node.url()).unwrap();
        writer.verify(&client);
        writer.grow(&client).unwrap();
        writer.verify(&client);
        node.stop();
        site.sandbox.ok(&format!("{} check --dry-run", site.flags));
        writes += writer.writes;
    }
    println!("{kind}, {tables:?} tables: {rounds} full disks, {writes} acknowledged writes");
}

#[track_caller]
fn assert_full(site: &Site, error: Error) {
    // A disk that fills slowly is down to its reserve first, where growth is refused as retryable.
    let causes: &[_] =
        if site.is_small { &["out_of_space", "disk_full"] } else { &["out_of_space"] };
    assert!(
        matches!(&error, Error::Declined { cause, .. } if causes.contains(&&**cause)),
        "{error}"
    );
}
