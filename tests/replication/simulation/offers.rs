//! An offer is not given up while it can still keep a write or a delete from being lost.

use sealkv::{
    Draft, Key, Outcome,
    store::{BackendKind, DisplacedReason},
    sync::Role,
    wire::{Message, services},
};
use sealkv_testkit::{
    clock::{DAY, MINUTE, SECOND, START},
    disk::{Disk, OUTBOX},
};

use super::{
    node::{ClockError, SYNC_INTERVAL, Spec},
    script::{A_WHILE, SOURCE, key, miner, subscriber},
    signing::writer,
    world::World,
};

/// Gives the source an empty disk and a clock with `error`, and later sets that clock.
fn empty_the_source(world: &mut World, error: ClockError) {
    world.set_clock(SOURCE, error);
    world.replace_disk(SOURCE, Disk::new(BackendKind::Memory));
    world.run_for(A_WHILE);
    world.set_clock(SOURCE, ClockError::None);
    world.run_for(3 * MINUTE);
}

#[test]
fn an_emptied_source_learns_of_an_expired_revision_before_the_older_one_returns() {
    for error in [ClockError::None, ClockError::Unset { since: A_WHILE }] {
        let mut world = World::scripted();
        let node = world.join(subscriber("in"));
        world.write_key(node, "out/a");
        let holder = world.join(Spec::new(Role::Core, &[SOURCE]));
        world.set_away(holder, true);
        world.write_draft(node, &Draft::new(&key("out/a"), "short-lived").ttl(MINUTE));
        world.run_for(2 * MINUTE);
        world.maintain(node);

        empty_the_source(&mut world, error);
        assert!(world.has(holder, "out/a") && world.nodes[node].disk.rows(OUTBOX).is_empty());
        world.set_away(holder, false);
        world.run_for(A_WHILE);
        assert!(!world.has(SOURCE, "out/a") && !world.has(holder, "out/a"), "{error:?}");
    }
}

/// The source answers a question about the key with the delete, which says nothing of the revision.
#[test]
fn a_restored_source_learns_of_an_expired_revision_although_it_has_an_older_delete() {
    let revives = |has_wrong_clock: bool| {
        let mut world = World::scripted();
        let node = world.join(subscriber("in"));
        world.delete_key(node, "out/a");
        world.run_for(A_WHILE);
        let backup = world.nodes[SOURCE].disk.copy();
        world.write_key(node, "out/a");
        let holder = world.join(Spec::new(Role::Core, &[SOURCE]));
        world.set_away(holder, true);
        // A source that takes the time of its backup for the present refuses what comes after this.
        world.run_for(15 * MINUTE);
        world.write_draft(node, &Draft::new(&key("out/a"), "short-lived").ttl(MINUTE));
        world.run_for(2 * MINUTE);
        world.maintain(node);

        if has_wrong_clock {
            world.set_clock(SOURCE, ClockError::Unset { since: world.now });
        }
        world.replace_disk(SOURCE, backup);
        world.run_for(A_WHILE);
        world.set_clock(SOURCE, ClockError::None);
        world.run_for(3 * MINUTE);
        assert!(world.has(holder, "out/a") && world.nodes[node].disk.rows(OUTBOX).is_empty());
        world.set_away(holder, false);
        world.run_for(A_WHILE);
        world.has(SOURCE, "out/a") || world.has(holder, "out/a")
    };
    assert_eq!([false, true].map(revives), [false, false]);
}

#[test]
fn a_record_is_not_displaced_because_its_source_started_in_1970() {
    let mut world = World::scripted();
    world.write_key(SOURCE, "in/theirs");
    let node = world.join(subscriber("in"));
    empty_the_source(&mut world, ClockError::Unset { since: A_WHILE });
    assert_eq!(world.displaced(node), []);
    assert!(world.has(SOURCE, "in/theirs"));
}

#[test]
fn a_delete_from_the_future_is_delivered_in_time_although_the_source_has_a_higher_one() {
    let mut world = World::scripted();
    let node = world.join(subscriber("in"));
    world.set_away(node, true);
    // Each key gives the source's answer and its delete another chance to be stored in either order.
    let paths = Vec::from_iter((0..8).map(|number| format!("out/{number}")));
    world.set_clock(node, ClockError::Ahead(30 * DAY));
    for path in &paths {
        world.delete_key(node, path);
        world.write_key(SOURCE, path);
        world.delete_key(SOURCE, path);
    }
    world.set_clock(node, ClockError::None);
    world.set_away(node, false);
    world.run_for(A_WHILE);
    let between_the_deletes = world.moment().time + 20 * DAY;
    world.skip(30 * DAY);
    world.run_for(A_WHILE);

    for path in &paths {
        let replay = Draft::new(&key(path), "old").sign(&writer(0), 1, between_the_deletes);
        assert_eq!(world.nodes[SOURCE].store().put(replay.unwrap()).unwrap(), Outcome::Unchanged);
    }
    assert!(world.nodes[node].disk.rows(OUTBOX).is_empty());
}

#[test]
fn a_write_that_the_source_takes_late_and_then_drops_is_no_known_difference() {
    let source = Spec { hidden_services: services::RANGES, ..Spec::new(Role::Bootstrap, &[]) };
    let mut world = World::scripted_from(source);
    let node = world.join(subscriber("in"));
    world.dropped = Some(|sent| matches!(sent.message, Message::Notify { .. }));
    world.write_key(node, "in/a");
    world.run_for(2 * SYNC_INTERVAL);
    world.dropped =
        Some(|sent| sent.from == SOURCE && matches!(sent.message, Message::Notify { .. }));
    assert!(world.run_until(10 * MINUTE, |world| world.status(node).unconfirmed == 0));

    // Both roots are then as they were while the write was on offer.
    world.write_draft(SOURCE, &Draft::new(&key("in/a"), "short-lived").ttl(SECOND));
    world.run_for(2 * SECOND);
    world.dropped = None;
    assert!(world.has(node, "in/a"));
    assert!(world.run_until(10 * MINUTE, |world| !world.has(node, "in/a")));
}

#[test]
fn a_write_that_was_never_sent_is_displaced_by_an_earlier_delete_of_a_higher_seq() {
    let mut world = World::scripted();
    let node = world.join(subscriber("in"));
    world.set_away(node, true);
    world.write_key(SOURCE, "in/a");
    world.delete_key(SOURCE, "in/a");
    world.run_for(SECOND);
    let own = world.write_key(node, "in/a");
    world.set_away(node, false);
    world.run_for(3 * SYNC_INTERVAL);
    assert!(!world.has(node, "in/a"));
    assert_eq!(world.displaced(node), [(DisplacedReason::Conflict, own)]);
}

#[test]
fn a_revision_that_only_seems_expired_to_the_source_stays_unconfirmed() {
    let mut world = World::scripted();
    let node = world.join(subscriber("in"));
    world.set_clock(SOURCE, ClockError::Ahead(30 * DAY));
    let draft = Draft::new(&key("out/a"), "lease").ttl(DAY);
    world.put(node, vec![draft.sign(&writer(0), 2, world.moment().time).unwrap()]);
    world.run_for(A_WHILE);
    assert_eq!(world.status(node).unconfirmed, 1);

    world.set_clock(SOURCE, ClockError::None);
    world.run_for(5 * MINUTE);
    assert!(world.has(SOURCE, "out/a") && world.status(node).unconfirmed == 0);
}

#[test]
fn a_write_that_only_seems_expired_stays_unconfirmed_although_it_ends_an_older_revision() {
    let mut world = World::scripted();
    let node = world.join(subscriber("in"));
    let blob = Key::blob(writer(0).account_id(), "b").unwrap();
    world.write_key(node, "out/a");
    world.sign_and_put(node, &writer(0), &Draft::new(&blob, "lasting"), true);
    world.run_for(A_WHILE);

    world.set_clock(SOURCE, ClockError::Ahead(30 * DAY));
    world.write_draft(node, &Draft::new(&key("out/a"), "brief").ttl(SECOND));
    world.run_for(A_WHILE);
    world.maintain(SOURCE);
    let lease = world.write_draft(node, &Draft::new(&key("out/a"), "lease").ttl(DAY));
    world.sign_and_put(node, &writer(0), &Draft::new(&blob, "lease").ttl(DAY), true);
    world.run_for(A_WHILE);

    world.set_clock(SOURCE, ClockError::None);
    world.run_for(5 * MINUTE);
    let view = world.nodes[SOURCE].store().view().unwrap();
    let held = (view.get(&key("out/a")).unwrap(), view.get_blob(&blob).unwrap());
    assert_eq!(held, (Some(lease), Some(b"lease".to_vec())));
    assert_eq!(world.status(node).unconfirmed, 0);
}

#[test]
fn a_source_that_believes_its_wrong_clock_confirms_no_write_that_it_has_only_retired() {
    let authors = || [subscriber("in"), miner()];
    let cases = [false, true].into_iter().flat_map(|flag| authors().map(|spec| (spec, flag)));
    for (author, is_set_right_first) in cases {
        let mut world = World::scripted();
        let node = world.join(author);
        let blob = Key::blob(writer(0).account_id(), "b").unwrap();
        world.sign_and_put(node, &writer(0), &Draft::new(&blob, "lasting"), true);
        world.run_for(A_WHILE);

        // A prune vouches for the clock, so confirmed time stays ahead after it is set right.
        world.set_clock(SOURCE, ClockError::Ahead(3 * DAY));
        world.nodes[SOURCE].store().prune().unwrap();
        if is_set_right_first {
            world.set_clock(SOURCE, ClockError::None);
            world.restart(node);
        }
        world.sign_and_put(node, &writer(0), &Draft::new(&blob, "lease").ttl(DAY), true);
        world.run_for(5 * MINUTE);
        assert_eq!(world.nodes[SOURCE].store().get_blob(&blob).unwrap(), None);
        assert_ne!(world.status(node).unconfirmed, 0);
        assert_eq!(world.nodes[node].store().get_blob(&blob).unwrap(), Some(b"lease".to_vec()));
    }
}

#[test]
fn a_restored_source_gets_a_delete_back_even_if_a_later_record_has_its_key_for_now() {
    let mut world = World::scripted();
    let edge = world.join(subscriber("in"));
    let later =
        Draft::new(&key("out"), "brief").ttl(20 * A_WHILE).sign(&writer(0), 5, START).unwrap();
    assert!(world.put(SOURCE, vec![later]));
    let backup = world.nodes[SOURCE].disk.copy();
    world.delete_key(edge, "out");
    world.run_for(A_WHILE);
    world.replace_disk(SOURCE, backup);
    world.run_for(A_WHILE);

    let rows = world.nodes[SOURCE].store().backend().get("dkvs.retired", key("out").as_ref());
    assert!(rows.unwrap().is_some(), "the delete has retired beside the record");
}

/// The node finds these writes in several transactions.
#[test]
fn a_restored_source_gets_hundreds_of_writes_back_that_no_mirror_covers() {
    let mut world = World::scripted();
    let edge = world.join(subscriber("in"));
    let backup = world.nodes[SOURCE].disk.copy();
    let sign = |number| Draft::new(&key(&format!("out/{number}")), "x").sign(&writer(0), 1, START);
    world.put_burst(edge, (0..600).map(|number| sign(number).unwrap()).collect());
    world.run_for(A_WHILE);
    assert!(world.nodes[edge].disk.rows(OUTBOX).is_empty());

    world.replace_disk(SOURCE, backup);
    world.run_for(2 * A_WHILE);
    assert_eq!(world.nodes[SOURCE].records().len(), 600);
}
