//! One party holds up no other, and many subscribers cost little.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::Wake,
};

use sealkv::{
    record::{Event, Hash},
    sync::{Protocol, Role},
    wire::{Message, services},
};
use sealkv_testkit::{
    alice::{key, record, records},
    clock::{MINUTE, SECOND},
    logs::assert_logged,
    replica::*,
    signers::numbered_signer,
};

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn small_node() -> ReplicaRig {
    ReplicaRig::with(Role::Bootstrap, |_, options| options.memory_bytes = 24 << 20)
}

fn prefix(folder: &str) -> String {
    format!("prefix:{}", key(folder))
}

/// A connection that counts how often it is woken.
fn counted(node: &ReplicaRig, address: &str, services: u64) -> (Script, Arc<Wakes>) {
    let (mut peer, wakes) = (node.connect(address, false).unwrap(), Arc::<Wakes>::default());
    peer.peer.set_waker(wakes.clone().into());
    (peer.greet(services, None), wakes)
}

fn subscribed(node: &ReplicaRig, address: &str, services: u64, folder: &str) -> Script {
    let mut peer = node.connect(address, false).unwrap().greet(services, None);
    peer.pages(opening(200, &[&prefix(folder)]));
    peer
}

#[test]
fn a_peer_that_sends_part_of_a_huge_page_holds_up_no_other() {
    for is_dialled in [true, false] {
        let node = small_node();
        let greet = |address| {
            let peer = node.connect(address, is_dialled).unwrap();
            peer.greet(services::MINER, Some(&numbered_signer(STRANGER)))
        };
        let (mut stalled, mut other) = (greet("192.0.2.1:1"), greet("192.0.2.2:1"));
        stalled.request();
        stalled.send_bytes(&stalled.header("dkvssyncres", 3_900_000, &[0; 4]));
        stalled.send_bytes(&[0; 100_000]);

        let (request, paged) = (other.request(), records("paged", 200, 1000));
        other.send(&Message::SyncResponse(page(&request, &paged, "", Hash::default())));
        let pushed = record("pushed", 1);
        node.client("192.0.2.3:1").send(&notify(Event::Put, &pushed));
        assert_eq!(node.records(), [paged, vec![pushed]].concat());
        assert!(!stalled.is_closed());
    }
}

#[test]
fn a_peer_that_asks_much_and_reads_nothing_holds_up_no_other() {
    let (node, held) = (small_node(), records("r", 100, 10_000));
    node.put(&held);
    let mut greedy = node.client("192.0.2.1:1");
    greedy.is_reading = false;
    greedy.send(&get(&held));
    let keys = Vec::from_iter((0..1024).map(|n| format!("/tmp/{n:0>240}").into_bytes()));
    greedy.send(&Message::Get { keys, hashes: Vec::new() });
    greedy.send_bytes(&greedy.header("dkvsinv", 312_000, &[0; 4]));

    let mut other = node.client("192.0.2.2:1");
    assert_eq!(other.exchange(&get(&held[..1])), [data(&held[..1])]);
    assert_eq!(other.pages(opening(200, &[&prefix("r")])).len(), 4);
}

#[test]
fn stalled_subscribers_keep_little_between_them_and_delay_no_other() {
    let node = small_node();
    let address = |n| format!("192.0.2.{n}:1");
    let mut stalled = Vec::from_iter((1..=100).map(|n| subscribed(&node, &address(n), 0, "r")));
    let mut healthy = subscribed(&node, &address(200), 0, "r");
    let written = records("r", 100, 500);
    node.put(&written);
    for peer in &mut stalled {
        peer.is_reading = false;
        peer.run();
    }
    let waiting: usize = stalled.iter().map(|peer| peer.peer.output().len()).sum();
    assert!(waiting < 400 << 10, "{waiting} bytes wait, where each could have 32 KiB");
    assert_eq!(healthy.received().len(), written.len());
    stalled[99].is_reading = true;
    assert_eq!(stalled[99].received().len(), written.len());
}

#[test]
fn strangers_that_hold_half_sent_notifies_are_dropped_once_memory_is_short() {
    let node = small_node();
    let frame = node.client("192.0.2.1:1").frame(&notify(Event::Put, &records("r", 1, 15_000)[0]));
    let mut slow = Vec::from_iter((1..=100).map(|n| node.client(&format!("192.0.2.{n}:1"))));
    slow.iter_mut().for_each(|peer| peer.send_bytes(&frame[..14_000]));
    node.advance(2 * SECOND);
    slow.iter_mut().rev().for_each(Script::run);
    assert!(node.roster.pools().borrowed_bytes() < 500 << 10);
    assert!(slow[99].is_closed() && !slow[0].is_closed());
    assert_logged("no memory left for slow peers");
}

#[test]
fn a_write_wakes_only_the_subscribers_that_it_concerns() {
    let node = ReplicaRig::bootstrap();
    let filters = [prefix("a"), prefix("a/b"), format!("key:{}", key("a")), prefix("ab")];
    let mut subscribers = Vec::from_iter(filters.iter().map(|filter| {
        let (mut peer, wakes) = counted(&node, "192.0.2.1:1", 0);
        peer.pages(opening(200, &[filter]));
        assert!(!peer.peer.follows_store());
        (peer, wakes)
    }));
    for (path, concerned) in [
        ("a", [true, false, true, false]),
        ("a/b/c", [true, true, false, false]),
        ("a/bc", [true, false, false, false]),
        ("ab", [false, false, false, true]),
        ("b", [false; 4]),
    ] {
        let written = record(path, 1);
        node.put(std::slice::from_ref(&written));
        assert!(!node.replica.route_changes().unwrap());
        for ((peer, wakes), is_concerned) in subscribers.iter_mut().zip(concerned) {
            assert_eq!(wakes.0.swap(0, SeqCst), usize::from(is_concerned), "{path}");
            let expected = is_concerned.then(|| notify(Event::Put, &written));
            assert_eq!(peer.received(), Vec::from_iter(expected));
        }
    }
}

#[test]
fn a_thousand_subscribers_with_200_at_one_address_are_each_woken_for_a_slot() {
    let (node, held) = (ReplicaRig::bootstrap(), records("r", 2, 1));
    node.put(&held);
    let address = |n: usize| match n {
        ..200 => format!("192.0.2.1:{}", n + 1),
        _ => format!("[2001:db8:{n:x}::1]:1"),
    };
    let mut fleet = Vec::from_iter((0..1000).map(|n| counted(&node, &address(n), 0)));
    // They all ask before any scan has run.
    for (peer, _) in &mut fleet {
        peer.runs_tasks = false;
        peer.send(&Message::SyncRequest(opening(200, &[&prefix("r")])));
    }
    let mut due = Vec::from_iter((0..fleet.len()).rev());
    while !due.is_empty() {
        for index in due {
            fleet[index].0.runs_tasks = true;
            fleet[index].0.run();
        }
        due =
            Vec::from_iter((0..fleet.len()).filter(|&index| fleet[index].1.0.swap(0, SeqCst) > 0));
    }
    // No time has passed, so none of them has waited for a timer.
    assert!(node.roster.peers().iter().all(|peer| peer.behind == Some(0)));
    assert_eq!(node.roster.peers().len(), 1000);
}

#[test]
fn a_slow_subscriber_shows_how_far_behind_it_is() {
    let node = ReplicaRig::bootstrap();
    assert_eq!(node.client("192.0.2.1:1").status().behind, None);
    let mut peer = subscribed(&node, "192.0.2.1:1", 0, "r");
    node.put(&records("other", 5, 1));
    assert_eq!(peer.status().behind, Some(0));
    peer.is_reading = false;
    node.put(&records("r", 20, 10_000));
    peer.run();
    assert_eq!(peer.status().behind, Some(16), "four records wait in its output");
    peer.is_reading = true;
    peer.run();
    assert_eq!(peer.status().behind, Some(0));
}

#[test]
fn a_subscriber_that_falls_behind_the_log_is_told_or_else_dropped() {
    for services in [services::GAPS, 0] {
        let node = ReplicaRig::with(Role::Bootstrap, |_, it| it.policy.change_log_bytes = 1000);
        let mut peer = subscribed(&node, "192.0.2.1:1", services, "r");
        node.put(&records("r", 100, 1));
        node.store.maintain().unwrap();
        let received = peer.received();
        if services == 0 {
            assert!(received.is_empty() && peer.is_closed());
        } else {
            assert_eq!((received, peer.status().behind), (vec![Message::Gap], None));
        }
    }
}

#[test]
fn a_gap_starts_a_sync_at_once_but_a_stranger_cannot_cause_one_after_another() {
    let node = ReplicaRig::with(Role::Ordinary, |_, _| {});
    node.replica.subscribe(prefix("r").parse().unwrap()).unwrap();
    let (mut source, held) = (node.source(&numbered_signer(TRUSTED)), records("r", 2, 1));
    // After so slow a session, the next would not be due for half an hour.
    source.answer(&held[..1], "more", root_of(&held));
    source.wait(3 * MINUTE / 2);
    source.answer(&held[1..], "", root_of(&held));
    source.send(&Message::Gap);
    assert_eq!(source.requests.len(), 1);

    let mut stranger = ReplicaRig::bootstrap().miner("192.0.2.1:1");
    let request = stranger.request();
    stranger.send(&Message::SyncResponse(page(&request, &[], "", root_of(&[]))));
    stranger.send(&Message::Gap);
    assert_eq!(stranger.wait_for_request(), SECOND);
}

#[test]
fn a_gap_that_is_found_during_a_session_is_told_after_it() {
    let node = ReplicaRig::with(Role::Bootstrap, |_, it| it.policy.change_log_bytes = 1000);
    let mut peer = subscribed(&node, "192.0.2.1:1", services::GAPS, "r");
    node.put(&records("r", 100, 1));
    node.store.maintain().unwrap();
    let received = peer.exchange(&Message::SyncRequest(opening(200, &[&prefix("r")])));
    assert!(matches!(
        received[..],
        [Message::Gap, Message::SyncResponse(_)] | [Message::SyncResponse(_), Message::Gap]
    ));
}

fn resumable(node: &ReplicaRig, key: u8) -> Script {
    let peer = node.connect("192.0.2.1:1", true).unwrap();
    peer.greet(services::MINER | services::RESUME, Some(&numbered_signer(key)))
}

fn hang_up(mut peer: Script) {
    peer.peer.handle_end("it hung up");
    peer.run();
}

#[test]
fn what_a_source_staged_before_it_lost_its_trust_is_not_built_on() {
    let other = numbered_signer(STRANGER).public_key();
    for is_withdrawn in [false, true] {
        let node = ReplicaRig::with(Role::Miner, |settings, _| settings.trusted.push(other));
        let (mut first, held) = (resumable(&node, TRUSTED), records("r", 2, 1));
        first.answer(&held[..1], "\0/a", root_of(&held));
        if is_withdrawn {
            node.replica.set_sources(&[other], true).unwrap();
        }
        hang_up(first);
        let cursor = resumable(&node, STRANGER).request().cursor;
        assert_eq!(cursor, if is_withdrawn { &b""[..] } else { b"r\0/a" });
    }
}

#[test]
fn a_merge_is_resumed_only_from_a_cursor_that_the_true_peer_would_take() {
    let too_long = format!("\0{}", "a".repeat(511));
    for (cursor, is_resumed) in [("\0/a", true), ("\x05", false), (&too_long, false)] {
        let node = ReplicaRig::bootstrap();
        let (mut claimant, held) = (resumable(&node, STRANGER), records("r", 2, 1));
        let request = claimant.request();
        claimant.send(&Message::SyncResponse(page(&request, &held[..1], cursor, root_of(&held))));
        hang_up(claimant);
        assert_eq!(!resumable(&node, STRANGER).request().cursor.is_empty(), is_resumed);
    }
}
