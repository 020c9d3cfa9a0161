//! The work that the buffer is given.

use fastrand::Rng;
use sealkv::backend::{Batch, Durability};
use sealkv_buffered::Sizes;

use super::TINY;

/// With these, a commit of [`large_row`] goes to the journal, and makes its file longer.
pub const ROOMY: Sizes = Sizes { table_bytes: 2 << 20, ..TINY };
const COLUMNS: [&str; 2] = ["left", "right"];
const KEYS: u16 = 400;
const STEPS: u16 = 120;

#[derive(Clone)]
pub struct Step {
    /// Those that the buffer has during this step.
    pub sizes: Sizes,
    pub work: Work,
}

#[derive(Clone)]
pub enum Work {
    Commit(Batch, Durability),
    Flush,
    Compact,
    /// A close, and an open with the step's sizes.
    Reopen,
}

/// Mostly a few scattered puts and deletes, with some of everything else that a buffer does.
pub fn script(seed: u64) -> Vec<Step> {
    let (mut rng, mut sizes) = (Rng::with_seed(seed), TINY);
    let step = |number: u16| {
        let durability = if rng.u8(..4) == 0 { Durability::Deferred } else { Durability::Synced };
        let mut commit = |keys: Vec<u16>| Work::Commit(rows(&keys, &mut rng), durability);
        let mut keys = Rng::with_seed(seed << 16 | u64::from(number));
        let work = match number {
            // Rows are scattered only once their columns hold others between them.
            0 => commit(Vec::from_iter(0..2 * KEYS)),
            // These are larger than a table. One becomes a run, and the other is appended.
            30 => commit(Vec::from_iter((0..70).map(|_| keys.u16(..2 * KEYS)))),
            31 => commit(Vec::from_iter(2 * KEYS..2 * KEYS + 80)),
            // The journal grows under higher limits, and is shortened under the lower ones.
            70 | 73 => {
                sizes = if number == 70 { ROOMY } else { TINY };
                Work::Reopen
            }
            71 => Work::Commit(large_row(), durability),
            110 => Work::Compact,
            _ if number % 25 == 24 => Work::Reopen,
            _ if number % 25 == 12 => Work::Flush,
            _ => commit(Vec::from_iter((0..keys.u8(1..10)).map(|_| keys.u16(..2 * KEYS)))),
        };
        Step { sizes, work }
    };
    (0..STEPS).map(step).collect()
}

pub fn large_row() -> Batch {
    one_row("large", 70_000)
}

pub fn one_row(key: &str, value_bytes: usize) -> Batch {
    let mut batch = Batch::new();
    batch.put(COLUMNS[0], key, vec![7; value_bytes]);
    batch
}

/// Even numbers go to one column and odd ones to the other. One write in six is a delete.
fn rows(numbers: &[u16], rng: &mut Rng) -> Batch {
    let mut batch = Batch::new();
    for number in numbers {
        let value = (rng.u8(..6) > 0).then(|| vec![rng.u8(..); rng.usize(20..120)]);
        batch.write(COLUMNS[usize::from(number % 2)], number.to_be_bytes().into(), value);
    }
    batch
}
