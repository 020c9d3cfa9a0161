//! The bounds that `KeyRange` works out.

use std::ops::{
    Bound::{Excluded, Included, Unbounded},
    RangeBounds,
};

use sealkv_backend::KeyRange;

/// Every key of up to two bytes from a set of edge values.
fn keys() -> Vec<Vec<u8>> {
    let bytes = [0, 1, 0xfe, 0xff];
    let pairs = bytes.iter().flat_map(|&first| bytes.map(|second| vec![first, second]));
    pairs.chain(bytes.map(|byte| vec![byte])).chain([vec![]]).collect()
}

fn contains(range: &KeyRange, key: &[u8]) -> bool {
    RangeBounds::<[u8]>::contains(&range.bounds(), key)
}

#[test]
fn a_prefix_ends_above_its_last_byte_below_0xff() {
    let range = KeyRange::prefix(&[1, 2, 0xff]);
    assert_eq!(range.bounds(), (Included(&[1, 2, 0xff][..]), Excluded(&[1, 3][..])));
    assert_eq!(KeyRange::prefix(&[0xff, 0xff]).bounds().1, Unbounded);
    assert_eq!(KeyRange::prefix(&[]), KeyRange::all());
}

#[test]
fn narrowing_keeps_exactly_the_keys_that_meet_every_condition() {
    let keys = keys();
    for prefix in &keys {
        for bound in &keys {
            let range = || KeyRange::prefix(prefix);
            for key in &keys {
                let inside = key.starts_with(prefix);
                assert_eq!(contains(&range(), key), inside);
                assert_eq!(contains(&range().from(bound), key), inside && key >= bound);
                assert_eq!(contains(&range().after(bound), key), inside && key > bound);
                assert_eq!(contains(&range().before(bound), key), inside && key < bound);
                assert_eq!(contains(&range().through(bound), key), inside && key <= bound);
            }
        }
    }
}

#[test]
fn crossed_bounds_give_an_empty_range_whose_start_is_its_end() {
    let empty_at = |key: &'static [u8]| (Included(key), Excluded(key));
    assert_eq!(KeyRange::all().from(b"m").before(b"a").bounds(), empty_at(b"m"));
    assert_eq!(KeyRange::all().before(b"a").from(b"m").bounds(), empty_at(b"a"));
}
