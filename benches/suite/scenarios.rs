//! Every scenario, in the order of `docs/performance.md`.

use crate::{
    flaky_link, fleet, flood, footprint, imports, ledger, library, live, memory, mirror, notify,
    payers, private, report::Report, rest, tree, upload, verify, waits,
};

pub struct Scenario {
    /// What the command line and `results.json` call it.
    pub name: &'static str,
    pub title: &'static str,
    pub run: fn(&mut Report),
}

const fn scenario(name: &'static str, title: &'static str, run: fn(&mut Report)) -> Scenario {
    Scenario { name, title, run }
}

pub const SCENARIOS: &[Scenario] = &[
    scenario("live", "Live writes to a store of 1,000,000", live::million),
    scenario("live-nostr", "Live writes to nostr-lmdb with 1,000,000 events", live::nostr_lmdb),
    scenario("merge-waits", "64 REST writers during a merge", waits::during_a_merge),
    scenario("expiry-waits", "64 REST writers while 500,000 records expire", waits::during_expiry),
    scenario("put", "`sealkv put` with the journal at its fullest", live::put_as_a_process),
    scenario("verify", "Signature checks on one core", verify::against_libsecp256k1),
    scenario("flood", "An honest write's wait during a flood", flood::honest_waits),
    scenario("import", "Import of 200,000 records from 100 signers", imports::repeat_signers),
    scenario("signers", "Import of 100,000 records, each from a new signer", imports::new_signers),
    scenario("cores", "The import of 200,000 on one core and on two", imports::cores),
    scenario("notify", "The same records as notifies from 8 peers", notify::run),
    scenario("million", "1,000,000 records", footprint::million),
    scenario("mirror", "A Mirror of 1,000,000 records under writes", mirror::under_writes),
    scenario("flaky-link", "The same over a link that is cut every five seconds", flaky_link::run),
    scenario("fleet", "A core of 1,000,000 records with 1,000 subscribers", fleet::run),
    scenario("payers", "A contract with 200,000 payers, and `--memory 24MiB`", payers::run),
    scenario(
        "upload",
        "A first sync of 1,000,000 and a restore of 100,000",
        upload::against_mirrors,
    ),
    scenario("small-budget", "1,000,000 records with `--memory 24MiB`", footprint::small_budget),
    scenario("small-node", "A busy node of 1,000,000 with `--memory 24MiB`", memory::small_node),
    scenario("embedded", "A program that uses the library from 8 threads", memory::embedded),
    scenario("large-records", "20,000 records of 16 KiB", footprint::large_records),
    scenario(
        "ten-million",
        "Peak memory for 10,000,000 with `--memory 32MiB`",
        memory::ten_million,
    ),
    // It uses the store that `ten-million` leaves.
    scenario("live-five-million", "Live writes to a store of 5,000,000", live::five_million),
    scenario("tree", "The Merkle tree of 1,000,000 records", tree::roots_and_proofs),
    scenario("reconcile", "Two miners comparing their trees", tree::reconciliation),
    scenario("reads", "Library reads among 1,000,000 records", library::reads),
    scenario("buffered-reads", "The same before and after a merge", library::around_a_merge),
    scenario("latency", "REST reads from a busy node of 1,000,000 records", mirror::read_latency),
    scenario("rest", "REST writes and reads", rest::throughput),
    scenario(
        "crowd",
        "500 idle or stalled connections and 50 watchers, one never reading",
        rest::crowd,
    ),
    scenario("idle", "An idle node of 1,000,000 records", rest::idle),
    scenario("ledger", "The ledger against the bare library", ledger::against_bare_libraries),
    scenario("private", "1,000,000 private events", private::against_verifications),
    scenario("backends", "Import of 100,000 records on each backend", imports::backends),
    scenario("size", "Stripped programs", footprint::program_size),
];
