//! A wrong clock may hide records and hold up a Mirror, but it destroys nothing.

use std::time::Duration;

use sealkv::{
    Draft, Error, Unavailable, host::ClockState, record::Cause, sync::Role, wire::Message,
};
use sealkv_testkit::clock::{DAY, HOUR, MINUTE, SECOND};

use super::{
    node::{ClockError, Spec},
    script::{A_WHILE, SOURCE, YEAR, key, miner, subscriber},
    signing::writer,
    world::World,
};

fn lease(path: &str) -> Draft {
    Draft::new(&key(path), "mine").ttl(30 * DAY)
}

#[test]
fn a_node_whose_clock_is_wrong_keeps_what_it_has_says_why_and_catches_up() {
    let errors = [
        (ClockError::Behind(HOUR), ClockState::Behind),
        (ClockError::Ahead(10 * YEAR), ClockState::Ahead),
        (ClockError::Unset { since: A_WHILE }, ClockState::Behind),
    ];
    for (error, state) in errors {
        for spec in [subscriber("in"), miner()] {
            let mut world = World::scripted();
            let old = world.write_key(SOURCE, "in/setting");
            world.write_draft(SOURCE, &lease("in/lease"));
            let node = world.join(spec);
            world.crash(node);
            let new = world.write_key(SOURCE, "in/setting");
            world.set_clock(node, error);
            world.start(node);
            world.run_for(3 * MINUTE + A_WHILE);
            world.maintain(node);

            let status = world.status(node);
            assert_eq!((status.clock, status.stale, world.is_ready(node)), (state, true, false));
            assert_eq!(world.nodes[node].get(&key("in/setting")), Some(old));
            let cause = world.nodes[node].roster().peers()[0].last_error.clone().unwrap();
            assert!(cause.contains("the clock"), "{cause}");
            let refusal = world.nodes[node].store().write(&writer(0), &lease("in/other"));
            assert!(matches!(refusal, Err(Error::Unavailable(Unavailable::Clock(_)))));

            world.set_clock(node, ClockError::None);
            world.run_for(2 * SECOND);
            assert_eq!(world.nodes[node].get(&key("in/setting")), Some(new));
            assert!(world.has(node, "in/lease") && world.is_ready(node));
        }
    }
}

#[test]
fn a_source_whose_clock_is_set_is_noticed_within_a_minute() {
    let mut world = World::scripted();
    world.set_clock(SOURCE, ClockError::Ahead(DAY));
    let node = world.add(miner());
    world.run_for(A_WHILE);
    assert_eq!(world.status(node).clock, ClockState::Behind);
    assert_eq!(world.status(node).clock_skew_ms / 60_000, -24 * 60 + 1);

    // The doubt outlasts each new connection.
    assert!(!world.run_until(3 * MINUTE, |world| world.status(node).clock == ClockState::Ok));
    world.set_clock(SOURCE, ClockError::None);
    assert!(world.run_until(MINUTE + A_WHILE, |world| world.is_ready(node)));
}

#[test]
fn a_strangers_time_does_not_count() {
    let mut world = World::scripted();
    world.write_draft(SOURCE, &lease("lease"));
    let stranger = world.add(Spec::new(Role::Bootstrap, &[]));
    for node in [SOURCE, stranger] {
        world.set_clock(node, ClockError::Ahead(YEAR));
    }
    world.keep_dialling(stranger, SOURCE);
    world.run_for(A_WHILE);
    world.maintain(SOURCE);
    assert!(!world.has(SOURCE, "lease"));

    world.set_clock(SOURCE, ClockError::None);
    assert!(world.has(SOURCE, "lease"));
    assert_eq!(world.status(SOURCE).clock, ClockState::Ok);
}

#[test]
fn a_peer_that_agrees_confirms_the_time_after_a_long_stop() {
    let mut world = World::scripted();
    let node = world.join(miner());
    world.write_draft(node, &lease("lease"));
    world.crash(node);
    world.set_away(node, true);
    world.skip(YEAR);
    world.start(node);
    let is_on_disk = |world: &mut World| {
        world.run_for(A_WHILE);
        world.maintain(node);
        world.nodes[node].store().view().unwrap().get_retained(&key("lease")).unwrap().is_some()
    };
    assert!(is_on_disk(&mut world) && !world.has(node, "lease"));
    world.set_away(node, false);
    assert!(!is_on_disk(&mut world));
}

#[test]
fn a_source_whose_clock_jumps_ahead_costs_its_subscribers_nothing() {
    let mut world = World::scripted();
    world.write_draft(SOURCE, &lease("in/theirs"));
    let node = world.join(subscriber("in"));
    world.write_draft(node, &lease("in/own"));
    world.run_for(A_WHILE);
    world.set_clock(SOURCE, ClockError::Ahead(10 * YEAR));
    world.maintain(SOURCE);
    world.run_for(2 * MINUTE);
    world.set_clock(SOURCE, ClockError::None);
    world.settle().unwrap();
    assert!(world.has(node, "in/theirs") && world.has(node, "in/own"));
    assert_eq!(world.displaced(node), []);
}

#[test]
fn a_record_dated_in_our_future_leaves_the_old_revision_until_its_time() {
    let mut world = World::scripted();
    let old = world.write_key(SOURCE, "in/a");
    let node = world.join(subscriber("in"));
    world.set_away(node, true);
    world.set_clock(SOURCE, ClockError::Ahead(HOUR));
    let new = world.write_key(SOURCE, "in/a");
    world.set_clock(SOURCE, ClockError::None);
    let other = world.write_key(SOURCE, "in/b");
    world.set_away(node, false);
    world.run_for(A_WHILE);

    assert_eq!(world.nodes[node].records(), [old, other.clone()]);
    let peer = &world.nodes[node].roster().peers()[0];
    assert!(peer.syncs > 0 && peer.left_out.as_ref().is_some_and(|why| why.contains("in/a")));
    world.run_for(HOUR);
    assert_eq!(world.nodes[node].records(), [new, other]);
}

#[test]
fn a_write_made_with_the_clock_ahead_waits_and_can_be_replaced_or_deleted() {
    let mut world = World::scripted();
    let node = world.join(subscriber("in"));
    world.set_away(node, true);
    world.set_clock(node, ClockError::Ahead(YEAR));
    for path in ["in/replaced", "in/deleted"] {
        world.write_key(node, path);
    }
    world.set_clock(node, ClockError::None);
    world.set_away(node, false);
    world.run_for(A_WHILE);
    assert_eq!((world.status(node).unconfirmed, world.nodes[node].records().len()), (2, 2));

    world.write_key(node, "in/replaced");
    world.sign_and_put(node, &writer(0), &Draft::delete(&key("in/deleted")), false);
    world.run_for(A_WHILE);
    assert_eq!(world.status(node).unconfirmed, 0);
    assert!(world.has(SOURCE, "in/replaced") && !world.has(node, "in/deleted"));
}

#[test]
fn a_node_without_a_source_takes_back_only_its_own_writes_from_the_future() {
    let mut world = World::scripted();
    let node = world.join(subscriber("in"));
    for node in [SOURCE, node] {
        world.set_clock(node, ClockError::Ahead(YEAR));
        world.restart(node);
    }
    world.write_key(node, "in/theirs");
    world.write_key(SOURCE, "in/own");
    world.run_for(A_WHILE);
    world.crash(node);
    world.set_clock(SOURCE, ClockError::None);

    let store = world.nodes[SOURCE].store();
    store.prune().unwrap();
    let delete = |path| store.write(&writer(0), &Draft::delete(&key(path)));
    assert_eq!(delete("in/theirs").unwrap_err().cause(), Some(Cause::DeleteTooOld));
    delete("in/own").unwrap();
    assert!(world.has(SOURCE, "in/theirs") && !world.has(SOURCE, "in/own"));
}

#[test]
fn a_stranger_is_served_again_although_the_host_was_suspended_during_its_scan() {
    let mut world = World::scripted();
    world.task_delay = SECOND;
    world.latency = Duration::from_micros(1);
    let node = world.add(miner());
    let has_asked = |world: &World| {
        let mut transcript = world.transcript.iter().flatten();
        transcript.any(|sent| sent.from == node && matches!(sent.message, Message::SyncRequest(_)))
    };
    assert!(world.run_until(A_WHILE, has_asked));
    world.run_for(Duration::from_millis(5));
    // The connection outlasts this, so the scan is charged.
    world.skip(4 * MINUTE);
    world.run_for(A_WHILE);

    world.restart(node);
    world.write_key(SOURCE, "a");
    world.set_away(node, true);
    world.skip(10 * MINUTE);
    world.set_away(node, false);
    assert!(world.run_until(MINUTE, |world| world.syncs(node) > 0));
}
