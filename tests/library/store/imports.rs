//! Imports of many groups, whose records wait on disk to be written in key order.

use std::{
    io::{self, Write},
    thread,
    time::{Duration, Instant},
};

use sealkv::{Draft, Key, Outcome, Record, store::BackendKind};
use sealkv_testkit::{
    clock::{HOUR, MS},
    records::json_lines,
    signers::{ALICE, BOB},
    store::*,
};

/// Of which the smallest budget takes about 100 as a group.
const VALUE_BYTES: usize = 14_000;
const KEYS: usize = 250;

fn key(number: usize) -> Key {
    Key::personal(ALICE.account_id(), &format!("k{}", number * 7919 % KEYS)).unwrap()
}

fn revision(rig: &StoreRig, number: usize, seq: u64) -> Record {
    rig.sign(&ALICE, &Draft::new(&key(number), vec![b'v'; VALUE_BYTES]), seq)
}

#[test]
fn a_long_import_gives_the_verdicts_of_writing_line_by_line() {
    let (rig, model) =
        (StoreRig::new(BackendKind::Redb, |_| ()), StoreRig::new(BackendKind::Memory, |_| ()));
    let mut random = fastrand::Rng::with_seed(1);
    let next = |number| {
        let (key_number, seq) = (random.usize(..KEYS), random.u64(1..5));
        match number % 50 {
            7 => rig.sign(&BOB, &Draft::new(&key(key_number), "not his key"), seq),
            8..12 => rig.sign(&ALICE, &Draft::delete(&key(key_number)), seq),
            12 => rig.sign(
                &ALICE,
                &Draft::new(&Key::new(format!("/tmp/t{number}")).unwrap(), "t").ttl(HOUR),
                seq,
            ),
            _ => revision(&rig, key_number, seq),
        }
    };
    let records: Vec<_> = (0..600).map(next).collect();
    let verdicts: Vec<_> = records.iter().map(|record| model.put(record.clone())).collect();

    let mut rejected = Vec::new();
    let counts =
        rig.import(json_lines(&records).as_bytes(), |each| rejected.push(each.line)).unwrap();
    let refused = (1..).zip(&verdicts).filter(|(_, verdict)| verdict.is_err());
    assert_eq!(rejected, Vec::from_iter(refused.map(|(line, _)| line)));
    let count = |outcome| verdicts.iter().flatten().filter(|each| **each == outcome).count() as u64;
    assert_eq!(
        (counts.stored, counts.unchanged),
        (count(Outcome::Stored), count(Outcome::Unchanged))
    );
    assert_eq!(rig.checkpoint().unwrap(), model.checkpoint().unwrap());
    for record in model.view().unwrap().records(None).map(Result::unwrap) {
        assert_eq!(rig.get_by_hash(record.hash()).unwrap(), Some(record));
    }
}

#[test]
fn a_pause_in_a_long_import_stores_what_has_come() {
    let rig = StoreRig::new(BackendKind::Redb, |_| ());
    let records: Vec<_> = (0..KEYS).map(|number| revision(&rig, number, 1)).collect();
    thread::scope(|scope| {
        let (input, mut output) = io::pipe().unwrap();
        scope.spawn(|| rig.store.import(input, |rejected| panic!("{rejected:?}")).unwrap());
        output.write_all(json_lines(&records).as_bytes()).unwrap();
        let started = Instant::now();
        while rig.checkpoint().unwrap().active_record_count < KEYS as u64 {
            assert!(started.elapsed() < Duration::from_secs(90), "records are still waiting");
            thread::sleep(10 * MS);
        }
    });
}
