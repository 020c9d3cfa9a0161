//! The run of one seed: a random network, writes among faults, and then calm.

use std::{hash::Hasher, time::Duration};

use sealkv::{store::BackendKind, sync::Role, wire::services};

use super::{
    node::{DELETE_WINDOW, Spec},
    promises::Violation,
    workload::Workload,
    world::World,
};

/// Features that a node may seem to lack.
const OPTIONAL_SERVICES: [u64; 2] = [services::SKIP_TO_DELETES, services::RANGES];
const STEPS: usize = 90;
const LONGEST_STEP_MS: u64 = 2000;

pub struct Storm {
    pub world: World,
    /// Runs after every step, for planting faults.
    pub meddle: fn(&mut World),
    workload: Workload,
    /// A node that leaves early and stays away past the delete window. Nobody trusts it.
    absentee: Option<usize>,
    is_away: bool,
}

impl Storm {
    pub fn new(seed: u64) -> Self {
        let mut world = World::new(seed);
        world.task_delay = Duration::from_millis(1 << world.rng.u32(0..9));
        world.latency = Duration::from_millis(1 << world.rng.u32(0..9));
        let workload = Workload::new(&mut world.rng);
        let mut storm = Self { world, meddle: |_| {}, workload, absentee: None, is_away: false };

        let most = if storm.world.rng.u8(..6) == 0 { 20 } else { 7 };
        for _ in 0..storm.world.rng.usize(3..=most) {
            storm.add_node();
        }
        let leaves = storm.nodes_with(&[Role::Miner, Role::Ordinary]);
        storm.absentee = storm.world.rng.choice(leaves).filter(|_| storm.world.rng.u8(..5) == 0);
        storm
    }

    /// Returns a digest of all that was sent.
    pub fn run(mut self) -> Result<u64, Violation> {
        self.rage(STEPS / 3);
        if let Some(node) = self.absentee {
            self.send_away(node);
        }
        self.rage(STEPS - STEPS / 3);
        self.calm()?;
        if let Some(node) = self.absentee.take() {
            self.world.run_for(DELETE_WINDOW);
            (self.is_away, self.world.nodes[node].side) = (false, 0);
            self.world.start(node);
            self.rage(STEPS / 3);
            self.calm()?;
        }
        Ok(self.world.digest.finish())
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
        spec.backend = match rng.u8(..40) {
            0 => BackendKind::Redb,
            1 => BackendKind::Sled,
            _ => BackendKind::Memory,
        };
        spec.skew = Duration::from_millis(rng.u64(..8000));
        spec.hidden_services = OPTIONAL_SERVICES.iter().filter(|_| rng.u8(..5) == 0).sum();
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

    fn send_away(&mut self, node: usize) {
        self.is_away = true;
        self.world.nodes[node].disk.state().commits_left = None;
        self.world.nodes[node].side = usize::MAX;
        if self.world.rng.bool() {
            self.world.crash(node);
        }
    }

    /// The nodes that faults and healing reach.
    fn present(&self) -> Vec<usize> {
        let is_away = |node| self.is_away && self.absentee == Some(node);
        (0..self.world.nodes.len()).filter(|&node| !is_away(node)).collect()
    }

    fn rage(&mut self, steps: usize) {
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
        }
    }

    fn write(&mut self) {
        // What the absentee had not passed on would be too old to send when it is back.
        let mut nodes = self.present();
        nodes.retain(|&node| self.world.is_up(node) && Some(node) != self.absentee);
        self.world.rng.shuffle(&mut nodes);
        nodes.truncate(if self.world.rng.u8(..5) == 0 { 3 } else { 1 });
        if !nodes.is_empty() {
            self.workload.write(&mut self.world, &nodes);
        }
    }

    fn disturb(&mut self) {
        let (present, world) = (self.present(), &mut self.world);
        let node = present[world.rng.usize(..present.len())];
        if !world.is_up(node) {
            return world.start(node);
        }
        match world.rng.u8(..12) {
            0 => world.crash(node),
            1 | 2 => world.restart(node),
            3 | 4 => world.nodes[node].disk.state().commits_left = Some(world.rng.u64(..6)),
            5 | 6 => {
                let sockets = world.sockets_of(node);
                world.rng.choice(sockets).inspect(|&socket| world.cut(socket));
            }
            7 => present.iter().for_each(|&node| world.nodes[node].side = world.rng.usize(..2)),
            8 if world.nodes[node].spec.role == Role::Ordinary => {
                let filter = world.rng.choice(&self.workload.filters).unwrap();
                world.subscribe(node, filter.clone());
            }
            _ => present.iter().for_each(|&node| world.nodes[node].side = 0),
        }
    }

    fn calm(&mut self) -> Result<(), Violation> {
        for node in self.present() {
            self.world.nodes[node].side = 0;
            self.world.nodes[node].disk.state().commits_left = None;
            self.world.start(node);
        }
        self.world.settle()
    }
}
