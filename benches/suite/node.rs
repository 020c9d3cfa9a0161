//! A running `sealkv serve`, and a client of it.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::process::{Cost, sealkv, status_field, under, wait};

/// How long to wait for a node. Only one that hangs takes this long.
const DEADLINE: Duration = Duration::from_secs(3600);
/// The unit of the times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

pub struct Node {
    /// `None` once it has been waited for.
    child: Option<Child>,
    pid: u32,
    pub database: PathBuf,
    started: Instant,
    /// The line that the node printed at its start, with its addresses and its id.
    greeting: Value,
}

/// One connection, kept alive.
pub struct Client {
    agent: ureq::Agent,
    url: String,
    /// The header that carries the admin token, which `/status` needs.
    authorization: String,
}

impl Node {
    pub fn start(data: &Path, options: &[&str]) -> Self {
        Self::start_as(sealkv(data), data, options)
    }

    fn start_as(mut command: Command, data: &Path, options: &[&str]) -> Self {
        let started = Instant::now();
        command.args(["serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]).args(options);
        let mut child = command.env("SEALKV_LOG", "warn").stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let greeting = serde_json::from_str(&line).unwrap();
        Self {
            pid: child.id(),
            child: Some(child),
            database: data.join("data.redb"),
            started,
            greeting,
        }
    }

    /// Starts a node that takes a Mirror from this one.
    pub fn start_receiver(&self, data: &Path, options: &[&str]) -> Self {
        Self::start(data, &[&self.options_to_mirror_it()[..], options].concat())
    }

    /// Like `start_receiver`, but the receiver runs only when a core is idle. To this node it is
    /// then as if the receiver had a machine of its own.
    pub fn start_low_priority_receiver(&self, data: &Path) -> Self {
        Self::start_as(
            under(&["chrt", "--idle", "0"], sealkv(data)),
            data,
            &self.options_to_mirror_it(),
        )
    }

    fn options_to_mirror_it(&self) -> [&str; 4] {
        ["--peer", self.p2p(), "--trust", self.id()]
    }

    pub fn id(&self) -> &str {
        self.greeting["node_id"].as_str().unwrap()
    }

    pub fn p2p(&self) -> &str {
        self.greeting["p2p"].as_str().unwrap()
    }

    pub fn http(&self) -> &str {
        self.greeting["http"].as_str().unwrap()
    }

    pub fn client(&self) -> Client {
        let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(DEADLINE));
        let config = config.input_buffer_size(16 << 10).output_buffer_size(16 << 10);
        let token = fs::read_to_string(self.database.with_file_name("admin.token")).unwrap();
        Client {
            agent: config.build().into(),
            url: format!("http://{}", self.http()),
            authorization: format!("Bearer {}", token.trim()),
        }
    }

    pub fn status(&self) -> Value {
        let Client { agent, url, authorization } = self.client();
        envelope(agent.get(url + "/status").header("authorization", authorization).call())["data"]
            .take()
    }

    pub fn checkpoint(&self) -> Value {
        self.client().get("/v3/dkvs/checkpoint")
    }

    pub fn await_ready(&self) {
        eventually("a node is Ready", || self.status()["ready"] == true);
    }

    pub fn await_count(&self, count: usize) {
        eventually("a node has every record", || self.status()["active_records"] == count);
    }

    /// The CPU time so far.
    pub fn cpu(&self) -> Duration {
        cpu_in(&fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap())
    }

    /// The CPU time so far of the threads with this name.
    pub fn cpu_of(&self, name: &str) -> Duration {
        let named_stats = || {
            let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap();
            let stats = threads.flat_map(|it| fs::read_to_string(it.unwrap().path().join("stat")));
            stats.filter(|stat| stat.contains(&format!("({name})")))
        };
        // A thread takes its name when it first runs, which may be after the node's greeting.
        eventually("there is such a thread", || named_stats().next().is_some());
        named_stats().map(|stat| cpu_in(&stat)).sum()
    }

    /// How often its threads have gone to sleep.
    pub fn sleeps(&self) -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap();
        let statuses = threads.map(|thread| thread.unwrap().path().join("status"));
        statuses.map(|path| status_field(path, "voluntary_ctxt_switches")).sum()
    }

    pub fn peak_bytes(&self) -> u64 {
        status_field(format!("/proc/{}/status", self.pid), "VmHWM") << 10
    }

    pub fn stop(mut self) -> Cost {
        // The peak comes from `/proc`, because that of `wait4` starts at the parent's own peak.
        let peak_bytes = self.peak_bytes();
        let mut child = self.child.take().unwrap();
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        Cost { peak_bytes, ..wait(&mut child, self.started) }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take()
            && child.kill().is_ok()
        {
            let _ = child.wait();
        }
    }
}

impl Client {
    /// The reply's `data`.
    pub fn get(&self, path: &str) -> Value {
        self.reply(path)["data"].take()
    }

    pub fn reply(&self, path: &str) -> Value {
        envelope(self.agent.get(format!("{}{path}", self.url)).call())
    }

    pub fn read(&self, key: &str) {
        assert_eq!(self.get(&format!("/v3/dkvs/records?key={key}"))["Key"], key);
    }

    pub fn write(&self, record_json: &str) {
        let request = self.agent.post(format!("{}/v3/dkvs/records", self.url));
        let reply = envelope(request.content_type("application/json").send(record_json));
        assert_eq!(reply["changed"], true);
    }

    /// Sends an import, and does not care what becomes of it.
    pub fn flood(&self, body: &str) {
        let request = self.agent.post(format!("{}/v3/dkvs/import", self.url));
        if let Ok(mut reply) = request.content_type("application/json").send(body) {
            reply.body_mut().read_to_vec().unwrap();
        }
    }
}

/// Adds up the user and system time in a `stat` file. They are the 12th and 13th fields after the
/// thread's name, which is in brackets and may hold spaces.
fn cpu_in(stat: &str) -> Duration {
    let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    TICK * user_and_system.map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
}

/// Parses a REST reply, which must report success.
fn envelope(reply: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Value {
    let body = reply.unwrap().body_mut().read_to_vec().unwrap();
    let envelope: Value = serde_json::from_slice(&body).unwrap();
    assert_eq!(envelope["code"], 0, "{envelope}");
    envelope
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < DEADLINE, "it never came true that {what}");
        thread::sleep(Duration::from_millis(100));
    }
}
