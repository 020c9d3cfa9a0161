//! A core on the default budget, with a thousand subscribers.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sealkv::{Draft, Key, Signer, record::Filter};
use sealkv_testkit::{records::sign, signers::signer};

use crate::{
    data::{DIVISOR, Series, warm},
    node::{Client, Node},
    report::Report,
    subscribers::Subscribers,
};

const SUBSCRIBERS: usize = 1000 / DIVISOR;
/// Each subscriber has a folder of its own with so many records at first, and one that all share.
const OWN_RECORDS: u64 = 10;
const BROADCASTS: u64 = 10;
/// How many writes are timed, with and without subscribers that they do not concern.
const OTHER_WRITES: usize = 5000 / DIVISOR;

struct Writer {
    signer: Signer,
    client: Client,
}

pub fn run(report: &mut Report) {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let store = Series::MILLION.store();
    let core = Node::start(store.path(), &[]);
    warm(&core.database);
    let address = core.p2p().parse().unwrap();
    let writer = Writer { signer: signer("fleet"), client: core.client() };
    let write_to_each = |name: &str| {
        (0..SUBSCRIBERS).for_each(|index| writer.write(&format!("edge-{index}/{name}")));
    };
    let cpu_of_other_writes = |folder: &str| {
        let before = core.cpu();
        (0..OTHER_WRITES).for_each(|number| writer.write(&format!("{folder}/{number}")));
        core.cpu() - before
    };
    (0..OWN_RECORDS).for_each(|number| write_to_each(&number.to_string()));
    let alone = cpu_of_other_writes("before");

    let filters = |index| vec![writer.filter(&format!("edge-{index}")), writer.filter("all")];
    let mut fleet = Subscribers::new(core.id().parse().unwrap(), (0..SUBSCRIBERS).map(filters));
    let mut records = OWN_RECORDS;
    let time_until_level = |fleet: &mut Subscribers, records| {
        let started = Instant::now();
        fleet.connect(address);
        fleet.await_records(0..SUBSCRIBERS, records);
        started.elapsed()
    };
    report.seconds("a first sync of all at once", time_until_level(&mut fleet, records));

    fleet.disconnect();
    write_to_each("missed");
    records += 1;
    report.seconds("all reconnect, each a record behind", time_until_level(&mut fleet, records));
    fleet.run_for(Duration::from_secs(1));

    let mut time_notify = |path: String, awaited: Range<usize>, records| {
        let line = writer.line(&path);
        let started = Instant::now();
        writer.client.write(&line);
        fleet.await_records(awaited, records);
        started.elapsed()
    };
    records += 1;
    let to_one = (0..SUBSCRIBERS)
        .map(|index| time_notify(format!("edge-{index}/new"), index..index + 1, records));
    report.latencies("from a write until its subscriber has it", to_one.collect());
    let to_all = (1..=BROADCASTS)
        .map(|number| time_notify(format!("all/{number}"), 0..SUBSCRIBERS, records + number));
    report
        .seconds("from a write for all until the last has it: the longest", to_all.max().unwrap());

    let beside_fleet = cpu_of_other_writes("after");
    report
        .ratio("CPU of a write that concerns none, against no fleet", beside_fleet, alone)
        .at_most(1.5);
    let before = core.cpu();
    let minute = Duration::from_secs(60);
    fleet.run_for(minute);
    report.seconds("CPU in an idle minute, in which each syncs", core.cpu() - before);
    let peers = core.status()["peers"].take();
    assert_eq!(peers.as_array().unwrap().len(), SUBSCRIBERS);
    report.mebibytes("the core's peak memory", core.stop().peak_bytes).at_most(64.0);
}

impl Writer {
    fn key(&self, path: &str) -> Key {
        Key::personal(self.signer.account_id(), path).unwrap()
    }

    fn filter(&self, folder: &str) -> Filter {
        format!("prefix:{}", self.key(folder)).parse().unwrap()
    }

    fn line(&self, path: &str) -> String {
        let record = sign(&self.signer, &Draft::new(&self.key(path), [7; 256]), 1);
        serde_json::to_string(&record).unwrap()
    }

    fn write(&self, path: &str) {
        self.client.write(&self.line(path));
    }
}
