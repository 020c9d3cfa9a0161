//! Name ownership, and what happens when it changes.

use sealkv::{
    Draft, Unavailable,
    host::Identity,
    record::{Cause, name_id},
};
use sealkv_testkit::{
    clock::HOUR,
    signers::{ALICE, BOB},
    store::*,
};

#[test]
fn names_cannot_be_written_without_a_resolver_that_knows_them() {
    for rig in rigs_with(|options| options.host.resolver = None).chain(rigs()) {
        for text in ["/name/shop", "/svc/shop/a"] {
            assert_refused(rig.write(&ALICE, &draft(text, "x")), Cause::Unresolved);
            assert_refused(rig.delete(&ALICE, &key(text)), Cause::Unresolved);
        }
    }
}

#[test]
fn the_same_signer_is_resolved_again_only_after_the_set_time() {
    for rig in rigs_with(|options| options.policy.resolve_again_after = Some(HOUR)) {
        let profile = draft("/name/shop", "x");
        rig.give("shop", &ALICE);
        rig.keep(&ALICE, &profile);
        rig.give("shop", &BOB);
        rig.keep(&ALICE, &profile);
        assert_eq!(rig.services.look_ups(), 1);
        rig.clock.advance(HOUR);
        assert_refused(rig.write(&ALICE, &profile), Cause::PermissionDenied);
        assert_eq!(rig.active(), []);
    }
}

#[test]
fn a_new_owner_overrides_any_seq_and_hides_the_former_owners_records() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        for text in ["/svc/shop/a", "/svc/shop/b", "/name/shop"] {
            assert_stored(rig.send(&ALICE, &draft(text, "old"), 99));
        }
        assert_stored(rig.send(&ALICE, &Draft::delete(&key("/svc/shop/c")), 99));
        rig.give("shop", &BOB);
        assert_stored(rig.send(&BOB, &draft("/svc/shop/a", "new"), 1));
        assert_stored(rig.send(&BOB, &draft("/svc/shop/c", "new"), 1));
        assert_stored(rig.send(&BOB, &Draft::delete(&key("/name/shop")), 1));
        assert_eq!(Vec::from_iter(rig.active().iter().map(|it| it.value())), [b"new"; 2]);
        assert_refused(rig.write(&ALICE, &draft("/svc/shop/b", "x")), Cause::PermissionDenied);
    }
}

#[test]
fn a_former_owner_cannot_use_up_the_seqs_of_the_next() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        assert_stored(rig.send(&ALICE, &draft("/name/shop", "old"), u64::MAX - 1));
        rig.give("shop", &BOB);
        let seqs = ["a", "b", "c"].map(|value| rig.keep(&BOB, &draft("/name/shop", value)).seq());
        assert_eq!(seqs, [1, 2, 3]);
    }
}

#[test]
fn co_signers_of_a_name_go_by_selection() {
    for rig in rigs() {
        let both = Identity::new("shop").signed_by(ALICE.public_key()).signed_by(BOB.public_key());
        rig.services.names.set_name(both);
        assert_stored(rig.send(&ALICE, &draft("/name/shop", "a"), u64::MAX - 9));
        assert_unchanged(rig.send(&BOB, &draft("/name/shop", "b"), 4));
        assert_eq!(rig.keep(&BOB, &draft("/name/shop", "b")).seq(), u64::MAX - 8);
        rig.keep(&BOB, &Draft::delete(&key("/name/shop")));
        assert_unchanged(rig.send(&BOB, &draft("/name/shop", "b"), 1));
        assert_stored(rig.send(&ALICE, &draft("/name/shop", "a"), 1));
    }
}

#[test]
fn a_transfer_hides_the_former_owners_name_and_service_records() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        rig.give("shop-2", &ALICE);
        let profile = rig.keep(&ALICE, &draft("/name/shop", "x"));
        rig.keep(&ALICE, &draft("/svc/shop/a", "x"));
        let other = rig.keep(&ALICE, &draft("/svc/shop-2/a", "x"));
        assert_eq!(rig.names_transferred(&["shop"]).unwrap(), 0);
        rig.give("shop", &BOB);
        assert_eq!(rig.names_transferred(&[" SHOP ", "", "unknown"]).unwrap(), 2);
        assert_eq!(rig.active(), [other]);
        assert_eq!(rig.get_by_hash(profile.hash()).unwrap(), None);
        assert_refused(rig.put(profile), Cause::PermissionDenied);
    }
}

#[test]
fn a_transfer_mark_lasts_until_a_write_passes_a_look_up() {
    for mut rig in rigs() {
        let profile = draft("/name/shop", "x");
        rig.give("shop", &ALICE);
        rig.keep(&ALICE, &profile);
        rig.services.set_down(true);
        assert!(matches!(unavailable(rig.names_transferred(&["shop"])), Unavailable::Resolver(_)));
        rig.reopen();
        assert!(matches!(unavailable(rig.write(&ALICE, &profile)), Unavailable::Resolver(_)));
        rig.services.set_down(false);
        assert_unchanged(rig.send(&ALICE, &profile, 0));
        rig.services.set_down(true);
        rig.keep(&ALICE, &profile);
    }
}

#[test]
fn a_hashed_name_belongs_to_its_owner_and_not_to_whoever_registers_the_digits() {
    for rig in rigs() {
        let id = name_id("zoë");
        let profile = draft(&format!("/name/{id}"), "x");
        rig.give(&id, &BOB);
        assert_refused(rig.write(&BOB, &profile), Cause::PermissionDenied);
        rig.give("zoë", &ALICE);
        rig.keep(&ALICE, &profile);
    }
}

#[test]
fn an_unreachable_resolver_stops_only_the_writes_that_need_it() {
    for rig in rigs() {
        rig.give("shop", &ALICE);
        rig.keep(&ALICE, &draft("/name/shop", "x"));
        rig.services.set_down(true);
        let batch = ["/svc/shop/a", "/name/shop", "/personal/@/a"]
            .map(|text| rig.sign(&ALICE, &draft(text, "y"), 2));
        let mut verdicts = rig.put_many(batch.clone()).unwrap().into_iter();
        assert!(matches!(unavailable(verdicts.next().unwrap()), Unavailable::Resolver(_)));
        verdicts.for_each(assert_stored);
        rig.services.set_down(false);
        assert_stored(rig.put(batch[0].clone()));
    }
}
