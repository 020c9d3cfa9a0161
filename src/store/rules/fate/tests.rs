//! Every case of the rules in `mod.rs`, as tables.

use std::time::Duration;

use super::{Fate::*, *};
use crate::{
    Draft, Key, Signer,
    record::{Height, Timestamp},
    store::{
        rules::source::Source::*,
        schema::slot::{Notes, StoredDelete},
    },
};

const NOW: Timestamp = Timestamp(1_800_000_000_000);
const EARLIER: Timestamp = Timestamp(NOW.0 - 1000);
const LONG_AGO: Timestamp = Timestamp(1000);
const WINDOW: Duration = Duration::from_secs(7 * 86_400);
const NEXT_WEEK: Timestamp = Timestamp(NOW.0 + 7 * 86_400_000);
const LAST_WEEK: Timestamp = Timestamp(NOW.0 - 7 * 86_400_000);
const PEER: Source = Peer { connection: 1, is_source: false };
const SOURCE: Source = Peer { connection: 1, is_source: true };
const SOURCES: [Source; 6] = [Local, Import, PEER, SOURCE, Snapshot, Mirror];

/// What a row of a table says besides the record and the slot.
#[derive(Clone, Copy)]
enum Given<'a> {
    FormerOwner,
    EndsInactive,
    HasRetired(&'a Record),
    Unconfirmed,
    ManifestSlot(&'a Slot),
    PendingManifest(&'a Record),
}
use Given::*;

/// A name, the sources for which the row holds, the record, its key's slot, the rest, the answer.
type Case<'a> = (&'a str, &'a [Source], &'a Record, Slot, &'a [Given<'a>], Result<Fate, Cause>);

const ANY: &[Source] = &SOURCES;
const TRUSTED: &[Source] = &[SOURCE, Mirror];
const UNTRUSTED: &[Source] = &[Local, Import, PEER, Snapshot];
const OWN: &[Source] = &[Local, Import, Snapshot];
const REPLICAS: &[Source] = &[PEER, SOURCE, Mirror];
const ONE_BY_ONE: &[Source] = &[Local, Import, PEER, SOURCE];
const NOT_LOCAL: &[Source] = &[Import, PEER, SOURCE, Snapshot, Mirror];

fn assert_cases(cases: &[Case<'_>]) {
    for (name, sources, record, slot, given, expected) in cases {
        let retired = Vec::from_iter(given.iter().filter_map(|fact| {
            let HasRetired(record) = *fact else { return None };
            Some(Retired { record: record.clone(), retired_at: NOW, found_nothing: false })
        }));
        for &source in *sources {
            let mut contest = Contest {
                record,
                shape: record.shape().unwrap(),
                source,
                slot,
                holder_lost_permission: false,
                retired: &retired,
                is_unconfirmed: false,
                ends_inactive: false,
                manifest_slot: &Slot::Empty,
                pending_manifest: None,
                now: Moment { time: NOW, height: Height(10) },
                delete_window: WINDOW,
            };
            for &fact in *given {
                match fact {
                    HasRetired(_) => {}
                    EndsInactive => contest.ends_inactive = true,
                    FormerOwner => contest.holder_lost_permission = true,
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
    Slot::Active(record.clone(), Notes::default())
}

fn hidden(record: &Record) -> Slot {
    Slot::Hidden(record.clone(), Notes::default())
}

fn lapsed(record: &Record) -> Slot {
    Slot::Lapsed(record.clone())
}

fn deleted(command: &Record, found_nothing: bool) -> Slot {
    let command = command.clone();
    Slot::Deleted(StoredDelete {
        command,
        until: NOW + WINDOW,
        is_relayed: true,
        found_nothing,
        notes: Notes::default(),
    })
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
    let delete = &sign(Draft::delete(&personal()), 1, 2, NOW);
    let old_delete = &sign(Draft::delete(&personal()), 1, 2, LAST_WEEK);
    assert_cases(&[
        ("on an empty key",               ANY, one,     Slot::Empty,                &[], Ok(Replace)),
        ("with a higher seq",             ANY, three,   active(two),                &[], Ok(Replace)),
        ("with a later expiry",           ANY, renewed, active(high),               &[], Ok(Replace)),
        ("with a higher hash",            ANY, high,    active(low),                &[], Ok(Replace)),
        ("that is there already",         ANY, two,     active(two),                &[], Ok(Unchanged)),
        ("with a lower hash",             ANY, low,     active(high),               &[], Ok(Unchanged)),
        ("with a lower seq",              ANY, one,     active(two),                &[], Ok(Unchanged)),
        ("under a former owner's",        ANY, one,     active(two),                &[FormerOwner], Ok(Replace)),
        ("under one whose name is lost",  ANY, one,     lapsed(three),              &[], Ok(Replace)),
        ("above a delete",                ANY, three,   deleted(delete, false),     &[], Ok(Replace)),
        ("at a delete's seq",             ANY, two,     deleted(delete, false),     &[], Ok(Covered)),
        ("a week after a delete",         ANY, one,     deleted(old_delete, false), &[], Ok(Replace)),
        ("at a former owner's delete",    ANY, two,     deleted(delete, false),     &[FormerOwner], Ok(Replace)),
        ("at a retired delete's seq",     ANY, two,     Slot::Empty,                &[HasRetired(delete)], Ok(Covered)),
        ("above a retired delete",        ANY, three,   Slot::Empty,                &[HasRetired(delete)], Ok(Replace)),
        ("a week after a retired delete", ANY, one,     Slot::Empty,                &[HasRetired(old_delete)], Ok(Replace)),
        ("replayed over a key made anew", ANY, two,     active(one),                &[HasRetired(delete)], Ok(Covered)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_record_and_a_revision_that_has_expired() {
    let draft = || Draft::new(&personal(), "v");
    let expired = &sign(draft().expiry_height(Height(10)), 1, 3, EARLIER);
    let [older, newer] = &[LAST_WEEK, NOW].map(|issued| sign(draft(), 1, 2, issued));
    let higher = &sign(draft(), 1, 4, LAST_WEEK);
    let refused = Err(Cause::Expired);
    assert_cases(&[
        ("the expired one, on an empty key", ANY, expired, Slot::Empty,     &[], refused),
        ("the same, for one not active",     NOT_LOCAL, expired, Slot::Empty,     &[EndsInactive], Ok(Retire)),
        ("the same, over an older one",      NOT_LOCAL, expired, active(older),   &[], Ok(EndOlder)),
        ("the same, by a slip",             &[Local], expired, active(older), &[], refused),
        ("the same, over one issued later",  ANY, expired, active(newer),   &[], refused),
        ("the same, under a higher seq",     ANY, expired, active(higher),  &[], refused),
        ("an older one, while it is hidden", ANY, older,   hidden(expired), &[], Ok(Covered)),
        ("the same, once it has lapsed",     ANY, older,   lapsed(expired), &[], Ok(Covered)),
        ("the same, once it has retired",    ANY, older,   Slot::Empty,     &[HasRetired(expired)], Ok(Covered)),
        ("one issued later",                 ANY, newer,   lapsed(expired), &[], Ok(Replace)),
        ("one with a higher seq",            ANY, higher,  Slot::Empty,     &[HasRetired(expired)], Ok(Replace)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_temporary_record_and_a_revision_that_has_expired() {
    let draft = |ttl| Draft::new(&Key::new("/tmp/a").unwrap(), "v").ttl(ttl);
    let expired = &sign(draft(Duration::from_millis(1)), 1, 2, EARLIER);
    let older = &sign(draft(WINDOW), 1, 1, EARLIER);
    assert_cases(&[
        ("while it is hidden", ANY, older, hidden(expired), &[], Ok(Covered)),
        ("once it has lapsed", OWN, older, lapsed(expired), &[], Ok(Covered)),
        ("the same", REPLICAS, older, lapsed(expired), &[], Ok(Replace)),
    ]);
}

#[test]
fn the_expired_revisions_that_may_end_a_record_we_have_not_seen() {
    let revision = |key: &Key, seq| sign(Draft::new(key, "v").ttl(WINDOW), 1, seq, LONG_AGO);
    let from = |record: &Record| {
        Vec::from_iter(SOURCES.into_iter().filter(|&source| may_end_unseen(record, source)))
    };
    let [manifest, chunk] = &blob("v", 2);
    for record in [&revision(&personal(), 2), manifest] {
        assert_eq!(from(record), [PEER, SOURCE]);
    }
    for record in [&revision(&personal(), 1), &revision(&Key::new("/tmp/a").unwrap(), 2), chunk] {
        assert_eq!(from(record), []);
    }
}

#[test]
#[rustfmt::skip]
fn a_record_under_a_name_or_in_a_mailbox() {
    let name = &Key::new("/name/alice").unwrap();
    let gone = &deleted(&sign(Draft::delete(name), 1, 5, NOW), false);
    let same_key = &sign(Draft::new(name, "v"), 1, 1, NOW);
    let other_key = &sign(Draft::new(name, "v"), 2, 1, NOW);
    let late_delete = &sign(Draft::delete(name), 1, 5, EARLIER);
    let replay = &sign(Draft::new(name, "v"), 2, 1, EARLIER);

    let id = &Key::message(signer(3).account_id(), signer(1).account_id(), "m").unwrap();
    let message = |by, seq| sign(Draft::new(id, "v").ttl(WINDOW), by, seq, NOW);
    let (first, revised, rival) = (&message(1, 1), &message(1, 2), &message(2, 2));
    let taken = Err(Cause::PermissionDenied);
    assert_cases(&[
        ("by the key that deleted",     ANY, same_key,  gone.clone(),  &[], Ok(Covered)),
        ("by another of the name's",    ANY, other_key, gone.clone(),  &[], Ok(Replace)),
        ("by that one, from before",    ANY, replay,    gone.clone(),  &[], Ok(Covered)),
        ("a delete that comes late",    NOT_LOCAL, late_delete, active(other_key), &[], Ok(Retire)),
        ("a message by its sender",     ANY, revised,   active(first), &[], Ok(Replace)),
        ("a message by another",        ANY, rival,     active(first), &[], taken),
        ("the same, over a hidden one", ANY, rival,     hidden(first), &[], taken),
        ("the same, over a lapsed one", ANY, rival,     lapsed(first), &[], Ok(Replace)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_delete_command() {
    let [record, future] = &[NOW, NEXT_WEEK].map(|issued| sign(Draft::new(&personal(), "v"), 1, 2, issued));
    let ancient = &sign(Draft::new(&personal(), "v"), 1, 2, LONG_AGO);
    let [one, two, three] = &[1, 2, 3].map(|seq| sign(Draft::delete(&personal()), 1, seq, NOW));
    let old = &sign(Draft::delete(&personal()), 1, 3, LONG_AGO);
    let removes = Ok(Delete { found_nothing: false, is_relayed: true });
    let finds_nothing = |is_relayed| Ok(Delete { found_nothing: true, is_relayed });
    let too_old = Err(Cause::DeleteTooOld);
    assert_cases(&[
        ("above a record",                ANY,       three, active(record),      &[], removes),
        ("at a record's seq",             ANY,       two,   active(record),      &[], removes),
        ("at a hidden record's seq",      ANY,       two,   hidden(record),      &[], removes),
        ("under a record",                ANY,       one,   active(record),      &[], Ok(Retire)),
        ("under a former owner's",        ANY,       one,   active(record),      &[FormerOwner], removes),
        ("at a lapsed record's seq",      ANY,       two,   lapsed(record),      &[], removes),
        ("under a lapsed record",         ANY,       one,   lapsed(record),      &[], removes),
        ("on an empty key",               UNTRUSTED, one,   Slot::Empty,         &[], finds_nothing(true)),
        ("on an empty key",               TRUSTED,   one,   Slot::Empty,         &[], removes),
        ("an old one on an empty key",    UNTRUSTED, old,   Slot::Empty,         &[], finds_nothing(false)),
        ("an old one on its record",      ANY,       old,   active(ancient),     &[], removes),
        ("an old one on a key made anew", NOT_LOCAL, old,   active(record),      &[Unconfirmed], Ok(Retire)),
        ("an old one on a key made anew", &[Local],  old,   active(record),      &[Unconfirmed], too_old),
        ("the same, if it has retired",   ANY,       old,   active(record),      &[HasRetired(old)], Ok(Unchanged)),
        ("on a record dated far ahead",   &[Local],  three, active(future),      &[], too_old),
        ("the same, if unconfirmed",      OWN,       three, active(future),      &[Unconfirmed], removes),
        ("the same, if unconfirmed",      REPLICAS,  three, active(future),      &[Unconfirmed], Ok(Retire)),
        ("above a delete",                ANY,       three, deleted(two, false), &[], removes),
        ("above one of an empty key",     UNTRUSTED, three, deleted(two, true),  &[], finds_nothing(true)),
        ("that is there already",         ANY,       two,   deleted(two, false), &[], Ok(Unchanged)),
        ("under a delete",                ANY,       one,   deleted(two, false), &[], Ok(Unchanged)),
        ("under one that is older",       ANY,       one,   deleted(old, false), &[], Ok(Retire)),
        ("under a retired delete",        ANY,       one,   Slot::Empty,         &[HasRetired(two)], Ok(Unchanged)),
        ("under a former owner's one",    ANY,       one,   deleted(two, false), &[FormerOwner], removes),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_manifest() {
    let [[one, _], [two, _], [three, _]] = &[1, 2, 3].map(|seq| blob("v", seq));
    let [low, high] = &tie(|content| blob(content, 2)[0].clone());
    let delete = &sign(Draft::delete(&Key::new(two.key()).unwrap()), 1, 2, NOW);
    let staged = &[Snapshot, Mirror];
    assert_cases(&[
        ("on an empty key",        ANY,        one,   Slot::Empty,            &[], Ok(JoinGeneration)),
        ("under a lapsed one",     ANY,        one,   lapsed(two),            &[], Ok(JoinGeneration)),
        ("with a higher rank",     ANY,        three, active(two),            &[], Ok(JoinGeneration)),
        ("that is there already",  ONE_BY_ONE, two,   active(two),            &[], Ok(Unchanged)),
        ("that is there already",  staged,     two,   active(two),            &[], Ok(JoinGeneration)),
        ("with a lower rank",      ANY,        one,   active(two),            &[], Ok(Unchanged)),
        ("over a pending rival",   ANY,        high,  Slot::Empty,            &[PendingManifest(low)], Ok(JoinGeneration)),
        ("under a pending rival",  ONE_BY_ONE, low,   Slot::Empty,            &[PendingManifest(high)], Ok(Unchanged)),
        ("under a pending rival",  staged,     low,   Slot::Empty,            &[PendingManifest(high)], Ok(JoinGeneration)),
        ("above a delete",         ANY,        three, deleted(delete, false), &[], Ok(JoinGeneration)),
        ("at a delete's seq",      ANY,        two,   deleted(delete, false), &[], Ok(Covered)),
        ("at a retired one's seq", ANY,        two,   Slot::Empty,            &[HasRetired(delete)], Ok(Covered)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_chunk() {
    let [[older, _], [own, chunk], [newer, _]] = &[("a", 1), ("b", 2), ("c", 3)].map(|(content, seq)| blob(content, seq));
    let [rival, _] = &blob("other", 2);
    let gone = &deleted(&sign(Draft::delete(&Key::new(own.key()).unwrap()), 1, 2, NOW), false);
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
        ("at its blob's delete seq", ANY,       chunk, none(),        &[ManifestSlot(gone)], Ok(Covered)),
    ]);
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
