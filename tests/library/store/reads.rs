//! Listing, look-ups by hash and views.

use sealkv::Draft;
use sealkv_testkit::{
    clock::{DAY, HOUR},
    signers::ALICE,
    store::*,
};

use super::recount::rows;

#[test]
fn a_cursor_lists_each_key_of_a_prefix_once_and_none_of_its_neighbours() {
    for rig in rigs() {
        for path in ["a0", "a/b/c", "a-b", "a/b", "a", "a.b", "a/b-c", "b"] {
            rig.keep(&ALICE, &draft(&format!("/personal/@/{path}"), path));
        }
        for (path, expected) in [
            ("/personal/@", "a a-b a.b a/b a/b-c a/b/c a0 b"),
            ("/personal/@/a", "a a/b a/b-c a/b/c"),
            ("/personal/@/a/b/", "a/b a/b/c"),
            ("/personal/@/c", ""),
        ] {
            for limit in [1, 3, 100] {
                let (mut listed, mut after) = (Vec::new(), None);
                while let page @ [.., last] =
                    &rig.list(&prefix(path), after.as_deref(), limit).unwrap()[..]
                {
                    assert!(page.len() <= limit);
                    listed.extend(page.iter().map(|it| it.value().escape_ascii().to_string()));
                    after = Some(last.key().into_owned());
                }
                assert_eq!(listed.join(" "), expected);
            }
            let usage = rig.view().unwrap().usage(&prefix(path)).unwrap();
            assert_eq!(usage.active_records, expected.split_whitespace().count() as u64);
        }
    }
}

#[test]
fn a_record_is_found_by_hash_before_and_after_the_index_folds() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x");
        let find = |record: &sealkv::Record| rig.get_by_hash(record.hash()).unwrap();
        // An import ends with a fold.
        let fold = || (rig.load([]), rows(&rig, "hashes").len()).1;
        let first = rig.keep(&ALICE, &note);
        assert_eq!((find(&first), rows(&rig, "hashes").len()), (Some(first.clone()), 0));
        assert_eq!((fold(), find(&first)), (1, Some(first.clone())));
        let second = rig.keep(&ALICE, &note);
        assert_eq!((find(&first), find(&second)), (None, Some(second.clone())));
        assert_eq!((fold(), find(&first), find(&second)), (1, None, Some(second.clone())));
        let delete = rig.keep(&ALICE, &Draft::delete(note.key()));
        assert_eq!((find(&second), find(&delete), fold()), (None, None, 0));
    }
}

#[test]
fn a_view_holds_still_under_writes_and_expiry() {
    for rig in rigs() {
        let record = rig.keep(&ALICE, &draft("/personal/@/a", "x").ttl(HOUR));
        let (view, checkpoint) = (rig.view().unwrap(), rig.checkpoint().unwrap());
        rig.clock.advance(DAY);
        rig.keep(&ALICE, &draft("/personal/@/b", "y"));
        rig.prune().unwrap();
        assert_ne!(rig.checkpoint().unwrap(), checkpoint);
        assert_eq!(view.checkpoint(&[]).unwrap(), checkpoint);
        assert_eq!(view.get_by_hash(record.hash()).unwrap(), Some(record));
    }
}
