//! Running the `sealkv` binary in a temporary directory.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Finished, Running};

/// A working directory of its own, which holds the default data directory.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A sandbox whose data directory has this configuration.
    pub fn configured(toml: &str) -> Self {
        let sandbox = Self::new();
        sandbox.configure(toml);
        sandbox
    }

    /// Writes the configuration file of the data directory.
    pub fn configure(&self, toml: &str) {
        self.write("sealkv-data/sealkv.toml", toml);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The default data directory.
    pub fn data(&self) -> PathBuf {
        self.path("sealkv-data")
    }

    /// Writes a file, and makes the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Every file with its content, to show that nothing was touched.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn walk(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| walk(&entry.unwrap().path())).collect(),
                Err(_) => vec![(path.into(), fs::read(path).unwrap())],
            }
        }
        walk(self.0.path()).into_iter().collect()
    }

    /// The binary with the words of `line` as arguments; add any that hold a space yourself.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.env_remove("SEALKV_DATA").env_remove("SEALKV_LOG");
        command
    }

    /// Starts the binary, and does not wait for it.
    pub fn spawn(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    /// Runs the binary to its end, with empty standard input.
    pub fn run(&self, line: &str) -> Finished {
        self.spawn(line).finish()
    }

    /// Runs with `input` on standard input.
    pub fn pipe(&self, input: impl AsRef<[u8]>, line: &str) -> Finished {
        let mut running = self.spawn(line);
        running.feed(input);
        running.finish()
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ok().text()
    }

    /// Runs a command that must succeed with `--json`, and returns its one object.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).ok().json()
    }

    /// One member of `id`, such as `account_id` or `node_id`.
    pub fn id(&self, member: &str) -> String {
        self.json("id")[member].as_str().unwrap().into()
    }
}

/// The `sealkv` binary that Cargo built for this run.
fn binary() -> PathBuf {
    if let Some(path) = env::var_os("CARGO_BIN_EXE_sealkv") {
        return path.into();
    }
    // Older versions of Cargo set that variable only while they compile a test program. They put
    // the program in `deps`, which is beside the binary.
    let program = env::current_exe().unwrap();
    program.parent().unwrap().with_file_name(format!("sealkv{}", env::consts::EXE_SUFFIX))
}
