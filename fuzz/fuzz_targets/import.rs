//! Any bytes, imported as JSON Lines or an array, and as a snapshot.

#![no_main]

use std::io::Read;

use sealkv::{Record, Store};
use sealkv_fuzz::{active, assert_sound, rows_of, store_of};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    import_records(bytes);
    import_snapshot(bytes);
});

/// The bytes in two reads, so that the end of a buffer falls anywhere.
fn in_pieces(bytes: &[u8]) -> impl Read {
    let sum: usize = bytes.iter().copied().map(usize::from).sum();
    let (first, second) = bytes.split_at(sum % (bytes.len() + 1));
    first.chain(second)
}

fn import_records(bytes: &[u8]) {
    let (store, mut rejected) = (store_of([]), Vec::new());
    let counts = store.import(in_pieces(bytes), |it| rejected.push(it.position)).unwrap();
    assert_eq!(counts.read, counts.stored + counts.unchanged + counts.pending + counts.rejected);
    assert_eq!(counts.rejected, rejected.len() as u64);

    if let Ok(elements) = serde_json::from_slice::<Vec<IgnoredAny>>(bytes) {
        assert_eq!(counts.read, elements.len() as u64);
    }
    if let Some(records) = plain_reading(bytes) {
        assert_eq!(counts.read, records.len() as u64);
        // Only an import may bring a blob's chunks before its manifest.
        let is_blob = |record: &Record| record.key().starts_with("/blob/");
        let model = store_of([]);
        for (position, record) in (1..).zip(records) {
            if !record.as_ref().is_some_and(is_blob) {
                let is_taken = record.is_some_and(|record| model.put(record).is_ok());
                assert_eq!(rejected.contains(&position), !is_taken, "record {position}");
            }
        }
        let found = active(&store).into_iter().filter(|record| !is_blob(record));
        assert_eq!(Vec::from_iter(found), active(&model));
    }
    if counts.stored > 0 {
        assert_sound(&store);
        survives_a_snapshot(&store);
    }
}

/// Each line or element as a record, if the input is plain JSON Lines or a whole array.
fn plain_reading(bytes: &[u8]) -> Option<Vec<Option<Record>>> {
    let dense = Vec::from_iter(bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()));
    let openings = [r#"{"checkpoint":{"#, r#"{"records":["#, r#"{"code":0,"#, "sealkvbackup"];
    let is_another_file = openings.iter().any(|opening| dense.starts_with(opening.as_bytes()));
    let is_pretty = bytes.split(|&byte| byte == b'\n').any(|line| line.trim_ascii() == b"{");
    match bytes.trim_ascii_start() {
        [0xef | 0xfe | 0xff, ..] => None,
        [b'[', ..] => serde_json::from_slice(bytes).ok(),
        _ if is_another_file || is_pretty => None,
        text => {
            let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start);
            let read = |line: &[u8]| {
                Record::from_json(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).ok()
            };
            Some(lines.filter(|line| !line.is_empty()).map(read).collect())
        }
    }
}

fn survives_a_snapshot(store: &Store) {
    let (copy, mut snapshot) = (store_of([]), Vec::new());
    store.view().unwrap().export_snapshot(&mut snapshot).unwrap();
    copy.import_snapshot(&snapshot[..]).unwrap();
    assert_eq!(active(&copy), active(store));
}

fn import_snapshot(bytes: &[u8]) {
    let store = store_of([]);
    // A new store's first sweep writes a row of its own, whichever transaction it comes with.
    store.maintain().unwrap();
    let before = rows_of(&*store.backend());
    let applied = match store.import_snapshot(in_pieces(bytes)) {
        Ok(applied) => applied,
        Err(error) => {
            assert!(error.cause().is_some(), "not a refusal: {error}");
            return assert!(rows_of(&*store.backend()) == before, "a refused snapshot left rows");
        }
    };
    assert_sound(&store);
    let found = store.checkpoint().unwrap();
    assert_eq!(applied, found.active_record_count);
    if let Ok(Value::Object(members)) = serde_json::from_slice(bytes) {
        let claims = members.iter().filter(|(name, _)| name.eq_ignore_ascii_case("checkpoint"));
        let roots = Vec::from_iter(claims.filter_map(|(_, it)| it["active_record_root"].as_str()));
        let root = json!(found.active_record_root);
        assert!(roots.iter().any(|claimed| root == claimed.to_lowercase()), "{root} in {roots:?}");
    }
}
