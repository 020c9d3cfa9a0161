//! The source's side of a session.

use sealkv::{
    Draft, Key, Record,
    record::Event,
    sync::Role,
    wire::{Message, RawFilter, SyncPage, SyncRequest, services},
};
use sealkv_testkit::{
    alice::{delete, key, record, records, sign},
    clock::{DAY, MINUTE, MS, SECOND},
    logs::assert_logged,
    replica::*,
    signers::numbered_signer,
};

const ADDRESS: &str = "192.0.2.1:1";

fn holding(records: &[Record]) -> ReplicaRig {
    let node = ReplicaRig::bootstrap();
    node.put(records);
    node
}

fn prefix(path: &str) -> String {
    format!("prefix:{}", key(path))
}

fn after(page: &SyncPage, request: &SyncRequest) -> SyncRequest {
    SyncRequest { cursor: page.next_cursor.clone(), ..request.clone() }
}

fn contents(pages: &[SyncPage]) -> Vec<Record> {
    pages.iter().flat_map(|page| page.records.clone()).collect()
}

#[test]
fn records_come_in_key_order_and_then_deletes_under_a_root_without_them() {
    let served = [record("b", 1), record("d", 1), record("e", 1), delete("a", 2), delete("c", 2)];
    let node = holding(&[record("c", 1), record("a", 1)]);
    node.put(&Vec::from_iter(served.iter().rev().cloned()));
    for limit in 1..=6 {
        let pages = node.miner(ADDRESS).pages(opening(limit, &[]));
        assert_eq!(contents(&pages), served);
        assert!(pages.iter().all(|page| page.root == root_of(&served[..3]) && page.session == 7));
    }
    node.advance(7 * DAY + SECOND);
    node.store.maintain().unwrap();
    assert_eq!(contents(&node.miner(ADDRESS).pages(opening(9, &[]))), served[..3]);
}

#[test]
fn an_empty_store_is_one_empty_page() {
    let pages = ReplicaRig::bootstrap().miner(ADDRESS).pages(opening(200, &[]));
    assert_eq!((pages.len(), contents(&pages)), (1, vec![]));
}

#[test]
fn a_limit_of_0_or_above_200_means_100() {
    let mut peer = holding(&records("r", 201, 1)).miner(ADDRESS);
    for (limit, count) in [(0, 100), (1, 1), (200, 200), (201, 100), (u32::MAX, 100)] {
        assert_eq!(peer.ask(&opening(limit, &[])).unwrap().records.len(), count);
    }
}

#[test]
fn pages_are_bounded_by_bytes_too() {
    let large = records("r", 60, 10_000);
    let pages = holding(&large).miner(ADDRESS).pages(opening(200, &[]));
    assert!(pages.iter().all(|page| page.records.len() <= 27));
    assert_eq!(contents(&pages), large);
}

#[test]
fn overlapping_filters_serve_each_record_in_their_range_once() {
    let account = numbered_signer(WRITER).account_id();
    let message = Draft::new(&Key::message(account, account, "1").unwrap(), "v").ttl(DAY);
    let served = [sign(&message, 1), record("a/1", 1), record("k", 1), delete("a/2", 1)];
    let node = holding(&served);
    node.put(&[record("ab", 1), record("k/1", 1), delete("z", 1)]);
    let filters =
        [format!("key:{}", key("k")), prefix("a/1"), prefix("a"), format!("mailbox:{account}")];
    let pages = node.client(ADDRESS).pages(opening(1, &filters.each_ref().map(String::as_str)));
    assert_eq!(contents(&pages), served);
    assert_eq!(pages[0].root, root_of(&served[..3]));
}

#[test]
fn filters_are_signed_as_they_were_spelt_and_a_bad_one_gets_no_page() {
    let mut peer = holding(&[record("a", 1)]).client(ADDRESS);
    let mut ask = |kind: &str, target: &str| {
        let filters = vec![RawFilter { kind: kind.into(), target: target.into() }];
        peer.ask(&SyncRequest { filters, ..opening(9, &[]) }).map(|page| page.records)
    };
    assert_eq!(ask(" PREFIX", &format!("{}/ ", key("a"))), Some(vec![record("a", 1)]));
    assert_eq!((ask("glob", "/personal"), ask("key", "no slash")), (None, None));
}

#[test]
fn a_request_gets_no_page_until_the_node_is_ready() {
    let node = ReplicaRig::with(Role::Core, |_, _| {});
    let mut peer = node.miner(ADDRESS);
    assert_eq!(peer.ask(&opening(9, &[])), None);
    node.source(&numbered_signer(TRUSTED)).answer(&[], "", root_of(&[]));
    assert!(matches!(peer.received()[..], [Message::SyncResponse(_)]));
}

#[test]
fn only_core_and_bootstrap_nodes_serve_filters_and_an_ordinary_node_serves_nothing() {
    for (role, serves_all, serves_filters) in
        [(Role::Core, true, true), (Role::Miner, true, false), (Role::Ordinary, false, false)]
    {
        let node = ReplicaRig::with(role, |_, _| {});
        node.replica.subscribe(prefix("a").parse().unwrap()).unwrap();
        node.source(&numbered_signer(TRUSTED)).answer(&[], "", root_of(&[]));
        assert!(node.replica.is_ready());
        let mut peer = node.miner(ADDRESS);
        assert_eq!(peer.ask(&opening(9, &[])).is_some(), serves_all);
        assert_eq!(peer.ask(&opening(9, &[&prefix("a")])).is_some(), serves_filters);
    }
}

#[test]
fn an_unfiltered_request_needs_the_miner_bit_and_an_id() {
    for (services, id) in [(services::MINER, None), (0, Some(&numbered_signer(STRANGER)))] {
        let mut peer = ReplicaRig::bootstrap().connect(ADDRESS, false).unwrap().greet(services, id);
        assert_eq!(peer.ask(&opening(9, &[])), None);
        assert_logged("it is no miner");
    }
}

#[test]
fn a_cursor_needs_the_open_session_with_its_id_and_filters() {
    let mut peer = holding(&records("r", 2, 1)).miner(ADDRESS);
    let first = opening(1, &[]);
    assert_eq!(peer.ask(&SyncRequest { session: 0, ..first.clone() }), None);
    assert_logged("a session that is not open");
    let next = after(&peer.ask(&first).unwrap(), &first);
    for bad in [
        SyncRequest { session: 8, ..next.clone() },
        SyncRequest { filters: opening(1, &[&prefix("r")]).filters, ..next.clone() },
        SyncRequest { cursor: vec![0xff], ..next.clone() },
    ] {
        assert_eq!(peer.ask(&bad), None);
    }
    assert!(peer.ask(&next).unwrap().done);
    assert_eq!(peer.ask(&next), None);
}

#[test]
fn an_empty_cursor_replaces_the_open_session() {
    let mut peer = holding(&records("r", 2, 1)).miner(ADDRESS);
    let (old, new) = (opening(1, &[]), SyncRequest { session: 8, ..opening(1, &[]) });
    let page = peer.ask(&old).unwrap();
    assert_eq!(peer.ask(&new).unwrap().records, page.records);
    assert_eq!(peer.ask(&after(&page, &old)), None);
    assert!(peer.ask(&after(&page, &new)).is_some());
}

#[test]
fn a_requester_may_skip_to_the_deletes() {
    let mut peer = holding(&[record("a", 1), record("c", 1), delete("b", 1)]).miner(ADDRESS);
    peer.ask(&opening(1, &[])).unwrap();
    let pages = peer.pages(SyncRequest { cursor: vec![1], ..opening(1, &[]) });
    assert_eq!(contents(&pages), [delete("b", 1)]);
}

#[test]
fn a_session_keeps_its_snapshot_and_the_changes_follow_its_last_page() {
    let pinned = [record("in/a", 1), record("in/b", 1), record("in/c", 1)];
    let node = holding(&pinned);
    let (mut peer, request) = (node.client(ADDRESS), opening(1, &[&prefix("in")]));
    let first = peer.ask(&request).unwrap();
    node.put(&[record("in/b", 2), record("in/b", 3), record("out", 1), delete("in/c", 2)]);
    let second = peer.ask(&after(&first, &request)).unwrap();

    let mut rest = peer.exchange(&Message::SyncRequest(after(&second, &request)));
    let Message::SyncResponse(last) = rest.remove(0) else { panic!("no page came first") };
    let pages = [first, second, last];
    assert_eq!(contents(&pages), pinned);
    assert!(pages[2].done && pages.iter().all(|page| page.root == root_of(&pinned)));
    let (update, tombstone) = (record("in/b", 3), delete("in/c", 2));
    assert_eq!(rest, [notify(Event::Update, &update), notify(Event::Tombstone, &tombstone)]);
}

#[test]
fn a_subscriber_hears_of_what_its_last_finished_session_covered() {
    let node = ReplicaRig::bootstrap();
    let mut peer = node.client(ADDRESS);
    for (seq, folder, event) in [(1, "a", Event::Put), (2, "b", Event::Update)] {
        peer.pages(opening(9, &[&prefix(folder)]));
        node.put(&[record("a", seq), record("b", seq)]);
        assert_eq!(peer.received(), [notify(event, &record(folder, seq))]);
    }
}

#[test]
fn an_abandoned_session_ends_after_two_minutes_and_releases_what_was_held() {
    let node = holding(&records("r", 2, 1));
    let (mut peer, request) = (node.miner(ADDRESS), opening(1, &[]));
    let page = peer.ask(&request).unwrap();
    node.put(&[record("new", 1)]);
    peer.wait(2 * MINUTE - MS);
    assert_eq!(peer.received(), []);
    peer.wait(MS);
    assert_eq!(peer.received(), [notify(Event::Put, &record("new", 1))]);
    assert_eq!(peer.ask(&after(&page, &request)), None);
}

#[test]
fn a_session_that_is_kept_alive_still_ends_at_its_time_limit() {
    let node =
        ReplicaRig::with(Role::Bootstrap, |settings, _| settings.session_timeout = 3 * MINUTE);
    node.put(&records("r", 3, 1));
    let (mut peer, request) = (node.miner(ADDRESS), opening(1, &[]));
    let next = after(&peer.ask(&request).unwrap(), &request);
    for is_open in [true, true, false] {
        peer.wait(MINUTE);
        assert_eq!(peer.ask(&next).is_some(), is_open);
    }
}

#[test]
fn a_page_comes_whatever_was_last_committed() {
    let node = ReplicaRig::bootstrap();
    let mut peer = node.client(ADDRESS);
    let request = opening(9, &[&prefix("other")]);
    for record in [sign(&Draft::new(&key("a"), "v").ttl(SECOND), 1), delete("absent", 1)] {
        node.put(&[record]);
        assert!(peer.ask(&request).is_some());
        node.advance(8 * DAY);
        peer.send(&Message::Pong(0));
        node.store.maintain().unwrap();
        assert!(peer.ask(&request).is_some());
    }
}

/// Whether the peer gets a first page. Its session then stays open.
fn is_served(peer: &mut Script) -> bool {
    peer.ask(&opening(1, &[&prefix("r")])).is_some()
}

#[test]
fn an_address_has_a_quarter_of_the_sessions_and_the_next_waits_for_a_slot() {
    let node = ReplicaRig::with(Role::Bootstrap, |settings, _| settings.max_sessions = 8);
    node.put(&records("r", 2, 1));
    let mut peers = [1, 2, 3].map(|port| node.client(&format!("192.0.2.1:{port}")));
    assert_eq!(peers.each_mut().map(is_served), [true, true, false]);
    assert!(is_served(&mut node.client("192.0.2.2:1")));
    peers[0].send_bytes(&[0; 24]);
    peers[2].wait(SECOND);
    assert!(matches!(peers[2].received()[..], [Message::SyncResponse(_)]));
}

#[test]
fn strangers_leave_slots_for_configured_peers() {
    for (slots, for_strangers) in [(8, 6), (2, 1)] {
        let node = ReplicaRig::with(Role::Bootstrap, |settings, _| settings.max_sessions = slots);
        node.put(&records("r", 2, 1));
        let mut peers = Vec::new();
        for (is_configured, expected) in [(false, for_strangers), (true, slots - for_strangers)] {
            let connect = |host| node.connect(&format!("192.0.2.{host}:1"), is_configured).unwrap();
            let mut group = Vec::from_iter((1..10).map(|host| connect(host).greet(0, None)));
            assert_eq!(group.iter_mut().map(is_served).filter(|&is| is).count(), expected);
            peers.push(group);
        }
    }
}

#[test]
fn a_stranger_rests_after_a_scan_even_if_it_dropped_that_session() {
    let mut peer = holding(&records("r", 2, 1)).client(ADDRESS);
    peer.runs_tasks = false;
    assert!(!is_served(&mut peer) && !is_served(&mut peer));
    peer.wait(SECOND);
    peer.runs_tasks = true;
    peer.run();
    peer.wait(3 * SECOND);
    assert_eq!(peer.received(), []);
    peer.wait(2 * SECOND);
    assert!(matches!(peer.received()[..], [Message::SyncResponse(_)]));
}
