//! One run of the soak: writes and faults, and the checks that nothing acknowledged is lost.

use std::{
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use sealkv::client::Error;

use crate::{
    fleet::{CORE, Fleet, NODES, holds_writes_of, signer_of},
    plan::{Action, Event},
    relay::Link,
    writer::{Change, Writer, is_caused_by_clock},
};

/// A kill comes up to this long after a write begins, so that some fall inside its commit.
const LONGEST_KILL_DELAY: Duration = Duration::from_millis(20);
/// A node waits up to about four minutes before it tries a failed session again.
const SETTLING_DEADLINE: Duration = Duration::from_secs(300);

pub struct Run {
    pub fleet: Fleet,
    /// One for each node.
    writers: Vec<Writer>,
    rng: Rng,
    pub counts: Counts,
    /// The run goes on after a failure, so that one hour can show more than one.
    pub failures: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Counts {
    pub acknowledged: u64,
    pub refused_for_clock: u64,
    pub unanswered: u64,
    pub dated_ahead_at_end: u64,
    pub kills: u64,
    pub partitions: u64,
    pub wrong_clocks: u64,
    pub checks_of_confirmed_writes: u64,
}

impl Run {
    pub fn start(mut rng: Rng) -> Self {
        let writers = (0..NODES).map(|node| Writer::new(signer_of(node), rng.fork())).collect();
        Self {
            fleet: Fleet::start(),
            writers,
            rng,
            counts: Counts::default(),
            failures: Vec::new(),
        }
    }

    /// Makes one change on a random node, if that is up.
    pub fn write_somewhere(&mut self) {
        let node = self.rng.usize(..NODES);
        if self.fleet.nodes[node].is_up() {
            let change = self.writers[node].any_change();
            self.write(node, change);
        }
    }

    pub fn apply(&mut self, &Event { node, action, .. }: &Event) {
        match action {
            Action::Kill => {
                self.counts.kills += 1;
                self.kill_during_write(node);
            }
            Action::Restart => {
                self.fleet.restart(node);
                self.fail(self.losses(node, node));
            }
            Action::SetLink(link) => {
                self.counts.partitions += u64::from(link != Link::Up);
                self.fleet.set_link(node, link);
            }
            Action::SetClock { offset_seconds } => {
                self.counts.wrong_clocks += u64::from(offset_seconds != 0);
                self.fleet.nodes[node].clock.set_offset(offset_seconds);
            }
        }
    }

    /// Picks an edge. If that calls all its writes confirmed, the core must have them.
    pub fn check_confirmed_writes(&mut self) {
        let (edge, nodes) = (self.rng.usize(1..NODES), &self.fleet.nodes);
        if nodes[CORE].is_up() && nodes[edge].is_up() && nodes[edge].status()["unconfirmed"] == 0 {
            self.counts.checks_of_confirmed_writes += 1;
            self.fail(self.losses(edge, CORE));
        }
    }

    /// Once all faults have healed, waits until each write is on every node that is to hold it.
    pub fn settle(&mut self) {
        // A write that is dated ahead stays on its node until it is replaced, as the docs say.
        for node in 0..NODES {
            for change in self.writers[node].replacements_of_writes_dated_ahead() {
                self.counts.dated_ahead_at_end += 1;
                self.write(node, change);
            }
        }
        let deadline = Instant::now() + SETTLING_DEADLINE;
        for origin in 0..NODES {
            self.fail(wait_until_empty(deadline, || self.unsettled_status(origin)));
            for reader in (0..NODES).filter(|&reader| holds_writes_of(reader, origin)) {
                self.fail(wait_until_empty(deadline, || self.losses(origin, reader)));
            }
        }
    }

    /// Prints each failure at once, and keeps it for the end of the run.
    pub fn fail(&mut self, failures: Vec<String>) {
        failures.iter().for_each(|failure| println!("FAILURE: {failure}"));
        self.failures.extend(failures);
    }

    fn write(&mut self, number: usize, change: Change) {
        self.check_before_replacing(number, &change);
        let node = &self.fleet.nodes[number];
        match self.writers[number].write(node.client(), change) {
            Ok(()) => self.counts.acknowledged += 1,
            Err(error) if is_caused_by_clock(&error) => self.counts.refused_for_clock += 1,
            Err(error) => self.fail(vec![format!("{} failed a write: {error}", node.name)]),
        }
    }

    fn kill_during_write(&mut self, node: usize) {
        let change = self.writers[node].lasting_change();
        self.check_before_replacing(node, &change);
        let client = self.fleet.nodes[node].client().clone();
        let answer = thread::scope(|scope| {
            let write = scope.spawn(|| self.writers[node].write(&client, change));
            thread::sleep(LONGEST_KILL_DELAY.mul_f64(self.rng.f64()));
            self.fleet.kill(node);
            write.join().unwrap()
        });
        match answer {
            Ok(()) => self.counts.acknowledged += 1,
            Err(Error::Unreachable(_)) => self.counts.unanswered += 1,
            Err(error) => self.fail(vec![format!("node {node} failed a write: {error}")]),
        }
    }

    /// The next write to a key would hide the loss of the last one.
    fn check_before_replacing(&mut self, number: usize, change: &Change) {
        let node = &self.fleet.nodes[number];
        self.fail(Vec::from_iter(self.writers[number].loss(&change.key, node, node)));
    }

    fn losses(&self, origin: usize, reader: usize) -> Vec<String> {
        self.writers[origin].losses(&self.fleet.nodes[origin], &self.fleet.nodes[reader])
    }

    /// Describes each member of a node's status that still shows a trace of the faults.
    fn unsettled_status(&self, number: usize) -> Vec<String> {
        let node = &self.fleet.nodes[number];
        let status = node.status();
        let settled = [("ready", true.into()), ("clock", "ok".into()), ("unconfirmed", 0.into())];
        let differs = |(member, value): (&str, serde_json::Value)| {
            (status[member] != value)
                .then(|| format!("{}: {member} is {}", node.name, status[member]))
        };
        settled.into_iter().filter_map(differs).collect()
    }
}

/// Returns what `failures` still finds at the deadline.
fn wait_until_empty(deadline: Instant, failures: impl Fn() -> Vec<String>) -> Vec<String> {
    loop {
        let found = failures();
        if found.is_empty() || Instant::now() > deadline {
            return found;
        }
        thread::sleep(Duration::from_secs(1));
    }
}
