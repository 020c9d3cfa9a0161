//! Imports of many groups, whose records wait on disk to be written in key order.

use std::{
    io::{self, Write},
    thread,
    time::{Duration, Instant},
};

use sealkv::{
    Draft, Key, Outcome, Record,
    record::Cause,
    store::{BackendKind, Rejected},
};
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
fn a_long_import_serves_paid_records_of_every_namespace() {
    let [rig, model] = [BackendKind::Redb, BackendKind::Memory].map(|kind| {
        let rig = StoreRig::new(kind, |options| {
            autopay(options);
            options.policy.messages.count = 20;
        });
        rig.fund(&[(&ALICE, 1000), (&BOB, 1000)]);
        rig.give("shop", &ALICE);
        rig
    });
    let mut random = fastrand::Rng::with_seed(2);
    let mut records = Vec::new();
    for number in 0..600 {
        let (id, seq) = (random.usize(..40), random.u64(1..5));
        let draft = |key: String| paid(draft(&key, vec![b'v'; VALUE_BYTES]));
        match number % 6 {
            0 => records.push(rig.sign(&ALICE, &draft(format!("/svc/shop/{id}")), seq)),
            1 => records.push(rig.sign(&BOB, &draft(format!("/svc/shop/{id}")), seq)),
            2 => records.push(rig.sign(&BOB, &draft(format!("/tmp/{id}")).ttl(HOUR), seq)),
            3 => {
                let message = paid(sealkv_testkit::store::draft(&format!("/mail/@/msg/{id}"), "m"));
                records.push(rig.sign(&BOB, &message.ttl(HOUR), 1));
            }
            4 => {
                let mut parts =
                    rig.sign_blob(&ALICE, &draft(format!("/blob/@/b{number}/manifest")), 1);
                random.shuffle(&mut parts);
                records.extend(parts);
            }
            _ => records.push(rig.sign(&ALICE, &draft(format!("/personal/@/{id}")), seq)),
        }
    }
    let is_refused =
        |record| model.import(json_lines([record]).as_bytes(), |_| ()).unwrap().rejected == 1;
    let refused = (1..).zip(&records).filter(|(_, record)| is_refused(*record));
    let refused = Vec::from_iter(refused.map(|(line, _)| line));

    let mut rejected = Vec::new();
    let counts =
        rig.import(json_lines(&records).as_bytes(), |each| rejected.push(each.line)).unwrap();
    assert!(!rejected.is_sorted(), "a full mailbox is reported last, by the backlog");
    rejected.sort_unstable();
    assert_eq!((rejected, counts.pending), (refused, 0));
    for namespace in ["/svc/", "/tmp/", "/mail/", "/blob/", "/personal/"] {
        assert!(rig.active().iter().any(|record| record.key().starts_with(namespace)));
    }
    assert_eq!(rig.checkpoint().unwrap(), model.checkpoint().unwrap());
}

#[test]
fn a_delete_makes_room_for_a_paid_record_that_sorts_far_before_it() {
    let rig = StoreRig::new(BackendKind::Redb, autopay);
    rig.fund(&[(&ALICE, KEYS as u64 + 1)]);
    let small = |name: &str| paid(draft(&format!("/personal/@/{name}"), "v"));
    let large = |number| rig.sign(&ALICE, &paid(Draft::new(&key(number), vec![0; VALUE_BYTES])), 1);
    let old = rig.keep(&ALICE, &small("z"));
    rig.load(&Vec::from_iter((0..KEYS).map(large)));

    let mut records =
        vec![rig.sign(&ALICE, &Draft::delete(&old.key().parse().unwrap()), old.seq() + 1)];
    records.extend((0..KEYS).map(large));
    records.extend(["a", "b"].map(|name| rig.sign(&ALICE, &small(name), 1)));
    let mut rejected = Vec::new();
    let on_rejected = |each: Rejected| rejected.push((each.line, each.error.cause()));
    let counts = rig.import(json_lines(&records).as_bytes(), on_rejected).unwrap();
    assert_eq!(rejected, [(records.len() as u64, Some(Cause::FeeCapacityExceeded))]);
    assert_eq!((counts.stored, counts.unchanged), (2, KEYS as u64));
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
