//! Running programs, and what they cost.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use cpu_time::ThreadTime;
use serde_json::Value;
use wait4::Wait4;

use crate::scratch::cache;

pub const SEALKV: &str = env!("CARGO_BIN_EXE_sealkv");

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// User and system time, of all threads.
    pub cpu: Duration,
    pub wall: Duration,
    pub peak_bytes: u64,
}

pub struct Finished {
    pub cost: Cost,
    pub output: String,
}

impl Finished {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.output).unwrap()
    }
}

pub fn sealkv(data: &Path) -> Command {
    let mut command = Command::new(SEALKV);
    command.args(["--json", "--data"]).arg(data);
    command
}

/// Wraps `command` in a launcher, such as `taskset`, that sets how it is scheduled.
pub fn under(launcher: &[&str], command: Command) -> Command {
    let mut outer = Command::new(launcher[0]);
    outer.args(&launcher[1..]).arg(command.get_program()).args(command.get_args());
    outer
}

/// Runs `command` to its end, which must be a success.
pub fn run(command: &mut Command) -> Finished {
    let started = Instant::now();
    let mut output = String::new();
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_to_string(&mut output).unwrap();
    Finished { cost: wait(&mut child, started), output }
}

/// Waits for `child` to succeed, and returns what it cost since `started`.
pub fn wait(child: &mut Child, started: Instant) -> Cost {
    let wait4::ResUse { status, rusage } = child.wait4().unwrap();
    assert!(status.success(), "a measured program ended with {status}");
    Cost { cpu: rusage.utime + rusage.stime, wall: started.elapsed(), peak_bytes: rusage.maxrss }
}

/// Builds the package in `benches/<name>`, and returns its program.
pub fn build(name: &str) -> PathBuf {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/{name}/Cargo.toml"));
    let target = cache().join(name);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--quiet", "--manifest-path"]).arg(manifest);
    run(cargo.arg("--target-dir").arg(&target));
    target.join(format!("release/sealkv-{name}"))
}

/// The CPU time that `work` takes on this thread.
pub fn thread_cpu(work: impl FnOnce()) -> Duration {
    let started = ThreadTime::now();
    work();
    started.elapsed()
}

/// The bytes written to files by this process, and by the programs that it has waited for.
pub fn bytes_written() -> u64 {
    status_field("/proc/self/io", "write_bytes")
}

/// The number in the line `name: …` of a status file of the kernel.
pub fn status_field(path: impl AsRef<Path>, name: &str) -> u64 {
    let status = fs::read_to_string(path).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}
