//! The trees are updated beside writers, and computed where they cannot be stored.

use std::{sync::Arc, thread};

use sealkv::Record;
use sealkv_testkit::{
    alice,
    clock::MINUTE,
    hooked::Stop,
    plain_root::plain_root,
    store::{active, assert_stored, fill},
};
use serde_json::json;

use super::{Counted, SHORT_LIVED, rows_in};
use crate::store::recount::{assert_sound, checkpoint_of};

#[test]
fn writes_go_on_during_a_rebuild_and_do_not_make_it_start_again() {
    let store = Counted::new(&SHORT_LIVED, |_| ());
    let stop = Arc::new(Stop::default());
    let (in_scan, scans) = (stop.clone(), store.scans.clone());
    store.backend.before_scan(move |column| {
        if column == "dkvs.records" {
            scans.lock().unwrap().push(column.into());
            in_scan.reach();
        }
    });
    let tree = thread::scope(|scope| {
        let rebuild = scope.spawn(|| store.tree().unwrap());
        stop.wait_until_reached();
        for index in 0..20 {
            assert_stored(store.put(alice::delete(&format!("old/{index:04}"), 6)));
        }
        stop.release();
        rebuild.join().unwrap()
    });
    assert_eq!(store.scans().len(), 1);
    let (root, key) = (plain_root(&SHORT_LIVED), alice::key("old/0003"));
    assert_eq!(tree.root().unwrap(), root);
    assert_eq!(tree.prove(&key).unwrap().verify(&key, root), Ok(Some(&SHORT_LIVED[3])));

    let tree_rows = || store.commits().iter().map(|batch| rows_in(batch, "tree")).sum::<usize>();
    let all_rows = tree_rows();
    assert_eq!(store.tree().unwrap().root().unwrap(), plain_root(&SHORT_LIVED[20..]));
    assert!(tree_rows() < all_rows / 4);
    assert_sound(&store);
}

#[test]
fn the_log_keeps_what_the_trees_lack_only_within_its_bound() {
    // Each write takes about 130 bytes of the log.
    let store = Counted::new(&SHORT_LIVED, |options| options.policy.change_log_bytes = 2000);
    let rows_of_update = |changes: usize| {
        for record in alice::records(&format!("new{changes}"), changes, 1) {
            assert_stored(store.put(record));
        }
        store.commits();
        assert_eq!(store.tree().unwrap().root().unwrap(), plain_root(&active(&store)));
        store.commits().iter().map(|batch| rows_in(batch, "tree")).sum::<usize>()
    };
    let all_rows = rows_of_update(0);
    assert!(rows_of_update(25) < all_rows / 4);
    assert!(rows_of_update(100) >= all_rows);
}

#[test]
fn roots_proofs_look_ups_and_watches_work_when_nothing_can_be_written() {
    let lasting = alice::records("new", 500, 1);
    for has_stored_trees in [false, true] {
        let store = Counted::new(&SHORT_LIVED, |_| ());
        if has_stored_trees {
            store.tree().unwrap();
        }
        fill(&store, &lasting);
        let mut watch = store.watch(None, None).unwrap();
        store.break_disk();

        let check = |expected: &[Record]| {
            let (tree, root) = (store.tree().unwrap(), plain_root(expected));
            assert_eq!(tree.root().unwrap(), root);
            let mut checkpoint = checkpoint_of(expected, 0);
            checkpoint["merkle_root"] = json!(root);
            assert_eq!(json!(store.checkpoint().unwrap()), checkpoint);
            for path in ["new/0000", "new/0499", "old/1234", "old/1234x", "a", "z"] {
                let (key, proof) = (alice::key(path), tree.prove(&alice::key(path)).unwrap());
                let record = expected.iter().find(|record| record.key() == key.as_str());
                assert_eq!(proof.verify(&key, root), Ok(record));
                if let Some(record) = record {
                    assert_eq!(store.get_by_hash(record.hash()).unwrap().as_ref(), Some(record));
                }
            }
        };
        check(&[&lasting[..], &SHORT_LIVED].concat());
        assert!(!store.health().is_working());
        store.scans();
        store.tree().unwrap().root().unwrap();
        assert!(!store.scans().contains(&"dkvs.records".into()));

        store.clock.advance(5 * MINUTE);
        check(&lasting);
        assert_eq!(watch.try_next().unwrap(), None);
    }
}
