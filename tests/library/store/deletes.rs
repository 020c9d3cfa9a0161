//! Selection, deletes, their floors and their window.

use sealkv::{Draft, Options, Outcome, Record, Unavailable, record::Height};
use sealkv_testkit::{
    clock::{DAY, HOUR, MS},
    signers::{ALICE, BOB, CAROL},
    store::*,
};

use super::recount::rows;

#[test]
fn every_order_of_arrival_gives_the_same_winner() {
    for rig in rigs() {
        for (index, order) in orders(&[0, 1, 2, 3]).into_iter().enumerate() {
            let text = format!("/personal/@/{index}");
            let rivals = [(1, 900, "a"), (2, 0, "b"), (2, 500, "c"), (2, 500, "d")].map(
                |(seq, end, value)| {
                    rig.sign(&ALICE, &draft(&text, value).expiry_height(Height(end)), seq)
                },
            );
            for verdict in rig.put_many(order.iter().map(|&at| rivals[at].clone())).unwrap() {
                verdict.unwrap();
            }
            let winner = rivals[2..].iter().max_by_key(|rival| *rival.hash().as_bytes());
            assert_eq!(rig.get(&key(&text)).unwrap().as_ref(), winner, "{order:?}");
        }
    }
}

#[test]
fn every_order_of_writes_and_deletes_gives_the_same_store() {
    for rig in rigs() {
        for (index, order) in orders(&[0, 1, 2]).into_iter().enumerate() {
            for (last_seq, expected) in [(2, None), (3, Some("last"))] {
                let text = format!("/personal/@/{index}/{last_seq}");
                let records = [
                    rig.sign(&ALICE, &draft(&text, "first"), 1),
                    rig.sign(&ALICE, &Draft::delete(&key(&text)), 2),
                    rig.sign(&ALICE, &draft(&text, "last"), last_seq),
                ];
                for &at in &order {
                    rig.put(records[at].clone()).unwrap();
                }
                assert_eq!(rig.value(&key(&text)).as_deref(), expected, "{order:?}");
            }
        }
    }
}

#[test]
fn a_key_can_be_written_above_its_floor_and_the_old_delete_then_does_nothing() {
    for mut rig in rigs() {
        let note = draft("/personal/@/a", "x");
        let delete = rig.sign(&ALICE, &Draft::delete(note.key()), 5);
        rig.keep(&ALICE, &note);
        assert_stored(rig.put(delete.clone()));
        rig.reopen();
        assert_unchanged(rig.send(&ALICE, &note, 5));
        assert_stored(rig.send(&ALICE, &note, 6));
        assert_unchanged(rig.put(delete));
        assert_eq!(rig.value(note.key()).unwrap(), "x");
    }
}

#[test]
fn a_write_finds_the_next_seq_and_says_when_it_changed_nothing() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x");
        assert_stored(rig.send(&ALICE, &note, 40));
        assert_eq!(rig.keep(&ALICE, &note).seq(), 41);
        assert_eq!(rig.keep(&ALICE, &Draft::delete(note.key())).seq(), 42);
        assert_eq!(rig.keep(&ALICE, &note).seq(), 43);
        assert_stored(rig.send(&ALICE, &Draft::delete(note.key()), u64::MAX));
        assert_eq!(rig.write(&ALICE, &note).unwrap().outcome, Outcome::Unchanged);
    }
}

#[test]
fn a_delete_retires_with_its_window_which_a_replay_does_not_reopen() {
    for rig in rigs() {
        let record = rig.keep(&ALICE, &draft("/personal/@/a", "x"));
        let delete = rig.keep(&ALICE, &Draft::delete(&key("/personal/@/a")));
        rig.clock.advance(7 * DAY - MS);
        for (in_window, retired) in [(1, 0), (0, 1)] {
            assert_unchanged(rig.put(delete.clone()));
            assert_unchanged(rig.put(record.clone()));
            let counts = ["deletes", "retired"].map(|column| rows(&rig, column).len());
            assert_eq!(counts, [in_window, retired]);
            rig.clock.advance(MS);
        }
    }
}

#[test]
fn a_delete_older_than_the_window_still_applies() {
    for rig in rigs() {
        let record = rig.sign(&ALICE, &draft("/personal/@/a", "x"), 1);
        let delete = rig.sign(&ALICE, &Draft::delete(&key("/personal/@/a")), 2);
        rig.clock.advance(30 * DAY);
        assert_stored(rig.put(delete));
        assert_unchanged(rig.put(record));
    }
}

#[test]
fn deletes_of_absent_keys_are_bounded_for_each_signer_and_in_all() {
    for rig in rigs_with(|Options { policy, .. }| {
        policy.absent_deletes_per_signer = 2;
        policy.absent_deletes = 3;
    }) {
        let delete =
            |signer, id: u8| rig.send(signer, &Draft::delete(&key(&format!("/tmp/{id}"))), 9);
        assert_stored(delete(&ALICE, 1));
        assert_stored(delete(&ALICE, 2));
        assert_eq!(unavailable(delete(&ALICE, 3)), Unavailable::DeletesFull);
        assert_stored(delete(&BOB, 3));
        assert_eq!(unavailable(delete(&CAROL, 4)), Unavailable::DeletesFull);
        rig.keep(&BOB, &draft("/tmp/5", "x").ttl(HOUR));
        assert_stored(delete(&ALICE, 5));
        rig.clock.advance(7 * DAY);
        assert_stored(delete(&ALICE, 4));
    }
}

#[test]
fn a_delete_makes_room_for_a_record_of_the_same_batch() {
    for rig in rigs_with(autopay) {
        rig.fund(&[(&ALICE, 1)]);
        rig.keep(&ALICE, &paid(draft("/personal/@/z", "x")));
        let batch: [Record; 2] = [
            rig.sign(&ALICE, &Draft::delete(&key("/personal/@/z")), 2),
            rig.sign(&ALICE, &paid(draft("/personal/@/a", "x")), 1),
        ];
        rig.put_many(batch.clone()).unwrap().into_iter().for_each(assert_stored);
        assert_eq!(rig.active(), batch[1..]);
    }
}
