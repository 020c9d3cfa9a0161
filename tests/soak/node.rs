//! One `sealkv serve` with its directory and clock, which can be killed and started again.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Stdio,
    sync::Arc,
};

use sealkv::client::{Client, ClientOptions};
use sealkv_testkit::{node::Served, process::Running, sandbox::Sandbox};
use serde_json::Value;

use crate::clock::{DeviceClock, remove_shared_memory};

pub struct Node {
    pub name: String,
    pub clock: Arc<DeviceClock>,
    pub sandbox: Sandbox,
    flags: String,
    /// `None` while the node is down.
    running: Option<(Served, Client)>,
}

impl Node {
    /// Starts a node in a new directory.
    pub fn new(name: String, configuration: &str, flags: String) -> Self {
        let sandbox = Sandbox::configured(configuration);
        let clock = Arc::new(DeviceClock::new(sandbox.path("clock")));
        let mut node = Self { name, clock, sandbox, flags, running: None };
        File::create(node.log_file()).unwrap();
        node.start();
        node
    }

    pub fn start(&mut self) {
        let mut command = self.sandbox.serve_command(&self.flags);
        self.clock.apply_to(&mut command);
        let log = File::options().append(true).open(self.log_file()).unwrap();
        let process = Running::start_with(&mut command, Stdio::piped(), log.into());
        let served = Served::once_listening(process);

        let mut options = ClientOptions::default();
        options.admin_token = Some(self.sandbox.admin_token());
        options.clock = self.clock.clone();
        let client = Client::with_options(served.url(), options).unwrap();
        self.running = Some((served, client));
    }

    /// Sends SIGKILL to the process, and waits for its end.
    pub fn kill(&mut self) {
        if let Some((served, _)) = self.running.take() {
            let process_id = served.process.id();
            drop(served);
            remove_shared_memory(process_id);
        }
    }

    pub fn is_up(&self) -> bool {
        self.running.is_some()
    }

    pub fn served(&self) -> &Served {
        &self.running.as_ref().expect("the node is up").0
    }

    /// A client on the same device, which therefore has the same clock.
    pub fn client(&self) -> &Client {
        &self.running.as_ref().expect("the node is up").1
    }

    /// What `GET /status` says.
    pub fn status(&self) -> Value {
        let reply = self.client().get_json::<Value>("/status");
        reply.unwrap_or_else(|error| panic!("{}: {error}", self.name))["data"].take()
    }

    /// Stops the node, and checks its log and its database.
    pub fn stop_and_check(&mut self) {
        let (served, _) = self.running.take().expect("the node is up");
        served.stop();
        let log = fs::read_to_string(self.log_file()).unwrap();
        assert!(!log.contains("panicked"), "{} has panicked", self.name);
        let report = self.sandbox.ok("check --dry-run");
        assert!(report.contains("damage   none"), "{}: {report}", self.name);
    }

    fn log_file(&self) -> PathBuf {
        crate::output_file(&format!("{}.log", self.name))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
