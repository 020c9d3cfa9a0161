//! Own writes that leave the active view are kept, and can be restored or dropped.

use sealkv::{
    Draft, Record, Signer, Store,
    record::{Cause, Height},
    store::{ChangeKind, Displaced, DisplacedReason, Restored, Update},
};
use sealkv_testkit::{
    clock::{DAY, HOUR, START},
    signers::{ALICE, BOB},
    store::*,
};
use tempfile::TempDir;

use super::recount::{assert_sound, check_reads};

fn displaced(store: &Store) -> Vec<Displaced> {
    let all = Vec::from_iter(store.view().unwrap().displaced(None).map(Result::unwrap));
    assert_eq!(store.sync_status().unwrap().displaced, all.len() as u64);
    all
}

fn displaced_records(store: &Store) -> Vec<Record> {
    displaced(store).into_iter().map(|it| it.record).collect()
}

fn transfer(rig: &StoreRig, to: &Signer) {
    rig.give("shop", to);
    rig.names_transferred(&["shop"]).unwrap();
}

/// Alice writes `drafts` under her name, which then goes to Bob.
fn lose_name(rig: &StoreRig, drafts: &[Draft]) -> Vec<Record> {
    rig.give("shop", &ALICE);
    let records = drafts.iter().map(|draft| rig.keep(&ALICE, draft)).collect();
    transfer(rig, &BOB);
    records
}

/// Revision 5 lasts for a day. While the clock hides it, a lower revision takes its key.
fn lose_while_hidden(rig: &StoreRig, sign: impl Fn(&Draft, u64) -> Vec<Record>, text: &str) {
    rig.load(&sign(&draft(text, "the hidden one").ttl(DAY), 5));
    rig.clock.set_time(START + 2 * DAY);
    rig.load(&sign(&draft(text, "low"), 1));
    rig.clock.set_time(START);
}

#[test]
fn a_transfer_displaces_own_writes_and_they_outlast_pruning() {
    for mut rig in rigs() {
        let lost = lose_name(&rig, &[draft("/name/shop", "x"), draft("/svc/shop/a", "x")]);
        rig.clock.advance(365 * DAY);
        rig.prune().unwrap();
        rig.reopen();
        check_reads(&rig, &[]);
        assert_eq!(displaced_records(&rig), lost);
        for copy in displaced(&rig) {
            let expected = (DisplacedReason::Transferred, START, true);
            assert_eq!((copy.reason, copy.displaced_at, copy.is_own), expected);
        }
        assert_eq!(rig.view().unwrap().displaced(Some(&key("/name/shop"))).count(), 1);
        assert_sound(&rig);
    }
}

#[test]
fn a_transfer_also_displaces_records_that_the_clock_hides() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        let lost = rig.keep(&ALICE, &draft("/name/shop", "x").ttl(DAY));
        rig.clock.set_time(START + 2 * DAY);
        transfer(&rig, &BOB);
        rig.clock.set_time(START);
        assert_eq!((rig.active(), displaced_records(&rig)), (vec![], vec![lost]));
    }
}

#[test]
fn a_record_is_restored_as_it_was_once_its_signer_has_the_name_again() {
    for rig in rigs() {
        let lost = lose_name(&rig, &[draft("/name/shop", "x")]);
        let copy = displaced(&rig).remove(0);
        assert_refused(rig.restore_displaced(&copy, Some(&ALICE)), Cause::PermissionDenied);
        assert_eq!(displaced_records(&rig), lost);
        transfer(&rig, &ALICE);
        assert_eq!(rig.restore_displaced(&copy, None).unwrap(), Restored::AsItWas);
        check_reads(&rig, &lost);
        assert_eq!(displaced(&rig), []);
        assert_sound(&rig);
    }
}

#[test]
fn a_record_that_would_lose_is_signed_again_only_by_its_signer_and_ends_as_before() {
    for rig in rigs() {
        let profile = draft("/name/shop", "lost");
        let lost = lose_name(&rig, &[profile.clone().ttl(DAY)]);
        transfer(&rig, &ALICE);
        rig.clock.advance(HOUR);
        assert_stored(rig.send(&ALICE, &draft("/name/shop", "later"), 7));
        let copy = displaced(&rig).remove(0);
        for signer in [None, Some(&*BOB)] {
            assert_eq!(rig.restore_displaced(&copy, signer).unwrap(), Restored::WouldLose);
            assert_eq!(displaced_records(&rig), lost);
        }
        assert_eq!(rig.restore_displaced(&copy, Some(&ALICE)).unwrap(), Restored::SignedAgain);
        let back = rig.get(profile.key()).unwrap().unwrap();
        assert_eq!((back.value(), back.seq(), back.ttl()), (&b"lost"[..], 8, Some(23 * HOUR)));
        assert_eq!(displaced(&rig), []);
        assert_sound(&rig);
    }
}

#[test]
fn a_record_that_was_written_a_year_ahead_is_signed_again_with_todays_date() {
    for rig in rigs() {
        rig.clock.set_time(START + 365 * DAY);
        lose_name(&rig, &[draft("/name/shop", "lost")]);
        rig.clock.set_time(START);
        transfer(&rig, &ALICE);
        let copy = displaced(&rig).remove(0);
        assert_eq!(rig.restore_displaced(&copy, None).unwrap(), Restored::WouldLose);
        assert_eq!(rig.restore_displaced(&copy, Some(&ALICE)).unwrap(), Restored::SignedAgain);
        let back = rig.active().remove(0);
        assert_eq!((back.value(), back.issue_time()), (&b"lost"[..], START));
    }
}

#[test]
fn a_hidden_record_that_loses_to_a_lower_one_is_a_conflict() {
    for rig in rigs() {
        let mut watch = rig.watch(None, None).unwrap();
        lose_while_hidden(&rig, |draft, seq| vec![rig.sign(&ALICE, draft, seq)], "/personal/@/a");
        let kinds = std::iter::from_fn(|| watch.try_next().unwrap()).map(|update| match update {
            Update::Change(change) => change.kind,
            Update::Gap { .. } => panic!("a gap"),
        });
        let expected = [ChangeKind::Put, ChangeKind::Expire, ChangeKind::Conflict, ChangeKind::Put];
        assert_eq!(Vec::from_iter(kinds), expected);
        let copy = displaced(&rig).remove(0);
        assert_eq!(copy.reason, DisplacedReason::Conflict);
        assert_eq!(rig.restore_displaced(&copy, None).unwrap(), Restored::AsItWas);
        check_reads(&rig, &[copy.record]);
    }
}

#[test]
fn a_blob_is_displaced_and_restored_whole() {
    let blob = key("/blob/@/a/manifest");
    for (rival_seq, expected) in [(2, Restored::AsItWas), (9, Restored::SignedAgain)] {
        for rig in rigs_with(|options| options.policy.blobs.chunk_bytes = 4) {
            lose_while_hidden(&rig, |draft, seq| rig.sign_blob(&ALICE, draft, seq), blob.as_str());
            rig.load(&rig.sign_blob(&ALICE, &Draft::new(&blob, "rival"), rival_seq));
            let [copy] = &displaced(&rig)[..] else { panic!("a blob counts as one") };
            assert_eq!(copy.chunks.len(), 4);
            assert_sound(&rig);
            assert_eq!(rig.restore_displaced(copy, Some(&ALICE)).unwrap(), expected);
            assert_eq!(rig.get_blob(&blob).unwrap().unwrap(), b"the hidden one");
            assert_eq!((rig.active().len(), displaced(&rig)), (5, vec![]));
            assert_sound(&rig);
        }
    }
}

#[test]
fn a_drop_forgets_one_key_or_all() {
    for rig in rigs() {
        let drafts = ["/svc/shop/a", "/svc/shop/a/b", "/svc/shop/ab"].map(|text| draft(text, "x"));
        let lost = lose_name(&rig, &drafts);
        assert_eq!(rig.drop_displaced(Some(drafts[0].key())).unwrap(), 1);
        assert_eq!(displaced_records(&rig), lost[1..]);
        assert_eq!([(); 2].map(|()| rig.drop_displaced(None).unwrap()), [2, 0]);
        assert_eq!(displaced(&rig), []);
        assert_sound(&rig);
    }
}

#[test]
fn an_own_write_outlasts_a_delete_of_its_seq_but_not_a_higher_one() {
    for rig in rigs() {
        lose_while_hidden(&rig, |draft, seq| vec![rig.sign(&ALICE, draft, seq)], "/personal/@/a");
        for (seq, left) in [(5, 1), (6, 0)] {
            assert_stored(rig.send(&ALICE, &Draft::delete(&key("/personal/@/a")), seq));
            assert_eq!(displaced(&rig).len(), left);
        }
    }
}

#[test]
fn a_displaced_record_expires_by_height_or_confirmed_time_but_not_by_a_jump() {
    for rig in rigs() {
        let by_height = draft("/svc/shop/a", "x").expiry_height(Height(5));
        let lost = lose_name(&rig, &[by_height, draft("/svc/shop/b", "x").ttl(DAY)]);
        let left = || {
            rig.maintain().unwrap();
            displaced_records(&rig)
        };
        rig.clock.set_time(START + 365 * DAY);
        assert_eq!(left(), lost);
        rig.clock.set_height(Height(5));
        assert_eq!(left(), lost[1..]);
        rig.clock.advance(DAY + HOUR);
        assert_eq!(left(), []);
        assert_sound(&rig);
    }
}

#[test]
fn a_backup_holds_displaced_records_retired_deletes_and_confirmed_time() {
    for rig in rigs() {
        lose_name(&rig, &[draft("/name/shop", "x")]);
        let deleted = rig.keep(&ALICE, &draft("/personal/@/a", "x"));
        rig.keep(&ALICE, &Draft::delete(&key("/personal/@/a")));
        rig.clock.advance(30 * DAY);
        let hidden = rig.keep(&ALICE, &draft("/personal/@/b", "x").ttl(DAY));
        let (mut backup, directory) = (Vec::new(), TempDir::new().unwrap());
        rig.backup(&mut backup).unwrap();

        rig.clock.set_time(START + 3650 * DAY);
        rig.options.clone().restore(directory.path(), &backup[..]).unwrap();
        let restored = rig.options.clone().open(directory.path()).unwrap();
        restored.maintain().unwrap();
        rig.clock.set_time(START + 30 * DAY);
        assert_eq!(displaced(&restored), displaced(&rig));
        assert_eq!(displaced(&restored).len(), 1);
        assert_unchanged(restored.put(deleted));
        assert_eq!(active(&restored), [hidden]);
        assert_sound(&restored);
    }
}
