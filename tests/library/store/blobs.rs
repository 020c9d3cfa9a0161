//! Blobs, which change only as whole generations.

use sealkv::{
    Draft, Options, Outcome, Record, Unavailable,
    record::{Cause, Hash},
};
use sealkv_testkit::{
    clock::{DAY, HOUR, MS},
    signers::{ALICE, BOB},
    store::*,
};

const PHOTO: &str = "/blob/@/photo/manifest";

fn tiny_chunks(options: &mut Options) {
    options.policy.blobs.chunk_bytes = 4;
}

fn content(rig: &StoreRig, text: &str) -> Option<String> {
    rig.get_blob(&key(text)).unwrap().map(|bytes| String::from_utf8(bytes).unwrap())
}

fn put_each(rig: &StoreRig, parts: &[Record]) -> Vec<Outcome> {
    parts.iter().map(|part| rig.put(part.clone()).unwrap()).collect()
}

#[test]
fn the_largest_blob_comes_back_whole() {
    for mut rig in rigs() {
        let bytes = Vec::from_iter((0..1 << 20).map(|at: u32| (at % 251) as u8));
        let written = rig.write_blob(&ALICE, &draft(PHOTO, bytes.clone())).unwrap();
        assert_eq!(written.outcome, Outcome::Stored);
        rig.reopen();
        assert!(rig.get_blob(&key(PHOTO)).unwrap() == Some(bytes));
        let larger = draft(PHOTO, vec![0; (1 << 20) + 1]);
        assert_refused(rig.write_blob(&ALICE, &larger), Cause::InvalidManifest);
    }
}

#[test]
fn a_blob_that_was_cut_off_stays_unseen_until_the_rest_comes() {
    for mut rig in rigs_with(tiny_chunks) {
        rig.write_blob(&ALICE, &draft(PHOTO, "old")).unwrap();
        let (before, parts) =
            (rig.active(), rig.sign_blob(&ALICE, &draft(PHOTO, "new content"), 2));
        assert_eq!(put_each(&rig, &parts[..3]), [Outcome::Pending; 3]);
        rig.reopen();
        assert_eq!(rig.active(), before);
        assert_eq!(rig.get_by_hash(parts[0].hash()).unwrap(), None);
        assert_stored(rig.put(parts[3].clone()));
        assert_eq!(content(&rig, PHOTO).unwrap(), "new content");
        assert_eq!(put_each(&rig, &parts), [Outcome::Unchanged; 4]);
    }
}

#[test]
fn a_shorter_generation_leaves_no_old_chunk() {
    for rig in rigs_with(tiny_chunks) {
        rig.write_blob(&ALICE, &draft(PHOTO, "x".repeat(48))).unwrap();
        rig.write_blob(&ALICE, &draft(PHOTO, "short")).unwrap();
        assert_eq!(content(&rig, PHOTO).unwrap(), "short");
        assert_eq!(Vec::from_iter(rig.active().iter().map(Record::seq)), [2; 3]);
    }
}

#[test]
fn put_needs_the_manifest_first_and_import_does_not() {
    for rig in rigs_with(tiny_chunks) {
        let parts = rig.sign_blob(&ALICE, &draft(PHOTO, "content"), 1);
        assert_refused(rig.put(parts[1].clone()), Cause::InvalidManifest);
        assert_eq!(rig.load(&parts[1..]).pending, 2);
        assert_eq!(rig.active(), []);
        assert_eq!(rig.load(&parts[..1]).stored, 1);
        assert_eq!(content(&rig, PHOTO).unwrap(), "content");
        let next = rig.sign_blob(&ALICE, &draft(PHOTO, "another"), 2);
        assert_eq!(rig.load(next.iter().rev()).stored, 3);
    }
}

#[test]
fn a_chunk_that_does_not_fit_its_manifest_never_takes_a_place() {
    for rig in rigs_with(tiny_chunks) {
        let parts = rig.sign_blob(&ALICE, &draft(PHOTO, "content"), 1);
        rig.put(parts[0].clone()).unwrap();
        let chunk = |index: u8, value| draft(&format!("/blob/@/photo/chunk/{index}"), value);
        for (wrong, cause) in [
            (rig.sign(&ALICE, &chunk(0, "else"), 1), Cause::InvalidChunk),
            (rig.sign(&ALICE, &chunk(2, "cont"), 1), Cause::InvalidChunk),
            // These belong to generations whose manifests have not come.
            (rig.sign(&ALICE, &chunk(0, "cont"), 2), Cause::InvalidManifest),
            (rig.sign(&ALICE, &chunk(0, "cont").ttl(DAY), 1), Cause::InvalidManifest),
        ] {
            assert_refused(rig.put(wrong.clone()), cause);
            assert_eq!(rig.load([&wrong]).pending, 1);
        }
        assert_eq!(put_each(&rig, &parts[1..]), [Outcome::Pending, Outcome::Stored]);
        assert_eq!(content(&rig, PHOTO).unwrap(), "content");
    }
}

#[test]
fn a_manifest_with_a_wrong_content_hash_is_never_shown() {
    for rig in rigs() {
        let parts = rig.sign_blob(&ALICE, &draft(PHOTO, "content"), 1);
        let value = str::from_utf8(parts[0].value()).unwrap();
        let value = value.replacen(&Hash::of("content").to_string(), &"0".repeat(64), 1);
        assert_eq!(rig.send(&ALICE, &draft(PHOTO, value), 1).unwrap(), Outcome::Pending);
        assert_refused(rig.put(parts[1].clone()), Cause::InvalidManifest);
        assert_eq!(rig.active(), []);
    }
}

#[test]
fn rival_generations_of_one_seq_end_the_same_in_every_order() {
    for rig in rigs() {
        // With no gap the rivals' parts differ in nothing but their content.
        for gap in [std::time::Duration::ZERO, MS] {
            for (index, order) in orders(&[0, 1, 2, 3]).into_iter().enumerate() {
                let text = format!("/blob/@/{index}-{}/manifest", gap.as_millis());
                let one = rig.sign_blob(&ALICE, &draft(&text, "one"), 1);
                rig.clock.advance(gap);
                let two = rig.sign_blob(&ALICE, &draft(&text, "two"), 1);
                let winner = if one[0].rank() > two[0].rank() { "one" } else { "two" };
                let parts = [one, two].concat();
                rig.load(order.iter().map(|&at| &parts[at]));
                assert_eq!(content(&rig, &text).unwrap(), winner, "{gap:?} {order:?}");
            }
        }
    }
}

#[test]
fn parts_that_a_later_generation_of_their_batch_replaced_are_not_called_pending() {
    for rig in rigs() {
        let parts = [1, 2].map(|seq| rig.sign_blob(&ALICE, &draft(PHOTO, "content"), seq)).concat();
        for verdict in rig.put_many(parts).unwrap() {
            assert_ne!(verdict.unwrap(), Outcome::Pending);
        }
    }
}

#[test]
fn deleting_the_manifest_removes_the_blob_and_what_waits_under_its_floor() {
    for rig in rigs_with(tiny_chunks) {
        let [first, second, third] =
            [1, 2, 3].map(|seq| rig.sign_blob(&ALICE, &draft(PHOTO, "content"), seq));
        rig.load([&first[..], &second[..2], &third[..2]].concat().iter());
        assert_refused(rig.delete(&ALICE, &key("/blob/@/photo/chunk/0")), Cause::InvalidChunk);
        assert_stored(rig.send(&ALICE, &Draft::delete(&key(PHOTO)), 2));
        assert_eq!(rig.active(), []);
        assert_eq!(rig.get_by_hash(first[1].hash()).unwrap(), None);
        assert_eq!(rig.load(first.iter().chain(&second)).unchanged, 6);
        assert_stored(rig.put(third[2].clone()));
    }
}

#[test]
fn waiting_parts_are_capped_in_bytes_and_in_time() {
    for rig in rigs_with(|Options { policy, .. }| {
        policy.pending_bytes_per_signer = 1200;
        policy.pending_bytes = 1700;
    }) {
        let blob = |signer: &sealkv::Signer, name| {
            let key = sealkv::Key::blob(signer.account_id(), name).unwrap();
            rig.sign_blob(signer, &Draft::new(&key, "content"), 1)
        };
        let start = |signer, name| rig.put(blob(signer, name).remove(0));
        let first = blob(&ALICE, "a");
        for (signer, name) in [(&ALICE, "a"), (&ALICE, "b")] {
            assert_eq!(start(signer, name).unwrap(), Outcome::Pending);
        }
        assert_eq!(unavailable(start(&ALICE, "c")), Unavailable::PendingFull);
        assert_eq!(start(&BOB, "a").unwrap(), Outcome::Pending);
        assert_eq!(unavailable(start(&BOB, "b")), Unavailable::PendingFull);
        rig.clock.advance(HOUR);
        assert_refused(rig.put(first[1].clone()), Cause::InvalidManifest);
        assert_eq!(start(&ALICE, "c").unwrap(), Outcome::Pending);
    }
}

#[test]
fn a_blob_expires_and_is_pruned_whole() {
    for rig in rigs_with(tiny_chunks) {
        rig.write_blob(&ALICE, &draft(PHOTO, "content").ttl(HOUR)).unwrap();
        rig.clock.advance(DAY);
        assert_eq!((content(&rig, PHOTO), rig.active()), (None, vec![]));
        assert_eq!(rig.prune().unwrap(), 3);
    }
}

#[test]
fn a_blob_needs_a_paid_slot_for_every_part() {
    for rig in rigs_with(|options| [autopay, tiny_chunks].iter().for_each(|set| set(options))) {
        rig.fund(&[(&ALICE, 3)]);
        let write = |value| rig.write_blob(&ALICE, &paid(draft(PHOTO, value)));
        write("content").unwrap();
        assert_refused(write("more content"), Cause::FeeCapacityExceeded);
        assert_eq!(content(&rig, PHOTO).unwrap(), "content");
        write("changed").unwrap();
        assert_eq!(content(&rig, PHOTO).unwrap(), "changed");
    }
}
