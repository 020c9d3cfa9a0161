//! An acknowledged write stays and a deleted record stays deleted, whoever was away or restored.

use sealkv::{
    Draft, Key,
    store::{BackendKind, ChangeKind, DisplacedReason::*, FeePolicy, Restored, Update},
    sync::Role,
    wire::{Message, services},
};
use sealkv_testkit::{
    alice,
    clock::{DAY, MINUTE},
    disk::{Disk, OUTBOX},
    signers::ALICE,
};

use super::{
    node::{CHUNK_BYTES, DELETE_WINDOW, SYNC_INTERVAL, Spec},
    script::{A_WHILE, SOURCE, YEAR, key, miner, subscriber},
    signing::writer,
    world::World,
};

/// Each kind of node that has a source.
fn edges() -> [Spec; 4] {
    let untrusting = Spec { has_trust: false, ..Spec::new(Role::Bootstrap, &[SOURCE]) };
    [subscriber("in"), miner(), Spec::new(Role::Core, &[SOURCE]), untrusting]
}

/// A world whose source reconciles, and one whose source only serves pages.
fn worlds() -> [World; 2] {
    [0, services::RANGES].map(|hidden_services| {
        World::scripted_from(Spec { hidden_services, ..Spec::new(Role::Bootstrap, &[]) })
    })
}

fn each_pair(check: impl Fn(&mut World, Spec)) {
    for spec in edges() {
        for mut world in worlds() {
            println!("{spec:?} of {:?}", world.nodes[SOURCE].spec);
            check(&mut world, spec.clone());
        }
    }
}

fn write_blob(world: &mut World, node: usize, letter: u8) -> Key {
    let key = Key::blob(writer(0).account_id(), "b").unwrap();
    world.sign_and_put(node, &writer(0), &Draft::new(&key, [letter; 3 * CHUNK_BYTES]), true);
    key
}

fn empty_disk() -> std::sync::Arc<Disk> {
    Disk::new(BackendKind::Memory)
}

#[test]
fn what_is_written_in_a_year_offline_reaches_the_source() {
    each_pair(|world, spec| {
        world.write_key(SOURCE, "in/deleted");
        let node = world.join(spec);
        world.set_away(node, true);
        let written = ["in/a", "out/a"].map(|path| world.write_key(node, path));
        world.delete_key(node, "in/deleted");
        let blob = write_blob(world, node, 1);
        world.skip(YEAR);
        assert_eq!(world.status(node).unconfirmed, 4);
        assert!(!world.nodes[node].store().is_confirmed(&written[0]).unwrap());

        world.set_away(node, false);
        world.run_for(A_WHILE);
        assert!(
            world.has(SOURCE, "in/a")
                && world.has(SOURCE, "out/a")
                && !world.has(SOURCE, "in/deleted")
        );
        assert!(world.nodes[SOURCE].store().get_blob(&blob).unwrap().is_some());
        assert_eq!((world.status(node).unconfirmed, world.displaced(node)), (0, vec![]));
        assert!(world.nodes[node].store().is_confirmed(&written[0]).unwrap());
        world.settle().unwrap();
    });
}

#[test]
fn what_a_store_held_before_it_had_a_source_reaches_the_source() {
    each_pair(|world, spec| {
        let node = world.add(Spec { sources: vec![], role: Role::Bootstrap, ..spec.clone() });
        for path in ["in/a", "out/a"] {
            world.write_key(node, path);
        }
        assert!(world.nodes[node].disk.rows(OUTBOX).is_empty());
        world.nodes[node].spec = spec;
        world.restart(node);
        assert_eq!(world.status(node).unconfirmed, 2);

        world.keep_dialling(node, SOURCE);
        world.run_for(A_WHILE);
        assert!(world.has(SOURCE, "in/a") && world.has(SOURCE, "out/a"));
        assert_eq!(world.status(node).unconfirmed, 0);
    });
}

#[test]
fn what_only_an_untrusted_peer_has_confirmed_reaches_the_first_trusted_source() {
    let mut world = World::scripted();
    let peer = world.add(Spec::new(Role::Bootstrap, &[]));
    let node = world.join(Spec { has_trust: false, ..Spec::new(Role::Bootstrap, &[peer]) });
    world.write_key(node, "a");
    world.run_for(A_WHILE);
    assert_eq!(world.status(node).unconfirmed, 0);

    world.crash(peer);
    world.nodes[node].spec = miner();
    world.restart(node);
    world.keep_dialling(node, SOURCE);
    world.run_for(A_WHILE);
    assert!(world.has(SOURCE, "a") && world.has(node, "a"));
}

#[test]
fn a_round_of_syncs_ends_only_when_a_restored_source_has_our_writes_again() {
    for spec in [miner(), subscriber("in"), Spec::new(Role::Ordinary, &[SOURCE])] {
        let mut world = World::scripted();
        // A subscriber with no subscriptions syncs only once it has written.
        let node = world.add(spec);
        world.write_key(node, "a");
        world.run_for(A_WHILE);
        assert!(world.is_ready(node) && world.has(SOURCE, "a"));
        // The source's own Merge would bring a miner's write back too, sooner or later.
        world.dropped = Some(|sent| {
            sent.from == SOURCE
                && matches!(sent.message, Message::SyncRequest(_) | Message::RangeRequest(_))
        });
        world.replace_disk(SOURCE, empty_disk());
        let round = world.nodes[node].replica().ask_for_sync();
        assert!(world.run_until(A_WHILE, |world| world.nodes[node].roster().has_finished(round)));
        assert!(world.has(SOURCE, "a"));
    }
}

#[test]
fn a_store_that_already_equals_its_source_offers_nothing() {
    for mut world in worlds() {
        let record = world.write_key(SOURCE, "a");
        let node = world.add(miner());
        world.put(node, vec![record]);
        world.run_for(A_WHILE);
        assert_eq!(world.status(node).unconfirmed, 0);
        assert!(!world.heard().iter().any(|sent| matches!(sent.message, Message::Notify { .. })));
    }
}

#[test]
fn a_write_is_confirmed_without_waiting_for_a_sync_and_is_sent_once() {
    each_pair(|world, spec| {
        let node = world.join(spec);
        world.heard();
        let syncs = world.syncs(node);
        let written = ["in/a", "out/a", "in/a"].map(|path| world.write_key(node, path));
        world.run_for(A_WHILE / 5);
        assert_eq!((world.status(node).unconfirmed, world.syncs(node)), (0, syncs));
        let sent = Vec::from_iter(
            world.heard().iter().filter(|it| it.from == node).flat_map(|it| it.records()),
        );
        assert_eq!(sent, written[1..]);
    });
}

#[test]
fn a_subscriber_with_no_subscriptions_delivers_its_writes() {
    let mut world = World::scripted();
    let node = world.add(Spec::new(Role::Ordinary, &[SOURCE]));
    world.write_key(SOURCE, "theirs");
    world.write_key(node, "reading");
    world.run_for(A_WHILE);
    assert!(world.has(SOURCE, "reading") && !world.has(node, "theirs"));
    assert_eq!(world.status(node).unconfirmed, 0);
}

#[test]
fn a_source_that_is_restored_gets_back_all_that_it_lost() {
    each_pair(|world, spec| {
        for path in ["in/revised", "in/deleted", "out/deleted"] {
            world.write_key(SOURCE, path);
        }
        let node = world.join(spec);
        let backup = world.nodes[SOURCE].disk.copy();
        let theirs = ["in/theirs", "in/revised"].map(|path| world.write_key(SOURCE, path));
        let own = ["in/own", "out/own"].map(|path| world.write_key(node, path));
        for path in ["in/deleted", "out/deleted"] {
            world.delete_key(node, path);
        }
        let blob = write_blob(world, node, 1);
        world.run_for(A_WHILE);
        assert_eq!(world.status(node).unconfirmed, 0);

        world.replace_disk(SOURCE, backup);
        world.run_for(A_WHILE);
        let held = world.nodes[SOURCE].records();
        assert!(theirs.iter().chain(&own).all(|record| held.contains(record)));
        assert!(!world.has(SOURCE, "in/deleted") && !world.has(SOURCE, "out/deleted"));
        assert!(world.nodes[SOURCE].store().get_blob(&blob).unwrap().is_some());
        assert_eq!(world.displaced(node), []);
        world.settle().unwrap();
    });
}

#[test]
fn writes_outside_the_subscriptions_are_asked_about_once_for_each_run_of_the_source() {
    let mut world = World::scripted();
    let node = world.join(subscriber("in"));
    world.write_key(node, "out/a");
    world.run_for(A_WHILE);
    for (restarts, expected) in [(node, 0), (SOURCE, 1), (node, 0)] {
        world.heard();
        world.restart(restarts);
        world.run_for(2 * SYNC_INTERVAL);
        let gets =
            world.heard().iter().filter(|it| matches!(it.message, Message::Get { .. })).count();
        assert_eq!(gets, expected);
    }
}

#[test]
fn what_a_source_does_not_take_back_is_displaced_unless_it_is_an_own_write() {
    let mut world = World::scripted();
    let theirs = world.write_key(SOURCE, "in/theirs");
    let node = world.join(subscriber("in"));
    let own = world.write_key(node, "in/own");
    world.run_for(A_WHILE);
    world.nodes[SOURCE].spec.adjust = |options, _| options.policy.fees = Some(FeePolicy::Closed);
    world.replace_disk(SOURCE, empty_disk());
    world.run_for(A_WHILE);
    assert_eq!(
        (world.nodes[node].records(), world.displaced(node)),
        (vec![own], vec![(Refused, theirs)])
    );
    assert_eq!(world.status(node).unconfirmed, 1);
    assert_eq!(world.nodes[node].roster().peers()[0].not_taken, Some(1));

    // The write is offered for as long as it takes, but ever less often.
    let syncs = world.syncs(node);
    world.heard();
    world.run_for(DELETE_WINDOW * 4);
    let offers =
        world.heard().iter().filter(|it| matches!(it.message, Message::Notify { .. })).count();
    assert!((1..world.syncs(node) - syncs).contains(&(offers as u64)), "{offers}");
    world.nodes[SOURCE].spec.adjust = |_, _| {};
    world.restart(SOURCE);
    world.run_for(A_WHILE);
    assert!(world.has(SOURCE, "in/own") && world.status(node).unconfirmed == 0);
}

#[test]
fn a_stale_node_displaces_what_its_source_lacks_but_an_authority_keeps_it() {
    each_pair(|world, spec| {
        let theirs = world.write_key(SOURCE, "in/theirs");
        let node = world.join(spec.clone());
        let own = world.write_key(node, "in/own");
        world.run_for(A_WHILE);
        world.set_away(node, true);
        world.replace_disk(SOURCE, empty_disk());
        world.skip(8 * DAY);
        assert_eq!(world.status(node).stale, spec.has_trust);
        world.set_away(node, false);
        world.run_for(A_WHILE);

        if matches!(spec.role, Role::Core | Role::Bootstrap) {
            assert_eq!(
                (world.nodes[SOURCE].records(), world.displaced(node)),
                (vec![own, theirs], vec![])
            );
            return;
        }
        assert_eq!(world.displaced(node), [(Missing, own.clone()), (Missing, theirs)]);
        assert!(world.nodes[node].records().is_empty() && world.is_ready(node));

        // Only the other node's record goes with time, and the own write can be restored.
        world.skip(91 * DAY);
        let [copy] = &world.nodes[node].displaced()[..] else { panic!() };
        let restored = world.nodes[node].store().restore_displaced(copy, None).unwrap();
        world.run_for(2 * SYNC_INTERVAL);
        assert_eq!((restored, world.nodes[SOURCE].records()), (Restored::AsItWas, vec![own]));
    });
}

#[test]
fn a_revision_that_was_beaten_before_it_expired_does_not_keep_the_older_one_out() {
    let mut world = World::scripted();
    let oldest = world.write_key(SOURCE, "in/a");
    let node = world.join(miner());
    let backup = world.nodes[SOURCE].disk.copy();
    world.write_draft(node, &Draft::new(&key("in/a"), "brief").ttl(MINUTE));
    world.run_for(A_WHILE);
    let newest = world.write_key(node, "in/a");
    world.run_for(A_WHILE);
    world.inspect_records();

    world.set_away(node, true);
    world.replace_disk(SOURCE, backup);
    world.skip(YEAR);
    world.set_away(node, false);
    world.settle().unwrap();
    assert_eq!(world.nodes[node].records(), [oldest]);
    assert_eq!(world.displaced(node), [(Missing, newest)]);
}

#[test]
fn a_delete_under_tmp_keeps_nothing_out_once_a_later_record_has_taken_its_key() {
    let mut world = World::scripted();
    let (node, key) = (world.join(miner()), Key::new("/tmp/board").unwrap());
    world.set_away(node, true);
    let older = world.write_draft(node, &Draft::new(&key, "older").ttl(60 * MINUTE));
    world.write_draft(SOURCE, &Draft::delete(&key));
    world.write_draft(SOURCE, &Draft::new(&key, "brief").ttl(MINUTE));
    world.run_for(2 * MINUTE);
    world.maintain(SOURCE);

    world.set_away(node, false);
    world.settle().unwrap();
    assert_eq!(world.nodes[SOURCE].records(), [older]);
}

#[test]
fn displaced_records_of_others_take_a_tenth_of_the_disk_at_most() {
    let mut world = World::scripted();
    let draft = |number: usize| Draft::new(&key(&format!("in/{number}")), [0; 10_000]);
    (0..12).for_each(|number| _ = world.write_draft(SOURCE, &draft(number)));
    let adjust =
        |options: &mut sealkv::Options, _: &mut _| options.policy.max_disk_bytes = 1_000_000;
    let node = world.join(Spec { adjust, ..subscriber("in") });
    world.set_away(node, true);
    world.replace_disk(SOURCE, empty_disk());
    world.skip(8 * DAY);
    world.set_away(node, false);
    world.run_for(A_WHILE);
    assert_eq!(world.status(node).displaced, 9);
}

#[test]
fn a_node_that_returns_after_a_year_learns_the_deletes() {
    each_pair(|world, spec| {
        let blob = write_blob(world, SOURCE, 1);
        for path in ["in/theirs", "in/brief"] {
            world.write_key(SOURCE, path);
        }
        let mut spec = spec;
        spec.filters.push(format!("key:{blob}").parse().unwrap());
        let node = world.join(spec);
        world.write_key(node, "in/own");
        world.run_for(A_WHILE);
        world.set_away(node, true);
        for path in ["in/theirs", "in/own"] {
            world.delete_key(SOURCE, path);
        }
        world.write_draft(SOURCE, &Draft::delete(&blob));
        world.write_draft(SOURCE, &Draft::new(&key("in/brief"), "short-lived").ttl(MINUTE));
        world.skip(YEAR);

        world.set_away(node, false);
        let source_is_empty = |world: &World| world.nodes[SOURCE].records().is_empty();
        assert!(!world.run_until(A_WHILE, |world| !source_is_empty(world)));
        assert_eq!(world.nodes[node].records(), []);
        assert_eq!(world.displaced(node), []);
        world.settle().unwrap();
    });
}

#[test]
fn a_mirror_installs_no_record_that_a_delete_here_covers_and_sends_the_delete() {
    each_pair(|world, spec| {
        world.write_key(SOURCE, "in/a");
        let backup = world.nodes[SOURCE].disk.copy();
        let node = world.join(spec);
        world.delete_key(SOURCE, "in/a");
        world.run_for(A_WHILE);
        world.skip(YEAR);
        world.replace_disk(SOURCE, backup);
        assert!(!world.run_until(A_WHILE, |world| world.has(node, "in/a")));
        assert!(!world.has(SOURCE, "in/a"));
    });
}

#[test]
fn two_cores_that_trust_each_other_get_going_after_a_long_stop() {
    let mut world = World::scripted();
    let other = world.join(Spec::new(Role::Core, &[SOURCE]));
    world.nodes[SOURCE].spec = Spec::new(Role::Core, &[other]);
    world.set_away(other, true);
    let written = [(SOURCE, "a"), (other, "b")].map(|(node, path)| world.write_key(node, path));
    for node in [SOURCE, other] {
        world.crash(node);
    }
    world.skip(8 * DAY);
    world.set_away(other, false);
    for node in [SOURCE, other] {
        world.start(node);
    }
    assert!(!world.is_ready(SOURCE) && !world.is_ready(other));
    world.run_for(A_WHILE);
    for node in [SOURCE, other] {
        assert!(world.is_ready(node));
        assert_eq!(world.nodes[node].records(), written);
    }
}

#[test]
fn of_two_offline_edits_the_loser_is_displaced_reported_and_restorable() {
    each_pair(|world, spec| {
        let nodes = [spec.clone(), spec].map(|spec| world.join(spec));
        let mut watches = nodes.map(|node| world.nodes[node].store().watch(None, None).unwrap());
        for node in nodes {
            world.set_away(node, true);
        }
        let edits = nodes.map(|node| world.write_key(node, "in/list"));
        let (winner, loser) = if edits[0].rank() > edits[1].rank() { (0, 1) } else { (1, 0) };
        // The loser is confirmed before the winner turns up.
        for place in [loser, winner] {
            world.set_away(nodes[place], false);
            world.run_for(A_WHILE);
        }
        assert_eq!(world.displaced(nodes[loser]), [(Conflict, edits[loser].clone())]);
        assert_eq!(world.displaced(nodes[winner]), []);
        let updates = std::iter::from_fn(|| watches[loser].try_next().unwrap());
        let changes = updates.map(|update| match update {
            Update::Change(change) => (change.kind, change.hash),
            gap => panic!("{gap:?}"),
        });
        let [lost, won] = [loser, winner].map(|place| edits[place].hash());
        let expected =
            [(ChangeKind::Put, lost), (ChangeKind::Conflict, lost), (ChangeKind::Put, won)];
        assert_eq!(Vec::from_iter(changes), expected);

        let node = &world.nodes[nodes[loser]];
        let restore =
            |signer| node.store().restore_displaced(&node.displaced()[0], signer).unwrap();
        assert_eq!(restore(None), Restored::WouldLose);
        assert_eq!(restore(Some(&writer(0))), Restored::SignedAgain);
        world.run_for(2 * SYNC_INTERVAL);
        for node in [SOURCE, nodes[0], nodes[1]] {
            assert_eq!(
                world.nodes[node].get(&key("in/list")).unwrap().value(),
                edits[loser].value()
            );
            assert_eq!(world.displaced(node), []);
        }
    });
}

#[test]
fn a_write_that_was_never_sent_is_displaced_by_any_later_revision() {
    each_pair(|world, spec| {
        let node = world.join(spec);
        world.set_away(node, true);
        let own = ["in/a", "out/a"].map(|path| world.write_key(node, path));
        write_blob(world, node, 1);
        for letter in [2, 3] {
            for path in ["in/a", "out/a"] {
                world.write_key(SOURCE, path);
            }
            write_blob(world, SOURCE, letter);
        }
        world.set_away(node, false);
        world.run_for(A_WHILE);
        let [blob, first, second] = &world.nodes[node].displaced()[..] else { panic!() };
        assert_eq!([first.record.clone(), second.record.clone()], own);
        assert_eq!((blob.reason, blob.chunks.len()), (Conflict, 3));
        assert_eq!(world.displaced(SOURCE), []);
        world.settle().unwrap();
    });
}

#[test]
fn taking_turns_on_a_key_is_no_conflict() {
    each_pair(|world, spec| {
        world.write_key(SOURCE, "in/a");
        let node = world.join(spec);
        for writer in [node, SOURCE, node, SOURCE, node] {
            world.write_key(writer, "in/a");
            world.run_for(A_WHILE / 5);
            // A node stores what it has sent when it is stopped.
            world.nodes[writer].replica().save().unwrap();
            world.restart(writer);
            world.run_for(A_WHILE);
        }
        assert_eq!((world.displaced(SOURCE), world.displaced(node)), (vec![], vec![]));
    });
}

#[test]
fn a_write_below_where_a_large_upload_had_got_to_counts_as_unconfirmed() {
    each_pair(|world, spec| {
        let node = world.join(spec);
        world.set_away(node, true);
        // More than are asked about at once, so that the outbox is worked off in several steps.
        let many = (0..600).map(|number| alice::key(&format!("z/{number}")));
        let issued = world.moment().time;
        let sign = |key| Draft::new(&key, "").sign(&ALICE, 1, issued).unwrap();
        assert!(world.put(node, many.map(sign).collect()));
        world.set_away(node, false);
        assert!(world.run_until(A_WHILE, |world| world.status(node).unconfirmed == 0));

        world.set_away(node, true);
        assert!(world.put(node, vec![sign(alice::key("a"))]));
        let status = world.status(node);
        assert_eq!((status.unconfirmed, status.unconfirmed_since.is_some()), (1, true));
    });
}
