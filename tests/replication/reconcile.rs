//! Two real peers joined in memory, with every message seen on its way.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sealkv::{
    Draft, Key, Network, Record, Store,
    merkle::Stem,
    node::Roster,
    record::{BlobLimits, Hash},
    sync::{Protocol, Replica, Replication, Role},
    wire::{Ask, Header, Message, Range, RangeAnswer, RangeReply, RangeRequest},
};
use sealkv_testkit::{
    alice::{key, record, sign},
    clock::START,
    records::json_lines,
    signers::{ALICE, signer},
    store::{active, fill, in_memory},
};

const MAGIC: u32 = 0x4c41_4553;

struct Pair {
    source: Arc<Roster>,
    receiver: Arc<Roster>,
    stores: [Store; 2],
}

/// What passed in one session of the receiver.
#[derive(Debug, Default)]
struct Traffic {
    requests: Vec<RangeRequest>,
    replies: Vec<RangeReply>,
    pages: usize,
    bytes: usize,
    error: Option<String>,
}

fn roster(store: &Store, name: &str, settings: Replication) -> Arc<Roster> {
    let seed = *Hash::of(name).as_bytes();
    Roster::new(Replica::new(store.clone(), signer(name), settings, seed).unwrap())
}

impl Pair {
    fn miners(theirs: &[Record], ours: &[Record], reconciles: bool) -> Self {
        let (stores, mut settings) = ([in_memory(theirs), in_memory(ours)], Replication::default());
        settings.reconciles = reconciles;
        let receiver = roster(&stores[1], "receiver", Replication::default());
        Self { source: roster(&stores[0], "source", settings), receiver, stores }
    }

    /// A subscriber that has mirrored `records`, and holds `outside` too.
    fn subscriber(records: &[Record], outside: &[Record], filters: &[String]) -> Self {
        let (stores, mut settings) =
            ([in_memory(records), in_memory(outside)], Replication::default());
        (settings.role, settings.trusted) = (Role::Ordinary, vec![signer("source").public_key()]);
        let receiver = roster(&stores[1], "receiver", settings);
        filters.iter().for_each(|filter| {
            assert!(receiver.replica().subscribe(filter.parse().unwrap()).unwrap())
        });
        let pair =
            Self { source: roster(&stores[0], "source", Replication::default()), receiver, stores };
        assert!(pair.sync().pages > 0);
        pair
    }

    /// Gives the receiver another source with the same key.
    fn move_to(&mut self, records: &[Record]) {
        self.stores[0] = in_memory(records);
        self.source = roster(&self.stores[0], "source", Replication::default());
    }

    fn sync(&self) -> Traffic {
        self.sync_with(|_, _| {})
    }

    /// Connects, and runs until the receiver's session ends. The source's own is not delivered.
    fn sync_with(&self, mut meddle: impl FnMut(&mut Message, &Traffic)) -> Traffic {
        let (mut now, address) = (Instant::now(), "127.0.0.1:1".parse().unwrap());
        let connect = |roster: &Arc<Roster>, dials| roster.connect(address, dials, now).unwrap();
        let (mut peers, mut traffic) =
            ([connect(&self.source, false), connect(&self.receiver, true)], Traffic::default());
        for _ in 0..20_000 {
            now += Duration::from_millis(1);
            for from in [0, 1] {
                peers[from].poll(now);
                let mut rest = None;
                while let Some(task) = rest.or_else(|| peers[from].poll_task()) {
                    rest = task.run(&self.stores[from]);
                }
                while let Some(header) = peers[from].output().first_chunk() {
                    let length = Header::BYTES + Header::parse(header, MAGIC).unwrap().length;
                    let mut message = Message::from_frame(&peers[from].output()[..length], MAGIC)
                        .unwrap()
                        .unwrap();
                    peers[from].handle_sent(length);
                    if from == 0
                        && matches!(message, Message::RangeRequest(_) | Message::SyncRequest(_))
                    {
                        continue;
                    }
                    meddle(&mut message, &traffic);
                    let mut frame = Vec::new();
                    message.write_frame(MAGIC, &mut frame);
                    peers[1 - from].handle_bytes(&frame);
                    traffic.note(message, length);
                }
            }
            let status = self.receiver.peers().remove(0);
            // A subscriber goes on until it has offered its source what that lacks.
            let is_done = status.syncs > 0 && (!status.is_trusted || status.not_taken.is_some());
            if is_done || status.last_error.is_some() {
                return Traffic { error: status.last_error, ..traffic };
            }
        }
        Traffic { error: Some("no end".into()), ..traffic }
    }
}

impl Traffic {
    fn note(&mut self, message: Message, length: usize) {
        match message {
            Message::RangeRequest(request) => self.requests.push(request),
            Message::RangeReply(reply) => self.replies.push(reply),
            Message::SyncResponse(_) => self.pages += 1,
            _ => return,
        }
        self.bytes += length;
    }

    fn records(&self) -> usize {
        let answers = self.replies.iter().flat_map(|reply| &reply.answers);
        answers
            .map(
                |answer| if let RangeAnswer::Records(records) = answer { records.len() } else { 0 },
            )
            .sum()
    }
}

fn numbered(stem: &str, count: usize) -> Vec<Record> {
    (0..count)
        .map(|n| record(&format!("{stem}{}", &Hash::of(n.to_string()).to_string()[..8]), 1))
        .collect()
}

fn revised(record: &Record, value: impl Into<Vec<u8>>) -> Record {
    sign(&Draft::new(&Key::new(record.key()).unwrap(), value), record.seq() + 1)
}

fn deleted(record: &Record) -> Record {
    sign(&Draft::delete(&Key::new(record.key()).unwrap()), record.seq() + 1)
}

fn blob(seq: u64, bytes: usize) -> Vec<Record> {
    let writer = ALICE.clone();
    let draft = Draft::new(&Key::blob(writer.account_id(), "b").unwrap(), vec![seq as u8; bytes]);
    draft.sign_blob(&writer, seq, START, &BlobLimits::default()).unwrap()
}

#[test]
fn equal_nodes_confirm_it_in_one_round_trip_of_under_a_kibibyte() {
    assert_eq!(MAGIC, Network::Local.magic());
    let records = numbered("r", 500);
    let traffic = Pair::miners(&records, &records, true).sync();
    assert_eq!((traffic.replies.len(), traffic.pages, traffic.error), (1, 0, None));
    assert!(traffic.bytes < 1024, "{}", traffic.bytes);
}

#[test]
fn a_merge_takes_only_what_differs_with_deletes_and_removes_nothing() {
    let shared = numbered("r", 1500);
    let pair = Pair::miners(&shared, &[&shared[..], &[record("ours", 1)]].concat(), true);
    fill(
        &pair.stores[0],
        &[record("theirs", 1), revised(&shared[3], "new"), deleted(&shared[900])],
    );
    fill(&pair.stores[0], &blob(1, 30_000));

    let traffic = pair.sync();
    assert_eq!((traffic.pages, &traffic.error), (0, &None));
    assert!(traffic.records() < 30 && traffic.replies.len() <= 5, "{}", traffic.records());
    fill(&pair.stores[0], &[record("ours", 1)]);
    assert_eq!(active(&pair.stores[1]), active(&pair.stores[0]));
}

#[test]
fn no_record_is_missed_where_a_reply_is_cut() {
    let (old, mut rng) = (numbered("r", 700), fastrand::Rng::with_seed(1));
    let new = old
        .iter()
        .map(|record| revised(record, vec![1; if rng.u8(..6) == 0 { 15_000 } else { 9 }]));
    let pair = Pair::miners(&Vec::from_iter(new), &old, true);
    let traffic = pair.sync();
    let mut rounds = traffic.requests.iter().zip(&traffic.replies);
    let is_cut = |(request, reply): (&RangeRequest, &RangeReply)| matches!(&request.ask, Ask::Ranges(asked) if reply.answers.len() < asked.len());
    assert!(rounds.any(is_cut));
    assert_eq!((traffic.records(), traffic.pages), (700, 0));
    assert_eq!(active(&pair.stores[1]), active(&pair.stores[0]));
}

#[test]
fn a_refresh_gives_both_sides_the_best_of_any_range_and_leaves_the_rest() {
    let all = [
        numbered("in/", 300),
        numbered("in/cluster/", 60),
        numbered("in-not/", 20),
        vec![record("in", 1), record("one", 1)],
    ]
    .concat();
    let blobs = format!("prefix:/blob/{}", ALICE.account_id());
    let filters = [format!("prefix:{}", key("in")), format!("key:{}", key("one")), blobs];
    let (outside, mut rng) =
        ([record("in-own", 1), record("one/own", 1)], fastrand::Rng::with_seed(2));
    let mut pair = Pair::subscriber(&all, &outside, &filters);
    let mut walked = 0;
    for round in 0..24 {
        // Each source is a new history: older revisions, and keys gone without a delete.
        let (odds, lacks_cluster) = (rng.u8(3..200), rng.u8(..3) == 0);
        let kept = all.iter().filter(|record| !(lacks_cluster && record.key().contains("cluster")));
        let mut records = Vec::from_iter(kept.filter_map(|record| match rng.u8(..odds) {
            0 => None,
            1 => Some(revised(record, [round])),
            _ => Some(record.clone()),
        }));
        records.extend(
            rng.bool().then(|| blob(rng.u64(1..4), rng.usize(1..50_000))).into_iter().flatten(),
        );
        pair.move_to(&records);
        let merged = in_memory(&records);
        let held = json_lines(&active(&pair.stores[1]));
        merged.import(held.as_bytes(), |rejected| panic!("{rejected:?}")).unwrap();
        let best = active(&merged);

        let traffic = pair.sync();
        assert_eq!(traffic.error, None);
        walked += usize::from(traffic.pages == 0);
        let without = |is_left_out: &dyn Fn(&Record) -> bool| {
            Vec::from_iter(best.iter().filter(|record| !is_left_out(record)).cloned())
        };
        let is_not_subscribed = |record: &Record| record.key().contains("in-not");
        assert_eq!(active(&pair.stores[1]), without(&is_not_subscribed), "round {round}");
        assert_eq!(active(&pair.stores[0]), without(&|it| outside.contains(it)), "round {round}");
    }
    assert_eq!(walked, 24);
}

#[test]
fn pages_are_used_when_the_peer_lacks_the_extension_or_most_is_missing() {
    let records = numbered("r", 300);
    for (held, reconciles, replies) in [(299, false, 0), (100, true, 1)] {
        let pair = Pair::miners(&records, &records[..held], reconciles);
        let traffic = pair.sync();
        assert_eq!((traffic.replies.len(), traffic.pages, traffic.error), (replies, 2, None));
        assert_eq!(active(&pair.stores[1]), active(&pair.stores[0]));
    }
}

#[test]
fn a_reply_that_is_unsigned_or_does_not_add_up_changes_nothing() {
    let lies: [fn(&mut Vec<RangeAnswer>); 5] = [
        |answers| {
            if let RangeAnswer::Parts(parts) = &mut answers[0] {
                parts.remove(1);
            }
        },
        |answers| {
            if let RangeAnswer::Parts(parts) = &mut answers[0] {
                parts.swap(0, 1);
            }
        },
        |answers| {
            if let RangeAnswer::Records(records) = &mut answers[0] {
                records.pop();
            }
        },
        |answers| answers.retain(|answer| !matches!(answer, RangeAnswer::Records(_))),
        |answers| {
            if let RangeAnswer::Parts(_) = answers[0] {
                answers[0] = RangeAnswer::Records(Vec::new());
            }
        },
    ];
    let records = numbered("in/", 200);
    let mut pair = Pair::subscriber(&records, &[], &[format!("prefix:{}", key("in"))]);
    pair.move_to(&[&records[1..], &[revised(&records[0], "new")]].concat());
    for (lie, signs) in lies.iter().flat_map(|lie| [(lie, true), (lie, false)]) {
        let traffic = pair.sync_with(|message, traffic| {
            let Message::RangeReply(reply) = message else { return };
            lie(&mut reply.answers);
            if signs {
                let digest = reply.signing_digest(MAGIC, traffic.requests.last().unwrap());
                reply.signature = signer("source").sign_digest(digest);
            }
        });
        let error = traffic.error.unwrap();
        assert!(
            error.contains(if signs { "ranges that do not fit" } else { "did not sign" }),
            "{error}"
        );
        assert_eq!(active(&pair.stores[1]), active(&in_memory(&records)));
    }
    assert_eq!(pair.sync().error, None);
    assert_eq!(active(&pair.stores[1]), active(&pair.stores[0]));
}

#[test]
fn a_range_outside_the_sessions_filters_gets_no_answer() {
    let records = [numbered("in/", 50), numbered("private/", 3)].concat();
    let pair = Pair::subscriber(&records, &[], &[format!("prefix:{}", key("in"))]);
    fill(&pair.stores[0], &[record("in/new", 1)]);
    let traffic = pair.sync_with(|message, _| {
        if let Message::RangeRequest(RangeRequest { ask: Ask::Ranges(asked), .. }) = message {
            asked.push(Range { is_deletes: false, stem: Stem::default() });
        }
    });
    assert_eq!((traffic.replies.len(), traffic.error.as_deref()), (1, Some("no end")));
}

#[test]
fn the_rate_limit_does_not_slow_a_reconciliation() {
    let theirs =
        Vec::from_iter((0..3000).map(|n| record(&format!("r/{n}"), 1 + u64::from(n % 3 == 0))));
    let ours = Vec::from_iter((0..3000).map(|n| record(&format!("r/{n}"), 1)));
    let mut pair = Pair::miners(&theirs, &ours, true);
    let mut settings = Replication::default();
    // At 32 items to a range, that would take longer than the 20 seconds that a sync has here.
    settings.max_items_per_second = 1000;
    pair.source = roster(&pair.stores[0], "source", settings);
    let traffic = pair.sync();
    assert_eq!((traffic.records(), &traffic.error), (1000, &None));
}
