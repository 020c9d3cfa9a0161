//! A second implementation of the Merkle root.

use sealkv::{Record, record::Hash};

/// The root as the docs define it, with nothing from the library but SHA-256.
pub fn plain_root(records: &[Record]) -> Hash {
    let bit = |record: &Record, position: usize| {
        record.fields().key.get(position / 8).is_some_and(|byte| byte << (position % 8) >= 0x80)
    };
    match records {
        [] => Hash::of([2]),
        [only] => Hash::of([&[0], only.hash().as_ref(), only.fields().key].concat()),
        [first, .., last] => {
            let position =
                (0..).find(|&position| bit(first, position) != bit(last, position)).unwrap();
            let (low, high) =
                records.split_at(records.partition_point(|record| !bit(record, position)));
            let [low, high] = [low, high].map(plain_root);
            Hash::of(
                [&[1][..], &(position as u16).to_le_bytes(), low.as_ref(), high.as_ref()].concat(),
            )
        }
    }
}
