//! Every case of the rules in `mod.rs`, as tables.

use std::time::Duration;

use super::{Fate::*, *};
use crate::{
    Draft, Key, Signer,
    record::{Height, Timestamp},
    store::{rules::source::Source::*, schema::slot::StoredDelete},
};

const NOW: Timestamp = Timestamp(1_800_000_000_000);
const EARLIER: Timestamp = Timestamp(NOW.0 - 1000);
const LONG_AGO: Timestamp = Timestamp(1000);
const WINDOW: Duration = Duration::from_secs(7 * 86_400);
const PEER: Source = Peer { connection: 1, confirms: false };
const SOURCES: [Source; 5] = [Local, Import, PEER, Snapshot, Mirror];

/// What a row of a table says besides the record and the slot.
#[derive(Clone, Copy)]
enum Given<'a> {
    HolderLostKey,
    Unconfirmed,
    ManifestSlot(&'a Slot),
    PendingManifest(&'a Record),
}
use Given::*;

/// A name, the sources for which the row holds, the record, its key's slot, the rest, the answer.
type Case<'a> = (&'a str, &'a [Source], &'a Record, Slot, &'a [Given<'a>], Result<Fate, Cause>);

const ANY: &[Source] = &SOURCES;
const NOT_MIRROR: &[Source] = &[Local, Import, PEER, Snapshot];
const ONE_BY_ONE: &[Source] = &[Local, Import, PEER];
const NOT_LOCAL: &[Source] = &[Import, PEER, Snapshot, Mirror];

fn assert_cases(cases: &[Case<'_>]) {
    for (name, sources, record, slot, given, expected) in cases {
        for &source in *sources {
            let mut contest = Contest {
                record,
                shape: record.shape().unwrap(),
                source,
                slot,
                holder_lost_permission: false,
                is_unconfirmed: false,
                manifest_slot: &Slot::Empty,
                pending_manifest: None,
                now: Moment { time: NOW, height: Height(10) },
                delete_window: WINDOW,
            };
            for &fact in *given {
                match fact {
                    HolderLostKey => contest.holder_lost_permission = true,
                    Unconfirmed => contest.is_unconfirmed = true,
                    ManifestSlot(slot) => contest.manifest_slot = slot,
                    PendingManifest(manifest) => contest.pending_manifest = Some(manifest),
                }
            }
            let found = decide(&contest).map_err(|refusal| refusal.cause());
            assert_eq!(found, *expected, "{name}, from {source:?}");
        }
    }
}

fn signer(number: u8) -> Signer {
    Signer::from_secret(&[number; 32]).unwrap()
}

fn personal() -> Key {
    Key::personal(signer(1).account_id(), "a").unwrap()
}

fn sign(draft: Draft, by: u8, seq: u64, issued: Timestamp) -> Record {
    draft.sign(&signer(by), seq, issued).unwrap()
}

fn active(record: &Record) -> Slot {
    Slot::Active(record.clone())
}

fn lapsed(record: &Record) -> Slot {
    Slot::Lapsed(record.clone())
}

fn deleted(command: &Record, found_nothing: bool) -> Slot {
    let command = command.clone();
    Slot::Deleted(StoredDelete { command, until: NOW + WINDOW, is_relayed: true, found_nothing })
}

/// Two records that differ only in their value, the lower rank first.
fn tie(sign: impl Fn(&str) -> Record) -> [Record; 2] {
    let mut records = ["x", "y"].map(sign);
    records.sort_by_key(Record::rank);
    records
}

/// A manifest and its one chunk.
fn blob(content: &str, seq: u64) -> [Record; 2] {
    let key = Key::blob(signer(1).account_id(), "b").unwrap();
    let parts = Draft::new(&key, content).sign_blob(&signer(1), seq, NOW, &BlobLimits::default());
    parts.unwrap().try_into().unwrap()
}

#[test]
#[rustfmt::skip]
fn a_record() {
    let draft = |value: &str| Draft::new(&personal(), value);
    let [one, two, three] = &[1, 2, 3].map(|seq| sign(draft("v"), 1, seq, NOW));
    let [low, high] = &tie(|value| sign(draft(value), 1, 2, NOW));
    let renewed = &sign(draft("v").expiry_height(Height(99)), 1, 2, NOW);
    let expired = &sign(draft("v").expiry_height(Height(10)), 1, 3, NOW);
    let delete = &sign(Draft::delete(&personal()), 1, 2, NOW);
    assert_cases(&[
        ("on an empty key",           ANY,        one,     Slot::Empty,            &[], Ok(Replace)),
        ("with a higher seq",         ANY,        three,   active(two),            &[], Ok(Replace)),
        ("with a later expiry",       ANY,        renewed, active(high),           &[], Ok(Replace)),
        ("with a higher hash",        ANY,        high,    active(low),            &[], Ok(Replace)),
        ("that is there already",     ANY,        two,     active(two),            &[], Ok(Unchanged)),
        ("with a lower hash",         NOT_MIRROR, low,     active(high),           &[], Ok(Unchanged)),
        ("with a lower seq",          NOT_MIRROR, one,     active(two),            &[], Ok(Unchanged)),
        ("with a lower seq",          &[Mirror],  one,     active(two),            &[], Ok(Replace)),
        ("under our own write",       ANY,        one,     active(two),            &[Unconfirmed], Ok(Unchanged)),
        ("over our own write",        ANY,        three,   active(two),            &[Unconfirmed], Ok(Replace)),
        ("under a former owner's",    ANY,        one,     active(two),            &[HolderLostKey], Ok(Replace)),
        ("under a lapsed record",     ANY,        one,     lapsed(three),          &[], Ok(Replace)),
        ("under an expired record",   ANY,        one,     active(expired),        &[], Ok(Replace)),
        ("that has expired",          ANY,        expired, Slot::Empty,            &[], Err(Cause::Expired)),
        ("above a delete",            ANY,        three,   deleted(delete, false), &[], Ok(Replace)),
        ("at a delete's seq",         NOT_MIRROR, two,     deleted(delete, false), &[], Ok(Unchanged)),
        ("at a delete's seq",         &[Mirror],  two,     deleted(delete, false), &[], Ok(Replace)),
        ("at our own delete's seq",   ANY,        two,     deleted(delete, false), &[Unconfirmed], Ok(Unchanged)),
        ("at a former owner's floor", ANY,        two,     deleted(delete, false), &[HolderLostKey], Ok(Replace)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_record_under_a_name_or_in_a_mailbox() {
    let name = &Key::new("/name/alice").unwrap();
    let floor = &deleted(&sign(Draft::delete(name), 1, 5, NOW), false);
    let same_key = &sign(Draft::new(name, "v"), 1, 1, NOW);
    let other_key = &sign(Draft::new(name, "v"), 2, 1, NOW);
    let replay = &sign(Draft::new(name, "v"), 2, 1, EARLIER);

    let id = &Key::message(signer(3).account_id(), signer(1).account_id(), "m").unwrap();
    let message = |by, seq| sign(Draft::new(id, "v").ttl(WINDOW), by, seq, NOW);
    let (first, revised, rival) = (&message(1, 1), &message(1, 2), &message(2, 2));
    let taken = Err(Cause::PermissionDenied);
    assert_cases(&[
        ("by the key that deleted",      NOT_MIRROR, same_key,  floor.clone(), &[], Ok(Unchanged)),
        ("by another of the name's",     ANY,        other_key, floor.clone(), &[], Ok(Replace)),
        ("by that one, from before",     NOT_MIRROR, replay,    floor.clone(), &[], Ok(Unchanged)),
        ("a message by its sender",      ANY,        revised,   active(first), &[], Ok(Replace)),
        ("a message by another",         NOT_MIRROR, rival,     active(first), &[], taken),
        ("the same, over a lapsed one",  NOT_MIRROR, rival,     lapsed(first), &[], taken),
        ("a message by another",         &[Mirror],  rival,     active(first), &[], Ok(Replace)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_delete_command() {
    let record = &sign(Draft::new(&personal(), "v"), 1, 2, NOW);
    let [one, two, three] = &[1, 2, 3].map(|seq| sign(Draft::delete(&personal()), 1, seq, NOW));
    let old = &sign(Draft::delete(&personal()), 1, 3, LONG_AGO);
    let removes = Ok(Delete { found_nothing: false, is_relayed: true });
    let finds_nothing = |is_relayed| Ok(Delete { found_nothing: true, is_relayed });
    assert_cases(&[
        ("above a record",             ANY, three, active(record),      &[], removes),
        ("at a record's seq",          ANY, two,   active(record),      &[], removes),
        ("under a record",             ANY, one,   active(record),      &[], Ok(Unchanged)),
        ("under a former owner's",     ANY, one,   active(record),      &[HolderLostKey], removes),
        ("at a lapsed record's seq",   ANY, two,   lapsed(record),      &[], removes),
        ("under a lapsed record",      ANY, one,   lapsed(record),      &[], Ok(Unchanged)),
        ("on an empty key",            ANY, one,   Slot::Empty,         &[], finds_nothing(true)),
        ("an old one on an empty key", ANY, old,   Slot::Empty,         &[], finds_nothing(false)),
        ("an old one above a record",  ANY, old,   active(record),      &[], removes),
        ("above a delete",             ANY, three, deleted(two, false), &[], removes),
        ("above one of an empty key",  ANY, three, deleted(two, true),  &[], finds_nothing(true)),
        ("that is there already",      ANY, two,   deleted(two, false), &[], Ok(Unchanged)),
        ("under a delete",             ANY, one,   deleted(two, false), &[], Ok(Unchanged)),
        ("under a former owner's one", ANY, one,   deleted(two, false), &[HolderLostKey], removes),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_manifest() {
    let [[one, _], [two, _], [three, _]] = &[1, 2, 3].map(|seq| blob("v", seq));
    let [low, high] = &tie(|content| blob(content, 2)[0].clone());
    let floor = &deleted(&sign(Draft::delete(&Key::new(two.key()).unwrap()), 1, 2, NOW), false);
    let staged = &[Snapshot, Mirror];
    assert_cases(&[
        ("on an empty key",       ANY,        one,   Slot::Empty,   &[], Ok(JoinGeneration)),
        ("under a lapsed one",    ANY,        one,   lapsed(two),   &[], Ok(JoinGeneration)),
        ("with a higher rank",    ANY,        three, active(two),   &[], Ok(JoinGeneration)),
        ("that is there already", ONE_BY_ONE, two,   active(two),   &[], Ok(Unchanged)),
        ("that is there already", staged,     two,   active(two),   &[], Ok(JoinGeneration)),
        ("with a lower rank",     NOT_MIRROR, one,   active(two),   &[], Ok(Unchanged)),
        ("with a lower rank",     &[Mirror],  one,   active(two),   &[], Ok(JoinGeneration)),
        ("under our own write",   ANY,        one,   active(two),   &[Unconfirmed], Ok(Unchanged)),
        ("over a pending rival",  ANY,        high,  Slot::Empty,   &[PendingManifest(low)], Ok(JoinGeneration)),
        ("under a pending rival", ONE_BY_ONE, low,   Slot::Empty,   &[PendingManifest(high)], Ok(Unchanged)),
        ("under a pending rival", staged,     low,   Slot::Empty,   &[PendingManifest(high)], Ok(JoinGeneration)),
        ("above a delete",        ANY,        three, floor.clone(), &[], Ok(JoinGeneration)),
        ("at a delete's seq",     NOT_MIRROR, two,   floor.clone(), &[], Ok(Unchanged)),
        ("at a delete's seq",     &[Mirror],  two,   floor.clone(), &[], Ok(JoinGeneration)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_chunk() {
    let [[older, _], [own, chunk], [newer, _]] = &[("a", 1), ("b", 2), ("c", 3)].map(|(content, seq)| blob(content, seq));
    let [rival, _] = &blob("other", 2);
    let floor = &deleted(&sign(Draft::delete(&Key::new(own.key()).unwrap()), 1, 2, NOW), false);
    let [older_is_active, own_is_active, newer_is_active] = &[older, own, newer].map(active);
    let none = || Slot::Empty;
    assert_cases(&[
        ("of a pending manifest",    ANY,       chunk, none(),        &[PendingManifest(own)], Ok(JoinGeneration)),
        ("the same, over a blob",    ANY,       chunk, none(),        &[PendingManifest(own), ManifestSlot(older_is_active)], Ok(JoinGeneration)),
        ("the same, overtaken",      ANY,       chunk, none(),        &[PendingManifest(own), ManifestSlot(newer_is_active)], Ok(Unchanged)),
        ("before any manifest",      &[Local],  chunk, none(),        &[], Err(Cause::InvalidManifest)),
        ("before any manifest",      NOT_LOCAL, chunk, none(),        &[], Ok(JoinGeneration)),
        ("of another manifest",      &[Local],  chunk, none(),        &[PendingManifest(rival)], Err(Cause::InvalidChunk)),
        ("of another manifest",      NOT_LOCAL, chunk, none(),        &[PendingManifest(rival)], Ok(JoinGeneration)),
        ("newer than the blob",      &[Local],  chunk, none(),        &[ManifestSlot(older_is_active)], Err(Cause::InvalidChunk)),
        ("newer than the blob",      NOT_LOCAL, chunk, none(),        &[ManifestSlot(older_is_active)], Ok(JoinGeneration)),
        ("older than the blob",      NOT_LOCAL, chunk, none(),        &[ManifestSlot(newer_is_active)], Ok(Unchanged)),
        ("of the active blob",       ANY,       chunk, none(),        &[ManifestSlot(own_is_active)], Ok(Replace)),
        ("that is there already",    ANY,       chunk, active(chunk), &[ManifestSlot(own_is_active)], Ok(Unchanged)),
        ("at its blob's delete seq", ANY,       chunk, none(),        &[ManifestSlot(floor)], Ok(Unchanged)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_local_record_in_a_mirror() {
    let [local, other] = &[2, 3].map(|seq| sign(Draft::new(&personal(), "v"), 1, seq, NOW));
    let [low_delete, delete] = &[1, 2].map(|seq| sign(Draft::delete(&personal()), 1, seq, NOW));
    let [_, chunk] = &blob("v", 1);
    let staged = |record: &Record, is_admitted| Some(Staged { record: record.clone(), is_admitted, capacity: None });
    let cases = [
        ("that the source lacks",      local, None,                 None,                     false, false),
        ("the same, unconfirmed",      local, None,                 None,                     true,  true),
        ("a chunk",                    chunk, None,                 None,                     false, true),
        ("with a staged successor",    local, staged(other, true),  None,                     false, true),
        ("with one that we refuse",    local, staged(other, false), None,                     false, false),
        ("that we would refuse today", local, staged(local, false), None,                     false, true),
        ("with a delete of its seq",   local, None,                 staged(delete, true),     false, true),
        ("with a delete we refuse",    local, None,                 staged(delete, false),    false, false),
        ("with a lower delete",        local, None,                 staged(low_delete, true), false, false),
    ];
    for (name, local, copy, delete, is_unconfirmed, survives) in cases {
        assert_eq!(survives_mirror(local, copy.as_ref(), delete.as_ref(), is_unconfirmed), survives, "{name}");
    }
}

#[test]
fn a_part_that_was_pending() {
    let [part, other] = &blob("v", 1);
    let outcome = |active, is_still_pending| of_pending_part(part.hash(), active, is_still_pending);
    assert_eq!(outcome(Some(part), false), Outcome::Stored);
    assert_eq!(outcome(Some(other), true), Outcome::Pending);
    assert_eq!(outcome(None, true), Outcome::Pending);
    assert_eq!(outcome(Some(other), false), Outcome::Unchanged);
    assert_eq!(outcome(None, false), Outcome::Unchanged);
}
