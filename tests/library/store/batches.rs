//! Conditional batches.

use std::thread;

use sealkv::{
    Draft, Options, Record, Unavailable,
    record::Cause,
    store::{
        BackendKind, Batch, BatchOutcome,
        BatchOutcome::{Conflict, Stored, Unchanged},
        Expected,
        Expected::{Absent, Any},
    },
};
use sealkv_testkit::{
    clock::{DAY, HOUR},
    signers::{ALICE, BOB},
    store::*,
};
use serde_json::json;

use super::recount::check_rows;

fn batch(writes: impl IntoIterator<Item = (Record, Expected)>) -> Batch {
    writes.into_iter().fold(Batch::new(), |batch, (record, expect)| batch.with(record, expect))
}

fn note(rig: &StoreRig, path: &str, seq: u64) -> Record {
    rig.sign(&ALICE, &draft(&format!("/personal/@/{path}"), seq.to_string()), seq)
}

fn is(record: &Record) -> Expected {
    Some(record).into()
}

/// Runs a batch that must leave no trace.
#[track_caller]
fn fails(rig: &StoreRig, batch: Batch) -> sealkv::Result<BatchOutcome> {
    let state = || (rig.active(), rig.view().unwrap().cursor().unwrap());
    let (before, outcome) = (state(), rig.put_batch(batch));
    assert_eq!(state(), before);
    check_rows(rig);
    outcome
}

/// The active record and the next seq of each key in conflict.
#[track_caller]
fn conflicts(rig: &StoreRig, batch: Batch) -> Vec<(Option<Record>, u64)> {
    let Ok(Conflict(states)) = fails(rig, batch) else { panic!("no conflict") };
    states.into_iter().map(|state| (state.record, state.next_seq)).collect()
}

#[test]
fn puts_and_deletes_whose_conditions_hold_are_stored_together() {
    for mut rig in rigs() {
        let (a, b) = (note(&rig, "a", 1), note(&rig, "b", 1));
        rig.load([&a, &b]);
        rig.keep(&ALICE, &draft("/personal/@/c", "brief").ttl(HOUR));
        rig.clock.advance(DAY);
        let (new_a, c) = (note(&rig, "a", 2), note(&rig, "c", 1));
        let delete = rig.sign(&ALICE, &Draft::delete(&key("/personal/@/b")), 2);
        let writes = [(new_a.clone(), is(&a)), (delete, is(&b)), (c.clone(), Absent)];
        assert_eq!(rig.put_batch(batch(writes)).unwrap(), Stored);
        rig.reopen();
        assert_eq!(rig.active(), [new_a.clone(), c.clone()]);
        let again = batch([(new_a.clone(), is(&new_a)), (c, Any)]);
        assert_eq!(fails(&rig, again).unwrap(), Unchanged);
    }
}

#[test]
fn a_conflict_returns_the_current_state_and_writes_nothing() {
    for rig in rigs() {
        let held = note(&rig, "a", 4);
        rig.load([&held]);
        let writes = [
            (note(&rig, "fine", 1), Absent),
            (note(&rig, "a", 5), Absent),
            (note(&rig, "none", 1), is(&held)),
        ];
        assert_eq!(conflicts(&rig, batch(writes)), [(Some(held), 5), (None, 1)]);
    }
}

#[test]
fn a_record_that_would_lose_to_a_record_or_a_floor_is_a_conflict() {
    for rig in rigs() {
        let held = note(&rig, "a", 4);
        rig.load([&held, &rig.sign(&ALICE, &Draft::delete(&key("/personal/@/b")), 7)]);
        let writes = [
            (note(&rig, "fine", 1), Absent),
            (note(&rig, "a", 3), is(&held)),
            (note(&rig, "b", 7), Absent),
        ];
        assert_eq!(conflicts(&rig, batch(writes)), [(Some(held), 5), (None, 8)]);
    }
}

#[test]
fn one_refused_record_fails_all_and_is_named() {
    for rig in rigs() {
        let foreign = rig.sign(&BOB, &draft("/personal/@/theirs", ""), 1);
        let error = fails(&rig, batch([(note(&rig, "a", 1), Absent), (foreign, Absent)]));
        assert!(error.as_ref().unwrap_err().to_string().contains("/theirs"));
        assert_refused(error, Cause::PermissionDenied);
    }
}

#[test]
fn a_batch_that_is_empty_too_large_or_repeats_a_key_is_refused() {
    let rig = StoreRig::new(BackendKind::Memory, |_| ());
    let large = rig.sign(&ALICE, &draft("/personal/@/a", [0; 16_000]), 1);
    for (writes, cause) in [
        (vec![], Cause::InvalidRecord),
        (vec![(note(&rig, "a", 1), Any), (note(&rig, "a", 2), Any)], Cause::InvalidKey),
        (vec![(note(&rig, "a", 1), Any); Batch::MAX_RECORDS + 1], Cause::TooLarge),
        (vec![(large, Any); Batch::MAX_BYTES / 16_000], Cause::TooLarge),
    ] {
        assert_refused(fails(&rig, batch(writes)), cause);
    }
}

#[test]
fn a_quota_counts_the_whole_batch_and_the_room_that_it_frees() {
    for rig in rigs_with(|Options { policy, .. }| {
        policy.messages.total_bytes = 3000;
        policy.messages.sender_percent = 100;
    }) {
        let mail = |id: &str, bytes, seq| {
            let draft = draft(&format!("/mail/@/msg/{id}"), vec![0; bytes]).ttl(HOUR);
            (rig.sign(&ALICE, &draft, seq), Any)
        };
        let too_much = batch([mail("a", 2000, 1), mail("b", 2000, 1)]);
        assert_refused(fails(&rig, too_much), Cause::MailboxFull);
        assert_eq!(rig.put_batch(batch([mail("b", 2000, 1)])).unwrap(), Stored);
        assert_eq!(rig.put_batch(batch([mail("a", 2000, 1), mail("b", 1, 2)])).unwrap(), Stored);
    }
}

#[test]
fn a_blob_is_stored_whole_in_any_order_or_leaves_nothing_waiting() {
    for rig in rigs() {
        let manifest = key("/blob/@/b/manifest");
        let parts = |byte, seq| {
            let parts = rig.sign_blob(&ALICE, &Draft::new(&manifest, vec![byte; 1 << 20]), seq);
            parts.into_iter().map(|part| (part, Any))
        };
        let pointer = || [(note(&rig, "pointer", 1), Absent)];
        assert_refused(
            fails(&rig, batch(parts(1, 5).take(60).chain(pointer()))),
            Cause::InvalidChunk,
        );
        assert_eq!(rig.view().unwrap().next_seq(&manifest).unwrap(), 1);

        assert_eq!(rig.put_batch(batch(parts(2, 2).rev().chain(pointer()))).unwrap(), Stored);
        assert_eq!(conflicts(&rig, batch(parts(3, 1))), [(rig.get(&manifest).unwrap(), 3)]);
        assert_eq!(rig.get_blob(&manifest).unwrap(), Some(vec![2; 1 << 20]));
    }
}

#[test]
fn a_name_that_moves_during_the_look_up_is_looked_up_again() {
    for (owner, is_stored) in [(&ALICE, true), (&BOB, false)] {
        let rig = StoreRig::new(BackendKind::Memory, |_| ());
        rig.give("shop", &ALICE);
        let profile = rig.sign(&ALICE, &draft("/name/shop", ""), 1);
        let writes = batch([(note(&rig, "a", 1), Absent), (profile, Absent)]);
        rig.services.set_down(true);
        assert!(matches!(unavailable(fails(&rig, writes.clone())), Unavailable::Resolver(_)));
        rig.services.set_down(false);

        let hold = rig.services.hold_next();
        let outcome = thread::scope(|scope| {
            let writer = scope.spawn(|| rig.put_batch(writes));
            hold.wait();
            rig.give("shop", owner);
            rig.names_transferred(&["shop"]).unwrap();
            drop(hold);
            writer.join().unwrap()
        });
        match is_stored {
            true => assert_eq!(outcome.unwrap(), Stored),
            false => assert_refused(outcome, Cause::PermissionDenied),
        }
        assert_eq!(rig.active().len(), if is_stored { 2 } else { 0 });
    }
}

#[test]
fn racing_batches_lose_no_update_and_no_reader_sees_half_of_one() {
    for rig in rigs() {
        let add_one = |writer: u8| loop {
            let view = rig.view().unwrap();
            let states =
                ["/personal/@/a", "/personal/@/b"].map(|it| view.key_state(&key(it)).unwrap());
            let values =
                states.each_ref().map(|it| it.record.as_ref().map_or(&[][..], Record::value));
            assert_eq!(values[0], values[1]);
            let value = [values[0], &[writer]].concat();
            let writes = states.iter().map(|state| {
                let record = rig.sign(&ALICE, &draft(&state.key, &*value), state.next_seq);
                (record, state.record.as_ref().into())
            });
            if rig.put_batch(batch(writes)).unwrap() == Stored {
                break;
            }
        };
        thread::scope(|scope| {
            for writer in 0..4 {
                scope.spawn(move || (0..10).for_each(|_| add_one(writer)));
            }
            (0..20).for_each(|n| drop(rig.keep(&ALICE, &draft(&format!("/personal/@/n/{n}"), ""))));
        });
        assert_eq!(rig.value(&key("/personal/@/a")).unwrap().len(), 40);
        assert_eq!(rig.active().len(), 22);
        check_rows(&rig);
    }
}

#[test]
fn a_condition_in_json_is_a_hash_or_a_word_and_cannot_be_left_out() {
    let record = note(&StoreRig::new(BackendKind::Memory, |_| ()), "a", 1);
    let parse = |write| serde_json::from_value::<Batch>(json!({"writes": [write]}));
    for (text, expect) in
        [("absent", Absent), ("any", Any), (&record.hash().to_string(), is(&record))]
    {
        let parsed = parse(json!({"record": record, "expect": text})).unwrap();
        assert_eq!(parsed, batch([(record.clone(), expect)]));
    }
    assert!(parse(json!({"record": record})).is_err());
    let error = parse(json!({"record": record, "expect": "nothing"})).unwrap_err();
    assert!(error.to_string().contains("64 hex digits"), "{error}");
}

#[test]
fn a_batch_that_is_sent_again_is_unchanged_and_no_conflict() {
    for rig in rigs() {
        let (old, gone) = (note(&rig, "a", 1), note(&rig, "b", 1));
        rig.load([&old, &gone]);
        let delete = rig.sign(&ALICE, &Draft::delete(&key("/personal/@/b")), 2);
        let writes =
            [(note(&rig, "a", 2), is(&old)), (delete, is(&gone)), (note(&rig, "c", 1), Absent)];
        assert_eq!(rig.put_batch(batch(writes.clone())).unwrap(), Stored);
        assert_eq!(fails(&rig, batch(writes.clone())).unwrap(), Unchanged);
        rig.put(note(&rig, "c", 2)).unwrap();
        assert!(matches!(fails(&rig, batch(writes)).unwrap(), Conflict(_)));
    }
}
