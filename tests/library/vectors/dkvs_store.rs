//! Roots, PathMeta and winners, from real stores on every backend.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use sealkv::{
    Key, Options, Outcome, Prefix, Record, Store,
    host::{Identity, ManualClock, StaticResolver},
    record::{Hash, Namespace, PublicKey, Timestamp},
    store::BackendKind,
};
use sealkv_testkit::{backends::BACKENDS, plain_root::plain_root};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::support::{Vector, load, read};

/// An empty store at the checkpoint's height, whose host and policy admit all of `records`.
fn open(backend: BackendKind, records: &[Record], checkpoint: &Value) -> (Store, TempDir) {
    // As early as the allowance for fast clocks permits, so that the fewest have expired.
    let newest = records.iter().map(Record::issue_time).max().unwrap_or(Timestamp(1));
    let clock = Arc::new(ManualClock::new(newest - Duration::from_secs(600)));
    clock.set_height(checkpoint["height"].to());

    let (mut options, mut owners) = (Options::default(), BTreeMap::new());
    for record in records {
        let key = Key::new(record.key()).unwrap();
        let signer = PublicKey::from_sec1(record.fields().pubkey).unwrap();
        let name = key.as_str().split('/').nth(2).unwrap().to_owned();
        match key.namespace() {
            Namespace::Name | Namespace::Svc => {
                let identity = owners.entry(name.clone()).or_insert_with(|| Identity::new(name));
                identity.signing_keys.push(signer);
            }
            Namespace::Sys => options.policy.system_keys.push(signer),
            _ => {}
        }
    }
    let resolver = StaticResolver::new();
    for identity in owners.into_values() {
        resolver.set_name(identity.clone());
        resolver.set_service(identity);
    }
    options.backend = Some(backend);
    options.host.clock = clock.clone();
    options.host.chain = Some(clock);
    options.host.resolver = Some(Arc::new(resolver));
    let directory = TempDir::new().unwrap();
    (options.open(&directory).unwrap(), directory)
}

fn check_summaries(store: &Store, expected: &Value) {
    let (view, mut checkpoint) = (store.view().unwrap(), expected["checkpoint"].clone());
    // This member is our own, so the protocol's vectors lack it.
    let active = Vec::from_iter(view.records(None).map(Result::unwrap));
    checkpoint["merkle_root"] = json!(plain_root(&active));
    assert_eq!(json!(store.checkpoint().unwrap()), checkpoint);
    let keys = view.records(None).map(|record| Key::new(record.unwrap().key()).unwrap());
    let paths = keys.filter_map(|key| key.collection()).map(|path| path.to_string());
    let mut listed = expected["path_meta"].each(|meta| meta["path"].text().to_owned());
    listed.sort();
    assert_eq!(Vec::from_iter(std::collections::BTreeSet::from_iter(paths)), listed);
    for meta in expected["path_meta"].items() {
        let found = json!(view.path_meta(&Prefix::new(meta["path"].text()).unwrap()).unwrap());
        for (member, value) in meta.as_object().unwrap() {
            assert_eq!(&found[member], value, "{member} of {meta}");
        }
    }
}

fn import_and_check(store: &Store, lines: &[u8], expected: &Value) -> u64 {
    let imported = store.import(lines, |rejected| panic!("{rejected:?}")).unwrap();
    assert_eq!(imported.stored + imported.unchanged, imported.read, "{imported:?}");
    let view = store.view().unwrap();
    let records = view.records(None).map(Result::unwrap);
    let winners = BTreeMap::from_iter(records.map(|it| (it.key().into_owned(), it.hash())));
    assert_eq!(winners, expected["winners"].to::<BTreeMap<String, Hash>>());
    check_summaries(store, expected);

    let blob = &expected["blob"];
    let key = Key::blob(blob["account_id"].text().parse().unwrap(), blob["object_id"].text());
    let content = store.get_blob(&key.unwrap()).unwrap().unwrap();
    assert_eq!(content.len(), blob["size"].to::<usize>());
    assert_eq!(Hash::of(content), blob["content_sha256"].to());
    imported.read
}

#[test]
fn dkvs_checkpoints_and_path_meta_match() {
    let vectors = load("dkvs/roots.json");
    let records = vectors["records"].each(Vector::record);
    for &backend in BACKENDS {
        for case in vectors["cases"].cases() {
            let records = &records[..case["first_n"].to()];
            let (store, _directory) = open(backend, records, &case["checkpoint"]);
            for (verdict, record) in store.put_many(records.to_vec()).unwrap().iter().zip(records) {
                assert!(matches!(verdict, Ok(Outcome::Stored)), "{verdict:?} for {record:?}");
            }
            check_summaries(&store, case);
        }
    }
}

#[test]
fn dkvs_an_import_in_any_order_and_its_export_give_the_expected_store() {
    let (text, expected) = (read("dkvs/records.jsonl"), load("dkvs/expected.json"));
    let mut lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
    let records = Vec::from_iter(lines.iter().map(|it| Record::from_json(it.as_bytes()).unwrap()));
    let mut random = fastrand::Rng::with_seed(1);
    for &backend in BACKENDS {
        let mut exported = Vec::new();
        for _ in 0..3 {
            let (store, _directory) = open(backend, &records, &expected["checkpoint"]);
            let read = import_and_check(&store, lines.join("\n").as_bytes(), &expected);
            assert_eq!(read, expected["record_count"].to::<u64>());
            exported.clear();
            store.view().unwrap().export(&mut exported).unwrap();
            random.shuffle(&mut lines);
        }
        let (copy, _directory) = open(backend, &records, &expected["checkpoint"]);
        import_and_check(&copy, &exported, &expected);
    }
}
