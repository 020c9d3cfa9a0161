//! Recomputes what the store derives from its records. Row layouts are in `docs/storage.md`.

use std::collections::{BTreeMap, BTreeSet};

use sealkv::{
    Prefix, Record, Store,
    record::{FeeProof, Hash},
    store::Repair,
};
use sealkv_backend::{Direction, KeyRange};
use sealkv_testkit::{plain_root::plain_root, store::*};
use serde_json::{Value, json};

pub fn rows(rig: &StoreRig, column: &str) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let (snapshot, column) = (rig.backend.snapshot().unwrap(), format!("dkvs.{column}"));
    let mut cursor = snapshot.scan(&column, &KeyRange::all(), Direction::Forward).unwrap();
    std::iter::from_fn(|| cursor.next().unwrap().map(|(key, row)| (key.into(), row.into())))
        .collect()
}

fn size<'a>(records: impl IntoIterator<Item = &'a Record>) -> u64 {
    records.into_iter().map(|record| record.as_bytes().len() as u64).sum()
}

fn group(
    records: &[Record],
    by: impl Fn(&Record) -> Option<String>,
) -> BTreeMap<String, Vec<Record>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (name, record) in records.iter().filter_map(|record| Some((by(record)?, record))) {
        groups.entry(name).or_default().push(record.clone());
    }
    groups
}

fn collections(records: &[Record]) -> BTreeMap<String, Vec<Record>> {
    group(records, |record| Some(key(&record.key()).collection()?.to_string()))
}

pub fn checkpoint_of(records: &[Record], height: u64) -> Value {
    let root = |records: &[Record]| {
        let mut hashes = Vec::from_iter(records.iter().map(|record| *record.hash().as_bytes()));
        hashes.sort();
        Hash::of(hashes.as_flattened())
    };
    let namespaces = group(records, |record| record.key().split('/').nth(1).map(String::from));
    json!({
        "height": height,
        "active_record_count": records.len(),
        "active_record_total_size": size(records),
        "namespace_roots": BTreeMap::from_iter(namespaces.iter().map(|(name, its)| (name, root(its)))),
        "active_record_root": root(records),
    })
}

/// Checks that every way to read shows just `expected`, which is in key order. It writes nothing.
pub fn check_reads(rig: &StoreRig, expected: &[Record]) {
    let view = rig.view().unwrap();
    assert_eq!(rig.active(), expected);
    let mut checkpoint = checkpoint_of(expected, view.now().height.0);
    checkpoint["merkle_root"] = json!(plain_root(expected));
    assert_eq!(json!(rig.checkpoint().unwrap()), checkpoint);
    let snapshot: Value = serde_json::from_slice(&rig.snapshot()).unwrap();
    assert!(snapshot["checkpoint"] == checkpoint && snapshot["records"] == json!(expected));
    let total = view.total_usage().unwrap();
    assert_eq!(
        (total.active_records, total.active_total_size),
        (expected.len() as u64, size(expected))
    );
    for record in expected {
        assert_eq!(view.get(&key(&record.key())).unwrap().as_ref(), Some(record));
        assert_eq!(view.get_by_hash(record.hash()).unwrap().as_ref(), Some(record));
    }

    let mut collections = collections(expected);
    for path in rows(rig, "paths").into_keys() {
        collections.entry(String::from_utf8(path).unwrap()).or_default();
    }
    for (path, records) in collections {
        let path = Prefix::new(&path).unwrap();
        assert_eq!(rig.list(&path, None, usize::MAX).unwrap(), records);
        let (meta, usage) = (view.path_meta(&path).unwrap(), view.usage(&path).unwrap());
        let tally = (records.len() as u64, size(&records));
        assert_eq!((meta.active_records, meta.active_total_size), tally);
        assert_eq!((usage.active_records, usage.active_total_size), tally);
        let root = records.iter().fold([0; 32], |sum, record| {
            let leaf = Hash::double([record.fields().key, record.hash().as_bytes()].concat());
            std::array::from_fn(|at| sum[at] ^ leaf.as_bytes()[at])
        });
        assert_eq!(meta.active_root, Hash::from(root).reversed());
        assert_eq!(meta.max_seq, records.iter().map(Record::seq).max().unwrap_or(0));
        assert_eq!(meta.min_expiry_height, records.iter().filter_map(Record::expiry_height).min());
        let ends = records.iter().filter_map(|record| Some(record.issue_time() + record.ttl()?));
        assert_eq!(meta.min_expiry_time, ends.min());
    }
}

/// The record with which `row` begins, and the bytes that follow it.
fn split_record<'a>(key: &[u8], row: &'a [u8]) -> (Record, &'a [u8]) {
    let whole = [&[1, 0, 0, 0, key.len() as u8], key, &row[32..]].concat();
    let found = (0..row.len()).find_map(|rest| {
        let record = Record::decode(&whole[..whole.len() - rest]).ok()?;
        Some((record, &row[row.len() - rest..]))
    });
    found.unwrap()
}

/// The record in a row of `records`, `lapsed` or `deletes`. Its notes must not call it hidden.
fn decode(key: &[u8], row: &[u8]) -> Record {
    let (record, notes) = split_record(key, row);
    assert!(matches!(notes, [] | [2] | [1 | 3, _, ..]), "{notes:?}");
    record
}

/// Sweeps and folds, then checks each index row by row. No blob may be incomplete, and no record
/// hidden or displaced.
pub fn check_rows(rig: &StoreRig) {
    rig.load([]);
    let (mut counters, mut deadlines, mut keys) =
        (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    let mut count = |counter: &[&[u8]], record: &Record| {
        let [count, bytes]: &mut [u64; 2] = counters.entry(counter.concat()).or_default();
        (*count, *bytes) = (*count + 1, *bytes + size([record]));
    };
    let mut due = |kind: u8, at: u64, key: &[u8]| {
        deadlines.insert([&[kind][..], &at.to_be_bytes(), key].concat())
    };

    let active = Vec::from_iter(rows(rig, "records").iter().map(|(key, row)| decode(key, row)));
    for record in &active {
        let fields = record.fields();
        keys.insert(fields.key.to_vec());
        count(&[b"a"], record);
        if let Some(FeeProof::Autopay { pool_contract }) = record.fee_proof() {
            count(&[b"p", &fields.pubkey[1..], pool_contract.as_bytes()], record);
        }
        if let ["", "mail", mailbox, "msg", _] = Vec::from_iter(record.key().split('/'))[..] {
            count(&[b"m", &fields.pubkey[1..], mailbox.as_bytes()], record);
        }
        record.ttl().map(|_| due(b't', fields.issue_time + fields.ttl + 1, fields.key));
        record.expiry_height().map(|height| due(b'h', height.0, fields.key));
    }
    for (key, row) in rows(rig, "lapsed") {
        let record = decode(&key, &row);
        count(&[b"i"], &record);
        if record.fee_proof().is_none_or(|proof| proof == FeeProof::FreeLocal) {
            due(b'x', 0, &key);
        }
        assert!(keys.insert(key));
    }
    for (key, row) in rows(rig, "deletes") {
        let command = decode(&key, &row[10..]);
        count(&[b"i"], &command);
        if row[9] == 1 {
            count(&[b"d"], &command);
            count(&[b"d", command.fields().pubkey], &command);
        }
        due(b'd', u64::from_le_bytes(*row.first_chunk().unwrap()), &key);
        assert!(keys.insert(key));
    }

    for (key, row) in rows(rig, "retired") {
        let mut rest = &row[..];
        while let Some((head, entry)) = rest.split_first_chunk::<9>() {
            let record;
            (record, rest) = split_record(&key, entry);
            let account = if head[8] == 1 { &[0; 32] } else { &record.fields().pubkey[1..] };
            count(&[b"x"], &record);
            count(&[b"x", account], &record);
            let retired_at = u64::from_le_bytes(*head.first_chunk().unwrap());
            deadlines.insert([b"r", account, &retired_at.to_be_bytes(), &key].concat());
        }
    }

    let keys_of = |column| BTreeSet::from_iter(rows(rig, column).into_keys());
    let encode = |(counter, tally): (_, [u64; 2])| (counter, tally.map(u64::to_le_bytes).concat());
    let hash_row = |record: &Record| [&record.hash().as_bytes()[..8], record.fields().key].concat();
    assert_eq!(active, rig.active());
    assert_eq!(rows(rig, "counters"), counters.into_iter().map(encode).collect());
    assert_eq!(keys_of("deadlines"), deadlines);
    assert_eq!(keys_of("hashes"), active.iter().map(hash_row).collect());
    assert_eq!(
        keys_of("paths"),
        collections(&active).into_keys().map(String::into_bytes).collect()
    );
    assert!(["pending", "staging", "displaced"].map(keys_of).iter().all(BTreeSet::is_empty));
}

/// Checks every signature, and every index against the store's own recount.
#[track_caller]
pub fn assert_sound(store: &Store) {
    store.check(Repair::Nothing, |damage| panic!("{damage:?}"), |_| Ok(())).unwrap();
}
