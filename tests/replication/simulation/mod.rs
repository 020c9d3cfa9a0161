//! The real store and peer protocol on a virtual clock and network, where one seed decides all.
//!
//! `cargo test --test replication simulation` runs the scripted scenarios and a few seeds. For
//! thousands, on all cores:
//!
//! ```text
//! SEALKV_SEEDS=0..5000 cargo test --release --test replication seeds_converge
//! ```
//!
//! Leave link-time optimisation on. Without it the verifier's lanes are not inlined, and a seed
//! takes several times as long.
//!
//! A failure names its seed. To replay it with the nodes' logs and messages, set
//! `SEALKV_SEEDS=17 SEALKV_TRACE=1` and add `-- --nocapture`.

mod clocks;
mod flaky_links;
mod judge;
mod keeping;
mod ledger;
mod network;
mod node;
mod offers;
mod planted;
mod power;
mod power_cuts;
mod readiness;
mod script;
mod seeds;
mod sessions;
mod signing;
mod storm;
mod trace;
mod workload;
mod world;
mod writes;
