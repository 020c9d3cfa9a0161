//! A child process that is waited for under a deadline, and never outlives its test.

use std::{
    env,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::wait::DEADLINE;

/// A child process whose output is collected while it runs.
pub struct Running {
    child: Child,
    stdout: Receiver<Vec<u8>>,
    stderr: Receiver<Vec<u8>>,
}

/// The exit status and the output of a process that has ended.
#[derive(Debug)]
#[must_use]
pub struct Finished {
    /// `None` if a signal ended the process.
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Running {
    /// Starts `command` with all three streams piped.
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, Stdio::piped(), Stdio::piped())
    }

    /// Only a stream that is piped can be read back.
    pub fn start_with(command: &mut Command, stdout: Stdio, stderr: Stdio) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(stdout).stderr(stderr).spawn().unwrap();
        Self { stdout: lines(child.stdout.take()), stderr: lines(child.stderr.take()), child }
    }

    /// The id that the operating system has given the process.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to standard input, and leaves it open.
    pub fn feed(&mut self, input: impl AsRef<[u8]>) {
        // A command may refuse its input before it has read it all.
        let _ = self.child.stdin.as_mut().unwrap().write_all(input.as_ref());
    }

    /// Waits for the next line of standard output.
    pub fn output_line(&self) -> String {
        let line = self.stdout.recv_timeout(DEADLINE).unwrap_or_else(|error| {
            let log = Vec::from_iter(self.stderr.try_iter().flatten());
            panic!("no output ({error}), after: {}", String::from_utf8_lossy(&log))
        });
        String::from_utf8(line).unwrap()
    }

    /// Waits for the next line of standard error.
    pub fn error_line(&self) -> String {
        String::from_utf8(self.stderr.recv_timeout(DEADLINE).unwrap()).unwrap()
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(pid, signal).unwrap();
    }

    /// Closes standard input and waits for the end.
    pub fn finish(mut self) -> Finished {
        self.child.stdin = None;
        self.wait()
    }

    /// Waits for the end with standard input still open. Lines that were taken are left out.
    pub fn wait(mut self) -> Finished {
        let started = Instant::now();
        let status = loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                break status.code();
            }
            assert!(started.elapsed() < DEADLINE, "the process did not end");
            thread::sleep(Duration::from_millis(2));
        };
        let stderr = String::from_utf8(self.stderr.iter().flatten().collect()).unwrap();
        Finished { status, stdout: self.stdout.iter().flatten().collect(), stderr }
    }
}

/// Dropping is `kill -9`.
impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the process has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    /// Checks that the exit status is 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    /// Checks the exit status, and that standard error holds `words`.
    #[track_caller]
    pub fn says(&self, status: i32, words: &str) -> &Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(words), "no {words:?} in {:?}", self.stderr);
        self
    }

    /// Standard output, which must be UTF-8.
    pub fn text(&self) -> String {
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    /// Standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }

    /// Standard output, which must be one JSON value to a line.
    pub fn json_lines(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A command that runs one test of this program. `module` is that test's `module_path!()`.
pub fn test_command(module: &str, test: &str) -> Command {
    let (_program, module) = module.split_once("::").expect("a module within the program");
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg("--exact").arg(format!("{module}::{test}"));
    command
}

/// Gives the calling test a process to itself, for state that all threads share.
///
/// In the test program, this runs the test as a child process, checks that it passed and returns
/// true. In that child it returns false, and the test goes on.
#[track_caller]
pub fn ran_in_own_process(module: &str, test: &str) -> bool {
    const IS_CHILD: &str = "SEALKV_TEST_HAS_OWN_PROCESS";
    if env::var_os(IS_CHILD).is_some() {
        return false;
    }
    let child = Running::start(test_command(module, test).env(IS_CHILD, "1")).finish();
    assert!(child.text().contains("ok. 1 passed"), "{}{}", child.text(), child.stderr);
    true
}

fn lines(stream: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel();
    if let Some(mut stream) = stream.map(BufReader::new) {
        thread::spawn(move || {
            let mut line = Vec::new();
            while stream.read_until(b'\n', &mut line).is_ok_and(|count| count > 0)
                && sender.send(std::mem::take(&mut line)).is_ok()
            {}
        });
    }
    lines
}
