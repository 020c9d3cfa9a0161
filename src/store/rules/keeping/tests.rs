//! Every case of the rules in `mod.rs`, as tables.

use super::{
    Errand::*,
    MirrorFate::{Offered, Stays},
    Standing::*,
    *,
};
use crate::{
    Draft, Key, Signer,
    record::{BlobLimits, Timestamp},
    store::schema::displaced::DisplacedReason,
};

const NOW: Timestamp = Timestamp(1_800_000_000_000);
const JUST_BEFORE: Timestamp = Timestamp(NOW.0 - 1);
const AN_HOUR_AGO: Timestamp = Timestamp(NOW.0 - 3_600_000);
const LONG_AGO: Timestamp = Timestamp(1000);

fn signer() -> Signer {
    Signer::from_secret(&[1; 32]).unwrap()
}

fn key() -> Key {
    Key::personal(signer().account_id(), "a").unwrap()
}

fn record(value: &str, seq: u64) -> Record {
    Draft::new(&key(), value).sign(&signer(), seq, NOW).unwrap()
}

fn delete(seq: u64, issued: Timestamp) -> Record {
    Draft::delete(&key()).sign(&signer(), seq, issued).unwrap()
}

#[test]
#[rustfmt::skip]
fn a_local_record_in_a_mirror() {
    let [lower, local, higher] = &[1, 2, 3].map(|seq| record("v", seq));
    let blob = Draft::new(&Key::blob(signer().account_id(), "b").unwrap(), "v");
    let chunk = &blob.sign_blob(&signer(), 1, NOW, &BlobLimits::default()).unwrap()[1];
    let taken = |record: &Record| Staged { record: record.clone(), is_admitted: true, capacity: None };
    let refused = |record: &Record| Staged { is_admitted: false, ..taken(record) };
    let base = Mirrored { local, is_own: false, is_unconfirmed: false, copy: None, delete: None };
    let own = Mirrored { is_own: true, ..base };

    // The fates on a fresh node, a stale one and an authority.
    let stays = [Stays; 3];
    let missing = [Offered(GiveBack), MirrorFate::Displaced, Offered(Share)];
    let own_is_missing = [Offered(Confirm), MirrorFate::Displaced, Offered(Confirm)];
    let check = |name: &str, mirrored: Mirrored<'_>, expected: [MirrorFate; 3]| {
        assert_eq!([Fresh, Stale, Authority].map(|it| in_mirror(mirrored, it)), expected, "{name}");
    };
    check("that the source lacks",       base,                                                            missing);
    check("the same, an own write",      own,                                                             own_is_missing);
    check("the same, unconfirmed",       Mirrored { is_unconfirmed: true, ..own },                        stays);
    check("a chunk",                     Mirrored { local: chunk, ..base },                               stays);
    check("with a lower revision",       Mirrored { copy: Some(&taken(lower)), ..base },                  missing);
    check("with a lower one we refuse",  Mirrored { copy: Some(&refused(lower)), ..base },                missing);
    check("with a successor",            Mirrored { copy: Some(&taken(higher)), ..base },                 stays);
    check("with one that we refuse",     Mirrored { copy: Some(&refused(higher)), ..base },               stays);
    check("that we would refuse today",  Mirrored { copy: Some(&refused(local)), ..base },                stays);
    check("with a delete of its seq",    Mirrored { delete: Some(&taken(&delete(2, NOW))), ..base },      stays);
    check("with a delete we refuse",     Mirrored { delete: Some(&refused(&delete(2, NOW))), ..base },    stays);
    check("with a lower delete",         Mirrored { delete: Some(&taken(&delete(1, NOW))), ..base },      missing);
    check("with a delete from long ago", Mirrored { delete: Some(&taken(&delete(9, LONG_AGO))), ..base }, missing);
}

#[test]
#[rustfmt::skip]
fn an_own_write_that_loses() {
    let earlier = |issued| Draft::new(&key(), "b").sign(&signer(), 3, issued).unwrap();
    // Whether it is a conflict if the write is unsent, if it is unconfirmed, and if it has arrived.
    let cases = [
        ("to another value of its seq",   record("a", 2), record("b", 2),       [true, true, true]),
        ("to a delete of its seq",        record("a", 2), delete(2, NOW),       [true, true, true]),
        ("to a higher seq",               record("a", 2), record("b", 3),       [true, false, false]),
        ("to one from just before it",    record("a", 2), earlier(JUST_BEFORE), [true, true, false]),
        ("to one from an hour before",    record("a", 2), earlier(AN_HOUR_AGO), [true, true, true]),
        ("to the same value",             record("a", 2), record("a", 3),       [false, false, false]),
        ("to a delete of a higher seq",   record("a", 2), delete(3, NOW),       [false, false, false]),
        ("to one from just before it",    record("a", 2), delete(3, JUST_BEFORE), [true, true, false]),
        ("to one from an hour before",    record("a", 2), delete(3, AN_HOUR_AGO), [true, true, true]),
        ("a delete, to a higher seq",     delete(2, NOW), record("", 3),        [true, false, false]),
        ("a delete, to another delete",   delete(2, LONG_AGO), delete(2, NOW),  [false, false, false]),
    ];
    let deliveries = [Delivery::Unsent, Delivery::Unconfirmed, Delivery::Arrived];
    for (name, own, winner, expected) in cases {
        assert_eq!(deliveries.map(|it| is_conflict(&own, &winner, it)), expected, "{name}: {winner:?}");
    }
}

#[test]
#[rustfmt::skip]
fn a_delete_and_a_displaced_record() {
    let displaced = |is_own| Displaced {
        reason: DisplacedReason::Missing, displaced_at: NOW, is_own, record: record("a", 2), chunks: Vec::new(),
    };
    // Whether it drops another node's record, and an own write.
    let cases = [
        ("of a lower seq",  delete(1, NOW),      [false, false]),
        ("of the same seq", delete(2, NOW),      [true, false]),
        ("of a higher seq", delete(3, NOW),      [true, true]),
        ("from before it",  delete(3, JUST_BEFORE), [true, false]),
        ("an expired revision", record("b", 3), [true, false]),
        ("from long ago",   delete(3, LONG_AGO), [false, false]),
    ];
    for (name, command, expected) in cases {
        assert_eq!([false, true].map(|is_own| drops_displaced(&command, &displaced(is_own))), expected, "{name}");
    }
}
