//! A clock that is wrong may hide records, but only confirmed time destroys them.

use std::{collections::BTreeMap, iter, sync::Arc, time::Duration};

use sealkv::{
    Draft, Options, Outcome, Record, Unavailable,
    host::{ClockDoubt, ClockState, ManualClock},
    record::{Cause, Timestamp},
    store::{ChangeKind, Update, Watch},
};
use sealkv_testkit::{
    backends,
    clock::{DAY, HOUR, MINUTE, MS, START},
    signers::ALICE,
    store::*,
};

use super::recount::{assert_sound, check_reads, rows};

const YEAR: Duration = Duration::from_secs(365 * 86_400);
const TEN_YEARS: Duration = Duration::from_secs(3650 * 86_400);
const IN_1970: Timestamp = Timestamp(5000);

fn small_chunks(options: &mut Options) {
    options.policy.blobs.chunk_bytes = 4;
}

fn blob(name: &str, content: impl Into<Vec<u8>>) -> Draft {
    draft(&format!("/blob/@/{name}/manifest"), content)
}

/// Writes a record, a message, a temporary record and a blob, all of which last for a day.
fn write_each_kind(rig: &StoreRig) {
    for text in ["/personal/@/day", "/mail/@/msg/day", "/tmp/day"] {
        rig.keep(&ALICE, &draft(text, "x").ttl(DAY));
    }
    rig.write_blob(&ALICE, &blob("day", "three chunks").ttl(DAY)).unwrap();
}

/// Lets the store commit whatever the clock has made due.
fn sweep(rig: &StoreRig) {
    rig.load([]);
    rig.maintain().unwrap();
}

/// No further growth fits, so a write needs the room of something else.
fn fill_disk(rig: &mut StoreRig) {
    rig.options.policy.max_disk_bytes = 1;
    rig.reopen();
}

/// Applies the waiting changes to what a watcher has seen, which must then be the active records.
#[track_caller]
fn assert_watched(rig: &StoreRig, watch: &mut Watch, seen: &mut BTreeMap<String, String>) {
    for update in iter::from_fn(|| watch.try_next().unwrap()) {
        match update {
            Update::Change(it) if it.kind == ChangeKind::Put => {
                seen.insert(it.key, it.hash.to_string())
            }
            Update::Change(it) => seen.remove(&it.key),
            Update::Gap { .. } => panic!("a gap"),
        };
    }
    let active = rig.active().into_iter().map(|it| (it.key().into(), it.hash().to_string()));
    assert_eq!(*seen, active.collect());
}

#[test]
fn in_1970_a_write_with_a_ttl_is_refused_and_others_go_on() {
    for rig in rigs_with(|options| {
        options.host.clock = Arc::new(ManualClock::new(IN_1970));
    }) {
        let note = draft("/personal/@/a", "x");
        let refusal = unavailable(rig.write(&ALICE, &note.clone().ttl(HOUR)));
        assert_eq!(refusal, Unavailable::Clock(ClockDoubt::NeverSet));
        assert!(refusal.to_string().contains("set the clock"), "{refusal}");
        assert_eq!(rig.sync_status().unwrap().clock, ClockState::Behind);
        let kept = rig.keep(&ALICE, &note);
        assert_eq!(rig.active(), [kept]);
    }
}

#[test]
fn confirmed_time_stands_in_for_a_clock_that_has_gone_back() {
    let cases = [(IN_1970, ClockDoubt::NeverSet), (START - HOUR, ClockDoubt::WentBack(HOUR))];
    for (wall, doubt) in cases {
        for mut rig in rigs_with(small_chunks) {
            let note = draft("/personal/@/a", "x");
            let before = rig.keep(&ALICE, &draft("/personal/@/before", "x").ttl(DAY));
            rig.clock.set_time(wall);
            rig.reopen();
            let refusal = Unavailable::Clock(doubt);
            assert_eq!(unavailable(rig.write(&ALICE, &note.clone().ttl(DAY))), refusal);
            assert_eq!(unavailable(rig.write_blob(&ALICE, &blob("a", "x").ttl(DAY))), refusal);
            assert_eq!(rig.sync_status().unwrap().clock, ClockState::Behind);

            rig.clock.advance(MINUTE);
            let kept = rig.keep(&ALICE, &note);
            assert_eq!(kept.issue_time(), START + MINUTE);
            check_reads(&rig, &[kept, before]);
            assert_sound(&rig);

            rig.clock.set_time(START + MINUTE);
            assert_eq!(rig.sync_status().unwrap().clock, ClockState::Ok);
            rig.keep(&ALICE, &note.ttl(DAY));
        }
    }
}

#[test]
fn a_clock_is_in_doubt_only_past_ten_minutes_and_a_prune_believes_it() {
    for rig in rigs() {
        let note = draft("/personal/@/a", "x").ttl(DAY);
        rig.clock.set_time(START - 10 * MINUTE - MS);
        assert!(matches!(unavailable(rig.write(&ALICE, &note)), Unavailable::Clock(_)));
        rig.clock.set_time(START - 10 * MINUTE);
        rig.keep(&ALICE, &note);

        rig.clock.set_time(START - YEAR);
        rig.maintain().unwrap();
        assert!(matches!(unavailable(rig.write(&ALICE, &note)), Unavailable::Clock(_)));
        rig.prune().unwrap();
        assert_eq!(rig.keep(&ALICE, &note).issue_time(), START - YEAR);

        rig.clock.set_time(IN_1970);
        rig.prune().unwrap();
        assert_eq!(rig.now().time, START - YEAR);
    }
}

#[test]
fn all_that_ten_years_ahead_has_hidden_comes_back() {
    for mut rig in rigs_with(small_chunks) {
        write_each_kind(&rig);
        let lasting = vec![rig.keep(&ALICE, &draft("/personal/@/lasting", "x"))];
        let deleted = rig.keep(&ALICE, &draft("/tmp/deleted", "x").ttl(DAY));
        rig.keep(&ALICE, &Draft::delete(&key("/tmp/deleted")));
        let mut waiting = rig.sign_blob(&ALICE, &blob("waiting", "half"), 1);
        assert_eq!(rig.put(waiting.remove(0)).unwrap(), Outcome::Pending);
        let all = rig.active();
        assert_eq!(all.len(), 8);

        // The reads are first checked before any commit has taken note of the clock.
        let acts: [fn(&mut StoreRig); 4] =
            [|_| (), StoreRig::reopen, |rig| sweep(rig), StoreRig::reopen];
        for (time, expected) in [(START + TEN_YEARS, &lasting), (START, &all)].repeat(2) {
            rig.clock.set_time(time);
            for act in acts {
                act(&mut rig);
                assert_sound(&rig);
                check_reads(&rig, expected);
                for record in &all {
                    let found = rig.get_by_hash(record.hash()).unwrap();
                    assert_eq!(found.is_some(), expected.contains(record));
                }
                let content = rig.get_blob(&key("/blob/@/day/manifest")).unwrap();
                assert_eq!(content.is_some(), time == START);
            }
        }
        assert_unchanged(rig.put(deleted));
        assert_stored(rig.put(waiting.remove(0)));
    }
}

#[test]
fn writes_between_two_jumps_are_kept_and_a_watcher_follows_both() {
    for mut rig in rigs_with(small_chunks) {
        let (mut watch, mut seen) = (rig.watch(None, None).unwrap(), BTreeMap::new());
        write_each_kind(&rig);
        let mut expected = rig.active();
        assert_watched(&rig, &mut watch, &mut seen);

        rig.clock.set_time(START + TEN_YEARS);
        assert_watched(&rig, &mut watch, &mut seen);
        let revised = rig.keep(&ALICE, &draft("/personal/@/day", "revised"));
        let added = rig.keep(&ALICE, &draft("/personal/@/new", "x"));
        rig.keep(&ALICE, &Draft::delete(&key("/mail/@/msg/day")));
        assert_eq!(revised.seq(), 2);
        check_reads(&rig, &[revised.clone(), added.clone()]);
        let cursor = watch.cursor();
        drop(watch);
        rig.reopen();
        let mut watch = rig.watch(None, Some(cursor)).unwrap();

        rig.clock.set_time(START);
        expected.retain(|it| it.key().starts_with("/blob/") || it.key() == "/tmp/day");
        expected.extend([revised, added]);
        expected.sort_by_key(|it| it.key().into_owned());
        assert_watched(&rig, &mut watch, &mut seen);
        check_reads(&rig, &expected);
        assert_sound(&rig);
    }
}

#[test]
fn hidden_records_go_once_running_time_or_a_prune_confirms_their_end() {
    let confirmations: [fn(&StoreRig) -> u64; 2] = [
        |rig| rig.prune().unwrap(),
        |rig| {
            rig.clock.advance(DAY);
            assert_eq!(rig.maintain().unwrap(), 0);
            rig.clock.advance(HOUR);
            rig.maintain().unwrap()
        },
    ];
    for confirm in confirmations {
        for rig in rigs_with(small_chunks) {
            write_each_kind(&rig);
            rig.clock.set_time(START + TEN_YEARS);
            assert_eq!(rig.maintain().unwrap(), 0);
            assert_eq!(confirm(&rig), 7);
            assert!(rows(&rig, "records").is_empty() && rows(&rig, "lapsed").is_empty());
            assert_sound(&rig);
        }
    }
}

#[test]
fn neither_an_open_nor_a_read_changes_a_row() {
    for mut rig in rigs_with(small_chunks) {
        write_each_kind(&rig);
        let note = rig.keep(&ALICE, &draft("/personal/@/lasting", "x"));
        let before = backends::rows(&*rig.backend);
        for time in [START + MINUTE, START + 2 * DAY, START + TEN_YEARS, IN_1970] {
            rig.clock.set_time(time);
            rig.reopen();
            let view = rig.view().unwrap();
            assert_eq!(view.get_by_hash(note.hash()).unwrap().as_ref(), Some(&note));
            view.get_blob(&key("/blob/@/day/manifest")).unwrap();
            view.path_meta(&prefix("/personal/@")).unwrap();
            view.total_usage().unwrap();
            view.export_snapshot(Vec::new()).unwrap();
            rig.sync_status().unwrap();
            rig.backup(Vec::new()).unwrap();
            assert_sound(&rig);
            drop(view);
            rig.reopen();
            assert!(backends::rows(&*rig.backend) == before, "at {time:?}");
        }
    }
}

#[test]
fn a_full_disk_gives_up_no_more_hidden_records_than_it_needs() {
    for mut rig in rigs() {
        let note = |id: u32| draft(&format!("/personal/@/{id:02}"), [7; 100]).ttl(DAY + id * MS);
        let hidden = Vec::from_iter((0..40).map(|id| rig.sign(&ALICE, &note(id), 1)));
        rig.load(&hidden);
        fill_disk(&mut rig);
        let newcomer = draft("/personal/@/new", [7; 100]);
        assert_eq!(unavailable(rig.write(&ALICE, &newcomer)), Unavailable::DiskFull);

        rig.clock.set_time(START + TEN_YEARS);
        sweep(&rig);
        assert_eq!(rows(&rig, "records").len(), 40);
        let newcomer = rig.keep(&ALICE, &newcomer);
        rig.clock.set_time(START);
        // Room is made for sixteen records at a time, and those that end first go first.
        check_reads(&rig, &[&hidden[16..], &[newcomer]].concat());
        assert_sound(&rig);
    }
}

#[test]
fn a_hidden_blob_gives_up_its_room_whole_or_not_at_all() {
    for mut rig in rigs_with(small_chunks) {
        for (name, ttl) in [("a", DAY), ("b", 2 * DAY)] {
            rig.write_blob(&ALICE, &blob(name, [7; 100]).ttl(ttl)).unwrap();
        }
        fill_disk(&mut rig);
        rig.clock.set_time(START + TEN_YEARS);
        rig.keep(&ALICE, &draft("/personal/@/new", "x"));
        rig.clock.set_time(START);
        assert_eq!(rig.list(&prefix("/blob/@/a"), None, 100).unwrap().len(), 0);
        assert_eq!(rig.get_blob(&key("/blob/@/b/manifest")).unwrap().unwrap(), [7; 100]);
        assert_sound(&rig);
    }
}

/// A paid record stays when it lapses, so giving it up would free nothing.
#[test]
fn a_full_disk_leaves_hidden_paid_records_alone() {
    for mut rig in rigs_with(autopay) {
        rig.fund(&[(&ALICE, 9)]);
        let hidden = rig.keep(&ALICE, &paid(draft("/personal/@/a", "x")).ttl(DAY));
        fill_disk(&mut rig);
        rig.clock.set_time(START + TEN_YEARS);
        let newcomer = paid(draft("/personal/@/b", "x"));
        assert_eq!(unavailable(rig.write(&ALICE, &newcomer)), Unavailable::DiskFull);
        rig.clock.set_time(START);
        assert_eq!(rig.active(), [hidden]);
    }
}

#[test]
fn pending_parts_that_only_the_clock_has_made_due_go_when_their_room_is_needed() {
    for mut rig in rigs() {
        let [old, new] = ["a", "b"].map(|name| rig.sign_blob(&ALICE, &blob(name, "x"), 1));
        rig.options.policy.pending_bytes = old[0].as_bytes().len() as u64 + 10;
        rig.reopen();
        assert_eq!(rig.put(old[0].clone()).unwrap(), Outcome::Pending);
        assert_eq!(unavailable(rig.put(new[0].clone())), Unavailable::PendingFull);

        rig.clock.set_time(START + TEN_YEARS);
        sweep(&rig);
        assert_eq!(rows(&rig, "pending").len(), 1);
        assert_eq!(rig.put(new[0].clone()).unwrap(), Outcome::Pending);
        assert_refused(rig.put(old[1].clone()), Cause::InvalidManifest);
        assert_stored(rig.put(new[1].clone()));
        assert_sound(&rig);
    }
}

#[test]
fn deletes_of_absent_keys_retire_early_when_their_room_is_needed_and_still_cover() {
    for rig in rigs_with(|options| options.policy.absent_deletes = 1) {
        let [first, second] = ["/personal/@/a", "/personal/@/b"].map(|it| Draft::delete(&key(it)));
        let covered = rig.sign(&ALICE, &draft("/personal/@/a", "x"), 1);
        rig.keep(&ALICE, &first);
        assert_eq!(unavailable(rig.write(&ALICE, &second)), Unavailable::DeletesFull);

        rig.clock.set_time(START + TEN_YEARS);
        sweep(&rig);
        assert!(rows(&rig, "retired").is_empty());
        rig.keep(&ALICE, &second);
        assert_eq!(rows(&rig, "retired").len(), 1);
        rig.clock.set_time(START);
        assert_unchanged(rig.put(covered));
        assert_sound(&rig);
    }
}

/// Writes `drafts` while the clock is a year ahead, and then puts the clock right.
fn write_a_year_ahead<const N: usize>(rig: &mut StoreRig, drafts: [Draft; N]) -> [Record; N] {
    rig.clock.set_time(START + YEAR);
    let records = drafts.map(|draft| rig.keep(&ALICE, &draft));
    rig.clock.set_time(START);
    rig.reopen();
    records
}

#[test]
fn a_record_written_a_year_ahead_is_like_any_other() {
    for mut rig in rigs() {
        let [a, b] = ["/personal/@/a", "/personal/@/b"].map(|text| draft(text, "ahead"));
        let ahead = write_a_year_ahead(&mut rig, [a.clone(), b.clone().ttl(HOUR)]);
        check_reads(&rig, &ahead);
        assert_sound(&rig);
        let mut exported = Vec::new();
        assert_eq!(rig.view().unwrap().export(&mut exported).unwrap(), 2);
        rig.import(&exported[..], |rejected| panic!("{rejected:?}")).unwrap();
        assert_unchanged(rig.put(ahead[0].clone()));

        let revised = rig.keep(&ALICE, &a);
        assert_eq!((revised.seq(), revised.issue_time()), (2, START));
        let delete = rig.keep(&ALICE, &Draft::delete(b.key()));
        assert_eq!(delete.issue_time(), START + 10 * MINUTE);
        check_reads(&rig, &[revised]);
        assert_refused(rig.put(ahead[1].clone()), Cause::IssuedInFuture);
        assert_sound(&rig);
    }
}

/// The delete cannot remove the record and so retires beside it, where it covers each write of
/// today that does not lie above it.
#[test]
fn a_record_written_a_year_ahead_is_replaced_though_a_delete_has_missed_it() {
    for mut rig in rigs() {
        let note = draft("/personal/@/a", "x");
        let ahead = write_a_year_ahead(&mut rig, [note.clone()]);
        rig.load([&Draft::delete(note.key()).sign(&ALICE, 5, START - HOUR).unwrap()]);
        assert_eq!(rig.active(), ahead);
        assert_eq!(rig.keep(&ALICE, &note).seq(), 6);
    }
}

#[test]
fn a_revision_that_only_seems_expired_is_imported_hidden_and_comes_back() {
    for rig in rigs() {
        rig.keep(&ALICE, &draft("/personal/@/a", "old"));
        let new = rig.sign(&ALICE, &draft("/personal/@/a", "new").ttl(DAY), 2);
        rig.clock.set_time(START + TEN_YEARS);
        rig.load([&new]);
        assert_eq!(rig.active(), []);
        rig.clock.set_time(START);
        assert_eq!(rig.active(), [new]);
        assert_sound(&rig);
    }
}

#[test]
fn a_wait_that_began_while_the_clock_was_ahead_holds_no_quota_for_years() {
    for rig in rigs_with(|options| options.policy.absent_deletes = 1) {
        rig.clock.set_time(START + TEN_YEARS);
        rig.keep(&ALICE, &Draft::delete(&key("/personal/@/a")));
        rig.clock.set_time(START);
        let second = Draft::delete(&key("/personal/@/b"));
        assert_eq!(unavailable(rig.write(&ALICE, &second)), Unavailable::DeletesFull);
        rig.clock.advance(7 * DAY);
        rig.keep(&ALICE, &second);
        assert_sound(&rig);
    }
}
