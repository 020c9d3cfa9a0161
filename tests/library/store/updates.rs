//! Typed values, and read-modify-write.

use std::thread;

use sealkv::{Draft, record::Cause};
use sealkv_testkit::{
    alice,
    clock::HOUR,
    signers::{ALICE, BOB},
    store::*,
};

#[test]
fn no_increment_is_lost_although_threads_sign_the_very_same_record() {
    // The rig's clock stands still, so all who read one value sign the same next one.
    for rig in rigs() {
        let (store, key): (&sealkv::Store, _) = (&rig, alice::key("count"));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..25 {
                        store.update(&ALICE, &key, |count: &mut u32| *count += 1).unwrap();
                    }
                });
            }
        });
        assert_eq!(store.get_as::<u32>(&key).unwrap(), Some(100));
    }
}

#[test]
fn an_update_starts_again_if_its_own_record_was_stored_by_another() {
    let (store, key) = (in_memory(&[]), alice::key("count"));
    let mut is_first = true;
    let count = store.update(&ALICE, &key, |count: &mut u32| {
        if std::mem::take(&mut is_first) {
            store.update(&ALICE, &key, |count: &mut u32| *count += 1).unwrap();
        }
        *count += 1;
    });
    assert_eq!(count.unwrap(), 2);
}

#[test]
fn an_update_keeps_the_seal_and_the_terms() {
    let (store, key) = (in_memory(&[]), alice::key("list"));
    store.write(&ALICE, &Draft::json(&key, &["milk"]).unwrap().sealed().ttl(HOUR)).unwrap();
    store.update(&ALICE, &key, |list: &mut Vec<String>| list.push("eggs".into())).unwrap();
    let record = store.get(&key).unwrap().unwrap();
    assert_eq!((record.is_sealed(), record.ttl()), (true, Some(HOUR)));
    assert_eq!(record.open_as::<Vec<String>>(&ALICE).unwrap(), ["milk", "eggs"]);
    assert_refused(store.get_as::<Vec<String>>(&key), Cause::Sealed);
}

#[test]
fn a_value_that_cannot_be_read_is_never_replaced_by_the_default() {
    let (store, key) = (in_memory(&[]), alice::key("count"));
    let text = Draft::json(&key, "secret").unwrap();
    for (draft, cause) in [
        (text.clone().sealed(), Cause::InvalidValue),
        (text.sealed_for(BOB.public_key()), Cause::Sealed),
    ] {
        let record = store.write(&ALICE, &draft).unwrap().record;
        let error = store.update(&ALICE, &key, |count: &mut u32| *count += 1).unwrap_err();
        assert_eq!(error.cause(), Some(cause));
        assert!(!error.to_string().contains("secret"), "{error}");
        assert_eq!(store.get(&key).unwrap(), Some(record));
    }
    let elsewhere = store.update_with(&ALICE, &key, |_| Ok(Draft::new(&alice::key("other"), "")));
    assert_refused(elsewhere, Cause::InvalidKey);
}
