//! Scores, bans, and the limits on peers, rate and memory.

use sealkv::{
    Draft, Record,
    record::{Event, Fields, Hash},
    sync::{Protocol, Role},
    wire::{InvItem, Message, SyncRequest},
};
use sealkv_testkit::{
    alice::{key, record, records},
    clock::{MINUTE, MS, SECOND, START},
    logs::assert_logged,
    records::forge,
    replica::*,
    signers::numbered_signer,
};

const ADDRESS: &str = "192.0.2.1:1";

fn bad_notify() -> Message {
    Message::Notify { event: 1, data: vec![1] }
}

/// How many times the peer can send `message` at once, the last being the one that closes.
fn count_until_closed(peer: &mut Script, message: &Message) -> Option<usize> {
    (1..=200).find(|_| {
        peer.send(message);
        peer.is_closed()
    })
}

/// As many long keys as one list holds.
fn long_keys(batch: usize) -> Vec<Vec<u8>> {
    (0..1024).map(|index| format!("/tmp/{batch}-{index:0>240}").into()).collect()
}

#[test]
fn each_offence_has_its_score() {
    let stray = Message::SyncResponse(page(&opening(1, &[]), &[], "", Hash::default()));
    let no_session = SyncRequest { session: 0, ..opening(1, &["prefix:/tmp/a"]) };
    for (message, score) in [
        (bad_notify(), 5),
        (notify(Event::Put, &forge(&record("a", 1))), 5),
        (data(&[record("a", 1)]), 1),
        (data(&records("r", 4, 1)), 4),
        (stray, 5),
        (Message::SyncRequest(no_session), 5),
        (Message::SyncRequest(opening(1, &[])), 10),
    ] {
        let mut peer = ReplicaRig::bootstrap().client(ADDRESS);
        assert_eq!(count_until_closed(&mut peer, &message), Some(100 / score + 1));
        assert_logged("ban score is over the threshold");
    }
}

#[test]
fn a_record_that_an_honest_peer_could_hold_is_not_scored() {
    let valid = record("a", 1);
    let low = k256::ecdsa::Signature::from_der(valid.fields().signature).unwrap();
    let high = k256::ecdsa::Signature::from_scalars(*low.r(), -*low.s()).unwrap().to_der();
    let with_high_s = Record::new(Fields { signature: high.as_bytes(), ..valid.fields() }).unwrap();
    let not_theirs = Draft::new(&key("a"), "v").sign(&numbered_signer(STRANGER), 1, START).unwrap();
    for refused in [with_high_s, not_theirs] {
        let node = ReplicaRig::bootstrap();
        let message = notify(Event::Put, &refused);
        assert_eq!(count_until_closed(&mut node.client(ADDRESS), &message), None);
        assert_eq!(node.records(), []);
    }
}

#[test]
fn forged_records_in_a_merge_are_scored_too() {
    let mut peer = ReplicaRig::bootstrap().miner(ADDRESS);
    let forged = Vec::from_iter(records("r", 21, 1).iter().map(forge));
    let request = peer.request();
    peer.send(&Message::SyncResponse(page(&request, &forged, "next", Hash::default())));
    assert!(peer.is_closed());
    assert_logged("21 records with forged signatures");
}

#[test]
fn a_score_halves_in_a_minute() {
    let mut peer = ReplicaRig::bootstrap().client(ADDRESS);
    (0..20).for_each(|_| peer.send(&bad_notify()));
    peer.wait(MINUTE);
    assert_eq!(count_until_closed(&mut peer, &bad_notify()), Some(11));
}

#[test]
fn a_proven_source_is_not_banned() {
    let mut source = ReplicaRig::with(Role::Miner, |_, _| {}).source(&numbered_signer(TRUSTED));
    source.answer(&[], "", root_of(&[]));
    assert_eq!(count_until_closed(&mut source, &bad_notify()), None);
}

#[test]
fn a_ban_covers_the_address_for_an_hour() {
    for (offender, same, other) in [
        (ADDRESS, "192.0.2.1:2", "192.0.2.2:1"),
        (ADDRESS, "[::ffff:192.0.2.1]:2", "[::ffff:192.0.2.2]:1"),
        ("[2001:db8::1]:1", "[2001:db8::2]:1", "[2001:db8:0:1::1]:1"),
    ] {
        let node = ReplicaRig::bootstrap();
        count_until_closed(&mut node.client(offender), &bad_notify()).unwrap();
        node.advance(60 * MINUTE - MS);
        assert_eq!(node.connect(same, false).err(), Some("its address is banned"));
        assert!(node.connect(other, false).is_ok() && node.connect(same, true).is_ok());
        node.advance(MS);
        assert!(node.connect(same, false).is_ok());
    }
}

#[test]
fn an_offender_on_loopback_is_dropped_but_not_banned() {
    let node = ReplicaRig::bootstrap();
    count_until_closed(&mut node.client("127.0.0.1:1"), &bad_notify()).unwrap();
    assert!(node.connect("127.0.0.1:2", false).is_ok());
}

#[test]
fn peers_that_dial_in_are_limited_in_all_and_by_address() {
    let node = ReplicaRig::with(Role::Bootstrap, |settings, _| {
        (settings.max_peers, settings.max_peers_per_address) = (5, 2);
    });
    let mut peers = vec![node.client("192.0.2.1:1"), node.client("192.0.2.1:2")];
    assert!(node.connect("192.0.2.1:3", false).err().unwrap().contains("its address has all"));
    peers.extend([1, 2, 3].map(|port| node.client(&format!("127.0.0.1:{port}"))));
    assert!(node.connect("192.0.2.2:1", false).err().unwrap().contains("all the peers"));
    assert!(node.connect("192.0.2.1:3", true).is_ok());
    peers.remove(0);
    assert!(node.connect("192.0.2.1:3", false).is_ok());
    assert_eq!(node.roster.peers().len(), 4);
}

#[test]
fn a_fast_sender_is_read_at_its_rate_and_loses_nothing() {
    let node = ReplicaRig::with(Role::Bootstrap, |settings, _| settings.max_items_per_second = 100);
    let mut peer = node.client(ADDRESS);
    peer.send_bytes(&peer.frame(&Message::Ping(1)).repeat(400));
    let mut pongs = 0;
    for second in 1..=4 {
        pongs += peer.received().len();
        assert!(pongs.abs_diff(100 * second) <= 2, "{pongs} in second {second}");
        peer.wait(SECOND);
    }
    assert_eq!(pongs + peer.received().len(), 400);
}

#[test]
fn a_peer_that_stops_reading_costs_little_delays_nobody_and_is_dropped() {
    let (node, written) = (ReplicaRig::bootstrap(), records("r", 100, 10_000));
    let (mut stalled, mut other) = (node.miner(ADDRESS), node.miner("192.0.2.2:1"));
    stalled.is_reading = false;
    node.put(&written);
    stalled.send(&get(&written));
    stalled.send(&Message::SyncRequest(opening(200, &[])));
    stalled.send_bytes(&stalled.frame(&Message::Ping(1)).repeat(5000));
    assert!(stalled.peer.output().len() < 300 << 10, "more than one data message waits");
    assert_eq!(other.received().len(), written.len());

    stalled.wait(MINUTE - MS);
    assert!(!stalled.is_closed());
    stalled.wait(MS);
    assert!(stalled.is_closed());
    assert_logged("it stopped reading");
    drop(stalled);
    assert_eq!(node.roster.pools().borrowed_bytes(), 0);
}

#[test]
fn a_peer_that_reads_again_misses_nothing() {
    let (node, written) = (ReplicaRig::bootstrap(), records("r", 20, 10_000));
    let mut peer = node.miner(ADDRESS);
    peer.is_reading = false;
    node.put(&written);
    peer.run();
    peer.wait(50 * SECOND);
    peer.is_reading = true;
    assert!(peer.received().into_iter().eq(written.iter().map(|one| notify(Event::Put, one))));
}

#[test]
fn answering_gets_without_reading_them_does_not_pile_them_up() {
    let mut peer = ReplicaRig::bootstrap().client(ADDRESS);
    peer.is_reading = false;
    for keys in (0..8).map(long_keys) {
        let not_found = keys.iter().map(Hash::double).collect();
        let item = |key| InvItem { key, hash: Hash::default(), seq: 1 };
        peer.send(&Message::Inv(keys.into_iter().map(item).collect()));
        peer.send(&Message::Data { records: Vec::new(), not_found });
    }
    assert!(peer.unsent.is_empty() && peer.peer.output().len() < 640 << 10);
}

#[test]
fn answering_sync_requests_without_reading_them_ends_the_connection() {
    let mut peer = ReplicaRig::bootstrap().miner(ADDRESS);
    let (request, record) = (peer.request(), [record("a", 1)]);
    peer.is_reading = false;
    for number in 0..2500 {
        let page = page(&request, &record, &format!("{number:512}"), Hash::default());
        peer.send(&Message::SyncResponse(page));
    }
    assert!(peer.is_closed() && peer.peer.output().len() < 1100 << 10);
    assert_logged("stopped reading");
}

#[test]
fn waiting_gets_do_not_crowd_out_their_own_answers() {
    let node = ReplicaRig::with(Role::Bootstrap, |_, options| options.memory_bytes = 16 << 20);
    let mut peer = node.client(ADDRESS);
    peer.is_reading = false;
    (0..4).for_each(|batch| peer.send(&Message::Get { keys: long_keys(batch), hashes: vec![] }));
    peer.is_reading = true;
    peer.wait(SECOND);
    assert_eq!(peer.received().len(), 4);
    assert_eq!(node.roster.pools().borrowed_bytes(), 0);
}

#[test]
fn strangers_that_announce_huge_pages_do_not_hold_up_other_peers() {
    let node = ReplicaRig::bootstrap();
    let mut strangers = [1, 2, 3].map(|host| node.miner(&format!("192.0.2.{host}:1")));
    for stranger in &mut strangers {
        stranger.request();
        stranger.send_bytes(&stranger.header("dkvssyncres", 4_000_000, &[0; 4]));
    }
    node.client("192.0.2.9:1").send(&notify(Event::Put, &record("a", 1)));
    assert_eq!(node.records(), [record("a", 1)]);
    drop(strangers);
    assert_eq!(node.roster.pools().borrowed_bytes(), 0);
}

#[test]
fn a_full_queue_stops_the_reading_until_it_drains() {
    let node = ReplicaRig::with(Role::Bootstrap, |_, options| options.memory_bytes = 16 << 20);
    let (mut peer, sent) = (node.client(ADDRESS), records("r", 400, 10_000));
    peer.runs_tasks = false;
    sent.iter().for_each(|record| peer.send(&notify(Event::Put, record)));
    assert!(peer.peer.wants_bytes() == 0 && node.roster.pools().borrowed_bytes() < 3 << 20);
    // The silence is of our own making.
    peer.answers_pings = false;
    node.advance(10 * MINUTE);
    peer.run();
    peer.runs_tasks = true;
    peer.run();
    assert!(node.records() == sent && !peer.is_closed());
    assert_eq!(node.roster.pools().borrowed_bytes(), 0);
}
