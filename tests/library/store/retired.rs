//! Deletes and short-lived revisions go on keeping records out after their own time.

use sealkv::{
    Draft, Outcome, Record, Signer,
    record::{Cause, Height},
};
use sealkv_testkit::{
    clock::{DAY, HOUR, MINUTE, MS, START},
    signers::{ALICE, BOB, CAROL, numbered_signer},
    store::*,
};

use super::recount::{assert_sound, check_reads, rows};

/// Lets every delete window end, and every expired record go.
fn wait_a_month(rig: &StoreRig) {
    rig.clock.advance(30 * DAY);
    rig.prune().unwrap();
    assert!(rows(rig, "deletes").is_empty());
}

fn is_retired(rig: &StoreRig, record: &Record) -> bool {
    rows(rig, "retired").contains_key(record.fields().key)
}

/// A delete of one of the signer's keys. All such deletes have the same size.
fn retire_delete(rig: &StoreRig, signer: &Signer, id: u8, has_target: bool) -> Record {
    let key = key(&format!("/personal/{}/{id}", signer.account_id()));
    if has_target {
        rig.keep(signer, &Draft::new(&key, "x"));
    }
    let delete = rig.keep(signer, &Draft::delete(&key));
    wait_a_month(rig);
    delete
}

fn size_of_a_delete() -> u64 {
    let delete = Draft::delete(&key("/personal/@/0")).sign(&ALICE, 2, START).unwrap();
    delete.as_bytes().len() as u64
}

#[test]
fn a_retired_delete_covers_lower_seqs_that_were_issued_up_to_a_week_after_it() {
    let cases = [
        (1, START - DAY, Outcome::Unchanged),
        (5, START + 7 * DAY - MS, Outcome::Unchanged),
        (1, START + 7 * DAY, Outcome::Stored),
        (6, START - DAY, Outcome::Stored),
    ];
    for mut rig in rigs() {
        let note = |id| draft(&format!("/personal/@/{id}"), "x");
        for id in 0..cases.len() {
            assert_stored(rig.send(&ALICE, &Draft::delete(note(id).key()), 5));
        }
        wait_a_month(&rig);
        rig.reopen();
        for (id, (seq, issued, outcome)) in cases.into_iter().enumerate() {
            let record = note(id).sign(&ALICE, seq, issued).unwrap();
            assert_eq!(rig.put(record).unwrap(), outcome, "case {id}");
        }
        assert_sound(&rig);
    }
}

#[test]
fn replays_neither_bring_a_record_back_nor_remove_a_key_that_was_made_anew() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x");
        let old = rig.sign(&ALICE, &note, 4);
        let delete = rig.sign(&ALICE, &Draft::delete(note.key()), 5);
        rig.load([&old, &delete]);
        wait_a_month(&rig);
        let anew = rig.sign(&ALICE, &note, 1);
        assert_stored(rig.put(anew.clone()));
        for replay in [old, delete] {
            assert_unchanged(rig.put(replay));
        }
        check_reads(&rig, &[anew]);
    }
}

#[test]
fn a_caller_is_told_when_a_delete_is_too_old_for_its_target() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x");
        let old = rig.sign(&ALICE, &note, 4);
        let delete = rig.sign(&ALICE, &Draft::delete(note.key()), 5);
        rig.clock.advance(7 * DAY);
        let anew = rig.keep(&ALICE, &note);
        assert_refused(rig.put(delete.clone()), Cause::DeleteTooOld);
        assert!(!is_retired(&rig, &delete));

        // An import may be a history in any order, so there the delete is kept beside the record.
        rig.load([&delete]);
        assert_unchanged(rig.put(old));
        check_reads(&rig, &[anew]);
    }
}

#[test]
fn the_next_seq_lies_above_a_retired_delete_except_under_tmp() {
    for mut rig in rigs() {
        let keys = ["/personal/@/a", "/mail/@/msg/a", "/blob/@/a/manifest", "/tmp/a"].map(key);
        for key in &keys {
            assert_stored(rig.send(&ALICE, &Draft::delete(key), 40));
        }
        wait_a_month(&rig);
        rig.reopen();
        assert_eq!(keys.map(|key| rig.view().unwrap().next_seq(&key).unwrap()), [41, 41, 41, 1]);
        assert_eq!(rig.keep(&ALICE, &draft("/personal/@/a", "x")).seq(), 41);
    }
}

#[test]
fn a_deleted_blob_stays_out_with_all_of_its_parts() {
    for rig in rigs_with(|options| options.policy.blobs.chunk_bytes = 4) {
        let blob = draft("/blob/@/a/manifest", "three chunks");
        let parts = rig.sign_blob(&ALICE, &blob, 1);
        rig.load(&parts);
        rig.keep(&ALICE, &Draft::delete(blob.key()));
        wait_a_month(&rig);
        rig.load(parts.iter().rev());
        assert!(rig.active().is_empty() && rows(&rig, "pending").is_empty());
    }
}

#[test]
fn a_former_owners_retired_delete_covers_nothing_of_the_new_owner() {
    for rig in rigs() {
        let profile = draft("/name/shop", "x");
        let early = rig.sign(&BOB, &profile, 1);
        rig.give("shop", &ALICE);
        rig.clock.advance(HOUR);
        assert_stored(rig.send(&ALICE, &Draft::delete(profile.key()), 9));
        wait_a_month(&rig);
        rig.give("shop", &BOB);
        assert_stored(rig.put(early));
        assert_eq!(rig.keep(&BOB, &profile).seq(), 2);
    }
}

#[test]
fn a_short_lived_revision_keeps_the_old_one_out_in_either_order_of_arrival() {
    for order in orders(&[0, 1]) {
        for mut rig in rigs_with(|options| options.policy.blobs.chunk_bytes = 4) {
            let [note, mined] = ["/personal/@/a", "/personal/@/b"].map(|text| draft(text, "x"));
            let blob = |content| draft("/blob/@/a/manifest", content);
            let mut old = vec![rig.sign(&ALICE, &note, 1), rig.sign(&ALICE, &mined, 1)];
            old.extend(rig.sign_blob(&ALICE, &blob("three chunks"), 1));
            let mut short = rig.sign_blob(&ALICE, &blob("short").ttl(HOUR), 2);
            short.push(rig.sign(&ALICE, &note.clone().ttl(HOUR), 2));
            short.push(rig.sign(&ALICE, &mined.expiry_height(Height(5)), 2));
            for &at in &order {
                rig.load([&old, &short][at]);
            }
            assert_eq!(rig.active().len(), short.len());

            rig.clock.set_height(Height(5));
            wait_a_month(&rig);
            rig.reopen();
            rig.load(&old);
            assert_eq!(rig.active(), [], "{order:?}");
            assert!(rows(&rig, "pending").is_empty());
            assert_eq!(rig.view().unwrap().next_seq(note.key()).unwrap(), 3);
            // It covers only what was issued no later, so the key can start again.
            assert_stored(rig.send(&ALICE, &note, 1));
            assert_sound(&rig);
        }
    }
}

#[test]
fn a_short_lived_revision_keeps_out_a_record_from_a_clock_that_was_slightly_ahead() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x");
        let old = note.sign(&ALICE, 1, START + 9 * MINUTE).unwrap();
        assert_stored(rig.put(old.clone()));
        // The date must pass through a lasting revision too.
        rig.keep(&ALICE, &note);
        assert_eq!(rig.keep(&ALICE, &note.ttl(HOUR)).issue_time(), old.issue_time());
        wait_a_month(&rig);
        rig.load(&[old]);
        assert_eq!(rig.active(), []);
    }
}

#[test]
fn a_revision_follows_neither_another_signers_date_nor_one_far_ahead() {
    for rig in rigs() {
        let board = draft("/tmp/board", "x").ttl(HOUR);
        assert_stored(rig.put(board.sign(&BOB, 1, START + 9 * MINUTE).unwrap()));
        assert_eq!(rig.keep(&ALICE, &board).issue_time(), START);

        let note = draft("/personal/@/a", "x");
        rig.clock.set_time(START + 30 * DAY);
        rig.keep(&ALICE, &note);
        rig.clock.set_time(START);
        assert_eq!(rig.keep(&ALICE, &note).issue_time(), START);
    }
}

#[test]
fn a_revision_that_only_the_clock_has_expired_keeps_the_old_one_out_too() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x");
        let old = rig.keep(&ALICE, &note);
        let short = rig.keep(&ALICE, &note.ttl(HOUR));
        rig.clock.set_time(START + DAY);
        assert_unchanged(rig.put(old));
        rig.clock.set_time(START);
        assert_eq!(rig.active(), [short]);
    }
}

#[test]
fn a_revision_that_ends_no_earlier_than_the_old_one_is_not_kept() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x").ttl(HOUR);
        rig.keep(&ALICE, &note);
        rig.keep(&ALICE, &note);
        wait_a_month(&rig);
        assert!(rows(&rig, "retired").is_empty());
    }
}

#[test]
fn an_expired_revision_removes_the_old_one_where_that_is_still_active() {
    for rig in rigs_with(|options| options.policy.blobs.chunk_bytes = 4) {
        let note = draft("/personal/@/a", "x");
        let blob = draft("/blob/@/a/manifest", "three chunks");
        let old = [rig.sign_blob(&ALICE, &blob, 1), vec![rig.sign(&ALICE, &note, 1)]].concat();
        let expired = [
            rig.sign_blob(&ALICE, &blob.ttl(HOUR), 2).remove(0),
            rig.sign(&ALICE, &note.ttl(HOUR), 2),
        ];
        rig.load(&old);
        rig.clock.advance(DAY);
        rig.load(&expired);
        check_reads(&rig, &[]);
        rig.load(&old);
        check_reads(&rig, &[]);
        assert_sound(&rig);
    }
}

#[test]
fn an_expired_revision_spares_what_it_does_not_cover() {
    for rig in rigs() {
        let [later, others, unsure] =
            ["/personal/@/a", "/mail/@/msg/b", "/personal/@/c"].map(|text| draft(text, "x"));
        let expire = |note: &Draft| rig.sign(&ALICE, &note.clone().ttl(HOUR), 2);
        let expired = [expire(&later), expire(&others)];
        rig.keep(&BOB, &others.ttl(9 * DAY));
        rig.clock.advance(DAY);
        rig.keep(&ALICE, &later);
        rig.keep(&ALICE, &unsure);
        let (seems_expired, before) = (expire(&unsure), rig.active());
        rig.clock.set_time(START + 2 * DAY);
        for revision in expired.into_iter().chain([seems_expired]) {
            assert_refused(rig.put(revision), Cause::Expired);
        }
        assert_eq!(rig.active(), before);
    }
}

#[test]
fn past_the_limit_the_oldest_delete_of_the_signer_with_most_goes_first() {
    let limit = size_of_a_delete() * 11 / 2;
    for rig in rigs_with(|options| options.policy.retired_bytes = limit) {
        let signers = [&*BOB, &ALICE, &ALICE, &ALICE, &ALICE, &CAROL, &CAROL];
        let deletes =
            signers.into_iter().zip(0..).map(|(by, id)| retire_delete(&rig, by, id, true));
        let deletes = Vec::from_iter(deletes);
        let kept = Vec::from_iter(deletes.iter().map(|delete| is_retired(&rig, delete)));
        assert_eq!(kept, [true, false, false, true, true, true, true]);
        assert_sound(&rig);
    }
}

#[test]
fn deletes_that_found_nothing_share_an_eighth_of_the_limit_until_they_refuse_a_record() {
    let limit = size_of_a_delete() * 20;
    for rig in rigs_with(|options| options.policy.retired_bytes = limit) {
        let covered = rig.sign(&BOB, &draft(&format!("/personal/{}/0", BOB.account_id()), "x"), 1);
        let mut deletes =
            vec![retire_delete(&rig, &ALICE, 0, true), retire_delete(&rig, &BOB, 0, false)];
        assert_unchanged(rig.put(covered));
        deletes.extend((10..14).map(|id| retire_delete(&rig, &numbered_signer(id), 0, false)));
        let kept = Vec::from_iter(deletes.iter().map(|delete| is_retired(&rig, delete)));
        assert_eq!(kept, [true, true, false, false, true, true]);
        assert_sound(&rig);
    }
}

#[test]
fn a_lapsed_paid_record_blocks_neither_a_delete_nor_a_message_slot() {
    for rig in rigs_with(autopay) {
        rig.fund(&[(&ALICE, 2), (&BOB, 1)]);
        let [note, message] = ["/personal/@/a", "/mail/@/msg/a"].map(|it| paid(draft(it, "x")));
        for draft in [&note, &message] {
            assert_stored(rig.send(&ALICE, &draft.clone().ttl(HOUR), 9));
        }
        let message = message.ttl(HOUR);
        assert_refused(rig.send(&BOB, &message, 10), Cause::PermissionDenied);
        wait_a_month(&rig);
        assert_eq!(rows(&rig, "lapsed").len(), 2);
        assert_stored(rig.send(&ALICE, &Draft::delete(note.key()), 1));
        assert_stored(rig.send(&BOB, &message, 1));
        assert!(rows(&rig, "lapsed").is_empty());
        assert_sound(&rig);
    }
}

#[test]
fn under_tmp_an_old_delete_with_a_higher_seq_does_not_undo_a_new_one() {
    for order in orders(&[0, 1]) {
        for rig in rigs() {
            let delete = Draft::delete(&key("/tmp/a"));
            let old = rig.sign(&BOB, &delete, 2);
            rig.clock.advance(20 * DAY);
            rig.prune().unwrap();
            let target = rig.sign(&ALICE, &draft("/tmp/a", "x").ttl(HOUR), 1);
            let deletes = [old, rig.sign(&BOB, &delete, 1)];
            order.iter().for_each(|&place| _ = rig.put(deletes[place].clone()).unwrap());
            assert_unchanged(rig.put(target));
        }
    }
}
