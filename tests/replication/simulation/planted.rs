//! Faults planted from outside, which the checks must catch.

use sealkv::sync::Role;
use sealkv_testkit::disk::{DELETES, Leak, OUTBOX, RECORDS};

use super::{promises::Broken, storm::Storm};

fn assert_caught(broken: Broken, plant: impl Fn(&mut Storm)) {
    let catches = |seed| {
        let mut storm = Storm::new(seed);
        plant(&mut storm);
        storm.run().is_err_and(|violation| violation.broken == broken)
    };
    assert!((0..12).any(catches), "no seed ended in {broken:?}");
}

fn leak(storm: &mut Storm, leak: Leak) {
    storm.world.nodes.iter().for_each(|node| node.disk.state().leak = Some(leak));
}

#[test]
fn a_mirror_that_ignores_the_outbox_loses_a_write() {
    assert_caught(Broken::LostWrite, |storm| leak(storm, |column, _| column == OUTBOX));
}

#[test]
fn a_delete_that_leaves_no_floor_lets_the_record_come_back() {
    assert_caught(Broken::Revived, |storm| leak(storm, |column, _| column == DELETES));
}

#[test]
fn a_blob_stored_without_a_chunk_is_seen() {
    assert_caught(Broken::PartialBlob, |storm| {
        leak(storm, |column, key| column == RECORDS && key.ends_with(b"/chunk/1"));
    });
}

#[test]
fn a_merge_that_removes_absent_keys_loses_a_write() {
    assert_caught(Broken::LostWrite, |storm| {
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
