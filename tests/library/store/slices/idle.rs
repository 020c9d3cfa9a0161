//! What a write, a read and upkeep cost when nothing is due.

use sealkv::{Draft, backend::KeyRange};
use sealkv_testkit::{
    alice,
    clock::{DAY, MINUTE, SECOND},
    signers::ALICE,
    store::prefix,
};

use super::{Counted, SHORT_LIVED};

#[test]
fn no_scan_is_opened_while_nothing_is_due() {
    let store = Counted::new(&SHORT_LIVED[..300], |_| ());
    store.clock.advance(5 * MINUTE);
    store.prune().unwrap();
    let mut watch = store.watch(None, None).unwrap();
    store.scans();
    store.commits();

    for round in 0..20 {
        let key = alice::key(&format!("new/{}", round % 7));
        for draft in [Draft::new(&key, "x").ttl(DAY), Draft::new(&key, "y"), Draft::delete(&key)] {
            store.clock.advance(SECOND);
            let written = store.write(&ALICE, &draft).unwrap();
            assert_eq!(store.get(&key).unwrap().is_none(), written.record.is_delete());
            assert!(watch.try_next().unwrap().is_some() && watch.try_next().unwrap().is_none());
            store.view().unwrap().usage(&prefix("/personal/@")).unwrap();
            store.maintain().unwrap();
        }
    }
    assert_eq!(store.scans(), [""; 0]);
    assert_eq!(store.commits().len(), 60);
}

#[test]
fn a_lone_write_adds_little_to_its_record() {
    let store = Counted::new(&[], |_| ());
    for index in 0..10 {
        store.clock.advance(SECOND);
        let draft = Draft::new(&alice::key(&format!("new/{index}")), vec![7; 280]);
        let record = store.write(&ALICE, &draft).unwrap().record;
        assert!(record.as_bytes().len() >= 500, "{}", record.as_bytes().len());
        let [batch] = store.commits().try_into().unwrap();
        let mut bytes = 0;
        for (column, writes) in batch.into_columns() {
            let size = |(key, value): (Vec<u8>, Option<Vec<u8>>)| {
                key.len() + value.map_or(0, |it| it.len())
            };
            bytes += column.len() + writes.map(size).sum::<usize>();
        }
        assert!(bytes <= 1200, "{bytes}");
    }
}

#[test]
fn a_full_log_is_trimmed_a_little_at_a_time_and_seldom() {
    let store = Counted::new(&[], |options| options.policy.change_log_bytes = 64 << 10);
    for record in &SHORT_LIVED[..2000] {
        store.put(record.clone()).unwrap();
    }
    let trimmed = Vec::from_iter(store.commits().iter().map(|batch| {
        batch.range("dkvs.changes", &KeyRange::all()).filter(|(_, row)| row.is_none()).count()
    }));
    assert!((1..=257).contains(trimmed.iter().max().unwrap()));
    assert!(store.scans().len() < 2000 / 20);
}
