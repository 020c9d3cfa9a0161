//! The peer protocol. Its addresses are only values: there is no socket here.

use std::time::Duration;

use sealkv::{
    Draft, Key, Record,
    merkle::Stem,
    record::{BlobLimits, Event, Filter, Hash},
    sync::{Protocol, Role},
    wire::{
        Ask, Command, Header, InvItem, Message, Range, RangeAnswer, RangeReply, RangeRequest,
        RawFilter, services,
    },
};
use sealkv_testkit::{
    alice::{key, record, records, sign},
    clock::START,
    replica::*,
    signers::numbered_signer,
};

use super::assert_limit;

const ADDRESS: &str = "192.0.2.1:1";

fn keys(batch: usize, count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|index| format!("/tmp/{batch}-{index}").into()).collect()
}

fn filter(text: &str) -> RawFilter {
    (&text.parse::<Filter>().unwrap()).into()
}

fn ask(ask: Ask) -> Message {
    Message::RangeRequest(RangeRequest { session: 1, ask })
}

fn ranges(count: usize, stem: Stem) -> Message {
    ask(Ask::Ranges(vec![Range { is_deletes: false, stem }; count]))
}

fn reply(count: usize, answer: RangeAnswer) -> Message {
    Message::RangeReply(RangeReply { session: 1, answers: vec![answer; count], signature: vec![] })
}

#[test]
fn each_list_of_a_reconciliation_may_be_full() {
    type Fill = fn(usize) -> Message;
    let limits: [(usize, Fill); 6] = [
        (256, |n| ask(Ask::Open(vec![filter("key:/tmp/a"); n]))),
        (256, |n| ranges(n, Stem::default())),
        (2056, |n| ranges(1, Stem::new(b"/", n as u16))),
        (1024, |n| reply(n, RangeAnswer::Summary(Hash::default(), 0))),
        (32, |n| reply(1, RangeAnswer::Parts(vec![Default::default(); n]))),
        (4, |n| reply(1, RangeAnswer::Records(vec![record("a", 1); n]))),
    ];
    let peer = ReplicaRig::bootstrap().client(ADDRESS);
    for (limit, fill) in limits {
        assert_limit(limit, "OverLimit", |n| {
            Message::from_frame(&peer.frame(&fill(n)), peer.magic())
        });
    }
    for (command, limit) in [(Command::RangeRequest, 74_782), (Command::RangeReply, 384 << 10)] {
        assert_limit(limit, "TooLong", |length| {
            let header = peer.header(&command.to_string(), length, &[0; 4]);
            Header::parse(&header.try_into().unwrap(), peer.magic())
        });
    }
}

#[test]
fn a_reconciliation_gets_three_answers_for_each_leaf_and_range() {
    let node = ReplicaRig::with(Role::Bootstrap, |settings, _| settings.reconciles = true);
    node.put(&[record("a", 1)]);
    let (mut peer, key) = (node.client(ADDRESS), key("a"));
    assert_eq!(peer.exchange(&ask(Ask::Open(vec![filter(&format!("key:{key}"))]))).len(), 1);
    let again = ranges(1, Stem::new(key.as_ref(), 8 * (key.as_str().len() as u16 + 1)));
    let answered = (0..20).take_while(|_| !peer.exchange(&again).is_empty()).count();
    // One leaf, and a range in each tree, whose summaries were the first two answers.
    assert_eq!(2 + answered, 3 * (1 + 2));
}

#[test]
fn a_peer_may_have_4096_keys_waiting_in_gets() {
    assert_limit(4096, "dropped", |count| {
        let node = ReplicaRig::with(Role::Bootstrap, |settings, _| settings.ban_threshold = 0);
        let mut peer = node.client(ADDRESS);
        // A look-up by hash is a task, so nothing is answered meanwhile.
        peer.runs_tasks = false;
        for hashes in vec![Hash::default(); count].chunks(1024) {
            peer.send(&Message::Get { keys: Vec::new(), hashes: hashes.into() });
        }
        if peer.is_closed() { Err("dropped") } else { Ok(()) }
    });
}

#[test]
fn a_peer_is_asked_for_2048_keys_at_a_time() {
    let mut peer = ReplicaRig::bootstrap().miner(ADDRESS);
    let mut asked_of = |keys: Vec<_>| -> usize {
        let item = |key| InvItem { key, hash: Hash::default(), seq: 1 };
        let answers = peer.exchange(&Message::Inv(keys.into_iter().map(item).collect()));
        answers
            .iter()
            .map(|it| if let Message::Get { keys, .. } = it { keys.len() } else { 0 })
            .sum()
    };
    assert_eq!([keys(0, 1024), keys(1, 1023), keys(2, 2)].map(&mut asked_of), [1024, 1023, 1]);
}

#[test]
fn a_node_copies_from_four_peers_at_once_of_which_three_may_be_strangers() {
    for (is_dialled, limit) in [(true, 4), (false, 3)] {
        let node = ReplicaRig::bootstrap();
        let connect = |host| node.connect(&format!("192.0.2.{host}:1"), is_dialled).unwrap();
        let greet =
            |host: u8| connect(host).greet(services::MINER, Some(&numbered_signer(10 + host)));
        let peers = Vec::from_iter((1..=5).map(greet));
        assert_eq!(peers.iter().filter(|peer| !peer.requests.is_empty()).count(), limit);
    }
}

/// Answers a Merge with `pages`, none of which is the last.
fn merge(node: &ReplicaRig, pages: &[&[Record]]) -> Result<(), String> {
    let mut peer = node.miner(ADDRESS);
    for (number, records) in pages.iter().enumerate() {
        let request = peer.request();
        let page = page(&request, records, &number.to_string(), Hash::default());
        peer.send(&Message::SyncResponse(page));
    }
    peer.status().last_error.map_or(Ok(()), Err)
}

#[test]
fn a_session_may_have_1024_more_pages_than_records() {
    assert_limit(1024, "cursor", |count| merge(&ReplicaRig::bootstrap(), &vec![&[][..]; count]));
}

#[test]
fn a_mirror_may_have_the_most_records_and_bytes_that_are_staged_and_a_merge_any() {
    let offered = records("r", 3, 1);
    let mirror = |node: ReplicaRig, records: &[Record]| {
        let mut source = node.source(&numbered_signer(TRUSTED));
        source.answer(records, "", root_of(records));
        source.status().last_error.map_or(Ok(()), Err)
    };
    assert_limit(2, "max_staged_records", |count| {
        let node = ReplicaRig::with(Role::Miner, |_, it| it.policy.max_staged_records = 2);
        mirror(node, &offered[..count])
    });
    assert_limit(0, "max_staged_bytes", |lacking| {
        let bytes = (offered[0].as_bytes().len() - lacking) as u64;
        let node = ReplicaRig::with(Role::Miner, |_, it| it.policy.max_staged_bytes = bytes);
        mirror(node, &offered[..1])
    });
    let node = ReplicaRig::with(Role::Bootstrap, |_, it| it.policy.max_staged_records = 2);
    assert_eq!(merge(&node, &[&offered]), Ok(()));
    assert_eq!(node.records(), offered);
}

#[test]
fn peers_may_overfill_a_mailbox_by_a_quarter() {
    let node = ReplicaRig::with(Role::Bootstrap, |_, options| {
        options.policy.messages.count = 8;
        options.policy.messages.sender_percent = 100;
    });
    let mut peer = node.client(ADDRESS);
    for id in 0..11 {
        let draft = Draft::new(&Key::new(format!("/mail/m/msg/{id}")).unwrap(), "x");
        peer.send(&notify(Event::Put, &sign(&draft.ttl(Duration::from_secs(60)), 1)));
    }
    assert_eq!(node.records().len(), 10);
}

#[test]
fn peers_may_fill_three_quarters_of_the_room_for_waiting_parts() {
    let writer = numbered_signer(WRITER);
    let draft = Draft::new(&Key::blob(writer.account_id(), "b").unwrap(), "x");
    let parts = draft.sign_blob(&writer, 1, START, &BlobLimits::default()).unwrap();
    let enough = (parts[0].as_bytes().len() as u64).div_ceil(3) * 4;
    assert_limit(0, "InvalidManifest", |lacking| {
        let room = enough - lacking as u64;
        let node =
            ReplicaRig::with(Role::Bootstrap, |_, options| options.policy.pending_bytes = room);
        node.client(ADDRESS).send(&notify(Event::Put, &parts[0]));
        node.store.put(parts[1].clone())
    });
}

#[test]
fn a_node_keeps_256_subscriptions() {
    let node = ReplicaRig::with(Role::Ordinary, |_, _| {});
    let subscribe = |id| node.replica.subscribe(format!("key:/tmp/{id}").parse().unwrap());
    (1..256).for_each(|id| assert!(subscribe(id).unwrap()));
    assert_limit(256, "TooManySubscriptions", subscribe);
}

#[test]
fn a_node_remembers_4096_bans() {
    let node = ReplicaRig::with(Role::Bootstrap, |settings, _| settings.ban_threshold = 0);
    let address = |number: u32| format!("[2001:db8:{number:x}::1]:1");
    let offend = |number| {
        node.client(&address(number)).send(&Message::Notify { event: 1, data: vec![1] });
    };
    (1..=4096).for_each(offend);
    assert_eq!(node.connect(&address(1), false).err(), Some("its address is banned"));
    offend(4097);
    assert!(node.connect(&address(1), false).is_ok() && node.connect(&address(2), false).is_err());
}

#[test]
fn a_peer_may_leave_a_mebibyte_unread() {
    let mut peer = ReplicaRig::bootstrap().miner(ADDRESS);
    let (request, record) = (peer.request(), [record("a", 1)]);
    peer.is_reading = false;
    // Each page brings the request for the next, of under a kibibyte, until the peer is dropped.
    let last_open = (0..2500).map_while(|number| {
        let page = page(&request, &record, &format!("{number:512}"), Hash::default());
        peer.send(&Message::SyncResponse(page));
        (!peer.is_closed()).then(|| peer.peer.output().len())
    });
    assert!((1023 << 10..=1 << 20).contains(&last_open.last().unwrap()) && peer.is_closed());
}
