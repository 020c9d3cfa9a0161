//! One sender's share of a mailbox.

use sealkv::{Draft, Signer, record::Cause, store::BackendKind};
use sealkv_testkit::{
    clock::DAY,
    signers::{ALICE, BOB, CAROL},
    store::*,
};

use super::recount::check_rows;

fn send(rig: &StoreRig, sender: &Signer, bytes: usize) -> sealkv::Result<sealkv::store::Written> {
    let draft = Draft::plain_message(ALICE.account_id(), sender.account_id(), vec![0; bytes]);
    rig.write(sender, &draft.unwrap())
}

#[test]
fn a_runaway_sender_fills_a_quarter_and_locks_nobody_out() {
    for rig in rigs_with(|options| options.policy.messages.count = 12) {
        let first = send(&rig, &BOB, 1).unwrap().record;
        assert_eq!((0..11).filter(|_| send(&rig, &BOB, 1).is_ok()).count(), 2);
        let error = send(&rig, &BOB, 1).unwrap_err();
        assert_eq!(error.cause(), Some(Cause::MailboxFull));
        assert!(error.to_string().contains("sender_percent"), "{error}");
        send(&rig, &CAROL, 1).unwrap();

        rig.write(&BOB, &Draft::revise(&first).unwrap()).unwrap();
        rig.delete(&ALICE, &key(&first.key())).unwrap();
        send(&rig, &BOB, 1).unwrap();
        assert_refused(send(&rig, &BOB, 1), Cause::MailboxFull);
        check_rows(&rig);
        rig.clock.advance(8 * DAY);
        rig.prune().unwrap();
        assert_eq!((0..11).filter(|_| send(&rig, &BOB, 1).is_ok()).count(), 3);
    }
}

#[test]
fn the_share_is_of_bytes_too_but_a_first_message_always_fits() {
    let rig = StoreRig::new(BackendKind::Memory, |it| it.policy.messages.total_bytes = 20_000);
    send(&rig, &BOB, 6000).unwrap();
    assert_refused(send(&rig, &BOB, 1), Cause::MailboxFull);
    assert_eq!((0..9).filter(|_| send(&rig, &CAROL, 2000).is_ok()).count(), 2);
}

#[test]
fn mail_that_was_stored_under_a_larger_share_stays_and_can_be_copied() {
    let with_share = |percent| {
        StoreRig::new(BackendKind::Redb, |options| {
            options.policy.messages.count = 8;
            options.policy.messages.sender_percent = percent;
        })
    };
    let (mut old, new) = (with_share(100), with_share(25));
    assert_eq!((0..9).filter(|_| send(&old, &BOB, 1).is_ok()).count(), 8);
    assert_eq!(new.import_snapshot(&old.snapshot()[..]).unwrap(), 8);
    old.options.policy.messages.sender_percent = 25;
    old.reopen();
    assert_eq!(old.active(), new.active());
}
