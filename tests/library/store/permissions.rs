//! Who may write and delete each kind of key, and the limits on mail and `/tmp`.

use sealkv::{
    Draft, Key, Options, Record,
    record::{Cause, Fields},
};
use sealkv_testkit::{
    clock::{DAY, HOUR, MS},
    signers::{ALICE, BOB, CAROL},
    store::*,
};

fn alice_runs_the_system(options: &mut Options) {
    options.policy.system_keys = vec![ALICE.public_key()];
}

#[test]
fn only_the_owner_writes_and_deletes_an_owned_key() {
    for rig in rigs_with(alice_runs_the_system) {
        rig.give("shop", &ALICE);
        for text in [
            "/personal/@/a/b",
            "/name/shop",
            "/svc/shop/config",
            "/mail/@/share/package/1",
            "/sys/params",
            "/sys/miner/1",
            "/sys/pool/1",
            "/sys/checkpoint/1",
            "/sys/snapshot/1",
        ] {
            let (key, draft) = (key(text), draft(text, text).ttl(HOUR));
            assert_refused(rig.write(&BOB, &draft), Cause::PermissionDenied);
            rig.keep(&ALICE, &draft);
            assert_refused(rig.write(&BOB, &draft), Cause::PermissionDenied);
            assert_refused(rig.delete(&BOB, &key), Cause::PermissionDenied);
            assert_eq!(rig.value(&key).as_deref(), Some(text));
            rig.keep(&ALICE, &Draft::delete(&key));
            assert_eq!(rig.value(&key), None);
        }
    }
}

#[test]
fn only_the_owner_writes_and_deletes_a_blob() {
    for rig in rigs() {
        let blob = draft("/blob/@/photo/manifest", "content");
        for part in rig.sign_blob(&BOB, &blob, 1) {
            assert_refused(rig.put(part), Cause::PermissionDenied);
        }
        rig.write_blob(&ALICE, &blob).unwrap();
        assert_refused(rig.delete(&BOB, blob.key()), Cause::PermissionDenied);
        assert_eq!(rig.get_blob(blob.key()).unwrap().unwrap(), b"content");
        rig.keep(&ALICE, &Draft::delete(blob.key()));
        assert_eq!(rig.active(), []);
    }
}

#[test]
fn anyone_writes_and_deletes_a_temporary_key() {
    for rig in rigs() {
        rig.keep(&ALICE, &draft("/tmp/x", "first").ttl(HOUR));
        rig.keep(&BOB, &draft("/tmp/x", "second").ttl(HOUR));
        assert_eq!(rig.value(&key("/tmp/x")).unwrap(), "second");
        rig.keep(&CAROL, &Draft::delete(&key("/tmp/x")));
        assert_eq!(rig.active(), []);
    }
}

#[test]
fn a_message_keeps_its_first_signer_and_only_the_mailbox_owner_deletes_it() {
    for rig in rigs() {
        let message = draft("/mail/@/msg/1", "hello").ttl(HOUR);
        rig.keep(&BOB, &message);
        rig.keep(&BOB, &message);
        assert_refused(rig.write(&CAROL, &message), Cause::PermissionDenied);
        assert_refused(rig.write(&ALICE, &message), Cause::PermissionDenied);
        assert_refused(rig.delete(&BOB, message.key()), Cause::PermissionDenied);
        rig.keep(&ALICE, &Draft::delete(message.key()));
        assert_eq!(rig.active(), []);
    }
}

#[test]
fn a_message_keeps_its_slot_until_confirmed_time_has_ended_it() {
    for rig in rigs() {
        let message = draft("/mail/@/msg/1", "hello").ttl(HOUR);
        rig.keep(&BOB, &message);
        rig.clock.set_time(rig.now().time + DAY);
        assert_refused(rig.write(&CAROL, &message), Cause::PermissionDenied);
        rig.clock.advance(2 * HOUR);
        rig.keep(&CAROL, &message);
    }
}

#[test]
fn a_message_id_that_names_a_sender_is_kept_for_that_sender() {
    for rig in rigs() {
        let key = Key::message(ALICE.account_id(), BOB.account_id(), "1").unwrap();
        let message = Draft::new(&key, "hello").ttl(HOUR);
        assert_refused(rig.write(&CAROL, &message), Cause::PermissionDenied);
        rig.keep(&BOB, &message);
        rig.keep(&CAROL, &draft("/mail/@/msg/s-abcd-1", "too few digits to name one").ttl(HOUR));
    }
}

#[test]
fn every_message_that_is_taken_can_be_deleted() {
    for rig in rigs() {
        let message = draft("/mail/@/msg/1", "hello").ttl(HOUR);
        assert_refused(rig.send(&BOB, &message, u64::MAX), Cause::InvalidSeq);
        assert_stored(rig.send(&BOB, &message, u64::MAX - 1));
        rig.keep(&ALICE, &Draft::delete(message.key()));
        assert_eq!(rig.active(), []);
    }
}

#[test]
fn a_mailbox_named_by_part_of_an_account_id_has_no_owner() {
    for rig in rigs() {
        let mailbox = format!("/mail/{:.16}", ALICE.account_id());
        let share = draft(&format!("{mailbox}/share/p/1"), "x").ttl(HOUR);
        assert_refused(rig.write(&ALICE, &share), Cause::PermissionDenied);
        let message = key(&format!("{mailbox}/msg/1"));
        assert_refused(rig.delete(&ALICE, &message), Cause::PermissionDenied);
    }
}

#[test]
fn mail_and_temporary_records_need_a_ttl_within_their_limit() {
    for rig in rigs() {
        for (text, days) in [("/tmp/x", 1), ("/mail/@/msg/1", 30), ("/mail/@/share/p/1", 365)] {
            let write = |ttl| rig.send(&ALICE, &draft(text, "x").ttl(ttl), 1);
            assert_refused(write(std::time::Duration::ZERO), Cause::InvalidTtl);
            assert_refused(write(days * DAY + MS), Cause::InvalidTtl);
            assert_stored(write(days * DAY));
            rig.keep(&ALICE, &draft(text, "x").ttl(MS));
        }
    }
}

#[test]
fn mail_and_temporary_records_keep_to_the_size_that_is_set() {
    for rig in rigs_with(|Options { policy, .. }| {
        policy.tmp_record_bytes = 500;
        policy.messages.record_bytes = 500;
        policy.shares.record_bytes = 500;
    }) {
        for text in ["/tmp/x", "/mail/@/msg/1", "/mail/@/share/p/1"] {
            assert_refused(rig.write(&ALICE, &draft(text, [0; 500]).ttl(HOUR)), Cause::TooLarge);
            rig.keep(&ALICE, &draft(text, [0; 100]).ttl(HOUR));
        }
    }
}

#[test]
fn a_mailbox_counts_only_its_active_records() {
    for rig in rigs_with(|Options { policy, .. }| {
        policy.messages.count = 2;
        policy.messages.sender_percent = 100;
        policy.shares.count = 2;
    }) {
        for path in ["/mail/@/msg", "/mail/@/share/p"] {
            let mail = |id: u8, ttl| draft(&format!("{path}/{id}"), "x").ttl(ttl);
            rig.keep(&ALICE, &mail(1, HOUR));
            rig.keep(&ALICE, &mail(2, 9 * DAY));
            assert_refused(rig.write(&ALICE, &mail(3, DAY)), Cause::MailboxFull);
            rig.keep(&ALICE, &mail(2, 9 * DAY));
            rig.clock.advance(2 * HOUR);
            rig.keep(&ALICE, &mail(3, DAY));
            assert_refused(rig.write(&ALICE, &mail(1, DAY)), Cause::MailboxFull);
            rig.keep(&ALICE, &Draft::delete(mail(2, DAY).key()));
            rig.keep(&ALICE, &mail(1, DAY));
        }
        rig.keep(&ALICE, &draft("/mail/other/msg/1", "x").ttl(DAY));
    }
}

#[test]
fn a_mailbox_holds_only_so_many_bytes() {
    for rig in rigs_with(|Options { policy, .. }| {
        policy.messages.total_bytes = 3000;
        policy.messages.sender_percent = 100;
    }) {
        let mail = |id: u8, bytes| draft(&format!("/mail/m/msg/{id}"), vec![0; bytes]).ttl(DAY);
        rig.keep(&BOB, &mail(1, 2000));
        assert_refused(rig.write(&BOB, &mail(2, 1000)), Cause::MailboxFull);
        rig.keep(&BOB, &mail(1, 2700));
        assert_refused(rig.write(&BOB, &mail(1, 3000)), Cause::MailboxFull);
        rig.keep(&BOB, &mail(1, 1000));
        rig.keep(&BOB, &mail(2, 1000));
    }
}

#[test]
fn a_system_record_is_hidden_while_its_key_is_out_of_the_policy() {
    for mut rig in rigs_with(alice_runs_the_system) {
        let record = rig.keep(&ALICE, &draft("/sys/params", "x"));
        rig.options.policy.system_keys.clear();
        rig.reopen();
        assert_refused(rig.write(&ALICE, &draft("/sys/params", "y")), Cause::PermissionDenied);
        assert_eq!(rig.active(), []);
        assert_eq!(rig.view().unwrap().total_usage().unwrap().active_records, 0);
        alice_runs_the_system(&mut rig.options);
        rig.reopen();
        assert_eq!(rig.active(), [record]);
    }
}

#[test]
fn a_list_of_allowed_signers_shuts_out_everyone_else() {
    for rig in rigs_with(|options| options.policy.allowed_signers = Some(vec![BOB.account_id()])) {
        let open = draft("/tmp/x", "x").ttl(HOUR);
        let record = rig.keep(&BOB, &open);
        assert_refused(rig.write(&ALICE, &open), Cause::PermissionDenied);
        assert_refused(rig.delete(&ALICE, open.key()), Cause::PermissionDenied);
        assert_refused(rig.write(&ALICE, &draft("/personal/@/a", "x")), Cause::PermissionDenied);
        assert_eq!(rig.active(), [record]);
    }
}

#[test]
fn each_record_of_a_batch_gets_its_own_verdict() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x");
        let good = rig.sign(&ALICE, &note, 1);
        let altered = Record::new(Fields { value: b"y", ..good.fields() }).unwrap();
        let early = note.sign(&ALICE, 2, rig.now().time + HOUR).unwrap();
        let late = note.clone().ttl(MS).sign(&ALICE, 3, rig.now().time - HOUR).unwrap();
        let batch = [altered, good.clone(), early, rig.sign(&BOB, &note, 4), late];
        let causes = rig.put_many(batch).unwrap().into_iter().map(|it| it.err()?.cause());
        use Cause::{Expired, InvalidSignature, IssuedInFuture, PermissionDenied};
        assert_eq!(
            Vec::from_iter(causes),
            [
                Some(InvalidSignature),
                None,
                Some(IssuedInFuture),
                Some(PermissionDenied),
                Some(Expired)
            ]
        );
        assert_eq!(rig.active(), [good]);
        assert!(rig.put_many([]).unwrap().is_empty());
    }
}
