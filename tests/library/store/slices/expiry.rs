//! Many records expire at once.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use sealkv::{
    Draft, Record,
    backend::{Batch as Rows, Durability},
    record::Cause,
    store::{Batch, BatchOutcome, ChangeKind, Expected, Repair, Update},
};
use sealkv_testkit::{
    alice,
    clock::{DAY, HOUR, MINUTE, MS, START},
    hooked::Stop,
    plain_root::plain_root,
    signers::ALICE,
    store::*,
};

use super::{Counted, SHORT_LIVED, bytes_in, rows_in};
use crate::store::recount::assert_sound;

/// A store in which all of [`SHORT_LIVED`] and of `more` have just expired.
fn expired(more: &[Record], configure: impl FnOnce(&mut sealkv::Options)) -> Counted {
    let store = Counted::new(&[&SHORT_LIVED, more].concat(), |options| {
        // With this much memory a slice is not cut into steps, and so is one commit.
        options.memory_bytes = 256 << 20;
        configure(options);
    });
    store.clock.advance(5 * MINUTE);
    store
}

/// The records that one commit has swept or pruned.
fn keys_in(batch: &Rows) -> usize {
    rows_in(batch, "records").max(rows_in(batch, "lapsed"))
}

#[test]
fn upkeep_sweeps_and_prunes_in_slices_and_copies_little() {
    let store = expired(&[], |_| ());
    let removed_at_once = store.maintain().unwrap();
    store.clock.advance(HOUR);
    assert_eq!(removed_at_once + store.maintain().unwrap(), SHORT_LIVED.len() as u64);
    let commits = store.commits();
    assert!(commits.iter().all(|batch| keys_in(batch) <= 256));
    assert!((1..1_100_000).contains(&bytes_in(&commits, "lapsed")));
    assert_sound(&store);
}

#[test]
fn a_prune_writes_no_copy_of_what_it_removes() {
    let store = expired(&[], |_| ());
    assert_eq!(store.prune().unwrap(), SHORT_LIVED.len() as u64);
    let commits = store.commits();
    assert_eq!(commits.iter().map(keys_in).max(), Some(256));
    assert_eq!(bytes_in(&commits, "lapsed") + bytes_in(&commits, "records"), 0);
    assert_sound(&store);
}

#[test]
fn the_turn_passes_to_a_waiting_writer_between_two_slices() {
    let store = expired(&[], |_| ());
    let record = alice::record("new", 1);
    let (stop, commits) = (Arc::new(Stop::default()), Arc::new(AtomicUsize::new(0)));
    let commits_before_write = Arc::new(AtomicUsize::new(usize::MAX));
    let hook = (stop.clone(), commits.clone(), commits_before_write.clone(), record.clone());
    store.backend.before_commit(move |batch| {
        let (stop, commits, commits_before_write, record) = &hook;
        let earlier = commits.fetch_add(1, SeqCst);
        if batch.get("dkvs.records", record.key().as_bytes()).is_some() {
            commits_before_write.store(earlier, SeqCst);
        } else if commits_before_write.load(SeqCst) == usize::MAX {
            stop.reach();
            // Nothing shows when the writer has begun to wait, so each slice gives it time to.
            thread::sleep(200 * MS);
        }
        Ok(())
    });
    thread::scope(|scope| {
        scope.spawn(|| store.prune().unwrap());
        stop.wait_until_reached();
        stop.release();
        assert_stored(store.put(record));
    });
    assert!(commits_before_write.load(SeqCst) < commits.load(SeqCst) / 2);
}

#[test]
fn a_write_sweeps_little_and_all_is_right_before_the_sweep_ends() {
    let store = expired(&[], |_| ());
    let mut watch = store.watch(None, None).unwrap();
    // The sweep comes to these keys last. Their new records have a lower seq than the expired ones.
    let again = |path| Draft::new(&alice::key(path), "new").sign(&ALICE, 1, store.now().time);
    let new = ["old/2558", "old/2559"].map(|path| again(path).unwrap());
    assert_stored(store.put(new[0].clone()));
    let batch = Batch::new().with(new[1].clone(), Expected::Absent);
    assert_eq!(store.put_batch(batch).unwrap(), BatchOutcome::Stored);
    assert!(store.commits().iter().map(keys_in).sum::<usize>() < 150);

    let view = store.view().unwrap();
    assert_eq!(active(&store), new);
    assert_eq!(view.total_usage().unwrap().active_records, 2);
    assert_eq!(view.path_meta(&prefix("/personal/@")).unwrap().active_records, 2);
    assert_eq!(view.get_by_hash(SHORT_LIVED[2000].hash()).unwrap(), None);
    assert_sound(&store);

    assert_eq!(store.tree().unwrap().root().unwrap(), plain_root(&new));
    assert!(store.commits().iter().all(|batch| keys_in(batch) <= 256));
    let mut expiries = Vec::new();
    while let Some(Update::Change(change)) = watch.try_next().unwrap() {
        expiries.extend((change.kind == ChangeKind::Expire).then_some(change.key));
    }
    expiries.sort();
    assert!(expiries.iter().eq(&Vec::from_iter(SHORT_LIVED.iter().map(Record::key))));
}

#[test]
fn a_watcher_hears_of_an_expiry_that_lies_many_slices_on() {
    let last = alice::sign(&draft("/tmp/last", "x").ttl(2 * MINUTE), 1);
    let store = expired(std::slice::from_ref(&last), |_| ());
    let mut watch = store.watch(Some(&prefix("/tmp/last")), None).unwrap();
    let Some(Update::Change(change)) = watch.try_next().unwrap() else { panic!("no change") };
    assert_eq!((change.kind, change.hash), (ChangeKind::Expire, last.hash()));
}

#[test]
fn a_quota_does_not_count_what_the_sweep_has_yet_to_reach() {
    let message = |id: &str| draft(&format!("/mail/@/msg/{id}"), "x").ttl(2 * MINUTE);
    for is_batch in [false, true] {
        let old = alice::sign(&message("old"), 1);
        let store = expired(&[old], |options| options.policy.messages.count = 1);
        let record = message("new").sign(&ALICE, 1, store.now().time).unwrap();
        if is_batch {
            let batch = Batch::new().with(record, Expected::Absent);
            assert_eq!(store.put_batch(batch).unwrap(), BatchOutcome::Stored);
        } else {
            assert_stored(store.put(record));
        }
        assert!(store.commits().iter().all(|batch| keys_in(batch) <= 256));
        assert_refused(store.write(&ALICE, &message("more")), Cause::MailboxFull);
    }
}

#[test]
fn a_blob_is_written_anew_over_one_that_the_sweep_has_yet_to_reach() {
    let blob = |content: Vec<u8>| draft("/blob/@/photo/manifest", content).ttl(2 * MINUTE);
    let store = Counted::new(&SHORT_LIVED, |_| ());
    let sign = |content, seq| {
        blob(content).sign_blob(&ALICE, seq, store.now().time, &store.policy().blobs).unwrap()
    };
    fill(&store, &sign(vec![1; 30_000], 5));
    store.clock.advance(5 * MINUTE);
    let new = sign(vec![2; 10_000], 1);
    fill(&store, &new);
    assert_eq!(store.get_blob(blob(vec![]).key()).unwrap(), Some(vec![2; 10_000]));
    assert_eq!(active(&store).len(), new.len());
    assert_sound(&store);
}

#[test]
fn deadlines_that_damage_has_left_do_not_stall_the_sweep() {
    let store = Counted::new(&[], |_| ());
    let mut strays = Rows::new();
    for index in 0..600_u64 {
        strays.put("dkvs.deadlines", [b"t", &index.to_be_bytes()[..], b"/tmp/gone"].concat(), []);
    }
    strays.delete("dkvs.meta", "deadline_bounds");
    store.backend().commit(strays, Durability::Synced).unwrap();
    store.maintain().unwrap();
    assert_sound(&store);
}

#[test]
fn a_check_finds_and_mends_bounds_that_leave_deadlines_out() {
    let store = expired(&[], |_| ());
    let mut forged = Rows::new();
    forged.put("dkvs.meta", "deadline_bounds", "{}");
    store.backend().commit(forged, Durability::Synced).unwrap();
    let checked = store.check(Repair::Indexes, |_| {}, |_| Ok(())).unwrap();
    assert!(checked.damage.keys().eq(["dkvs.meta"]));
    assert_eq!(store.view().unwrap().total_usage().unwrap().active_records, 0);
    assert_sound(&store);
}

#[test]
fn what_a_clock_that_jumped_has_hidden_comes_back_in_slices() {
    let store = Counted::new(&SHORT_LIVED, |options| options.memory_bytes = 256 << 20);
    store.clock.set_time(START + DAY);
    assert_eq!(store.maintain().unwrap(), 0);
    assert_eq!(store.view().unwrap().total_usage().unwrap().active_records, 0);

    store.clock.set_time(START);
    // The record that is still marked as hidden outranks this one.
    assert_unchanged(store.put(alice::record("old/2559", 1)));
    assert_eq!(store.view().unwrap().total_usage().unwrap().active_records, 2560);
    assert_eq!(store.tree().unwrap().root().unwrap(), plain_root(&SHORT_LIVED));
    assert!(store.commits().iter().all(|batch| keys_in(batch) <= 256));
    assert_sound(&store);
}

#[test]
fn a_prune_makes_its_room_before_the_hash_index_takes_any() {
    let store = expired(&[], |options| options.policy.change_log_bytes = 100_000);
    assert_eq!(store.prune().unwrap(), SHORT_LIVED.len() as u64);
    assert!(store.commits().iter().all(|batch| rows_in(batch, "hashes") == 0));
    store.maintain().unwrap();
    assert!(store.commits().iter().any(|batch| rows_in(batch, "hashes") > 0));
    assert_sound(&store);
}
