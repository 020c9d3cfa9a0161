//! Links that drop, crawl or stall, and deletes in their thousands.

use std::time::Duration;

use sealkv::{
    Draft, Options,
    sync::{Replication, Role},
    wire::{Message, services},
};

use super::{
    network::Sent,
    node::{DELETE_WINDOW, SYNC_INTERVAL, Spec},
    script::{A_WHILE, SOURCE, key, miner, subscriber},
    signing::writer,
    world::World,
};

const RECORDS: usize = 150;
const SECOND: Duration = Duration::from_secs(1);

fn full_source(spec: Spec) -> World {
    let mut world = World::scripted_from(spec);
    (0..RECORDS).for_each(|n| _ = world.write_key(SOURCE, &format!("in/{n:03}")));
    world
}

fn bootstrap() -> Spec {
    Spec::new(Role::Bootstrap, &[])
}

fn in_small_pages(spec: Spec) -> Spec {
    Spec { page_records: Some(2), ..spec }
}

fn paged_records(heard: &[Sent], to: usize) -> usize {
    heard.iter().filter(|sent| sent.to == to).flat_map(Sent::page).map(|it| it.records.len()).sum()
}

fn cut_all(world: &mut World, node: usize) {
    world.sockets_of(node).into_iter().for_each(|socket| world.cut(socket));
}

/// Lets the node's next connection get so many pages, and then cuts it.
fn cut_after_pages(world: &mut World, node: usize, pages: u64) {
    let has_them = |world: &World| {
        let peers = world.nodes[node].roster().peers();
        peers.iter().any(|peer| peer.sync.is_some_and(|sync| sync.pages >= pages))
    };
    world.run_until(A_WHILE, |world| has_them(world) || world.syncs(node) > 0);
    cut_all(world, node);
}

#[test]
fn a_first_sync_over_a_link_that_keeps_dropping_goes_on_where_it_was() {
    let merger = Spec { has_trust: false, ..Spec::new(Role::Bootstrap, &[SOURCE]) };
    for spec in [miner(), subscriber("in"), merger] {
        let mut world = full_source(bootstrap());
        let node = world.add(in_small_pages(spec));
        let mut cuts = 0;
        while world.nodes[node].records().len() < RECORDS {
            assert!(cuts < 20, "the sync never ends");
            cut_after_pages(&mut world, node, 10);
            cuts += 1;
            // The source changes on both sides of the place that the sync has come to.
            world.write_key(SOURCE, "in/001");
            world.write_key(SOURCE, &format!("in/new-{cuts}"));
            world.write_key(SOURCE, &format!("in/000-{cuts}"));
            world.delete_key(SOURCE, &format!("in/{:03}", 1 + cuts));
        }
        assert!(cuts >= 5 && paged_records(&world.heard(), node) < RECORDS * 3 / 2);
        // What the early pages lacked comes at once, and not with the next regular sync.
        world.run_for(A_WHILE / 2);
        assert_eq!(world.nodes[node].records(), world.nodes[SOURCE].records());
        assert_eq!(world.nodes[node].displaced(), []);
    }
}

#[test]
fn a_source_that_cannot_resume_starts_each_mirror_anew() {
    let mut world = full_source(Spec { hidden_services: services::RESUME, ..bootstrap() });
    let node = world.add(in_small_pages(miner()));
    cut_after_pages(&mut world, node, 30);
    world.heard();
    world.run_for(A_WHILE);
    assert_eq!(paged_records(&world.heard(), node), RECORDS);
    world.check().unwrap();
}

#[test]
fn a_parked_mirror_is_given_up_after_a_seventh_of_the_delete_window() {
    for (away, is_resumed) in [(DELETE_WINDOW / 8, true), (DELETE_WINDOW / 7, false)] {
        let mut world = full_source(bootstrap());
        let node = world.add(in_small_pages(miner()));
        cut_after_pages(&mut world, node, 30);
        world.set_away(node, true);
        world.run_for(away - A_WHILE / 2 * u32::from(is_resumed));
        world.maintain(node);
        let columns = world.nodes[node].store().backend().snapshot().unwrap().columns().unwrap();
        assert_eq!(columns.contains(&"dkvs.staging".into()), is_resumed);
        world.heard();
        world.set_away(node, false);
        world.run_for(A_WHILE);
        assert_eq!(paged_records(&world.heard(), node) < RECORDS, is_resumed);
        world.check().unwrap();
    }
}

#[test]
fn a_link_that_never_outlasts_the_scan_for_the_root_gets_its_pages_without_one() {
    let mut world = full_source(bootstrap());
    let node = world.add(miner());
    for _ in 0..3 {
        world.last_message =
            Some(|sent| matches!(sent.message, Message::SyncRequest(_)) && sent.to == SOURCE);
        world.dropped = Some(|sent| sent.page().is_some());
        assert!(world.run_until(A_WHILE, |world| world.last_message.is_none()));
    }
    world.run_until(A_WHILE, |world| world.sockets_of(node).is_empty());
    world.dropped = None;
    world.heard();
    assert!(world.run_until(A_WHILE, |world| world.is_ready(node)));
    let heard = world.heard();
    let page = heard.iter().rev().filter(|sent| sent.to == node).find_map(Sent::page).unwrap();
    assert_eq!((page.root, page.records.len()), (Default::default(), RECORDS));
}

#[test]
fn a_source_that_stalls_in_mid_mirror_leaves_the_rest_to_another() {
    let mut world = full_source(bootstrap());
    let second = world.join(Spec::new(Role::Core, &[SOURCE]));
    world.set_away(second, true);
    let node = world.add(in_small_pages(Spec::new(Role::Miner, &[SOURCE, second])));
    let is_halfway = |world: &World| {
        world.nodes[node].roster().peers().iter().any(|it| it.sync.is_some_and(|it| it.pages > 40))
    };
    assert!(world.run_until(A_WHILE, is_halfway));
    world.sockets_of(SOURCE).into_iter().for_each(|socket| world.stall(socket, DELETE_WINDOW));
    world.set_away(second, false);
    world.heard();

    // That is well before the stalled source's page is overdue.
    assert!(world.run_until(A_WHILE, |world| world.is_ready(node)));
    assert!(paged_records(&world.heard(), node) < RECORDS / 2);
    assert_eq!(world.nodes[node].records().len(), RECORDS);
}

#[test]
fn a_subscriber_that_stalls_past_the_log_is_level_as_soon_as_it_reads_again() {
    let adjust = |options: &mut Options, settings: &mut Replication| {
        options.policy.change_log_bytes = 300;
        settings.sync_interval = DELETE_WINDOW;
    };
    for hidden_services in [0, services::GAPS] {
        let mut world = World::scripted_from(Spec { adjust, ..bootstrap() });
        let node = world.join(Spec { adjust, hidden_services, ..subscriber("in") });
        world.sockets_of(node).into_iter().for_each(|socket| world.stall(socket, A_WHILE));
        for n in 0..40 {
            world.write_draft(SOURCE, &Draft::new(&key(&format!("in/{n}")), [7; 15_000]));
            world.maintain(SOURCE);
            world.run_for(SECOND / 10);
        }
        world.run_for(2 * A_WHILE);
        assert_eq!(world.nodes[node].records().len(), 40);
    }
}

fn write_and_delete(world: &mut World, count: usize) {
    for path in (0..count).map(|n| format!("in/{n}")) {
        world.write_key(SOURCE, &path);
        world.delete_key(SOURCE, &path);
    }
}

/// The bytes of the sessions of one interval, in both directions, for each session.
fn bytes_per_sync(world: &mut World) -> usize {
    let syncs = |world: &World| (0..world.nodes.len()).map(|node| world.syncs(node)).sum::<u64>();
    let (before, _) = (syncs(world), world.heard());
    world.run_for(2 * SYNC_INTERVAL);
    let mut frames = Vec::new();
    world.heard().iter().for_each(|sent| sent.message.write_frame(0, &mut frames));
    frames.len() / (syncs(world) - before) as usize
}

#[test]
fn a_new_node_gets_more_deletes_than_one_signer_may_make_of_absent_keys() {
    let adjust = |options: &mut Options, _: &mut Replication| {
        options.policy.absent_deletes_per_signer = 10;
    };
    let mut world = World::scripted();
    let deleted = world.write_key(SOURCE, "in/99");
    write_and_delete(&mut world, 100);
    // The new node is dialled, so the old one is a stranger to it.
    let node = world.add(Spec { adjust, ..bootstrap() });
    world.keep_dialling(SOURCE, node);
    world.run_for(A_WHILE);
    assert!(!world.put(node, vec![deleted]));
    assert!(bytes_per_sync(&mut world) < 2048);

    let delete = |n| Draft::delete(&key(&format!("absent/{n}")));
    let error = world.nodes[node].store().write(&writer(0), &delete(0)).unwrap_err();
    assert!(error.is_retryable(), "its own writers are still held to the limit: {error}");
}

#[test]
fn nodes_whose_deletes_retire_at_different_times_do_not_fetch_them_again_and_again() {
    let mut world = World::scripted();
    write_and_delete(&mut world, 100);
    world.run_for(DELETE_WINDOW / 2);
    let late = world.join(miner());
    world.run_for(DELETE_WINDOW / 2 + A_WHILE);
    world.maintain(SOURCE);
    world.run_for(SYNC_INTERVAL + SECOND);
    assert!(bytes_per_sync(&mut world) < 2048);

    world.write_key(late, "later");
    world.run_for(SECOND);
    world.delete_key(late, "later");
    world.run_for(SECOND);
    assert!(!world.has(SOURCE, "later"));
    world.check().unwrap();
}
