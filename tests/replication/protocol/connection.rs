//! The handshake, frames and deadlines.

use sealkv::{
    record::Event,
    sync::{Protocol, Role},
    wire::{Command, Message, services},
};
use sealkv_testkit::{
    alice::record,
    clock::{MINUTE, MS, SECOND, START},
    logs::assert_logged,
    replica::*,
    signers::numbered_signer,
};

const ADDRESS: &str = "192.0.2.1:1000";

#[test]
fn a_dialler_speaks_first_and_answers_a_version_with_verack() {
    let mut script = ReplicaRig::bootstrap().connect(ADDRESS, true).unwrap();
    let [Message::Version(ours)] = &script.received()[..] else { panic!("no version") };
    assert_eq!(ours.validator_id, numbered_signer(NODE).public_key().to_string().as_bytes());
    assert_eq!((ours.receiver.port, ours.timestamp), (1000, (START.0 / 1000).cast_signed()));

    assert_eq!(script.exchange(&version(0, None)), [Message::Verack]);
    script.send(&Message::SendAddrV2);
    assert!(!script.status().is_established);
    script.send(&Message::Verack);
    assert!(script.status().is_established);
}

#[test]
fn a_listener_waits_for_the_version_and_then_states_its_role() {
    use services::{GAPS, MINER, NETWORK, RANGES, RESUME, SKIP_TO_DELETES, WITNESS};
    for (role, bits) in
        [(Role::Bootstrap, MINER), (Role::Core, MINER), (Role::Miner, MINER), (Role::Ordinary, 0)]
    {
        let mut script = ReplicaRig::with(role, |_, _| {}).connect(ADDRESS, false).unwrap();
        assert_eq!(script.received(), []);
        let answer = script.exchange(&version(0, None));
        let [Message::Version(ours), Message::Verack] = &answer[..] else { panic!("{answer:?}") };
        assert_eq!(
            ours.services,
            NETWORK | WITNESS | SKIP_TO_DELETES | RANGES | GAPS | RESUME | bits
        );
    }
}

#[test]
fn a_handshake_out_of_order_closes_the_connection() {
    let hello = || version(0, None);
    for (messages, cause) in [
        (vec![Message::Verack], "verack came before version"),
        (vec![Message::Ping(1)], "a message came before verack"),
        (vec![hello(), get(&[])], "a message came before verack"),
        (vec![hello(), hello()], "a second version"),
        (vec![hello(), Message::Verack, hello()], "a second version"),
    ] {
        let mut script = ReplicaRig::bootstrap().connect(ADDRESS, false).unwrap();
        for message in &messages {
            assert!(!script.is_closed());
            script.send(message);
        }
        assert!(script.is_closed());
        assert_logged(cause);
    }
}

#[test]
fn a_node_that_dials_itself_hangs_up() {
    let node = ReplicaRig::bootstrap();
    let own_version = node.connect(ADDRESS, true).unwrap().received().remove(0);
    let mut listener = node.connect("192.0.2.1:1001", false).unwrap();
    assert_eq!(listener.exchange(&own_version), []);
    assert!(listener.is_closed());
    assert_logged("this node itself");
}

#[test]
fn an_unknown_command_is_skipped_in_the_handshake_too() {
    let mut script = ReplicaRig::bootstrap().connect(ADDRESS, false).unwrap();
    script.send_bytes(&script.raw_frame("getaddr", &[]));
    assert!(script.greet(0, None).status().is_established);
}

#[test]
fn the_largest_unknown_frame_is_skipped_as_it_streams() {
    let mut script = ReplicaRig::bootstrap().client(ADDRESS);
    for piece in script.raw_frame("mineblock", &vec![5; 32 << 20]).chunks(1 << 20) {
        script.send_bytes(piece);
        assert!(script.unsent.is_empty() && script.peer.wants_bytes() <= 32 << 10);
        assert_eq!(script.node.roster.pools().borrowed_bytes(), 0);
    }
    assert_eq!(script.exchange(&Message::Ping(3)), [Message::Pong(3)]);
}

#[test]
fn a_bad_frame_closes_its_connection_and_no_other() {
    let node = ReplicaRig::bootstrap();
    let mut good = node.client("192.0.2.2:1");
    let flipped = |mut frame: Vec<u8>, index: usize| {
        frame[index] ^= 1;
        frame
    };
    let ping = good.frame(&Message::Ping(1));
    for (frame, cause) in [
        (flipped(ping.clone(), 0), "the magic is"),
        (flipped(ping, 30), "checksum"),
        (flipped(good.raw_frame("getheaders", &[1; 9]), 30), "checksum"),
        (good.header("getheaders", (32 << 20) + 1, &[0; 4]), "over its command's limit"),
        (good.header("dkvsinv", Command::Inv.max_payload() + 1, &[0; 4]), "over its command's"),
        (good.raw_frame("ping", &[1; 7]), "malformed"),
        (good.raw_frame("dkvsget", &[0, 0, 0]), "malformed"),
        (good.raw_frame("dkvsnotify", &[0, 1, 1]), "malformed"),
        (good.raw_frame("dkvsdata", &[201]), "malformed"),
    ] {
        let mut script = node.client(ADDRESS);
        script.send_bytes(&frame);
        assert!(script.is_closed() && script.peer.wants_bytes() == 0, "{cause}");
        assert_logged(cause);
    }
    assert_eq!(good.exchange(&Message::Ping(2)), [Message::Pong(2)]);
}

#[test]
fn what_came_before_a_bad_frame_is_kept() {
    let (mut script, record) = (ReplicaRig::bootstrap().client(ADDRESS), record("a", 1));
    script.send_bytes(&[script.frame(&notify(Event::Put, &record)), vec![0; 24]].concat());
    assert!(script.is_closed());
    assert_eq!(script.node.records(), [record]);
}

#[test]
fn input_may_be_cut_at_any_byte() {
    let (record, framer) = (record("a", 1), ReplicaRig::bootstrap().client(ADDRESS));
    let stream = [
        framer.frame(&version(0, None)),
        framer.frame(&Message::Verack),
        framer.raw_frame("getheaders", &[1; 40]),
        framer.frame(&notify(Event::Put, &record)),
        framer.frame(&Message::Ping(8)),
    ]
    .concat();
    let halves = (0..stream.len()).map(|cut| vec![&stream[..cut], &stream[cut..]]);
    for pieces in halves.chain([stream.chunks(1).collect()]) {
        let mut script = ReplicaRig::bootstrap().connect(ADDRESS, false).unwrap();
        pieces.iter().for_each(|piece| script.send_bytes(piece));
        assert_eq!(script.received()[1..], [Message::Verack, Message::Pong(8)]);
        assert_eq!(script.node.records(), std::slice::from_ref(&record));
    }
}

#[test]
fn pings_go_out_every_two_minutes_and_pongs_keep_the_connection() {
    let mut script = ReplicaRig::bootstrap().client(ADDRESS);
    script.answers_pings = false;
    for _ in 0..5 {
        script.wait(2 * MINUTE - MS);
        assert_eq!(script.received(), []);
        script.wait(MS);
        let [Message::Ping(nonce)] = script.received()[..] else { panic!("no ping") };
        script.send(&Message::Pong(nonce));
    }
    assert!(!script.is_closed());
}

#[track_caller]
fn assert_closes_after(mut script: Script, span: std::time::Duration, cause: &str) {
    script.wait(span - MS);
    assert!(!script.is_closed());
    script.wait(MS);
    assert!(script.is_closed());
    assert_logged(cause);
    assert_eq!(script.node.roster.pools().borrowed_bytes(), 0);
}

#[test]
fn a_handshake_has_thirty_seconds() {
    let mut script = ReplicaRig::bootstrap().connect(ADDRESS, false).unwrap();
    script.wait(20 * SECOND);
    script.send(&version(0, None));
    assert_closes_after(script, 10 * SECOND, "the handshake took too long");
}

#[test]
fn a_frame_has_a_deadline_that_a_trickle_does_not_move() {
    let mut script = ReplicaRig::bootstrap().client(ADDRESS);
    script.send_bytes(&script.header("dkvsinv", 2 * (32 << 10), &[0; 4]));
    assert_eq!(script.node.roster.pools().borrowed_bytes(), 64 << 10);
    script.wait(20 * SECOND);
    script.send_bytes(&[0; 100]);
    assert_closes_after(script, 12 * SECOND, "a frame took too long");
}

#[test]
fn five_silent_minutes_close_the_connection() {
    let mut script = ReplicaRig::bootstrap().client(ADDRESS);
    script.answers_pings = false;
    assert_closes_after(script, 5 * MINUTE, "it went silent");
}

#[test]
fn a_trusted_peer_without_the_miner_bit_is_named_in_the_log_and_not_asked() {
    const OLD_MINER_BIT: u64 = 1 << 35;
    let node = ReplicaRig::with(Role::Miner, |_, _| {});
    let trusted = numbered_signer(TRUSTED);
    let peer = node.connect(ADDRESS, true).unwrap().greet(OLD_MINER_BIT, Some(&trusted));
    assert_logged("lacks the miner bit");
    assert!(peer.requests.is_empty() && services::MINER == 1 << 33);
}
