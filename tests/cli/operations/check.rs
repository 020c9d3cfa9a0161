use sealkv::{
    Draft, Key, Outcome, Record,
    backend::{Batch, Durability},
    record::Fields,
    store::{BackendKind::Redb, Repair},
};
use sealkv_testkit::{
    alice::key,
    backends::DISK_BACKENDS,
    clock::{HOUR, START},
    signers::ALICE,
};

use super::site::{Dump, Fault, Site, blob, has_gap, load, raw, stop_after};

const DERIVED: [&str; 4] = ["dkvs.counters", "dkvs.deadlines", "dkvs.hashes", "dkvs.paths"];

fn keys_of(dump: &Dump, column: &str) -> Vec<Vec<u8>> {
    dump.keys().filter(|(name, _)| name == column).map(|(_, key)| key.clone()).collect()
}

#[track_caller]
fn assert_found(faults: &[Fault], column: &str, key: impl AsRef<[u8]>, words: &str) {
    let fits =
        |fault: &Fault| fault.0 == column && fault.1 == key.as_ref() && fault.2.contains(words);
    assert!(faults.iter().any(fits), "no {words:?} in {column} among {faults:?}");
}

/// The row that a store would keep for `record`, valid or not.
fn body(record: &Record) -> Vec<u8> {
    let after_key = 4 + 1 + record.fields().key.len();
    [record.hash().as_bytes(), &record.as_bytes()[after_key..]].concat()
}

/// A site whose hash index has both folded rows and a tail.
fn folded() -> Site {
    let site = Site::filled(Redb);
    let store = site.open();
    load(&store, 3, 10, 1);
    store.write(&ALICE, &Draft::new(&key("a"), "in the tail")).unwrap();
    site
}

#[test]
fn a_sound_store_is_counted_and_left_as_it_is() {
    for &kind in DISK_BACKENDS {
        let site = Site::filled(kind);
        // Or the check would bring the Merkle trees up to date.
        site.open().tree().unwrap();
        let before = site.dump();
        let (checked, faults) = site.check(Repair::DropDamaged);
        assert_eq!(faults, []);
        // Three records and four parts of a blob, one lapsed, two deletes and a waiting part.
        assert_eq!(checked.records, 11);
        assert_eq!(checked.other_rows as usize, 2 + keys_of(&before, "dkvs.meta").len());
        assert!(checked.rebuilt.is_empty() && site.dump() == before);
    }
}

#[test]
fn indexes_that_outgrow_the_budget_agree_with_their_recount_at_every_stage() {
    let site = Site::filled(Redb);
    let store = site.open();
    let assert_sound = || {
        let checked = store.check(Repair::Nothing, |damage| panic!("{damage:?}"), |_| Ok(()));
        checked.unwrap().records
    };
    load(&store, 3000, 10, 1);
    assert_eq!(assert_sound(), 3011);
    store.write(&ALICE, &Draft::new(&key("bulk/7"), "again").ttl(HOUR)).unwrap();
    store.delete(&ALICE, &key("bulk/8")).unwrap();
    assert_eq!(assert_sound(), 3011);
    site.clock.advance(1000 * HOUR);
    assert_eq!(assert_sound(), 3011);
    store.prune().unwrap();
    // Two records and the waiting part go. The three deletes and the revision that ended early are
    // retired, and so are still checked.
    assert_eq!(assert_sound(), 3008);
}

#[test]
fn a_missing_or_extra_index_row_is_named_and_put_right() {
    let site = folded();
    for column in DERIVED {
        // The tail has replaced the hash of `a`, so that row is on its way out anyway.
        let mut keys = keys_of(&site.dump(), column);
        keys.retain(|row| !row.ends_with(key("a").as_ref()));
        site.set(column, &keys[0], None);
        site.set(column, "stray", Some(&[1; 16]));

        let before = site.dump();
        let (checked, faults) = site.check(Repair::Nothing);
        assert_found(&faults, column, &keys[0], "missing");
        assert_found(&faults, column, "stray", "no record accounts for it");
        assert!(checked.unrepaired == 2 && site.dump() == before, "{faults:?}");

        let (checked, _) = site.check(Repair::Indexes);
        assert!(checked.unrepaired == 0 && checked.rebuilt.contains(&column));
        assert!(!checked.log_cleared);
        site.assert_sound();
    }
}

#[test]
fn a_wrong_number_in_a_counter_or_a_summary_is_found() {
    let site = folded();
    let path = format!("/personal/{}", ALICE.account_id());
    for (column, key, offset) in [("dkvs.counters", "a", 8), ("dkvs.paths", &path, 30)] {
        let mut row = site.row(column, key);
        row[offset] ^= 1;
        site.set(column, key, Some(&row));
        assert_found(&site.check(Repair::Indexes).1, column, key, "disagrees with a recount");
        site.assert_sound();
    }
}

#[test]
fn a_store_that_garbage_keeps_from_opening_is_rebuilt_and_reads_as_before() {
    for &kind in DISK_BACKENDS {
        let site = Site::filled(kind);
        let read = || {
            let (store, path) = (site.open(), key("a").collection().unwrap());
            let (view, record) = (store.view().unwrap(), store.get(&key("a")).unwrap().unwrap());
            assert_eq!(view.get_by_hash(record.hash()).unwrap(), Some(record));
            let meta = view.path_meta(&path).unwrap();
            (view.total_usage().unwrap(), meta.active_root, meta.max_seq, meta.min_expiry_time)
        };
        let before = read();
        let cursor = site.open().view().unwrap().cursor().unwrap();
        let mut garbage = Batch::new();
        for (column, key) in site.dump().into_keys() {
            if DERIVED.contains(&&*column) || column == "dkvs.changes" || key == b"log" {
                garbage.put(&column, key, "junk");
            }
        }
        raw(&site.path()).commit(garbage, Durability::Synced).unwrap();
        site.options.clone().open(site.path()).unwrap_err();

        let (checked, _) = site.check(Repair::Indexes);
        assert!(checked.log_cleared && checked.unrepaired == 0, "{checked:?}");
        assert_eq!(checked.rebuilt, DERIVED);
        assert_eq!(read(), before);
        assert!(has_gap(&site.open(), cursor));
        site.open().write(&ALICE, &Draft::new(&key("after"), "x")).unwrap();
        site.assert_sound();
    }
}

#[test]
fn a_block_missing_from_the_log_is_found_and_the_hashes_in_it_are_indexed_again() {
    let site = folded();
    let last = keys_of(&site.dump(), "dkvs.changes").pop().unwrap();
    site.set("dkvs.changes", last, None);
    let (checked, faults) = site.check(Repair::Indexes);
    assert_found(&faults, "dkvs.meta", "log", "does not describe");
    assert!(checked.log_cleared);
    let store = site.open();
    let record = store.get(&key("a")).unwrap().unwrap();
    assert_eq!(store.view().unwrap().get_by_hash(record.hash()).unwrap(), Some(record));
}

#[test]
fn each_kind_of_bad_record_is_named_and_kept_until_dropping_is_asked_for() {
    let site = Site::filled(Redb);
    let sign = |key: &Key| Draft::new(key, "v").sign(&ALICE, 1, START).unwrap();
    let forged = sign(&key("forged"));
    let forged = Record::new(Fields { value: b"w", ..forged.fields() }).unwrap();
    let foreign = sign(&Key::new(format!("/personal/{}/x", "ab".repeat(32))).unwrap());
    let mut flipped = site.row("dkvs.records", key("b"));
    flipped[35] ^= 1;
    let mut command = site.row("dkvs.deletes", key("c"));
    command[10] ^= 1;
    let waiting = keys_of(&site.dump(), "dkvs.pending").remove(0);
    let bytes = |name| key(name).as_ref().to_vec();
    let cases = [
        ("dkvs.records", bytes("b"), flipped, "stored hash"),
        ("dkvs.records", bytes("forged"), body(&forged), "signature"),
        ("dkvs.records", foreign.fields().key.into(), body(&foreign), "another account"),
        ("dkvs.records", bytes("short"), vec![1; 5], ""),
        ("dkvs.records", vec![b'k'; 70_000], body(&forged), "too long a key"),
        ("dkvs.lapsed", bytes("a"), site.row("dkvs.records", key("a")), "also in dkvs.records"),
        ("dkvs.deletes", bytes("c"), command, "stored hash"),
        ("dkvs.pending", b"/astray".into(), site.row("dkvs.pending", waiting), "its row names"),
        ("dkvs.names", b"/name/x".into(), b"{}".into(), "missing field"),
        ("dkvs.meta", b"label".into(), b"{".into(), "EOF"),
    ];
    cases.iter().for_each(|(column, key, row, _)| site.set(column, key, Some(row)));

    let (checked, faults) = site.check(Repair::Indexes);
    cases.iter().for_each(|(column, key, _, words)| assert_found(&faults, column, key, words));
    assert_eq!((checked.unrepaired, checked.dropped), (cases.len() as u64, 0));
    let (checked, _) = site.check(Repair::DropDamaged);
    assert_eq!((checked.unrepaired, checked.dropped), (0, cases.len() as u64));
    site.assert_sound();
    let store = site.open();
    assert!(store.get(&key("a")).unwrap().is_some());
    assert_eq!(store.put(sign(&key("b"))).unwrap(), Outcome::Stored);
}

#[test]
fn a_blob_with_a_bad_or_missing_part_goes_whole_and_can_be_supplied_again() {
    let site = Site::filled(Redb);
    let parts = blob(&site.open(), "whole");
    for (lost, row) in [(2, Some(&b"junk"[..])), (2, None), (0, None)] {
        site.set("dkvs.records", parts[lost].fields().key, row);
        let (checked, faults) = site.check(Repair::DropDamaged);
        assert_found(&faults, "dkvs.records", parts[1].fields().key, "its blob is not whole");
        assert_eq!(checked.dropped, 3 + u64::from(row.is_some()));
        site.assert_sound();
        let store = site.open();
        let outcomes: Vec<_> = parts.iter().map(|part| store.put(part.clone()).unwrap()).collect();
        assert_eq!(outcomes[2..], [Outcome::Pending, Outcome::Stored]);
    }
}

#[test]
fn a_repair_that_is_cut_short_is_finished_before_the_store_is_used() {
    let site = folded();
    let usage = site.open().view().unwrap().total_usage().unwrap();
    let mut finished_at_open = 0;
    for calls in (0..).step_by(7) {
        site.set("dkvs.counters", "a", Some([1u64.to_le_bytes(); 2].as_flattened()));
        let store = site.open();
        if store.check(Repair::Indexes, |_| (), stop_after(calls)).is_ok() {
            break;
        }
        let has_begun = store.maintain().is_err();
        drop(store);
        if has_begun {
            assert_eq!(site.open().view().unwrap().total_usage().unwrap(), usage);
            site.assert_sound();
            finished_at_open += 1;
        }
    }
    assert!(finished_at_open > 1);
}
