//! Faults planted from outside, which the checks must catch.

use sealkv::{store::BackendKind, sync::Role};
use sealkv_testkit::{
    clock::{DAY, HOUR},
    disk::{DELETES, DISPLACED, Disk, Leak, OUTBOX, RECORDS, RETIRED},
};

use super::{
    judge::Broken,
    node::ClockError,
    script::{A_WHILE, SOURCE, YEAR, key, miner, subscriber},
    storm::Storm,
    world::World,
};

fn assert_caught(broken: Broken, plant: impl Fn(&mut Storm)) {
    assert_caught_from(0, broken, plant);
}

/// If few seeds show a fault, starting at one that does keeps the test short.
fn assert_caught_from(first_seed: u64, broken: Broken, plant: impl Fn(&mut Storm)) {
    let catches = |seed| {
        let mut storm = Storm::new(seed);
        // The store's own check finds most faults first, which would say nothing of the judge.
        storm.world.checks_stores = broken == Broken::Damaged;
        plant(&mut storm);
        storm.run().is_err_and(|violation| violation.broken == broken)
    };
    assert!((first_seed..first_seed + 12).any(catches), "no seed ended in {broken:?}");
}

/// Runs `history` twice: the judge must pass it as it is, and catch it with `fault`. The history
/// calls the fault, or nothing, with the node that is about to take the Mirror in question.
fn assert_caught_in(
    broken: Broken,
    fault: fn(&mut World, usize),
    history: fn(&mut World, fn(&mut World, usize)),
) {
    let nothing: fn(&mut World, usize) = |_, _| {};
    let verdicts = [nothing, fault].map(|fault| {
        let mut world = World::scripted();
        history(&mut world, fault);
        world.settle_for_good().map_err(|violation| violation.broken)
    });
    assert_eq!(verdicts, [Ok(()), Err(broken)]);
}

fn leak(storm: &mut Storm, leak: Leak) {
    storm.world.nodes.iter().for_each(|node| node.disk.state().leak = Some(leak));
}

/// This does no harm until the power fails in the middle of a commit.
fn write_late(storm: &mut Storm, rows: Leak) {
    storm.world.nodes.iter().for_each(|node| node.power().late_rows = Some(rows));
}

/// Does what a Mirror must not: it removes the key's record as soon as the session is under way.
fn remove_in_mirror(world: &mut World, node: usize) {
    assert!(world.run_until(A_WHILE, |world| world.is_mirroring(node)));
    world.nodes[node].disk.remove_rows(RECORDS, |row| row == key("in/a").as_ref());
}

#[test]
fn a_mirror_that_removes_an_unconfirmed_write_is_caught() {
    assert_caught_in(Broken::LostWrite, remove_in_mirror, |world, fault| {
        let node = world.join(subscriber("in"));
        world.set_away(node, true);
        world.write_key(node, "in/a");
        world.skip(8 * DAY);
        world.set_away(node, false);
        fault(world, node);
    });
}

#[test]
fn a_fresh_mirror_that_does_not_give_back_what_its_source_lost_is_caught() {
    assert_caught_in(Broken::LostWrite, remove_in_mirror, |world, fault| {
        world.write_key(SOURCE, "in/a");
        let node = world.join(subscriber("in"));
        world.replace_disk(SOURCE, Disk::new(BackendKind::Memory));
        fault(world, node);
    });
}

#[test]
fn a_stale_mirror_that_keeps_no_copy_is_caught() {
    let fault = |world: &mut World, node: usize| {
        world.nodes[node].disk.state().leak = Some(|column, _| column == DISPLACED);
    };
    assert_caught_in(Broken::LostWrite, fault, |world, fault| {
        let node = world.join(miner());
        world.write_key(node, "in/a");
        world.run_for(A_WHILE);
        world.set_away(node, true);
        world.replace_disk(SOURCE, Disk::new(BackendKind::Memory));
        world.skip(YEAR);
        world.set_away(node, false);
        fault(world, node);
    });
}

#[test]
fn a_mirror_that_drops_a_record_whose_successor_it_refuses_is_caught() {
    assert_caught_in(Broken::Vanished, remove_in_mirror, |world, fault| {
        world.write_key(SOURCE, "in/a");
        let node = world.join(subscriber("in"));
        world.inspect_records();
        world.set_away(node, true);
        world.set_clock(SOURCE, ClockError::Ahead(HOUR));
        world.write_key(SOURCE, "in/a");
        world.set_clock(SOURCE, ClockError::None);
        world.set_away(node, false);
        fault(world, node);
    });
}

#[test]
fn an_outbox_that_forgets_loses_a_write() {
    assert_caught_from(9, Broken::LostWrite, |storm| leak(storm, |column, _| column == OUTBOX));
}

#[test]
fn a_delete_that_is_forgotten_when_it_retires_lets_the_record_come_back() {
    assert_caught(Broken::Revived, |storm| leak(storm, |column, _| column == RETIRED));
}

#[test]
fn a_delete_that_leaves_no_trace_is_caught() {
    assert_caught(Broken::Vanished, |storm| {
        leak(storm, |column, _| [DELETES, RETIRED].contains(&column))
    });
}

#[test]
fn a_blob_stored_without_a_chunk_is_seen() {
    assert_caught(Broken::PartialBlob, |storm| {
        leak(storm, |column, key| column == RECORDS && key.ends_with(b"/chunk/1"));
    });
}

#[test]
fn an_index_that_is_committed_after_its_records_is_caught_by_a_power_cut() {
    assert_caught(Broken::Damaged, |storm| {
        write_late(storm, |column, _| column == "dkvs.counters");
    });
}

#[test]
fn a_merge_that_removes_absent_keys_is_caught() {
    assert_caught(Broken::Vanished, |storm| {
        storm.meddle = |world| {
            let merges = |node: usize| {
                let is_miner = world.nodes[node].spec.role != Role::Ordinary;
                is_miner && world.is_up(node) && world.is_ready(node)
            };
            for node in (0..world.nodes.len()).filter(|&node| merges(node)) {
                let peers = world.sockets_of(node).into_iter().map(|it| world.sockets[it ^ 1].node);
                for peer in peers.filter(|&peer| merges(peer) && world.syncs(node) > 0) {
                    let theirs = world.nodes[peer].disk.rows(RECORDS);
                    let is_absent = |key: &[u8]| {
                        key.starts_with(b"/personal/") && !theirs.iter().any(|it| it == key)
                    };
                    world.nodes[node].disk.remove_rows(RECORDS, is_absent);
                }
            }
        };
    });
}
