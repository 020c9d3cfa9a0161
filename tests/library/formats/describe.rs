//! All that a directory holds, as its users would find it out.

use std::{iter, path::Path, sync::Arc};

use sealkv::{
    Store,
    ledger::{Ledger, column},
    node::{Node, NodeOptions},
    private::{Directory, Frame, Kind, Station, intent::Item},
    record::Hash,
    store::{Cursor, Repair, Update},
};
use sealkv_testkit::backends;
use serde_json::{Value, json};

use super::cast::*;

/// It also writes, to see that stored floors, parts and timers still do their work.
pub fn describe(directory: &Path) -> Value {
    let (store, ledger) = options().open_with_ledger(directory, Default::default()).unwrap();
    let checked = store.check(Repair::Nothing, |damage| panic!("{damage:?}"), |_| Ok(())).unwrap();
    let (keys, view) = (store.directory().unwrap(), store.view().unwrap());
    let found = json!({
        "directory": {
            "writer": keys.writer_key().unwrap().public_key(),
            "node": keys.node_key().unwrap().public_key(),
            "cursor": view.cursor().unwrap(),
        },
        "database": {
            "columns": store.backend().snapshot().unwrap().columns().unwrap(),
            "signed rows": checked.records,
            "a program's own rows": own_rows(&store),
        },
        "records": records(&store),
        "ledger": blocks(&ledger),
        "private": private_events(&store),
    });
    drop(view);
    store.close().unwrap();
    found
}

fn own_rows(store: &Store) -> Hash {
    let rows = backends::rows(&*store.backend()).into_iter().filter(|row| row.0 == OWN_COLUMN);
    Hash::of(Vec::from_iter(rows.flat_map(|(_, key, value)| [key, value].concat())))
}

fn records(store: &Store) -> Value {
    let view = store.view().unwrap();
    let active = Vec::from_iter(view.records(None).map(Result::unwrap));
    for record in &active {
        assert_eq!(view.get_by_hash(record.hash()).unwrap().as_ref(), Some(record));
    }
    let mut settings = NodeOptions::default();
    settings.listen.set_port(0);
    let subscriptions = Node::start(store.clone(), writer(), settings).unwrap().subscriptions();
    let text = |name| String::from_utf8(store.get_blob(&blob_key(name)).unwrap().unwrap()).unwrap();
    let replay = paid(&key("n/1"), "a replay").sign(&writer(), 2, START).unwrap();
    let covered = paid(&key("anew"), "a replay").sign(&writer(), 4, START - 200 * HOUR).unwrap();
    json!({
        "active": active,
        "displaced": Vec::from_iter(view.displaced(None).map(Result::unwrap)),
        "checkpoint": store.checkpoint().unwrap(),
        "proof": store.tree().unwrap().prove(&key("n/2")).unwrap(),
        "path": view.path_meta(&key("n/2").collection().unwrap()).unwrap(),
        "usage": view.total_usage().unwrap(),
        "lapsed": view.get_retained(&key("lapsed")).unwrap().unwrap(),
        "history": history(store, view.cursor().unwrap()),
        "subscriptions": subscriptions,
        "blob": text("whole"),
        "a replay under a delete": store.put(replay).unwrap(),
        "the waiting blob's last part": store.put(blob("waiting").remove(1)).unwrap(),
        "the blob that waited": text("waiting"),
        "a replay under a retired delete": store.put(covered).unwrap(),
    })
}

fn history(store: &Store, end: Cursor) -> Vec<String> {
    let epoch = end.to_string().split('-').next().unwrap().to_owned();
    let start = format!("{epoch}-0-00000000").parse().unwrap();
    let mut watch = store.watch(None, Some(start)).unwrap();
    let line = |update| match update {
        Update::Change(change) => format!("{} {} {}", change.kind, change.key, change.hash),
        gap => panic!("{gap:?}"),
    };
    iter::from_fn(|| watch.try_next().unwrap()).map(line).collect()
}

fn blocks(ledger: &Ledger) -> Value {
    let (view, head) = (ledger.view().unwrap(), ledger.head().unwrap().unwrap());
    let entries = column::ALL.into_iter().flat_map(|name| {
        let entries = view.iter_cf(name).unwrap().map(Result::unwrap);
        entries
            .map(move |(key, value)| [name.into(), hex::encode(key), hex::encode(value)].join(" "))
    });
    let accounts = [[1; 32], [2; 32]].map(|address| ledger.account(&address).unwrap());
    json!({
        "entries": Vec::from_iter(entries),
        "head": [json!(head.height), json!(hex::encode(head.hash))],
        "accounts": accounts.map(|account| json!([account.balance, account.nonce])),
        "slot": hex::encode(ledger.slot(&[2; 32], 7).unwrap()),
        "state root": hex::encode(ledger.state_root().unwrap()),
        "database root": hex::encode(ledger.database_root().unwrap()),
        "the rest of the vesting": ledger.claim(9, 100).unwrap(),
    })
}

fn private_events(store: &Store) -> Value {
    let clock = clock();
    let host = Arc::new(Directory::open(store.backend(), clock.clone()).unwrap().unwrap());
    let (station, caller) = (Station::new(store.backend(), host.clone()), person().caller());
    let kinds = [
        Kind::AccountData,
        Kind::ActionRequest,
        Kind::Rejection,
        Kind::PushRoute,
        Kind::ReadCursor,
    ];
    let stored = kinds.map(|kind| station.stored(&caller.account_id, kind, None).unwrap().items);
    let frame = station.intents(&caller, None, Frame::MAX_ITEMS).unwrap().unwrap();
    let [Item::Upsert(consumed), Item::Upsert(waiting)] = frame.update.items() else {
        panic!("{frame:?}");
    };
    let draft_key = consumed.draft_key().to_string();
    let draft = station.get(&caller, &draft_key).unwrap().content;
    let retry = station.submit(&caller, set("app.theme", 0, "dark")).unwrap();
    let stale = station.submit(&caller, set("app.removed", 0, "again")).unwrap_err();
    clock.advance(24 * 40 * HOUR);
    json!({
        "facts": host.facts(None).unwrap().items,
        "stored": stored,
        "intents": frame.to_json(),
        "draft": account_secret().decrypt(&caller.account_id, &draft_key, &draft).unwrap(),
        "handoff": hpke_secret().open(&device(), waiting).unwrap().content(),
        "a retry": [json!(retry.replayed), retry.body],
        "a write under a tombstone": stale.extension("current_revision"),
        "due in 40 days": station.upkeep().unwrap(),
    })
}
