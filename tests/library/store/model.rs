//! Seeded writes, deletes, expiry, pruning and reopening against a simple model.

use std::collections::BTreeMap;

use fastrand::Rng;
use sealkv::{
    Draft, Outcome, Record,
    record::{Height, Moment, Timestamp},
};
use sealkv_testkit::{
    clock::{HOUR, MS},
    signers::ALICE,
    store::*,
};
use serde_json::Value;

use super::recount::{check_reads, check_rows, rows};

const WINDOW_HOURS: u32 = 5;

/// Each key's record or delete command, and when a command's window ends.
#[derive(Default)]
struct Model(BTreeMap<String, (Record, Timestamp)>);

impl Model {
    fn put(&mut self, record: &Record, now: Moment) -> Outcome {
        self.0.retain(|_, (held, until)| !held.is_delete() || now.time < *until);
        let wins = self.0.get(&*record.key()).is_none_or(|(held, _)| {
            match (held.is_delete(), record.is_delete()) {
                (false, false) => held.is_expired(now) || record.rank() > held.rank(),
                (false, true) => record.seq() >= held.seq(),
                (true, false) => record.seq() > held.seq(),
                (true, true) => record.rank() > held.rank(),
            }
        });
        if !wins {
            return Outcome::Unchanged;
        }
        self.0.insert(record.key().into(), (record.clone(), now.time + WINDOW_HOURS * HOUR));
        Outcome::Stored
    }

    fn prune(&mut self, now: Moment) -> u64 {
        let before = self.0.len();
        self.0.retain(|_, (held, _)| !held.is_expired(now) || held.fee_proof().is_some());
        (before - self.0.len()) as u64
    }

    fn active(&self, now: Moment) -> Vec<Record> {
        let held = self.0.values().map(|(held, _)| held);
        held.filter(|held| !held.is_delete() && !held.is_expired(now)).cloned().collect()
    }
}

fn any_record(rig: &StoreRig, random: &mut Rng, round: u64, is_paid: bool) -> Record {
    let path =
        ["/personal/@", "/svc/shop", "/mail/@/msg", "/mail/@/share/p", "/tmp"][random.usize(..5)];
    let (key, seq) = (key(&format!("{path}/{}", random.u8(..16))), round + random.u64(..3));
    if random.u8(..5) == 0 {
        return rig.sign(&ALICE, &Draft::delete(&key), seq);
    }
    let bytes = if random.u8(..6) == 0 { 14_000 } else { random.usize(..50) };
    let needs_ttl = !["/personal/@", "/svc/shop"].contains(&path);
    let mut draft = Draft::new(&key, vec![7; bytes]).ttl(random.u32(needs_ttl.into()..4) * HOUR);
    if random.bool() {
        draft = draft.expiry_height(Height(rig.now().height.0 + random.u64(1..6)));
    }
    rig.sign(&ALICE, &if is_paid { paid(draft) } else { draft }, seq)
}

fn run(seed: u64, is_paid: bool) {
    for mut rig in rigs_with(|options| {
        options.policy.change_log_bytes = 8192;
        options.policy.delete_window = WINDOW_HOURS * HOUR;
        if is_paid {
            autopay(options);
        }
    }) {
        let (mut random, mut model) = (Rng::with_seed(seed), Model::default());
        rig.give("shop", &ALICE);
        rig.fund(&[(&ALICE, 1000)]);
        for round in 0..36 {
            let count = if random.u8(..4) == 0 { 1 } else { 70 };
            let batch =
                Vec::from_iter((0..count).map(|_| any_record(&rig, &mut random, round, is_paid)));
            for (verdict, record) in rig.put_many(batch.clone()).unwrap().into_iter().zip(&batch) {
                assert_eq!(verdict.unwrap(), model.put(record, rig.now()), "{record:?}");
            }
            match random.u8(..7) {
                0..3 => rig.clock.advance(random.u32(1..4) * HOUR + random.u32(..2) * MS),
                3..5 => rig.clock.set_height(Height(rig.now().height.0 + random.u64(1..4))),
                5 => assert_eq!(rig.prune().unwrap(), model.prune(rig.now())),
                _ => rig.reopen(),
            }
            assert_eq!(rig.active(), model.active(rig.now()), "round {round}");
            if round % 6 == 5 {
                check_reads(&rig, &model.active(rig.now()));
            }
        }
        let log: Value = serde_json::from_slice(&rows(&rig, "meta")[&b"log"[..]]).unwrap();
        assert!(log["folded"] != 0 && log["trimmed"] != 0, "the run is too short: {log}");
        check_rows(&rig);
        assert_eq!(rig.prune().unwrap(), model.prune(rig.now()));
        check_rows(&rig);
    }
}

#[test]
fn free_records_follow_the_model() {
    run(1, false);
}

#[test]
fn paid_records_follow_the_model() {
    run(2, true);
}
