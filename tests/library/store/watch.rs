//! The change feed.

use std::{collections::BTreeMap, iter, thread};

use sealkv::{
    Draft, Options, Store,
    record::Height,
    store::{BackendKind, ChangeKind, ChangeKind::*, Cursor, Update, Watch},
};
use sealkv_testkit::{
    clock::{HOUR, MS},
    signers::{ALICE, BOB},
    store::*,
    wait::DEADLINE,
};
use tempfile::TempDir;

fn drain(watch: &mut Watch) -> Vec<Update> {
    iter::from_fn(|| watch.try_next().unwrap()).collect()
}

/// Each waiting change's kind, the last segment of its key, and whether it has its record.
#[track_caller]
fn assert_changes(watch: &mut Watch, expected: &[(ChangeKind, &str, bool)]) {
    let updates = drain(watch);
    let found = updates.iter().map(|update| match update {
        Update::Change(it) => (it.kind, it.key.rsplit('/').next().unwrap(), it.record.is_some()),
        Update::Gap { .. } => panic!("a gap"),
    });
    assert_eq!(Vec::from_iter(found), expected);
}

#[track_caller]
fn assert_gap(store: &Store, cursor: Cursor) {
    let mut watch = store.watch(None, Some(cursor)).unwrap();
    let cursor = store.view().unwrap().cursor().unwrap();
    assert_eq!(drain(&mut watch), [Update::Gap { cursor }]);
    store.write(&ALICE, &draft("/personal/@/later", "")).unwrap();
    assert_changes(&mut watch, &[(Put, "later", true)]);
}

fn fill(rig: &StoreRig, stem: &str, count: usize) {
    let sign = |n| rig.sign(&ALICE, &draft(&format!("/personal/@/{stem}/{n}"), [0; 100]), 1);
    rig.load(&Vec::from_iter((0..count).map(sign)));
}

#[test]
fn changes_under_a_prefix_come_in_order_with_the_records_that_are_still_current() {
    for rig in rigs() {
        rig.keep(&ALICE, &draft("/personal/@/notes/before", ""));
        let mut watch = rig.watch(Some(&prefix("/personal/@/notes")), None).unwrap();
        rig.keep(&ALICE, &draft("/personal/@/notes/a", "1"));
        rig.keep(&ALICE, &draft("/personal/@/notes-too/x", ""));
        rig.keep(&ALICE, &draft("/personal/@/notes/a", "2"));
        rig.keep(&ALICE, &Draft::delete(&key("/personal/@/notes/before")));
        assert_unchanged(rig.send(&ALICE, &draft("/personal/@/notes/a", "stale"), 1));
        let expected = [(Put, "a", false), (Put, "a", true), (Delete, "before", true)];
        assert_changes(&mut watch, &expected);
    }
}

#[test]
fn an_expiry_is_reported_though_nothing_else_is_written() {
    for rig in rigs() {
        rig.keep(&ALICE, &draft("/tmp/time", "").ttl(HOUR));
        rig.keep(&ALICE, &draft("/personal/@/height", "").expiry_height(Height(5)));
        let mut watch = rig.watch(None, None).unwrap();
        rig.clock.set_height(Height(5));
        assert_changes(&mut watch, &[(Expire, "height", false)]);

        let waiting = thread::spawn(move || watch.next_within(DEADLINE).unwrap());
        rig.clock.advance(HOUR + MS);
        let Some(Update::Change(change)) = waiting.join().unwrap() else { panic!() };
        assert_eq!((change.kind, &*change.key), (Expire, "/tmp/time"));
    }
}

#[test]
fn a_lost_name_and_a_deleted_blobs_chunks_are_removals() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        rig.keep(&ALICE, &draft("/name/shop", ""));
        rig.write_blob(&ALICE, &draft("/blob/@/b/manifest", "content")).unwrap();
        let mut watch = rig.watch(None, None).unwrap();
        rig.give("shop", &BOB);
        rig.names_transferred(&["shop"]).unwrap();
        rig.delete(&ALICE, &key("/blob/@/b/manifest")).unwrap();
        let expected = [(Remove, "shop", false), (Delete, "manifest", true), (Remove, "0", false)];
        assert_changes(&mut watch, &expected);
    }
}

#[test]
fn a_cursor_resumes_as_text_after_a_restart_from_any_place() {
    for mut rig in rigs() {
        let mut watch = rig.watch(None, None).unwrap();
        fill(&rig, "n", 150);
        let all = drain(&mut watch);
        assert_eq!(all.len(), 150);
        drop(watch);
        rig.reopen();
        for (done, update) in all.iter().enumerate().step_by(37) {
            let cursor = update.cursor().to_string().parse().unwrap();
            let mut watch = rig.watch(None, Some(cursor)).unwrap();
            assert_eq!(watch.try_next().unwrap().as_ref(), Some(&all[done + 1]));
            let mut rest = rig.watch(None, Some(watch.cursor())).unwrap();
            assert_eq!(drain(&mut rest), all[done + 2..]);
        }
    }
    for text in ["", "7", "0-1-0", "0123456789abcdef-x-00000000", "0123456789abcdef-1-000000001"] {
        assert!(text.parse::<Cursor>().is_err(), "{text}");
    }
}

#[test]
fn a_listing_and_a_watch_of_one_view_miss_nothing_under_steady_writes() {
    for rig in rigs() {
        let write = |n: u64| {
            let key = key(&format!("/personal/@/{}", n % 7));
            let draft = if n % 3 == 2 { Draft::delete(&key) } else { Draft::new(&key, "") };
            rig.keep(&ALICE, &draft);
        };
        (0..10).for_each(write);
        let (mut copy, mut watch) = thread::scope(|scope| {
            scope.spawn(|| (10..40).for_each(write));
            let view = rig.view().unwrap();
            let listed = view.records(None).map(Result::unwrap);
            let copy = BTreeMap::from_iter(listed.map(|it| (it.key().into_owned(), it.hash())));
            (copy, view.watch(None).unwrap())
        });
        for update in drain(&mut watch) {
            match update {
                Update::Change(change) if change.kind == Put => {
                    copy.insert(change.key, change.hash)
                }
                Update::Change(change) => copy.remove(&change.key),
                Update::Gap { .. } => panic!("a gap"),
            };
        }
        assert!(copy.into_values().eq(rig.active().iter().map(|record| record.hash())));
    }
}

#[test]
fn a_watcher_reads_and_writes_as_it_handles_events_and_one_that_never_reads_holds_up_nothing() {
    for rig in rigs() {
        let _idle = rig.watch(None, None).unwrap();
        let requests = rig.watch(Some(&prefix("/personal/@/ask")), None).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| fill(&rig, "ask", 300));
            for update in requests.take(300).step_by(20) {
                let Update::Change(change) = update.unwrap() else { panic!("a gap") };
                assert_eq!(rig.get(&key(&change.key)).unwrap(), change.record);
                rig.keep(&ALICE, &draft(&change.key.replace("/ask/", "/answer/"), ""));
            }
        });
        assert_eq!(rig.active().len(), 315);
    }
}

#[test]
fn a_trimmed_cursor_gets_a_gap_but_a_quiet_prefix_that_keeps_up_does_not() {
    for rig in rigs_with(|options| options.policy.change_log_bytes = 40_000) {
        let old = rig.view().unwrap().cursor().unwrap();
        let mut quiet = rig.watch(Some(&prefix("/tmp/quiet")), None).unwrap();
        for round in 0..8 {
            fill(&rig, &round.to_string(), 100);
            assert_changes(&mut quiet, &[]);
        }
        assert_gap(&rig, old);
    }
}

#[test]
fn a_cursor_of_another_store_gets_a_gap_even_if_both_have_the_same_records() {
    let [one, other] = [(); 2].map(|()| StoreRig::new(BackendKind::Memory, |_| ()));
    fill(&one, "n", 1);
    fill(&other, "n", 1);
    assert_gap(&other, one.view().unwrap().cursor().unwrap());
}

#[test]
fn a_cursor_gets_a_gap_from_a_directory_that_was_put_back_from_a_copy() {
    let [live, copy] = [(); 2].map(|()| TempDir::new().unwrap());
    Store::open(live.path()).unwrap().close().unwrap();
    for file in live.path().read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    let [live, copy] = [&live, &copy].map(|dir| Options::default().open(dir.path()).unwrap());
    live.write(&ALICE, &draft("/personal/@/lost", "")).unwrap();
    let cursor = live.view().unwrap().cursor().unwrap();
    // First the copy is behind the cursor, and then it has used the same number again.
    assert_gap(&copy, cursor);
    assert_gap(&copy, cursor);
}

#[test]
fn a_waiting_watcher_learns_that_the_store_was_closed() {
    for rig in rigs() {
        let mut watch = rig.watch(None, None).unwrap();
        assert_eq!(watch.next_within(MS).unwrap(), None);
        let waiting = thread::spawn(move || watch.next_within(DEADLINE));
        rig.close().unwrap();
        assert!(waiting.join().unwrap().is_err());
    }
}
