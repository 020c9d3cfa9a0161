//! What a Mirror and a Merge do, and what they leave alone.

use std::time::Duration;

use sealkv::{
    Draft, Key, Options,
    host::{Identity, StaticResolver},
    store::{BackendKind, FeePolicy},
    sync::{Replication, Role},
    wire::{Message, services},
};
use sealkv_testkit::{clock::START, disk::OUTBOX};

use super::{
    network::Sent,
    node::{CHUNK_BYTES, DELETE_WINDOW, SERVICE, SYNC_INTERVAL, Spec},
    script::{A_WHILE, SOURCE, key, miner, prefix, subscriber},
    signing::writer,
    workload::small_chunks,
    world::World,
};

fn pages_to(node: usize, heard: &[Sent]) -> usize {
    heard.iter().filter(|sent| sent.to == node && sent.page().is_some()).count()
}

fn source_without(hidden_services: u64) -> World {
    World::scripted_from(Spec { hidden_services, ..Spec::new(Role::Bootstrap, &[]) })
}

#[test]
fn a_mirror_finishes_under_steady_writes() {
    let mut world = World::scripted();
    (0..20).for_each(|n| _ = world.write_key(SOURCE, &format!("{n}")));
    let node = world.add(Spec { page_records: Some(1), ..miner() });
    assert!(world.run_until(A_WHILE, |world| world.is_mirroring(node)));
    let mut writes = 0;
    while !world.is_ready(node) {
        writes += 1;
        assert!(writes < 200, "the Mirror does not finish");
        world.write_key(SOURCE, &format!("{}", writes % 25));
        world.run_for(world.latency);
    }
    assert!(writes > 10);
    assert_eq!(pages_to(node, &world.heard()), 20, "one session, over one snapshot");
    world.run_for(Duration::from_secs(1));
    world.check().unwrap();
}

#[test]
fn a_blob_cut_off_after_its_manifest_stays_invisible_until_the_next_sync() {
    let mut world = World::scripted();
    let node = world.join(miner());
    let (blob, content) = (Key::blob(writer(0).account_id(), "b").unwrap(), [7; 3 * CHUNK_BYTES]);
    let parts = Draft::new(&blob, content).sign_blob(&writer(0), 1, START, &small_chunks());
    world.last_message = Some(|sent| sent.records().iter().any(|it| it.key().ends_with("/0")));
    world.put(SOURCE, parts.unwrap());

    let next_seq = |world: &World| world.nodes[node].store().view().unwrap().next_seq(&blob);
    assert!(world.run_until(A_WHILE, |world| next_seq(world).unwrap() == 2), "it is pending");
    assert!(world.last_message.is_none() && world.nodes[node].records().is_empty());
    world.settle().unwrap();
    assert_eq!(world.nodes[node].store().get_blob(&blob).unwrap().unwrap(), content);
}

#[test]
fn a_peer_without_our_service_bits_syncs_fully() {
    let mut world = source_without(services::SKIP_TO_DELETES | services::RANGES);
    (0..6).for_each(|n| _ = world.write_key(SOURCE, &format!("{n}")));
    let node = world.join(Spec { page_records: Some(2), ..miner() });
    world.crash(node);
    world.delete_key(SOURCE, "absent");
    world.heard();
    world.start(node);
    world.run_for(A_WHILE);

    // The roots are equal, yet it follows only cursors that the source gave out.
    assert_eq!(pages_to(node, &world.heard()), 4);
    assert_eq!(world.nodes[node].store().view().unwrap().next_seq(&key("absent")).unwrap(), 2);
    world.check().unwrap();
}

#[test]
fn equal_roots_install_nothing() {
    let mut world = source_without(services::RANGES);
    (0..6).for_each(|n| _ = world.write_key(SOURCE, &format!("in/{n}")));
    let node = world.join(Spec { page_records: Some(1), ..subscriber("in") });
    world.heard();
    // Only the baseline's time may be written.
    world.nodes[node].disk.state().commits_left = Some(1);
    assert!(world.run_until(SYNC_INTERVAL, |world| !world.is_up(node) || world.syncs(node) == 2));
    assert!(world.is_up(node));
    assert_eq!(pages_to(node, &world.heard()), 2);
}

#[test]
fn a_stale_mirror_learns_retired_deletes_and_leaves_the_keys_outside_its_range() {
    let mut world = World::scripted();
    let [gone, _] = ["in/a", "out/a"].map(|path| world.write_key(SOURCE, path));
    let node = world.join(Spec { filters: vec![prefix("in"), prefix("out")], ..subscriber("in") });
    world.nodes[node].replica().unsubscribe(&prefix("out")).unwrap();
    world.crash(node);
    ["in/a", "out/a"].into_iter().for_each(|path| world.delete_key(SOURCE, path));
    world.run_for(DELETE_WINDOW + A_WHILE);
    world.maintain(SOURCE);
    world.start(node);
    world.run_for(A_WHILE);

    assert!(!world.has(node, "in/a") && world.has(node, "out/a"));
    assert_eq!(world.nodes[node].displaced(), []);
    assert!(!world.put(node, vec![gone]), "the delete keeps it out");
}

#[test]
fn a_merge_never_removes_a_key() {
    let mut world = World::scripted();
    let node = world.join(miner());
    let kept = world.write_key(SOURCE, "kept");
    // It takes no record, so it lacks ours in every Merge.
    let adjust = |options: &mut Options, _: &mut Replication| {
        options.policy.fees = Some(FeePolicy::Closed);
    };
    let empty = world.add(Spec { adjust, ..Spec::new(Role::Bootstrap, &[]) });
    world.run_for(A_WHILE);
    world.crash(SOURCE);
    world.keep_dialling(node, empty);
    world.run_for(4 * SYNC_INTERVAL);
    assert!(world.syncs(node) >= 2 && world.nodes[empty].records().is_empty());
    assert_eq!(world.nodes[node].records(), [kept]);
}

#[test]
fn a_record_left_out_for_fee_owner_or_quota_causes_no_endless_full_transfers() {
    let refusals: [fn(&mut Options, &mut Replication); 3] = [
        |options, _| options.policy.fees = Some(FeePolicy::Closed),
        |options, _| {
            let resolver = StaticResolver::new();
            resolver.set_service(Identity::new(SERVICE).signed_by(writer(1).public_key()));
            options.host.resolver = Some(std::sync::Arc::new(resolver));
        },
        |options, _| options.policy.messages.count = 1,
    ];
    let account = writer(0).account_id();
    let mut keys = vec![Key::new(format!("/svc/{SERVICE}/a")).unwrap()];
    keys.extend(["a", "b", "c"].map(|id| Key::message(account, account, id).unwrap()));
    let filters = [format!("mailbox:{account}"), format!("service:{SERVICE}")]
        .map(|filter| filter.parse().unwrap())
        .to_vec();

    for adjust in refusals {
        for spec in [miner(), Spec { filters: filters.clone(), ..subscriber("none") }] {
            let mut world = World::scripted();
            for key in &keys {
                world.write_draft(SOURCE, &Draft::new(key, "text").ttl(10 * DELETE_WINDOW));
            }
            let node = world.join(Spec { adjust, page_records: Some(1), ..spec });
            assert!(world.nodes[node].records().len() < keys.len());
            world.run_for(3 * SYNC_INTERVAL);
            let (syncs, _) = (world.syncs(node), world.heard());
            world.run_for(DELETE_WINDOW);
            assert!(world.is_ready(node));
            assert!(pages_to(node, &world.heard()) as u64 <= 2 * (world.syncs(node) - syncs + 1));
        }
    }
}

#[test]
fn expiry_is_never_relayed() {
    let mut world = World::scripted_from(Spec { skew: A_WHILE, ..Spec::new(Role::Bootstrap, &[]) });
    let node = world.join(miner());
    world.write_draft(SOURCE, &Draft::new(&key("brief"), "text").ttl(A_WHILE * 9 / 10));
    world.run_for(A_WHILE);
    world.heard();
    assert_eq!(world.nodes[SOURCE].store().prune().unwrap(), 1);
    let later = world.write_key(SOURCE, "later");
    world.run_for(A_WHILE / 2);

    // The miner's clock is behind, so the record lives on there.
    assert!(world.has(node, "brief") && world.has(node, "later"));
    for sent in world.heard().iter().filter(|sent| sent.from == SOURCE) {
        assert!(!matches!(sent.message, Message::Inv(_)));
        assert!(sent.records().iter().all(|record| *record == later));
    }
}

#[test]
fn an_install_cut_at_any_commit_leaves_the_whole_old_range_or_the_whole_new_one() {
    // Large enough for the install to take several commits.
    let sign = |n: usize, seq| {
        let draft = Draft::new(&key(&format!("in/{n:02}")), [seq as u8; 15_000]);
        draft.sign(&writer(0), seq, START).unwrap()
    };
    let old = Vec::from_iter((0..4).map(|n| sign(n, 1)));
    let new = Vec::from_iter((2..18).map(|n| sign(n, 2)));
    let backends = [BackendKind::Memory, BackendKind::Redb, BackendKind::Sled];
    for (backend, keeps_unsynced) in backends.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (mut olds, mut news) = (0, 0);
        for commits in 0.. {
            let mut world = World::scripted();
            (world.transcript, world.keeps_unsynced) = (None, Some(keeps_unsynced));
            world.nodes[SOURCE].store().put_many(new.clone()).unwrap();
            let node = world.add(Spec { backend, ..subscriber("in") });
            world.nodes[node].store().put_many(old.clone()).unwrap();
            // As if an earlier Mirror had brought them.
            world.nodes[node].disk.remove_rows(OUTBOX, |_| true);
            world.nodes[node].disk.state().commits_left = Some(commits);
            assert!(world.run_until(A_WHILE, |world| !world.is_up(node) || world.syncs(node) > 0));
            if world.is_up(node) {
                break;
            }
            world.start(node);
            let held = world.nodes[node].records();
            assert!(held == old || held == new, "{backend} after {commits} commits");
            assert_eq!(world.is_ready(node), held == new);
            *(if held == old { &mut olds } else { &mut news }) += 1;
        }
        assert!(olds >= 2 && news >= 3, "{backend}: {olds} cuts before the intent, {news} after");
    }
}

#[test]
fn a_suspension_in_the_middle_of_a_session_does_not_put_off_the_next() {
    const HOUR: Duration = Duration::from_secs(3600);
    for millis in (0..400).step_by(5) {
        let delete_window = 7 * 24 * HOUR;
        let mut world =
            World::scripted_from(Spec { delete_window, ..Spec::new(Role::Bootstrap, &[]) });
        world.write_key(SOURCE, "a");
        let node = world.add(Spec { delete_window, ..miner() });
        assert!(world.run_until(A_WHILE, |world| world.is_mirroring(node)));
        world.run_for(Duration::from_millis(millis));
        // Neither side gives up its connection in so short a time.
        world.skip(HOUR / 15);
        assert!(world.run_until(HOUR / 4, |world| world.syncs(node) >= 3), "after {millis} ms");
    }
}
