//! Random operations, compared with a model.

use fastrand::Rng;

use super::{model::Model, subject::Subject};
use crate::{Batch, Durability, KeyRange, Result, Snapshot};

/// Names that are prefixes of each other catch a backend that joins name and key carelessly.
const COLUMNS: [&str; 5] = ["a", "a.", "a.a", "aa", "z_9"];
const KEY_BYTES: [u8; 6] = [0, 1, b'.', b'a', 0xfe, 0xff];
const STEPS: usize = 400;
const MAX_SNAPSHOTS: usize = 5;

/// Gets, scans and `columns` agree with an ordered map, on snapshots of different ages.
pub fn random_operations_match_an_ordered_map(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    let random = &mut Rng::with_seed(1);
    let mut model = Model::default();
    let mut snapshots: Vec<(Box<dyn Snapshot>, Model)> = Vec::new();
    for step in 0..STEPS {
        // Phases of growth and of shrinking make trees both split and merge their pages.
        let delete_percent = if step / 100 % 2 == 0 { 20 } else { 80 };
        let durability =
            if random.u8(..40) == 0 { Durability::Synced } else { Durability::Deferred };
        model.commit(&*backend, batch(random, delete_percent), durability)?;

        check_some_reads(random, &*backend.snapshot()?, &model)?;
        for (snapshot, old_model) in &snapshots {
            check_some_reads(random, &**snapshot, old_model)?;
        }
        match random.u8(..12) {
            0 | 1 if snapshots.len() < MAX_SNAPSHOTS => {
                snapshots.push((backend.snapshot()?, model.clone()))
            }
            2 if !snapshots.is_empty() => {
                let (snapshot, old_model) = snapshots.swap_remove(random.usize(..snapshots.len()));
                old_model.check_all(&*snapshot)?;
            }
            _ => {}
        }
    }
    snapshots.push((backend.snapshot()?, model));
    for (snapshot, old_model) in &snapshots {
        old_model.check_all(&**snapshot)?;
    }
    Ok(())
}

fn check_some_reads(random: &mut Rng, snapshot: &dyn Snapshot, model: &Model) -> Result<()> {
    for _ in 0..4 {
        model.check_get(snapshot, column(random), &key(random))?;
    }
    model.check_scan(snapshot, column(random), &range(random))
}

fn batch(random: &mut Rng, delete_percent: u8) -> Batch {
    let mut batch = Batch::new();
    for _ in 0..random.usize(..30) {
        if random.u8(..100) < delete_percent {
            batch.delete(column(random), key(random));
        } else {
            let longest = if random.u8(..50) == 0 { 10_000 } else { 40 };
            let mut value = vec![0; random.usize(..longest)];
            random.fill(&mut value);
            batch.put(column(random), key(random), value);
        }
    }
    batch
}

fn column(random: &mut Rng) -> &'static str {
    COLUMNS[random.usize(..COLUMNS.len())]
}

/// Short keys from few bytes, so that they often collide and extend each other.
fn key(random: &mut Rng) -> Vec<u8> {
    let length = random.usize(..=3).max(random.usize(..=3));
    (0..length).map(|_| KEY_BYTES[random.usize(..KEY_BYTES.len())]).collect()
}

fn range(random: &mut Rng) -> KeyRange {
    let first = key(random);
    let second = key(random);
    match random.u8(..6) {
        0 => KeyRange::prefix(&first[..first.len().min(1)]),
        1 => KeyRange::prefix(&first),
        2 => KeyRange::all().from(&first),
        3 => KeyRange::all().before(&first),
        4 => KeyRange::all().from(&first).before(&second),
        _ => KeyRange::all().after(&first).through(&second),
    }
}
