//! Expiry, pruning, renewal and payment.

use std::{sync::Arc, thread, time::Instant};

use sealkv::{
    Draft, Network, Unavailable,
    host::Chain,
    record::{Cause, FeeProof, Height},
};
use sealkv_testkit::{
    clock::{DAY, HOUR, MS},
    signers::{ALICE, BOB, CAROL},
    store::*,
    wait::DEADLINE,
};

use super::recount::check_reads;

fn is_retained(rig: &StoreRig, text: &str) -> bool {
    rig.view().unwrap().get_retained(&key(text)).unwrap().is_some()
}

#[test]
fn an_expired_record_leaves_every_read_at_once() {
    for rig in rigs() {
        let [lasting, by_height, by_both, by_time] =
            [(0, 0), (0, 10), (1, 10), (1, 0)].map(|(hours, height)| {
                let draft = draft(&format!("/personal/@/{hours}-{height}"), "x");
                rig.keep(&ALICE, &draft.ttl(hours * HOUR).expiry_height(Height(height)))
            });
        rig.clock.advance(HOUR);
        rig.clock.set_height(Height(9));
        check_reads(&rig, &[lasting.clone(), by_height.clone(), by_time.clone(), by_both]);
        rig.clock.advance(MS);
        check_reads(&rig, &[lasting.clone(), by_height.clone()]);
        rig.clock.set_height(Height(10));
        check_reads(&rig, &[lasting]);
        for gone in [by_time, by_height] {
            assert_eq!(rig.get(&key(&gone.key())).unwrap(), None);
            assert_eq!(rig.get_by_hash(gone.hash()).unwrap(), None);
            assert_refused(rig.put(gone), Cause::Expired);
        }
    }
}

#[test]
fn a_write_warns_of_an_earlier_end_and_then_blocks_only_what_it_replaced() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x");
        let first = rig.keep(&ALICE, &note);
        assert!(rig.write(&ALICE, &note.clone().ttl(HOUR)).unwrap().ends_earlier);
        assert!(!rig.write(&ALICE, &note.clone().ttl(2 * HOUR)).unwrap().ends_earlier);
        rig.clock.advance(DAY);
        assert_unchanged(rig.put(first));
        assert_stored(rig.send(&ALICE, &note, 1));
    }
}

#[test]
fn maintenance_prunes_each_hour_and_at_each_144th_block() {
    for rig in rigs() {
        rig.maintain().unwrap();
        rig.keep(&ALICE, &draft("/tmp/a", "x").ttl(MS));
        rig.clock.advance(HOUR - MS);
        assert_eq!((rig.maintain().unwrap(), is_retained(&rig, "/tmp/a")), (0, true));
        rig.clock.advance(MS);
        assert_eq!((rig.maintain().unwrap(), is_retained(&rig, "/tmp/a")), (1, false));
        for block in [144, 288] {
            rig.keep(&ALICE, &draft("/personal/@/a", "x").expiry_height(Height(block - 9)));
            rig.clock.set_height(Height(block - 1));
            assert_eq!(rig.maintain().unwrap(), 0);
            rig.clock.set_height(Height(block));
            assert_eq!(rig.maintain().unwrap(), 1);
        }
    }
}

#[test]
fn the_timer_prunes_records_that_nobody_asks_for() {
    for rig in rigs() {
        rig.keep(&ALICE, &draft("/tmp/a", "x").ttl(MS));
        rig.clock.advance(HOUR);
        let (_timer, started) = (rig.maintain_every(MS).unwrap(), Instant::now());
        let is_stored = |column| !super::recount::rows(&rig, column).is_empty();
        while is_stored("records") || is_stored("lapsed") {
            assert!(started.elapsed() < DEADLINE);
            thread::yield_now();
        }
    }
}

#[test]
fn pruning_spares_a_record_that_was_just_renewed() {
    for rig in rigs() {
        let note = |end| draft("/personal/@/a", "x").expiry_height(Height(end));
        assert_stored(rig.send(&ALICE, &note(10), 1));
        assert_stored(rig.send(&ALICE, &note(20), 1));
        assert_unchanged(rig.send(&ALICE, &note(15), 1));
        rig.clock.set_height(Height(10));
        assert_eq!(rig.prune().unwrap(), 0);
        rig.clock.set_height(Height(20));
        assert_stored(rig.send(&ALICE, &note(30), 1));
        assert_eq!((rig.prune().unwrap(), rig.active().len()), (0, 1));
    }
}

#[test]
fn an_expired_paid_record_is_retained_and_can_be_renewed() {
    for rig in rigs_with(autopay) {
        rig.fund(&[(&ALICE, 1)]);
        let old = rig.keep(&ALICE, &paid(draft("/personal/@/a", "x")).expiry_height(Height(10)));
        rig.clock.set_height(Height(10));
        assert_eq!((rig.prune().unwrap(), rig.active()), (0, vec![]));
        let kept = rig.view().unwrap().get_retained(&key("/personal/@/a")).unwrap().unwrap();
        let renewal = Draft::revise(&kept).unwrap().expiry_height(Height(20));
        assert_stored(rig.send(&ALICE, &renewal, kept.seq()));
        assert!(rig.active()[0].renews(&old));
    }
}

#[test]
fn each_active_record_takes_one_of_its_payers_slots() {
    for mut rig in rigs_with(autopay) {
        rig.fund(&[(&ALICE, 2), (&BOB, 1)]);
        let note = |id: u8, ttl| paid(draft(&format!("/tmp/{id}"), "x")).ttl(ttl);
        rig.keep(&ALICE, &note(1, HOUR));
        rig.keep(&ALICE, &note(2, DAY));
        rig.reopen();
        assert_refused(rig.write(&ALICE, &note(3, DAY)), Cause::FeeCapacityExceeded);
        rig.keep(&ALICE, &note(2, DAY));
        rig.keep(&BOB, &note(2, DAY));
        assert_refused(rig.write(&BOB, &note(1, DAY)), Cause::FeeCapacityExceeded);
        rig.keep(&ALICE, &note(3, DAY));
        rig.clock.advance(2 * HOUR);
        rig.keep(&ALICE, &note(4, DAY));
        assert_refused(rig.write(&CAROL, &note(5, DAY)), Cause::InvalidFeeProof);
        let unpaid = draft("/personal/@/a", "x");
        assert_refused(rig.write(&ALICE, &unpaid), Cause::FeeProofRequired);
        let free = unpaid.fee_proof(&FeeProof::FreeLocal);
        assert_refused(rig.write(&ALICE, &free), Cause::InvalidFeeProof);
    }
}

#[test]
fn an_unreachable_chain_stops_paid_writes_but_not_reads_or_deletes() {
    for rig in rigs_with(autopay) {
        rig.fund(&[(&ALICE, 2)]);
        let note = paid(draft("/personal/@/a", "x"));
        rig.keep(&ALICE, &note);
        rig.services.set_down(true);
        assert!(matches!(unavailable(rig.write(&ALICE, &note)), Unavailable::Contract(_)));
        assert_eq!(rig.value(note.key()).unwrap(), "x");
        rig.keep(&ALICE, &Draft::delete(note.key()));
        rig.services.set_down(false);
        rig.keep(&ALICE, &note);
    }
}

#[test]
fn an_unknown_height_stops_only_records_that_expire_by_height() {
    #[derive(Debug)]
    struct Silent;
    impl Chain for Silent {
        fn height(&self) -> Option<Height> {
            None
        }
    }
    for rig in rigs_with(|options| options.host.chain = Some(Arc::new(Silent))) {
        let note = draft("/personal/@/a", "x");
        rig.keep(&ALICE, &note);
        let bounded = note.expiry_height(Height(9));
        assert_eq!(unavailable(rig.write(&ALICE, &bounded)), Unavailable::Height);
    }
}

#[test]
fn the_defaults_of_public_networks_authorise_no_write() {
    for network in [Network::Testnet, Network::Mainnet] {
        for rig in rigs_with(|options| options.network = Some(network)) {
            let note = draft("/personal/@/a", "x");
            assert_refused(rig.write(&ALICE, &note), Cause::FeeProofRequired);
            assert_refused(rig.write(&ALICE, &paid(note)), Cause::InvalidFeeProof);
        }
    }
}
