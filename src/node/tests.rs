//! The order in which a node's checks and commits are taken, with no thread running.

use std::sync::Arc;

use mio::Token;

use super::{
    checker::Checker,
    hub::{Hub, Job, Owner},
    inbox::Inbox,
    workers::Gatherer,
};
use crate::{
    Draft, Key, Options, Record, Signer,
    record::{Fields, Timestamp},
    store::{Announce, Intake, Source},
    sync::{Lane, Replica, Replication, Task},
};

struct Rig {
    hub: Arc<Hub>,
    checker: Checker,
    valid: Record,
    forged: Record,
}

impl Rig {
    fn new() -> Self {
        let store =
            Options::default().open_backend(Arc::new(sealkv_memory::Memory::new())).unwrap();
        let me = Signer::generate().unwrap();
        let key = Key::personal(me.account_id(), "note").unwrap();
        let valid = Draft::new(&key, "value").sign(&me, 1, Timestamp(1)).unwrap();
        let forged = Record::new(Fields { seq: 2, ..valid.fields() }).unwrap();
        let replica = Replica::new(store, me, Replication::default(), [0; 32]).unwrap();
        let hub = Hub::new(replica, vec![Inbox::new().unwrap().handle()]);
        Self { hub, checker: Checker::default(), valid, forged }
    }

    /// Has a connection deliver so many copies of `record` as one task.
    fn deliver(&mut self, record: Record, count: usize) {
        let task =
            Task::store(Intake::of(Source::Local, Announce::Write, vec![record; count]), drop);
        let owner = Owner { reactor: 0, token: Token(0), is_lone: count == 1 };
        self.checker.route(Job { task, owner }, &self.hub);
    }

    fn check_all(&mut self) {
        self.checker.take_turn(&self.hub);
        while self.checker.has_work(&self.hub) {
            self.checker.take_turn(&self.hub);
        }
    }

    /// The sizes of the tasks in the next commit.
    fn next_commit(&self, gatherer: &mut Gatherer) -> Vec<usize> {
        let group = gatherer.gather(&self.hub, self.hub.next_job(Lane::Commit).unwrap());
        group.iter().map(|job| job.task.record_count()).collect()
    }
}

#[test]
fn a_lone_write_is_checked_in_the_next_turn_whatever_is_queued() {
    let mut rig = Rig::new();
    for _ in 0..5 {
        rig.deliver(rig.forged.clone(), 100);
    }
    rig.checker.take_turn(&rig.hub);
    for record in [rig.forged.clone(), rig.valid.clone(), rig.forged.clone()] {
        rig.deliver(record, 1);
    }
    rig.checker.take_turn(&rig.hub);
    // The first task of the flood is still being checked, and only the valid record has gone on.
    assert_eq!([Lane::Check, Lane::Commit].map(|lane| rig.hub.queue_length(lane)), [4, 1]);
    rig.check_all();
    assert_eq!([Lane::Check, Lane::Commit].map(|lane| rig.hub.queue_length(lane)), [0, 1]);
}

#[test]
fn lone_writes_are_committed_first_and_do_not_starve_a_stream() {
    let mut rig = Rig::new();
    let gatherer = &mut Gatherer::default();
    for _ in 0..17 {
        rig.deliver(rig.valid.clone(), 100);
    }
    rig.check_all();
    assert_eq!(rig.next_commit(gatherer), [100; 11]);
    for expected in [&[1, 1][..], &[1, 1, 100, 100], &[1, 1]] {
        for _ in 0..2 {
            rig.deliver(rig.valid.clone(), 1);
        }
        rig.check_all();
        assert_eq!(rig.next_commit(gatherer), expected);
    }
    assert_eq!(rig.next_commit(gatherer), [100; 2]);
}
