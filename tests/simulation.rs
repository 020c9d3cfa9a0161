//! The real store and peer protocol on a virtual clock and network, where one seed decides all.
//!
//! `cargo test --test simulation` runs the scripted scenarios and a few seeds. For thousands, on
//! all cores:
//!
//! ```text
//! SEALKV_SEEDS=0..2000 cargo test --release --test simulation seeds_converge
//! ```
//!
//! A failure names its seed. To replay it with the nodes' logs and messages, set
//! `SEALKV_SEEDS=17 SEALKV_TRACE=1` and add `-- --nocapture`.

#[path = "simulation/disk.rs"]
mod disk;
#[path = "simulation/network.rs"]
mod network;
#[path = "simulation/node.rs"]
mod node;
#[path = "simulation/planted.rs"]
mod planted;
#[path = "simulation/promises.rs"]
mod promises;
#[path = "simulation/readiness.rs"]
mod readiness;
#[path = "simulation/script.rs"]
mod script;
#[path = "simulation/seeds.rs"]
mod seeds;
#[path = "simulation/sessions.rs"]
mod sessions;
#[path = "simulation/storm.rs"]
mod storm;
#[path = "simulation/trace.rs"]
mod trace;
#[path = "simulation/workload.rs"]
mod workload;
#[path = "simulation/world.rs"]
mod world;
