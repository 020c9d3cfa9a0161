//! notify, inv, get and data.

use std::slice::from_ref;

use sealkv::{
    Record,
    record::{Event, Hash},
    sync::Role,
    wire::{Message, services},
};
use sealkv_testkit::{
    alice::{delete, key, record, records, sign},
    clock::{DAY, MINUTE, MS, SECOND},
    logs::assert_logged,
    records::forge,
    replica::*,
    signers::numbered_signer,
};

const FIRST: &str = "192.0.2.1:1";
const SECOND_PEER: &str = "192.0.2.2:1";

/// An ordinary node that has mirrored the folder `in`, and its source.
fn subscriber() -> (ReplicaRig, Script) {
    let node = ReplicaRig::with(Role::Ordinary, |_, _| {});
    node.replica.subscribe(format!("prefix:{}", key("in")).parse().unwrap()).unwrap();
    let mut source = node.source(&numbered_signer(TRUSTED));
    source.answer(&[], "", root_of(&[]));
    assert!(node.replica.is_ready());
    (node, source)
}

#[test]
fn a_notify_is_relayed_with_its_type_and_never_to_its_sender() {
    let node = ReplicaRig::bootstrap();
    let (mut sender, mut other) = (node.miner(FIRST), node.miner(SECOND_PEER));
    for message in [
        notify(Event::Renewal, &record("a", 1)),
        notify(Event::Put, &record("a", 2)),
        notify(Event::Tombstone, &delete("a", 3)),
    ] {
        assert_eq!(sender.exchange(&message), []);
        assert_eq!(other.received(), [message]);
    }
}

#[test]
fn only_what_was_stored_is_relayed() {
    let node = ReplicaRig::bootstrap();
    node.put(&[record("a", 2), record("gone", 1), delete("gone", 5)]);
    let (mut sender, mut other) = (node.miner(FIRST), node.miner(SECOND_PEER));
    for record in [record("a", 2), record("a", 1), record("gone", 4), forge(&record("b", 1))] {
        sender.send(&notify(Event::Put, &record));
    }
    assert_eq!(other.received(), []);
    assert_eq!(node.records(), [record("a", 2)]);
}

#[test]
fn local_writes_go_to_miners_and_expiry_to_nobody() {
    let node = ReplicaRig::bootstrap();
    let (mut miner, mut client) = (node.miner(FIRST), node.client(SECOND_PEER));
    let brief = sign(&sealkv::Draft::new(&key("a"), "v").ttl(SECOND), 2);
    for (event, record) in [(Event::Put, record("a", 1)), (Event::Update, brief)] {
        node.put(from_ref(&record));
        assert_eq!(miner.received(), [notify(event, &record)]);
    }
    node.advance(2 * SECOND);
    node.store.prune().unwrap();
    assert_eq!((miner.received(), client.received(), node.records()), (vec![], vec![], vec![]));
}

#[test]
fn a_notify_whose_type_does_not_fit_its_record_is_dropped() {
    let node = ReplicaRig::bootstrap();
    node.put(&[record("a", 1)]);
    let mut sender = node.miner(FIRST);
    for (events, record) in
        [(&[3, 4, 5, 6, 7, 8, 10, 255][..], record("a", 2)), (&[1, 2, 9], delete("a", 3))]
    {
        for &event in events {
            sender.send(&Message::Notify { event, data: record.as_bytes().into() });
        }
    }
    assert_logged("not a record of its type");
    assert_eq!(node.records(), [record("a", 1)]);
    assert!(!sender.is_closed());
}

#[test]
fn a_subscriber_takes_and_asks_for_only_what_is_in_scope() {
    let (node, mut source) = subscriber();
    for path in ["in/a", "inner", "out"] {
        source.send(&notify(Event::Put, &record(path, 1)));
    }
    assert_eq!(node.records(), [record("in/a", 1)]);
    let listed = [record("in/b", 1), record("out", 1)];
    assert_eq!(source.exchange(&inv(&listed)), [get(&listed[..1])]);
}

#[test]
fn a_subscriber_ignores_a_peer_that_has_not_proven_a_trusted_id() {
    let (node, _source) = subscriber();
    let claimant = node.connect(SECOND_PEER, false).unwrap();
    for mut peer in
        [node.miner(FIRST), claimant.greet(services::MINER, Some(&numbered_signer(TRUSTED)))]
    {
        peer.send(&notify(Event::Put, &record("in/a", 1)));
        assert_eq!(peer.exchange(&inv(&[record("in/b", 1)])), []);
        assert!(!peer.status().is_trusted);
    }
    assert_eq!(node.records(), []);
}

#[test]
fn a_notify_right_behind_the_last_page_outlives_the_install() {
    let node = ReplicaRig::with(Role::Miner, |_, _| {});
    let (mut source, mirrored) = (node.source(&numbered_signer(TRUSTED)), [record("a", 1)]);
    source.runs_tasks = false;
    source.answer(&mirrored, "", root_of(&mirrored));
    source.send(&notify(Event::Put, &record("b", 1)));
    source.runs_tasks = true;
    source.run();
    assert_eq!(node.records(), [record("a", 1), record("b", 1)]);
}

#[test]
fn a_node_that_is_not_ready_takes_and_gives_nothing() {
    let (node, held) = (ReplicaRig::with(Role::Miner, |_, _| {}), [record("held", 1)]);
    let mut peer = node.miner(FIRST);
    node.put(&held);
    for message in [notify(Event::Put, &record("a", 1)), inv(&[record("b", 1)]), get(&held)] {
        assert_eq!(peer.exchange(&message), []);
    }
    assert_eq!(node.records(), held);
}

#[test]
fn an_inventory_is_followed_by_a_get_for_what_is_missing_and_the_data_is_announced() {
    let node = ReplicaRig::bootstrap();
    node.put(&[record("a", 1), record("b", 1)]);
    let (mut peer, mut other) = (node.miner(FIRST), node.miner(SECOND_PEER));
    let listed = [record("a", 1), record("b", 2), delete("c", 1)];
    assert_eq!(peer.exchange(&inv(&listed)), [get(&listed[1..])]);
    assert_eq!(peer.exchange(&inv(&listed)), []);
    assert_eq!(peer.exchange(&data(&listed[1..])), []);
    assert_eq!(node.records(), listed[..2]);
    let relayed = [notify(Event::Update, &listed[1]), notify(Event::Tombstone, &listed[2])];
    assert_eq!(other.received(), relayed);
}

#[test]
fn data_is_taken_only_from_the_peer_that_was_asked_and_only_once() {
    let node = ReplicaRig::bootstrap();
    let (mut asked, mut other) = (node.miner(FIRST), node.miner(SECOND_PEER));
    asked.send(&inv(&[record("a", 1)]));
    other.send(&data(&[record("a", 9)]));
    assert_logged("1 records that were not asked for");
    asked.send(&data(&[record("a", 1), record("a", 2), record("b", 1)]));
    assert_logged("2 records that were not asked for");
    asked.send(&data(&[record("a", 3)]));
    assert_eq!(node.records(), [record("a", 1)]);
}

#[test]
fn a_request_ends_after_two_minutes_however_often_its_key_is_listed() {
    let mut peer = ReplicaRig::bootstrap().miner(FIRST);
    let listed = [record("a", 1), record("b", 1)];
    assert_eq!(peer.exchange(&inv(&listed)), [get(&listed)]);
    peer.wait(2 * MINUTE - MS);
    assert_eq!(peer.exchange(&inv(&listed)), []);
    peer.send(&data(&listed[..1]));
    peer.wait(MS);
    peer.send(&data(&listed[1..]));
    assert_eq!(peer.node.records(), listed[..1]);
    assert_eq!(peer.exchange(&inv(&listed)), [get(&listed[1..])]);
}

#[test]
fn not_found_ends_a_request() {
    let (mut peer, listed) = (ReplicaRig::bootstrap().miner(FIRST), [record("a", 1)]);
    peer.send(&inv(&listed));
    peer.send(&Message::Data { records: vec![], not_found: vec![key_hash(&listed[0])] });
    peer.send(&data(&listed));
    assert_eq!(peer.node.records(), []);
}

fn key_hash(record: &Record) -> Hash {
    Hash::double(record.fields().key)
}

#[test]
fn a_get_by_key_finds_a_delete_within_its_window_and_after_it() {
    let node = ReplicaRig::bootstrap();
    let wanted = [record("a", 1), delete("b", 2), record("c", 1)];
    node.put(&[record("a", 1), record("b", 1), delete("b", 2)]);
    for _ in 0..2 {
        let (records, not_found) = wanted.split_at(2);
        let not_found = not_found.iter().map(key_hash).collect();
        let answer = Message::Data { records: records.into(), not_found };
        assert_eq!(node.client(FIRST).exchange(&get(&wanted)), [answer]);
        node.advance(7 * DAY + SECOND);
        node.store.maintain().unwrap();
    }
}

#[test]
fn a_get_by_hash_finds_only_active_records() {
    let node = ReplicaRig::bootstrap();
    let written = [record("a", 1), record("b", 1), delete("b", 2), record("a", 2)];
    node.put(&written);
    let hashes = Vec::from_iter(written.iter().map(Record::hash));
    let answer = Message::Data { records: written[3..].into(), not_found: hashes[..3].into() };
    assert_eq!(node.client(FIRST).exchange(&Message::Get { keys: vec![], hashes }), [answer]);
}

#[test]
fn an_answer_has_no_duplicates() {
    let (node, held, absent) = (ReplicaRig::bootstrap(), record("a", 1), record("b", 1));
    node.put(from_ref(&held));
    let asked = [&held, &absent, &held, &absent];
    let keys = asked.map(|record| record.fields().key.into()).into();
    let get = Message::Get { keys, hashes: asked.map(Record::hash).into() };
    let answer = node.client(FIRST).exchange(&get);
    let [Message::Data { records, not_found }] = &answer[..] else { panic!("{answer:?}") };
    assert_eq!((&records[..], not_found.len()), (&[held][..], 2));
    assert!(not_found.contains(&key_hash(&absent)) && not_found.contains(&absent.hash()));
}

#[test]
fn a_long_answer_is_split_at_200_records_with_not_found_last() {
    let (node, wanted) = (ReplicaRig::bootstrap(), records("r", 402, 1));
    node.put(&wanted[1..]);
    let last =
        Message::Data { records: wanted[401..].into(), not_found: vec![key_hash(&wanted[0])] };
    let answer = [data(&wanted[1..201]), data(&wanted[201..401]), last];
    assert_eq!(node.client(FIRST).exchange(&get(&wanted)), answer);
    assert_eq!(node.roster.pools().borrowed_bytes(), 0);
}

#[test]
fn more_misses_than_one_list_holds_are_split_too() {
    let keys = Vec::from_iter((0..1024).map(|index| format!("/tmp/{index}").into_bytes()));
    let hashes = keys.iter().map(Hash::of).collect();
    let answer = ReplicaRig::bootstrap().client(FIRST).exchange(&Message::Get { keys, hashes });
    let is_full = |message: &Message| matches!(message, Message::Data { not_found, .. } if not_found.len() == 1024);
    assert!(answer.len() == 2 && answer.iter().all(is_full));
}
