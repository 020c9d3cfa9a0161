//! The event loop: virtual time, the nodes' lives, and their tasks.

use std::{
    collections::BTreeMap,
    hash::DefaultHasher,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;
use sealkv::{
    record::{Filter, Moment},
    sync::{Lane, Task},
};
use sealkv_testkit::{clock::START, disk::Disk};

use super::{
    ledger::Ledger,
    network::{Route, Sent, Socket},
    node::{ClockError, Node, Spec, height_at},
    power::{Operation, PowerCut},
    trace,
};

/// More events than this in one virtual second mean that something spins.
const MAX_EVENTS_PER_SECOND: u32 = 200_000;
/// The usual longest time for which the power stays off.
const OUTAGE: Duration = Duration::from_secs(1);

pub struct World {
    pub rng: Rng,
    pub now: Duration,
    pub nodes: Vec<Node>,
    pub routes: Vec<Route>,
    /// The two ends of a connection are neighbours, from an even place.
    pub sockets: Vec<Socket>,
    pub ledger: Ledger,
    /// The usual longest delay of a task, and of bytes on their way.
    pub task_delay: Duration,
    pub latency: Duration,
    /// If set, every message is added.
    pub transcript: Option<Vec<Sent>>,
    /// The next message that this picks is the last thing that its connection carries.
    pub last_message: Option<fn(&Sent) -> bool>,
    /// The messages that this picks are made unreadable, and so are skipped by their receiver.
    pub dropped: Option<fn(&Sent) -> bool>,
    /// Whether a crash keeps the commits that were not synced; by default chance decides how many.
    pub keeps_unsynced: Option<bool>,
    /// The failures of the power so far.
    pub cuts: Vec<PowerCut>,
    /// Whether a node runs its store's own check when it starts after one of those.
    pub checks_stores: bool,
    /// Covers every byte sent, and when.
    pub digest: DefaultHasher,
    pub base: Instant,
    events: BTreeMap<(Duration, u64), Event>,
    scheduled: u64,
    events_this_second: u32,
}

pub enum Event {
    Dial { route: usize },
    Poll { socket: usize },
    Arrive { socket: usize, bytes: usize },
    HangUp { socket: usize },
    Run { socket: usize, task: Task },
    Commit { node: usize },
    PowerOn { node: usize },
}

impl World {
    pub fn new(seed: u64) -> Self {
        trace::install();
        Self {
            rng: Rng::with_seed(seed),
            now: Duration::ZERO,
            nodes: Vec::new(),
            routes: Vec::new(),
            sockets: Vec::new(),
            ledger: Ledger::default(),
            task_delay: Duration::from_millis(5),
            latency: Duration::from_millis(20),
            transcript: None,
            last_message: None,
            dropped: None,
            keeps_unsynced: None,
            cuts: Vec::new(),
            checks_stores: true,
            digest: DefaultHasher::new(),
            base: Instant::now(),
            events: BTreeMap::new(),
            scheduled: 0,
            events_this_second: 0,
        }
    }

    /// Starts a new node, which dials its sources from now on.
    pub fn add(&mut self, spec: Spec) -> usize {
        let node = self.nodes.len();
        self.nodes.push(Node::new(node, spec.clone()));
        self.start(node);
        for filter in spec.filters {
            self.nodes[node].replica().subscribe(filter).unwrap();
        }
        spec.sources.into_iter().for_each(|source| self.keep_dialling(node, source));
        node
    }

    pub fn is_up(&self, node: usize) -> bool {
        self.nodes[node].process.is_some()
    }

    /// Starts a node that is down. It stays down if the power fails meanwhile.
    pub fn start(&mut self, node: usize) {
        if self.is_up(node) {
            return;
        }
        self.begin(node, Operation::Start);
        log::info!("starts: {:?}", self.nodes[node].spec);
        let started = self.nodes[node].start(std::array::from_fn(|_| self.rng.u8(..)));
        if self.nodes[node].power().is_off() {
            return self.crash(node);
        }
        started.unwrap();
        self.inspect_blobs(node);
        if mem::take(&mut self.nodes[node].has_lost_power) && self.checks_stores {
            self.ledger.inspect_indexes(node, self.nodes[node].store());
        }
    }

    /// Stops a node at once. Its queued tasks are lost. If that is because its power has failed,
    /// it starts again soon.
    pub fn crash(&mut self, node: usize) {
        self.enter(node);
        log::info!("crashes");
        self.sockets_of(node).into_iter().for_each(|socket| self.close(socket));
        self.events.retain(|_, event| match event {
            Event::Run { socket, .. } => self.sockets[*socket].node != node,
            Event::PowerOn { node: other } => *other != node,
            _ => true,
        });
        self.nodes[node].process = None;

        let unsynced = self.nodes[node].power().unsynced();
        let kept = match self.keeps_unsynced {
            Some(true) => unsynced,
            Some(false) => 0,
            None => self.rng.usize(..=unsynced),
        };
        let Some(cut) = self.nodes[node].power().crash(&self.nodes[node].disk, kept) else {
            return;
        };
        log::info!("its power had failed: {cut:?}");
        self.cuts.push(cut);
        self.nodes[node].has_lost_power = true;
        let at = self.soon(OUTAGE);
        self.schedule(at, Event::PowerOn { node });
    }

    pub fn restart(&mut self, node: usize) {
        self.crash(node);
        self.start(node);
    }

    pub fn subscribe(&mut self, node: usize, filter: Filter) {
        self.begin(node, Operation::Other);
        log::info!("subscribes to {filter}");
        if self.nodes[node].replica().subscribe(filter.clone()).is_ok() {
            self.nodes[node].spec.filters.push(filter);
        }
        self.wake_all(node);
        self.notice_commits(node);
    }

    pub fn set_clock(&mut self, node: usize, error: ClockError) {
        self.nodes[node].clock_error = error;
        self.enter(node);
        log::info!("its clock is now {error:?}");
    }

    /// The true time and height.
    pub fn moment(&self) -> Moment {
        Moment { time: START + self.now, height: height_at(self.now) }
    }

    /// Does the upkeep that a node does every second.
    pub fn maintain(&mut self, node: usize) {
        if self.is_up(node) {
            self.begin(node, Operation::Upkeep);
            // A planted failure of the disk shows as a crash.
            let _ = self.nodes[node].store().maintain();
            self.notice_commits(node);
        }
    }

    /// Lets a long time pass in which nothing is sent. Every connection then times out.
    pub fn skip(&mut self, span: Duration) {
        let events = mem::take(&mut self.events).into_iter();
        self.events = events.map(|((at, number), event)| ((at + span, number), event)).collect();
        self.sockets.iter_mut().for_each(|socket| socket.delay(span));
        self.set_time(self.now + span);
        log::info!("{span:?} have passed");
        (0..self.nodes.len()).for_each(|node| self.maintain(node));
    }

    /// Stops `node`, and gives it another disk: an older copy of its own, or an empty one.
    pub fn replace_disk(&mut self, node: usize, disk: Arc<Disk>) {
        self.ledger.note_displaced(&self.nodes);
        self.sockets_of(node).into_iter().for_each(|socket| self.cut(socket));
        self.crash(node);
        // What the node has sent must settle, before the ledger can tell what is gone for good.
        self.run_for(Duration::from_secs(20));
        self.enter(node);
        log::info!("gets another disk");
        self.nodes[node].disk = disk;
        self.ledger.note_lost_disk(node, &self.nodes);
        self.start(node);
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Runs until `is_done` after an event, and returns whether that was within `limit`.
    pub fn run_until(&mut self, limit: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !is_done(self) {
            let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= end) else {
                self.set_time(end);
                return false;
            };
            let ((at, _), event) = next.remove_entry();
            self.set_time(at);
            self.handle(event);
        }
        true
    }

    pub fn schedule(&mut self, at: Duration, event: Event) {
        self.scheduled += 1;
        self.events.insert((at, self.scheduled), event);
    }

    /// A time up to `usual` from now, and once in a while much later.
    pub fn soon(&mut self, usual: Duration) -> Duration {
        let longest = if self.rng.u8(..50) == 0 { usual * 10 } else { usual };
        self.now + Duration::from_micros(self.rng.u64(1..=longest.as_micros() as u64))
    }

    /// Brings a node's clock up to date before its code runs.
    pub fn enter(&self, node: usize) {
        self.nodes[node].set_time(self.now);
        trace::enter(self.now, node);
    }

    /// Enters a node for a call that may commit.
    pub fn begin(&self, node: usize, operation: Operation) {
        self.enter(node);
        self.nodes[node].power().begin(operation);
    }

    /// Queues what is left of a task, or tells its connection that nothing is.
    pub fn route(&mut self, task: Option<Task>, socket: usize) {
        let Some(task) = task else { return self.wake(socket) };
        let (node, at) = (self.sockets[socket].node, self.soon(self.task_delay));
        if task.lane() != Lane::Commit {
            return self.schedule(at, Event::Run { socket, task });
        }
        self.nodes[node].process.as_mut().unwrap().commits.push((task, socket));
        self.schedule(at, Event::Commit { node });
    }

    fn set_time(&mut self, now: Duration) {
        let is_same_second = now.as_secs() == self.now.as_secs();
        self.events_this_second = if is_same_second { self.events_this_second + 1 } else { 0 };
        assert!(self.events_this_second < MAX_EVENTS_PER_SECOND, "a node spins at {now:?}");
        // The nodes' clocks count milliseconds, and most events come closer together than that.
        let is_same_millisecond = now.as_millis() == self.now.as_millis();
        self.now = now;
        if !is_same_millisecond {
            self.nodes.iter().for_each(|node| node.set_time(now));
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Dial { route } => self.dial(route),
            Event::Poll { socket } => self.drive(socket),
            Event::Arrive { socket, bytes } => self.arrive(socket, bytes),
            Event::HangUp { socket } => self.hang_up(socket),
            Event::Run { socket, task } => {
                let node = self.sockets[socket].node;
                self.begin(node, Operation::Other);
                let rest = task.run(self.nodes[node].store());
                self.route(rest, socket);
                self.notice_commits(node);
            }
            Event::Commit { node } => self.commit(node),
            Event::PowerOn { node } => self.start(node),
        }
    }

    /// Commits the oldest of the waiting tasks together. Each has an event, so none is left over.
    fn commit(&mut self, node: usize) {
        self.begin(node, Operation::GroupCommit);
        let process = self.nodes[node].process.as_mut();
        let Some(process) = process.filter(|process| !process.commits.is_empty()) else { return };
        let count = self.rng.usize(1..=process.commits.len());
        let (tasks, sockets): (Vec<_>, Vec<_>) = process.commits.drain(..count).unzip();
        for (rest, socket) in Task::commit(tasks, &process.store).into_iter().zip(sockets) {
            self.route(rest, socket);
        }
        self.notice_commits(node);
    }

    /// Acts on what a call has committed, or crashes the node if a commit has failed.
    pub fn notice_commits(&mut self, node: usize) {
        let mut disk = self.nodes[node].disk.state();
        let (has_news, has_failed) = (mem::take(&mut disk.has_news), disk.has_failed);
        let has_blob_news = mem::take(&mut disk.has_blob_news);
        drop(disk);
        if has_blob_news {
            self.inspect_blobs(node);
        }
        if has_failed || self.nodes[node].power().is_off() {
            self.crash(node);
        } else if has_news {
            self.wake_all(node);
        }
    }

    fn inspect_blobs(&mut self, node: usize) {
        self.ledger.inspect_blobs(node, &self.nodes[node].store().view().unwrap());
    }

    fn wake_all(&mut self, node: usize) {
        self.sockets_of(node).into_iter().for_each(|socket| self.wake(socket));
    }
}
