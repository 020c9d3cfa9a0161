//! Writers that meet. A look-up is held at a channel, so each race has one order.

use std::thread;

use sealkv::{Unavailable, record::Cause};
use sealkv_testkit::{
    signers::{ALICE, BOB},
    store::*,
};

use super::recount::check_rows;

#[test]
fn a_transfer_during_a_look_up_refuses_the_former_owner() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        thread::scope(|scope| {
            let hold = rig.services.hold_next();
            let writer = scope.spawn(|| rig.send(&ALICE, &draft("/name/shop", "x"), 1));
            hold.wait();
            rig.give("shop", &BOB);
            rig.names_transferred(&["shop"]).unwrap();
            drop(hold);
            assert_refused(writer.join().unwrap(), Cause::PermissionDenied);
        });
        assert_eq!(rig.active(), []);
    }
}

#[test]
fn a_stale_answer_does_not_override_a_write_made_during_its_look_up() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        thread::scope(|scope| {
            let hold = rig.services.hold_next();
            let writer = scope.spawn(|| rig.send(&ALICE, &draft("/name/shop", "old"), 9));
            hold.wait();
            rig.give("shop", &BOB);
            rig.keep(&BOB, &draft("/name/shop", "new"));
            drop(hold);
            assert_refused(writer.join().unwrap(), Cause::PermissionDenied);
        });
        assert_eq!(rig.value(&key("/name/shop")).unwrap(), "new");
    }
}

#[test]
fn a_higher_revision_written_during_a_look_up_wins() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        thread::scope(|scope| {
            let hold = rig.services.hold_next();
            let writer = scope.spawn(|| rig.send(&ALICE, &draft("/name/shop", "old"), 1));
            hold.wait();
            assert_stored(rig.send(&ALICE, &draft("/name/shop", "new"), 2));
            drop(hold);
            assert_unchanged(writer.join().unwrap());
        });
        assert_eq!(rig.value(&key("/name/shop")).unwrap(), "new");
    }
}

#[test]
fn a_write_gives_up_after_three_overtaken_look_ups() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        let write = || rig.send(&ALICE, &draft("/name/shop", "x"), 1);
        thread::scope(|scope| {
            let holds = [(); 3].map(|()| rig.services.hold_next());
            let writer = scope.spawn(write);
            for hold in holds {
                hold.wait();
                rig.names_transferred(&["shop"]).unwrap();
            }
            assert_eq!(unavailable(writer.join().unwrap()), Unavailable::Contended);
        });
        assert_eq!((rig.services.look_ups(), rig.active()), (3, vec![]));
        assert_stored(write());
    }
}

#[test]
fn exactly_one_of_two_writers_gets_a_payers_last_slot() {
    for rig in rigs_with(autopay) {
        rig.fund(&[(&ALICE, 1)]);
        let write = |text| rig.send(&ALICE, &paid(draft(text, "x")), 1);
        let mut verdicts = thread::scope(|scope| {
            // The writers share one reading of the contract, so both go on when that ends.
            let hold = rig.services.hold_next();
            let writers =
                ["/personal/@/a", "/personal/@/b"].map(|it| scope.spawn(move || write(it)));
            hold.wait();
            drop(hold);
            writers.map(|writer| writer.join().unwrap())
        });
        verdicts.sort_by_key(Result::is_err);
        let [winner, loser] = verdicts;
        assert_stored(winner);
        assert_refused(loser, Cause::FeeCapacityExceeded);
        assert_eq!(rig.active().len(), 1);
    }
}

#[test]
fn concurrent_writers_lose_nothing() {
    for rig in rigs() {
        thread::scope(|scope| {
            for writer in 0..4 {
                let rig = &rig;
                scope.spawn(move || {
                    for seq in 0..10 {
                        let own = draft(&format!("/personal/@/{writer}/{seq}"), "x");
                        assert_eq!(Some(rig.keep(&ALICE, &own)), rig.get(own.key()).unwrap());
                        rig.send(&ALICE, &draft("/personal/@/all", "x"), 4 * seq + writer).unwrap();
                    }
                });
            }
        });
        assert_eq!(rig.active().len(), 41);
        assert_eq!(rig.get(&key("/personal/@/all")).unwrap().unwrap().seq(), 39);
        check_rows(&rig);
    }
}
