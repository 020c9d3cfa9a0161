//! Ready, subscriptions and the outbox: what a node remembers, and when it serves.

use std::time::Duration;

use sealkv::{Draft, Key, sync::Role, wire::Message};
use sealkv_testkit::{clock::START, disk::OUTBOX};

use super::{
    node::{DELETE_WINDOW, SYNC_INTERVAL, Spec},
    script::{A_WHILE, SOURCE, miner, prefix, subscriber},
    signing::writer,
    workload::small_chunks,
    world::World,
};

#[test]
fn a_miner_away_past_the_window_mirrors_before_it_merges_or_serves() {
    let mut world = World::scripted();
    let deleted = world.write_key(SOURCE, "old");
    let (away, other) = (world.join(miner()), world.join(miner()));
    world.keep_dialling(away, other);
    world.crash(away);
    world.delete_key(SOURCE, "old");
    world.run_for(DELETE_WINDOW + A_WHILE);
    world.maintain(SOURCE);
    world.heard();

    // At first it reaches only a miner that it does not trust.
    world.nodes[SOURCE].side = 1;
    world.start(away);
    world.run_for(2 * SYNC_INTERVAL);
    assert!(world.nodes[away].roster().peers()[0].is_established);
    assert!(!world.is_ready(away) && world.has(away, "old") && world.syncs(away) == 0);

    world.nodes[SOURCE].side = 0;
    world.settle().unwrap();
    assert!(!world.has(away, "old"));
    assert!(world.heard().iter().all(|sent| !sent.records().contains(&deleted)));
}

#[test]
fn ready_lasts_across_restarts_and_lapses_without_a_trusted_sync() {
    let mut world = World::scripted();
    let node = world.add(miner());
    assert!(!world.is_ready(node));
    assert!(world.run_until(A_WHILE, |world| world.is_ready(node)));
    world.crash(SOURCE);

    world.run_for(DELETE_WINDOW / 7 * 6 - Duration::from_secs(1));
    world.restart(node);
    assert!(world.is_ready(node));
    world.run_for(Duration::from_secs(2));
    assert!(!world.is_ready(node));
    world.restart(node);
    assert!(!world.is_ready(node));

    world.start(SOURCE);
    assert!(world.is_ready(SOURCE));
    assert!(world.run_until(A_WHILE, |world| world.is_ready(node)));
}

#[test]
fn the_last_baseline_is_served_during_a_refresh() {
    let mut world = World::scripted();
    let paths = ["in/a", "in/b", "in/c", "in/d"];
    let old = paths.map(|path| world.write_key(SOURCE, path));
    let node = world.join(Spec { page_records: Some(1), ..subscriber("in") });
    world.crash(node);
    let new = paths.map(|path| world.write_key(SOURCE, path));
    world.start(node);

    let mut saw_old_in_mid_mirror = false;
    assert!(world.run_until(A_WHILE, |world| {
        let held = world.nodes[node].records();
        assert!(world.is_ready(node) && (held == old || held == new));
        saw_old_in_mid_mirror |= held == old && world.is_mirroring(node);
        held == new
    }));
    assert!(saw_old_in_mid_mirror);
}

#[test]
fn subscriptions_survive_a_restart() {
    let mut world = World::scripted();
    let node = world.join(subscriber("a"));
    world.subscribe(node, prefix("b"));
    world.subscribe(node, prefix("c"));
    assert!(world.nodes[node].replica().unsubscribe(&prefix("a")).unwrap());
    world.restart(node);
    assert_eq!(world.nodes[node].replica().subscriptions(), [prefix("b"), prefix("c")]);

    let [_, b, c] = ["a/1", "b/1", "c/1"].map(|path| world.write_key(SOURCE, path));
    world.run_for(A_WHILE);
    assert_eq!(world.nodes[node].records(), [b, c]);
}

#[test]
fn the_outbox_survives_a_restart_and_a_mirror_and_then_retires() {
    let mut world = World::scripted();
    world.write_key(SOURCE, "in/revised");
    world.write_key(SOURCE, "in/deleted");
    let node = world.join(subscriber("in"));
    world.nodes[node].side = 1;
    world.restart(node);
    let own = ["in/new", "in/revised", "out/new"].map(|path| world.write_key(node, path));
    world.delete_key(node, "in/deleted");
    world.write_key(SOURCE, "in/theirs");
    world.restart(node);
    assert_eq!(world.nodes[node].disk.rows(OUTBOX).len(), 4);

    world.nodes[node].side = 0;
    assert!(world.run_until(A_WHILE, |world| world.has(node, "in/theirs")));
    assert!(!world.has(SOURCE, "in/new") && !world.has(node, "in/deleted"));
    assert!(own.iter().all(|record| world.nodes[node].records().contains(record)));

    world.settle().unwrap();
    assert!(world.nodes[node].disk.rows(OUTBOX).is_empty());
    world.heard();
    world.run_for(2 * SYNC_INTERVAL);
    assert!(!world.heard().iter().any(|sent| matches!(sent.message, Message::Notify { .. })));
}

#[test]
fn a_node_that_trusts_nobody_keeps_no_outbox() {
    let mut world = World::scripted();
    let core = world.add(Spec::new(Role::Core, &[SOURCE]));
    for (node, entries) in [(SOURCE, 0), (core, 1)] {
        world.write_key(node, "a");
        assert_eq!(world.nodes[node].disk.rows(OUTBOX).len(), entries);
    }
}

#[test]
fn a_blob_outside_the_range_retires_when_the_source_has_a_newer_one() {
    let mut world = World::scripted();
    let node = world.join(subscriber("in"));
    let draft = Draft::new(&Key::blob(writer(0).account_id(), "b").unwrap(), "text");
    for (at, seq) in [(SOURCE, 2), (node, 1)] {
        assert!(world.put(at, draft.sign_blob(&writer(0), seq, START, &small_chunks()).unwrap()));
    }
    assert_eq!(world.nodes[node].disk.rows(OUTBOX).len(), 1);
    world.run_for(2 * SYNC_INTERVAL);
    assert!(world.nodes[node].disk.rows(OUTBOX).is_empty());
}
