//! The client and the feed against the real binary.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use sealkv::{
    Draft, Outcome,
    client::{Client, ClientOptions},
    record::Cause,
    store::{Batch, BatchOutcome, ChangeKind, Expected, Update},
};
use sealkv_testkit::{
    records::{key, record, records, sign},
    sandbox::Sandbox,
    signers::signer,
    wait::eventually,
};
use serde_json::Value;

use crate::histories;

fn change(update: Option<sealkv::client::Result<Update>>) -> (ChangeKind, String) {
    let Some(Ok(Update::Change(change))) = update else { panic!("{update:?}") };
    (change.kind, change.key)
}

#[test]
fn of_racing_batches_one_is_stored_and_the_others_get_its_record() {
    let (sandbox, me) = (Sandbox::new(), signer("me"));
    let node = sandbox.serve("");
    let client = Client::new(node.url()).unwrap();
    let race = |n: u8| {
        let batch = Batch::new().with(record(&me, "lock", [n]), Expected::Absent);
        client.put_batch(&batch.with(record(&me, &format!("by/{n}"), ""), Expected::Any)).unwrap()
    };
    let outcomes = thread::scope(|scope| {
        [0, 1, 2, 3].map(|n| scope.spawn(move || race(n))).map(|racer| racer.join().unwrap())
    });
    let winner = client.get(&key(&me, "lock")).unwrap().unwrap();
    for (n, outcome) in (0..).zip(outcomes) {
        match outcome {
            BatchOutcome::Conflict(states) => assert_eq!(states[0].record.as_ref(), Some(&winner)),
            outcome => assert_eq!((outcome, winner.value()), (BatchOutcome::Stored, &[n][..])),
        }
    }
    assert_eq!(client.usage(None).unwrap().active_records, 2);

    let stolen = sign(&signer("thief"), &Draft::new(&key(&me, "lock"), ""), 9);
    let error = client.put_batch(&Batch::new().with(stolen, Expected::Any)).unwrap_err();
    assert_eq!((error.cause(), error.is_retryable()), (Some(Cause::PermissionDenied), false));
}

#[test]
fn a_feed_outlasts_its_connections_reports_expiries_and_resumes_by_last_event_id() {
    let (sandbox, me) = (Sandbox::new(), signer("me"));
    let node = sandbox.serve("");
    let mut options = ClientOptions::default();
    options.deadline = Duration::from_secs(2);
    let mut feed = Client::with_options(node.url(), options).unwrap().watch(None, None).unwrap();
    let (start, brief) = (feed.cursor(), key(&me, "brief"));
    let draft = Draft::new(&brief, "").ttl(Duration::from_secs(3));
    Client::new(node.url()).unwrap().write(&me, &draft).unwrap();
    assert_eq!(change(feed.next()), (ChangeKind::Put, brief.to_string()));
    assert_eq!(change(feed.next()), (ChangeKind::Expire, brief.to_string()));

    let url = format!("{}/v3/dkvs/watch?cursor={}", node.url(), feed.cursor());
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let reply = agent.get(url).header("last-event-id", start.to_string()).call().unwrap();
    let lines = BufReader::new(reply.into_body().into_reader()).lines().map(Result::unwrap);
    let data = lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
    let events: Vec<Value> = data.take(2).collect();
    assert_eq!(events[0], start.to_string());
    assert_eq!(events[1]["kind"], "put");
}

#[test]
fn a_mirror_shows_as_removals_and_its_sources_cursor_as_a_gap() {
    let old = histories::old_records(&signer("other"), "only-here", 1, 1);
    let (source, follower) = (Sandbox::new(), histories::stale_miner("redb", &old));
    let lost = old[0].key().into_owned();
    let alone = follower.serve("");
    let before = Client::new(alone.url()).unwrap().watch(None, None).unwrap().cursor();
    alone.stop();
    let source = source.serve("");
    let foreign = Client::new(source.url()).unwrap().watch(None, None).unwrap().cursor();
    let node = follower.serve(&format!("--peer {} --trust {}", source.p2p(), source.node_id()));
    let client = Client::new(node.url()).unwrap();
    eventually("it has mirrored", || client.usage(None).is_ok_and(|it| it.active_records == 0));
    assert_eq!(
        change(client.watch(None, Some(before)).unwrap().next()),
        (ChangeKind::Remove, lost)
    );
    let update = client.watch(None, Some(foreign)).unwrap().next();
    assert!(matches!(update, Some(Ok(Update::Gap { .. }))), "{update:?}");
}

#[test]
fn fifty_watchers_and_500_idle_connections_are_served_and_one_that_never_reads_is_dropped() {
    let sandbox = Sandbox::configured("[node]\nrequest_timeout = '3s'\nidle_timeout = '10m'");
    let (node, me) = (sandbox.serve(""), signer("me"));
    let client = Client::new(node.url()).unwrap();
    let metric = |name: &str| -> u64 {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let reply = agent.get(format!("{}/metrics", node.url())).call();
        let text = reply.unwrap().body_mut().read_to_string().unwrap();
        let line = text.lines().find(|line| line.starts_with(&format!("sealkv_{name} ")));
        line.unwrap().split(' ').nth(1).unwrap().parse().unwrap()
    };
    let connect = || TcpStream::connect(node.http()).unwrap();
    let _idle = Vec::from_iter((0..500).map(|_| connect()));
    let last = key(&me, "last");
    let feeds = Vec::from_iter((0..49).map(|_| client.watch(Some(&last.clone().into()), None)));
    let mut deaf = connect();
    deaf.write_all(b"GET /v3/dkvs/watch HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    deaf.peek(&mut [0]).unwrap();

    // More than the sockets' own buffers take.
    let verdicts = client.put_many(&records(&me, "bulk/", 500, 16_000)).unwrap();
    assert!(verdicts.iter().all(|verdict| matches!(verdict, Ok(Outcome::Stored))));
    client.write(&me, &Draft::new(&last, "")).unwrap();
    for feed in feeds {
        assert_eq!(change(feed.unwrap().next()), (ChangeKind::Put, last.to_string()));
    }
    assert!(metric("http_connections") > 500);
    // A closed socket answers what it is sent with a reset.
    eventually("the deaf watcher is dropped", || deaf.write_all(b" ").is_err());
    assert_eq!(client.list(&key(&me, "bulk").into(), None).map(Result::unwrap).count(), 500);
}
