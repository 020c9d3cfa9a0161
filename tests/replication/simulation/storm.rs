//! The run of one seed: a random network, writes among faults and long absences, and then calm.

use std::{collections::BTreeMap, hash::Hasher, sync::Arc, time::Duration};

use sealkv::{host::ClockState, store::BackendKind, sync::Role, wire::services};
use sealkv_testkit::{
    clock::{DAY, HOUR},
    disk::Disk,
};

use super::{
    judge::Violation,
    node::{ClockError, SYNC_INTERVAL, Spec},
    power::PowerCut,
    workload::{Burst, Workload},
    world::World,
};

/// Features that a node may seem to lack.
const OPTIONAL_SERVICES: [u64; 4] =
    [services::SKIP_TO_DELETES, services::RANGES, services::GAPS, services::RESUME];
const STEPS: usize = 25;
const LONGEST_STEP_MS: u64 = 2000;
const DELETE_WINDOW: Duration = DAY.saturating_mul(7);
/// The lengths of an absence in hours, on both sides of the six days after which a node is stale.
const ABSENCES: [u32; 6] = [20, 5 * 24, 6 * 24 + 12, 8 * 24, 20 * 24, 365 * 24];
/// Nodes that stay connected are fresh after a gap of this length.
const FRESH_GAP: Duration = DAY.saturating_mul(5);

pub struct Storm {
    pub world: World,
    /// Runs after every step, for planting faults.
    pub meddle: fn(&mut World),
    workload: Workload,
    /// The nodes that are away. They may run and be written to, but reach nobody.
    absentees: Vec<usize>,
    backups: BTreeMap<usize, Arc<Disk>>,
    has_wrong_clocks: bool,
    has_restores: bool,
    /// What is written just before each absence, if anything.
    burst: Option<Burst>,
}

/// What a run that kept the promises has done.
pub struct Summary {
    /// Covers all that was sent.
    pub digest: u64,
    pub cuts: Vec<PowerCut>,
}

impl Storm {
    pub fn new(seed: u64) -> Self {
        let mut world = World::new(seed);
        world.task_delay = Duration::from_millis(1 << world.rng.u32(0..9));
        world.latency = Duration::from_millis(1 << world.rng.u32(0..9));
        let mut storm = Self {
            has_wrong_clocks: world.rng.bool(),
            has_restores: world.rng.bool(),
            // Bursts are costly. Leaving them to the seed's number gives the quick seeds both kinds.
            burst: match seed % 32 {
                0 => Some(Burst::Many),
                rest => rest.is_multiple_of(4).then_some(Burst::Large),
            },
            world,
            meddle: |_| {},
            workload: Workload::new(),
            absentees: Vec::new(),
            backups: BTreeMap::new(),
        };
        let most = if storm.world.rng.u8(..12) == 0 { 20 } else { 7 };
        for _ in 0..storm.world.rng.usize(3..=most) {
            storm.add_node();
        }
        if storm.world.rng.u8(..3) == 0 {
            storm.close_a_circle_of_trust();
        }
        storm
    }

    pub fn run(mut self) -> Result<Summary, Violation> {
        self.rage(STEPS);
        for _ in 0..self.world.rng.usize(1..=2) {
            self.absence();
            if self.world.rng.u8(..3) == 0 {
                self.heal();
                self.world.settle()?;
            }
        }
        self.heal();
        self.world.settle_for_good()?;
        Ok(Summary { digest: self.world.digest.finish(), cuts: self.world.cuts })
    }

    /// Some nodes leave for up to a year, and come back into a storm.
    fn absence(&mut self) {
        let count = self.world.rng.usize(1..=2);
        self.absentees = self.world.rng.choose_multiple(0..self.world.nodes.len(), count);
        for &node in &self.absentees {
            self.world.nodes[node].side = usize::MAX - node;
        }
        self.rage(STEPS);
        if let Some(burst) = self.burst {
            self.write_burst(burst);
        }

        let mut left = HOUR * self.world.rng.choice(ABSENCES).unwrap();
        // The others either go on syncing meanwhile, or are all cut off too.
        let gap = if left < 30 * DAY && self.world.rng.bool() { FRESH_GAP } else { left };
        while !left.is_zero() {
            self.world.skip(gap.min(left));
            left = left.saturating_sub(gap);
            self.world.run_for(SYNC_INTERVAL / 3);
        }
        self.rage(STEPS / 3);
        for node in std::mem::take(&mut self.absentees) {
            self.world.nodes[node].side = 0;
        }
        self.rage(STEPS);
    }

    /// Makes the first node a core that trusts one of the authorities that trust it.
    fn close_a_circle_of_trust(&mut self) {
        let mut cores = self.nodes_with(&[Role::Bootstrap, Role::Core]);
        let specs = &self.world.nodes;
        cores.retain(|&node| specs[node].spec.has_trust && specs[node].spec.sources.contains(&0));
        let Some(other) = self.world.rng.choice(cores) else { return };
        let spec = &mut self.world.nodes[0].spec;
        (spec.role, spec.sources, spec.has_trust) = (Role::Core, vec![other], true);
        self.world.restart(0);
        self.world.keep_dialling(0, other);
    }

    fn add_node(&mut self) {
        let mut sources = self.nodes_with(&[Role::Bootstrap, Role::Core]);
        let mut miners = self.nodes_with(&[Role::Bootstrap, Role::Core, Role::Miner]);
        let rng = &mut self.world.rng;
        let role = match rng.u8(..12) {
            _ if sources.is_empty() => Role::Bootstrap,
            0 => Role::Bootstrap,
            1..=3 => Role::Core,
            4..=7 => Role::Miner,
            _ => Role::Ordinary,
        };
        rng.shuffle(&mut sources);
        sources.truncate(rng.usize(1..=2));
        let mut spec = Spec::new(role, &sources);
        spec.delete_window = DELETE_WINDOW;
        spec.starts_on_lanes = true;
        spec.has_trust = role != Role::Bootstrap || rng.bool();
        spec.backend = match rng.u8(..40) {
            0 => BackendKind::Redb,
            1 => BackendKind::Sled,
            _ => BackendKind::Memory,
        };
        spec.skew = Duration::from_millis(rng.u64(..8000));
        spec.hidden_services = OPTIONAL_SERVICES.iter().filter(|_| rng.u8(..5) == 0).sum();
        if rng.u8(..4) == 0 {
            // Its peers then often fall behind its log.
            spec.adjust = |options, _| options.policy.change_log_bytes = 300;
        }
        spec.page_records = (rng.u8(..3) == 0).then(|| rng.u32(3..12));
        if role == Role::Ordinary {
            let count = rng.usize(1..=3);
            spec.filters = rng.choose_multiple(self.workload.filters.iter().cloned(), count);
        }
        miners.retain(|miner| !sources.contains(miner));
        let stranger = rng.choice(miners).filter(|_| rng.bool());
        let node = self.world.add(spec);
        stranger.inspect(|&stranger| self.world.keep_dialling(node, stranger));
    }

    fn nodes_with(&self, roles: &[Role]) -> Vec<usize> {
        let nodes = &self.world.nodes;
        (0..nodes.len()).filter(|&node| roles.contains(&nodes[node].spec.role)).collect()
    }

    fn rage(&mut self, steps: usize) {
        for node in &self.world.nodes {
            node.power().chance = Some(self.world.rng.fork());
        }
        for _ in 0..steps {
            if self.world.rng.u8(..3) == 0 {
                self.disturb();
            } else {
                self.write();
            }
            // Short pauses make steps meet the messages and tasks of the ones before.
            let longest = if self.world.rng.bool() { LONGEST_STEP_MS } else { 50 };
            let pause = Duration::from_millis(self.world.rng.u64(..longest));
            self.world.run_for(pause);
            (self.meddle)(&mut self.world);
            self.world.inspect_records();
        }
    }

    fn write(&mut self) {
        let mut nodes = Vec::from_iter(0..self.world.nodes.len());
        self.world.rng.shuffle(&mut nodes);
        nodes.truncate(if self.world.rng.u8(..5) == 0 { 3 } else { 1 });
        self.workload.write(&mut self.world, &nodes);
    }

    /// Writes so much that storing it, and sweeping it after the absence, take several commits.
    fn write_burst(&mut self, burst: Burst) {
        let world = &mut self.world;
        let running = Vec::from_iter((0..world.nodes.len()).filter(|&node| world.is_up(node)));
        let Some(node) = world.rng.choice(running) else { return };
        self.workload.write_burst(world, node, burst);
        self.rage(STEPS / 8);
    }

    fn disturb(&mut self) {
        let world = &mut self.world;
        let node = world.rng.usize(..world.nodes.len());
        if !world.is_up(node) {
            return world.start(node);
        }
        let present = (0..world.nodes.len()).filter(|node| !self.absentees.contains(node));
        match world.rng.u8(..24) {
            0 | 1 => world.crash(node),
            2 | 3 => world.restart(node),
            4 | 5 => world.nodes[node].disk.state().commits_left = Some(world.rng.u64(..6)),
            6 | 7 => {
                let sockets = world.sockets_of(node);
                world.rng.choice(sockets).inspect(|&socket| world.cut(socket));
            }
            8 => present.for_each(|node| world.nodes[node].side = world.rng.usize(..2)),
            9 if world.nodes[node].spec.role == Role::Ordinary => {
                let filter = world.rng.choice(&self.workload.filters).unwrap();
                world.subscribe(node, filter.clone());
            }
            10..=13 if self.has_wrong_clocks => self.change_clock(node),
            14..=16 if self.has_restores => self.back_up_or_restore(),
            17 => (0..world.nodes.len()).for_each(|node| world.maintain(node)),
            18 | 19 => {
                let span = Duration::from_secs(1 << world.rng.u32(0..8));
                let sockets = world.sockets_of(node);
                world.rng.choice(sockets).inspect(|&socket| world.stall(socket, span));
            }
            20 | 21 => world.nodes[node].is_slow ^= true,
            _ => present.for_each(|node| world.nodes[node].side = 0),
        }
    }

    fn change_clock(&mut self, node: usize) {
        let world = &mut self.world;
        // No two clocks are wrong by the same amount. They would rightly believe each other.
        let span = world.rng.choice([HOUR, 3 * DAY, 365 * DAY]).unwrap() * (node as u32 + 1);
        let error = match world.rng.u8(..4) {
            _ if world.nodes[node].clock_error != ClockError::None && world.rng.bool() => {
                ClockError::None
            }
            0 | 1 => ClockError::Ahead(span),
            2 => ClockError::Behind(span),
            _ => ClockError::Unset { since: world.now },
        };
        world.set_clock(node, error);
        if matches!(error, ClockError::Unset { .. }) {
            world.restart(node);
        }
        world.maintain(node);
    }

    fn back_up_or_restore(&mut self) {
        let sources = self.nodes_with(&[Role::Bootstrap, Role::Core]);
        let node = self.world.rng.choice(sources).unwrap();
        let disk = match (self.world.rng.u8(..6), self.backups.get(&node)) {
            (0, _) => Disk::new(self.world.nodes[node].spec.backend),
            (1..=4, Some(backup)) => backup.copy(),
            _ => {
                self.backups.insert(node, self.world.nodes[node].disk.copy());
                return;
            }
        };
        self.world.replace_disk(node, disk);
    }

    fn heal(&mut self) {
        self.world.speed_up();
        for node in 0..self.world.nodes.len() {
            self.world.nodes[node].side = 0;
            self.world.nodes[node].disk.state().commits_left = None;
            self.world.nodes[node].power().chance = None;
            self.world.set_clock(node, ClockError::None);
            self.world.start(node);
            // A store that was made while its clock was ahead believes that time. If it dials
            // nobody, only the operator can tell it otherwise.
            let store = self.world.nodes[node].store();
            if self.world.nodes[node].spec.sources.is_empty()
                && store.sync_status().unwrap().clock != ClockState::Ok
            {
                store.prune().unwrap();
            }
        }
    }
}
