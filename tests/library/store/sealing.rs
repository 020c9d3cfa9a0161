//! Sealed values.

use sealkv::{
    Draft, Key, Record,
    record::{BlobLimits, Cause, FeeProof, Fields, largest_sealed_value},
};
use sealkv_testkit::{
    alice,
    clock::{HOUR, START},
    records::forge,
    signers::{ALICE, BOB, CAROL},
    store::*,
};

fn cause<T>(result: Result<T, sealkv::record::Refusal>) -> Option<Cause> {
    result.err().map(|refusal| refusal.cause())
}

#[test]
fn only_the_signer_and_the_reader_open_a_value() {
    let draft = Draft::new(&alice::key("door"), "the code is 4711");
    let own = alice::sign(&draft.clone().sealed(), 1);
    let sent = alice::sign(&draft.clone().sealed_for(BOB.public_key()), 1);
    for record in [&own, &sent] {
        assert!(record.is_sealed() && !record.as_bytes().windows(4).any(|it| it == b"4711"));
        assert_eq!(cause(record.open(&CAROL)), Some(Cause::Sealed));
        assert_eq!(cause(record.open_sent_to(&CAROL, BOB.public_key())), Some(Cause::Sealed));
    }
    for opened in [own.open(&ALICE), sent.open(&BOB), sent.open_sent_to(&ALICE, BOB.public_key())] {
        assert_eq!(opened.unwrap(), b"the code is 4711");
    }
    assert_eq!([cause(own.open(&BOB)), cause(sent.open(&ALICE))], [Some(Cause::Sealed); 2]);
    assert_ne!(own.value(), alice::sign(&draft.clone().sealed(), 1).value(), "a nonce came twice");
    assert!(!format!("{draft:?}").contains("52, 55"), "a draft shows its value");
}

#[test]
fn a_value_opens_only_under_its_signature_and_unaltered() {
    let record =
        alice::sign(&Draft::new(&alice::key("a"), "secret").sealed_for(BOB.public_key()), 1);
    assert_eq!(cause(forge(&record).open(&BOB)), Some(Cause::InvalidSignature));
    // The mark alone is a sound empty value, so only the signature shows that a piece is missing.
    let cut = Record::new(Fields { value: b"sealed\0", ..record.fields() }).unwrap();
    assert_eq!(cause(cut.open(&BOB)), Some(Cause::InvalidSignature));

    let stolen = Draft::new(&key("/tmp/a"), record.value()).sign(&CAROL, 1, START).unwrap();
    assert_eq!(cause(stolen.open(&BOB)), Some(Cause::Sealed));
    for place in 7..record.value().len() {
        let mut value = record.value().to_vec();
        value[place] ^= 1;
        for altered in [&value[..], &record.value()[..place.max(8)]] {
            let signed = alice::sign(&Draft::new(&alice::key("a"), altered), 1);
            assert_eq!(cause(signed.open(&BOB)), Some(Cause::Sealed), "at {place}");
        }
    }
}

#[test]
fn the_stated_limits_fit_and_one_byte_more_is_told_the_limit() {
    let long = alice::key(&vec!["a".repeat(59); 3].join("/"));
    let proof = FeeProof::Autopay { pool_contract: "c".repeat(128) };
    let sign =
        |size| Draft::new(&long, vec![7; size]).fee_proof(&proof).sealed().sign(&ALICE, 1, START);
    for size in [0, 1, 32, 33, Record::MAX_SEALED_VALUE_BYTES] {
        assert_eq!(sign(size).unwrap().open(&ALICE).unwrap(), vec![7; size]);
    }
    assert_eq!(largest_sealed_value(Record::MAX_BYTES), Record::MAX_SEALED_VALUE_BYTES);
    assert!(sign(14_337).unwrap_err().detail().contains("14336"));

    let (store, blob) = (in_memory(&[]), Key::blob(ALICE.account_id(), "b").unwrap());
    assert_eq!(largest_sealed_value(BlobLimits::default().total_bytes), 1_040_369);
    for size in [0, 65_535, 65_536, 1_040_369] {
        let content = Vec::from_iter((0..size).map(|n| (n % 251) as u8));
        store
            .write_blob(&ALICE, &Draft::new(&blob, content.clone()).sealed_for(BOB.public_key()))
            .unwrap();
        let read = store.read_blob(&blob).unwrap().unwrap();
        assert!(read.is_sealed() && read.open(&BOB).unwrap() == content);
        assert_eq!(read.open(&CAROL).is_ok(), size == 0, "an empty value has nothing to hide");
    }
    let error =
        store.write_blob(&ALICE, &Draft::new(&blob, vec![0; 1_040_370]).sealed()).unwrap_err();
    assert!(error.to_string().contains("1040369"), "{error}");
}

#[test]
fn a_plain_value_replaces_a_sealed_one_only_if_it_says_so() {
    let store = in_memory(&[]);
    for key in [alice::key("a"), Key::blob(ALICE.account_id(), "b").unwrap()] {
        let write = |draft: Draft| match key.as_str().starts_with("/blob") {
            true => store.write_blob(&ALICE, &draft),
            false => store.write(&ALICE, &draft),
        };
        let draft = Draft::new(&key, "secret");
        write(draft.clone().sealed()).unwrap();
        assert_refused(write(draft.clone()), Cause::WouldUnseal);
        assert_refused(store.update_with(&ALICE, &key, |_| Ok(draft.clone())), Cause::WouldUnseal);
        write(draft.clone().plain()).unwrap();
        write(draft.clone()).unwrap();
        write(draft.sealed()).unwrap();
        store.delete(&ALICE, &key).unwrap();
    }
}

#[test]
fn a_public_key_is_found_in_the_accounts_records_or_in_its_mail_to_us() {
    let store = in_memory(&[alice::record("a", 1)]);
    let find = |account, mailbox| store.find_public_key(account, mailbox).unwrap();
    assert_eq!(find(ALICE.account_id(), None), Some(ALICE.public_key()));

    let mailbox = Some(CAROL.account_id());
    store
        .write(&ALICE, &Draft::message(CAROL.public_key(), ALICE.account_id(), "hi").unwrap())
        .unwrap();
    assert_eq!(find(BOB.account_id(), mailbox), None);
    let sent =
        store.write(&BOB, &Draft::message(CAROL.public_key(), BOB.account_id(), "ho").unwrap());
    assert_eq!(sent.unwrap().record.open(&CAROL).unwrap(), b"ho");
    assert_eq!(find(BOB.account_id(), mailbox), Some(BOB.public_key()));
    assert_eq!(find(CAROL.account_id(), mailbox), None, "a sender's key passed for the owner's");
}

#[test]
fn a_sealed_value_that_has_expired_but_can_still_be_read_is_guarded_too() {
    let rig = StoreRig::new(sealkv::store::BackendKind::Memory, |_| ());
    let draft = Draft::new(&alice::key("a"), "secret");
    rig.keep(&ALICE, &draft.clone().sealed().ttl(HOUR));
    rig.clock.advance(2 * HOUR);
    assert!(rig.view().unwrap().get_retained(draft.key()).unwrap().is_some());
    assert_refused(rig.write(&ALICE, &draft), Cause::WouldUnseal);
}
