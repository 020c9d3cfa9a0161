//! What a check makes of damage to hidden, retired and displaced records, and to their indexes.

use sealkv::{
    Draft,
    backend::{Batch, Durability},
    store::{Checked, Repair},
};
use sealkv_testkit::{
    clock::{DAY, START},
    signers::{ALICE, BOB},
    store::*,
};

use super::recount::{assert_sound, rows};

/// Stores with two retired deletes, two displaced records and one hidden record.
fn filled_rigs() -> impl Iterator<Item = StoreRig> {
    rigs().inspect(|rig| {
        rig.give("shop", &ALICE);
        for name in ["a", "b"] {
            rig.keep(&ALICE, &Draft::delete(&key(&format!("/personal/@/{name}"))));
            rig.keep(&ALICE, &draft(&format!("/svc/shop/{name}"), "x").ttl(90 * DAY));
        }
        rig.give("shop", &BOB);
        rig.names_transferred(&["shop"]).unwrap();
        rig.clock.advance(30 * DAY);
        rig.keep(&ALICE, &draft("/personal/@/hidden", "x").ttl(DAY));
        rig.clock.set_time(START + 40 * DAY);
        rig.maintain().unwrap();
        assert_sound(rig);
    })
}

/// Writes behind the store's back, and opens it again.
fn tamper(rig: &mut StoreRig, change: impl FnOnce(&mut Batch)) {
    let mut batch = Batch::new();
    change(&mut batch);
    rig.backend.commit(batch, Durability::Synced).unwrap();
    rig.reopen();
}

fn check(rig: &StoreRig, repair: Repair) -> Checked {
    rig.check(repair, |_| (), |_| Ok(())).unwrap()
}

#[test]
fn a_damaged_retired_or_displaced_row_is_found_and_dropped_alone() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |row| row.truncate(row.len() / 2),
        |row| row.clear(),
        |row| *row.iter_mut().nth_back(40).unwrap() ^= 1,
    ];
    for column in ["retired", "displaced"] {
        for (mut rig, damage) in damages.iter().flat_map(|it| filled_rigs().zip([it; 4])) {
            let (mut others, name) = (rows(&rig, column), format!("dkvs.{column}"));
            let (key, mut row) = others.pop_first().unwrap();
            damage(&mut row);
            tamper(&mut rig, |batch| batch.put(&name, key, row));
            assert_eq!(check(&rig, Repair::Nothing).damage.get(&name), Some(&1));
            let repaired = check(&rig, Repair::DropDamaged);
            assert_eq!((repaired.dropped, repaired.unrepaired), (1, 0));
            assert_eq!((others.len(), &rows(&rig, column)), (1, &others));
            assert_sound(&rig);
        }
    }
}

#[test]
fn a_displaced_record_under_another_records_key_is_found() {
    for mut rig in filled_rigs() {
        let mut copies = rows(&rig, "displaced");
        let ((key, _), (_, row)) = (copies.pop_first().unwrap(), copies.pop_first().unwrap());
        tamper(&mut rig, |batch| batch.put("dkvs.displaced", key, row));
        assert_eq!(check(&rig, Repair::Nothing).damage.get("dkvs.displaced"), Some(&1));
    }
}

#[test]
fn their_lost_counters_and_deadlines_are_rebuilt_as_they_were() {
    for mut rig in filled_rigs() {
        for column in ["counters", "deadlines"] {
            let (before, name) = (rows(&rig, column), format!("dkvs.{column}"));
            tamper(&mut rig, |batch| before.keys().for_each(|key| batch.delete(&name, &key[..])));
            let repaired = check(&rig, Repair::Indexes);
            assert_eq!((repaired.damage[&name], repaired.unrepaired), (before.len() as u64, 0));
            assert_eq!(rows(&rig, column), before);
        }
        rig.clock.set_time(START + 30 * DAY);
        assert_eq!(rig.view().unwrap().total_usage().unwrap().active_records, 1);
    }
}
