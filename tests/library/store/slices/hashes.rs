//! The hash index is folded late and in slices, and look-ups stay cheap meanwhile.

use sealkv::{
    backend::{Backend, Batch, Durability},
    record::Hash,
    store::Repair,
};
use sealkv_testkit::{
    alice,
    store::{fill, small_options},
};
use serde_json::Value;

use super::{Counted, SHORT_LIVED, rows_in};
use crate::store::recount::assert_sound;

fn log_state(store: &Counted, member: &str) -> u64 {
    let row = store.backend.get("dkvs.meta", b"log").unwrap().unwrap();
    serde_json::from_slice::<Value>(&row).unwrap()[member].as_u64().unwrap()
}

#[test]
fn neither_upkeep_nor_look_ups_write_the_index_or_the_trees_early() {
    let store = Counted::new(&SHORT_LIVED, |_| ());
    for round in 0..3 {
        let newest = alice::record("new", round + 1);
        store.put(newest.clone()).unwrap();
        store.maintain().unwrap();
        for record in [&SHORT_LIVED[0], &SHORT_LIVED[1500], &newest] {
            assert_eq!(store.get_by_hash(record.hash()).unwrap().as_ref(), Some(record));
        }
    }
    let commits = store.commits();
    assert_eq!(commits.len(), 3);
    assert!(commits.iter().all(|batch| rows_in(batch, "hashes") + rows_in(batch, "tree") == 0));
}

#[test]
fn a_long_tail_is_read_once_and_each_view_finds_its_own_records() {
    let store = Counted::new(&SHORT_LIVED, |_| ());
    let earlier = store.view().unwrap();
    let (replaced, newest) = (&SHORT_LIVED[7], alice::record("old/0007", 6));
    store.put(newest.clone()).unwrap();
    assert_eq!(store.get_by_hash(replaced.hash()).unwrap(), None);
    assert_eq!(earlier.get_by_hash(replaced.hash()).unwrap().as_ref(), Some(replaced));

    store.scans();
    assert_eq!(earlier.get_by_hash(newest.hash()).unwrap(), None);
    assert_eq!(store.get_by_hash(newest.hash()).unwrap(), Some(newest));
    assert_eq!(store.get_by_hash(Hash::of("nothing")).unwrap(), None);
    assert_eq!(store.scans(), ["dkvs.hashes"; 3]);
}

#[test]
fn writers_alone_fold_in_slices_and_keep_the_log_within_its_bound() {
    const LIMIT: u64 = 100_000;
    let store = Counted::new(&[], |options| options.policy.change_log_bytes = LIMIT);
    for (index, records) in SHORT_LIVED.chunks(16).enumerate() {
        fill(&store, records);
        assert!(log_state(&store, "bytes") < 2 * LIMIT + LIMIT / 2);
        for record in [&SHORT_LIVED[index], &records[0]] {
            assert_eq!(store.get_by_hash(record.hash()).unwrap().as_ref(), Some(record));
        }
    }
    let slices = Vec::from_iter(store.commits().iter().map(|batch| rows_in(batch, "hashes")));
    assert_eq!(slices.iter().max(), Some(&512));
    assert!(log_state(&store, "folded") > 1024 && log_state(&store, "trimmed") > 0);
    assert_sound(&store);
}

#[test]
fn a_repair_in_the_middle_of_a_fold_ends_it() {
    let store = Counted::new(&[], |options| options.policy.change_log_bytes = 100_000);
    let mut unwritten = SHORT_LIVED.chunks(16);
    while store.commits().iter().all(|batch| rows_in(batch, "hashes") == 0) {
        fill(&store, unwritten.next().unwrap());
    }
    // The rest of the fold would bring back the rows of the records that are replaced here.
    let newer = Vec::from_iter((0..16).map(|index| alice::record(&format!("old/{index:04}"), 6)));
    fill(&store, &newer);
    assert_eq!(log_state(&store, "folded"), 0);
    assert_sound(&store);
    let mut damage = Batch::new();
    damage.put("dkvs.hashes", "stray row", []);
    store.backend().commit(damage, Durability::Synced).unwrap();
    store.check(Repair::Indexes, |_| {}, |_| Ok(())).unwrap();
    store.maintain().unwrap();
    assert_sound(&store);
}

#[test]
fn programs_that_write_once_each_still_fold() {
    let store = Counted::new(&SHORT_LIVED, |_| ());
    let mut options = small_options(&store.clock);
    options.policy.change_log_bytes = 100_000;
    let reopened = options.open_backend(store.backend.clone()).unwrap();
    reopened.put(alice::record("new", 1)).unwrap();
    assert_eq!(log_state(&store, "folded"), SHORT_LIVED.len() as u64);
    assert_sound(&reopened);
}
