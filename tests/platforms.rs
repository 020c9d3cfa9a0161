//! Binaries for x86-64, aarch64 and armv7 replicate with each other, and open each other's files.
//!
//! `.ci/platforms` runs this. `SEALKV_AARCH64` and `SEALKV_ARMV7` each hold the words of a command
//! that runs that binary, such as an emulator and a path.

use std::{env, process::Command};

use sealkv::{
    Draft, Key, Signer,
    host::{Clock, SystemClock},
    record::Height,
};
use sealkv_testkit::{node::Served, process::Running, sandbox::Sandbox};
use serde_json::{Value, json};

/// The words that run one binary.
struct Platform(Vec<String>);

impl Platform {
    /// This machine's first.
    fn all() -> [Self; 3] {
        let named = |variable| {
            let words = env::var(variable).expect(variable);
            Self(words.split_whitespace().map(Into::into).collect())
        };
        [
            Self(vec![env!("CARGO_BIN_EXE_sealkv").into()]),
            named("SEALKV_AARCH64"),
            named("SEALKV_ARMV7"),
        ]
    }

    fn spawn(&self, sandbox: &Sandbox, line: &str) -> Running {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]).args(line.split_whitespace()).current_dir(sandbox.path(""));
        Running::start(command.env_remove("SEALKV_DATA"))
    }

    #[track_caller]
    fn ok(&self, sandbox: &Sandbox, line: &str) -> Vec<u8> {
        self.spawn(sandbox, line).finish().ok().stdout
    }

    fn serve(&self, sandbox: &Sandbox, line: &str) -> Served {
        let process = self.spawn(sandbox, &format!("--json serve --listen 0 --http 0 {line}"));
        Served { greeting: serde_json::from_str(&process.output_line()).unwrap(), process }
    }

    fn checkpoint(&self, sandbox: &Sandbox) -> Value {
        serde_json::from_slice(&self.ok(sandbox, "--json checkpoint")).unwrap()
    }

    /// Writes a record of each kind, and a hundred whose numbers do not fit in 32 bits.
    fn fill(&self, sandbox: &Sandbox) {
        let signer = Signer::generate().unwrap();
        let lines = (0..100).map(|index| {
            let key = Key::personal(signer.account_id(), &index.to_string()).unwrap();
            let draft = Draft::new(&key, "wide").expiry_height(Height(1 << 40));
            format!(
                "{}\n",
                json!(draft.sign(&signer, u64::MAX - index, SystemClock.now()).unwrap())
            )
        });
        sandbox.write("records.jsonl", String::from_iter(lines));
        sandbox.write("photo", photo());
        for line in [
            "import records.jsonl",
            "put door 4711 --seal --ttl 60days",
            "blob put photo photo --seal",
            "put gone soon",
            "delete gone",
        ] {
            self.ok(sandbox, line);
        }
    }

    /// Checks what [`fill`](Self::fill) wrote with the directory's key.
    fn assert_filled(&self, sandbox: &Sandbox) {
        assert_eq!(self.ok(sandbox, "get door"), b"4711");
        assert!(self.ok(sandbox, "blob get photo") == photo());
        self.spawn(sandbox, "get gone").finish().says(1, "not found");
    }
}

fn photo() -> Vec<u8> {
    (0..70_000_u32).map(|index| (index % 251) as u8).collect()
}

#[test]
fn each_arm_replicates_with_x86_as_the_core_and_as_the_edge() {
    let [x86, arms @ ..] = &Platform::all();
    for (core, edge) in arms.iter().flat_map(|arm| [(arm, x86), (x86, arm)]) {
        let (at_core, at_edge) = (Sandbox::new(), Sandbox::new());
        let node = core.serve(&at_core, "");
        core.fill(&at_core);
        edge.fill(&at_edge);
        // The first sync copies pages, and the second compares trees.
        for round in 0..2 {
            core.ok(&at_core, &format!("put round {round}"));
            edge.ok(&at_edge, &format!("sync {}", node.as_source()));
            let checkpoint = edge.checkpoint(&at_edge);
            assert_eq!(checkpoint, core.checkpoint(&at_core));
            assert_eq!(checkpoint["active_record_count"], 2 * (100 + 1 + 7) + 1);
        }
    }
}

#[test]
fn a_directory_and_its_backup_open_on_every_platform() {
    let platforms = &Platform::all();
    for (writer, backend) in platforms.iter().flat_map(|it| [(it, "redb"), (it, "sled")]) {
        let written = Sandbox::new();
        let node = writer.serve(&written, &format!("--backend {backend}"));
        writer.fill(&written);
        writer.ok(&written, "backup saved");
        let checkpoint = writer.checkpoint(&written);
        // This kills it, so that the reader has a journal to replay.
        drop(node);

        for reader in platforms.iter().filter(|reader| reader.0 != writer.0) {
            let copy = Sandbox::new();
            for (path, content) in written.files() {
                copy.write(path.strip_prefix(written.path("")).unwrap().to_str().unwrap(), content);
            }
            reader.ok(&copy, "check --dry-run");
            reader.assert_filled(&copy);
            assert_eq!(reader.checkpoint(&copy), checkpoint);
            reader.ok(&copy, "put more here");
            assert_eq!(writer.ok(&copy, "get more"), b"here");

            reader.ok(&copy, "--data restored restore saved");
            let restored = reader.ok(&copy, "--data restored --json checkpoint");
            assert_eq!(serde_json::from_slice::<Value>(&restored).unwrap(), checkpoint);
        }
    }
}

#[test]
fn a_32_bit_processor_takes_the_largest_budget_that_it_can_address() {
    let ([.., armv7], sandbox) = (Platform::all(), Sandbox::new());
    armv7.ok(&sandbox, "put note kept --memory 2047MiB --max-disk 1TiB");
    for budget in ["2GiB", "4GiB", "5GiB"] {
        armv7
            .spawn(&sandbox, &format!("get note --memory {budget}"))
            .finish()
            .says(2, "can address");
    }
}
