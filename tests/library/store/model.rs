//! Seeded writes, deletes, replays, expiry, jumps of the clock, pruning and reopening against a simple model.

use fastrand::Rng;
use sealkv::{Draft, Record, record::Height};
use sealkv_testkit::{
    clock::{DAY, HOUR, MS},
    signers::ALICE,
    store::*,
};
use serde_json::Value;

use super::{
    key_model::{DELETE_WINDOW, Model},
    recount::{check_reads, check_rows, rows},
};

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

fn jump_ahead_and_back(rig: &StoreRig) {
    let now = rig.now().time;
    rig.clock.set_time(now + 3650 * DAY);
    rig.load([]);
    rig.clock.set_time(now);
}

fn run(seed: u64, is_paid: bool) {
    for mut rig in rigs_with(|options| {
        options.policy.change_log_bytes = 8192;
        options.policy.delete_window = DELETE_WINDOW;
        if is_paid {
            autopay(options);
        }
    }) {
        let (mut random, mut model) = (Rng::with_seed(seed), Model::default());
        rig.give("shop", &ALICE);
        rig.fund(&[(&ALICE, 1000)]);
        let mut history: Vec<Record> = Vec::new();
        for round in 0..36 {
            let count = if random.u8(..4) == 0 { 1 } else { 70 };
            let mut batch =
                Vec::from_iter((0..count).map(|_| any_record(&rig, &mut random, round, is_paid)));
            let replays = (0..count / 4).filter_map(|_| random.choice(&history).cloned());
            batch.extend(replays.filter(|replay| !replay.is_expired(rig.now())));
            for (verdict, record) in rig.put_many(batch.clone()).unwrap().into_iter().zip(&batch) {
                assert_eq!(verdict.unwrap(), model.put(record, rig.now()), "{record:?}");
            }
            history.extend(batch);
            match random.u8(..8) {
                0..3 => rig.clock.advance(random.u32(1..4) * HOUR + random.u32(..2) * MS),
                3..5 => rig.clock.set_height(Height(rig.now().height.0 + random.u64(1..4))),
                5 => assert_eq!(rig.prune().unwrap(), model.prune(rig.now())),
                6 => rig.reopen(),
                _ => jump_ahead_and_back(&rig),
            }
            assert_eq!(rig.active(), model.active(rig.now()), "round {round}");
            if round % 6 == 5 {
                check_reads(&rig, &model.active(rig.now()));
            }
        }
        assert!(model.is_exact() && !rows(&rig, "retired").is_empty());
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
