//! Snapshots, which are imported whole or not at all.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::SeqCst},
};

use sealkv::{
    Draft, Record, Unavailable,
    record::{Cause, Fields},
    store::BackendKind,
};
use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};
use sealkv_testkit::{
    clock::DAY,
    signers::{ALICE, BOB},
    store::*,
};
use serde_json::json;

use super::recount::{check_reads, check_rows, checkpoint_of};

/// Several times what the smallest budget holds back, with the mail at the end of the bulk.
fn source() -> StoreRig {
    let rig = StoreRig::new(BackendKind::Memory, |it| it.policy.messages.sender_percent = 100);
    for name in 0..6 {
        rig.write_blob(&ALICE, &draft(&format!("/blob/@/{name}/manifest"), vec![name; 90_000]))
            .unwrap();
    }
    for id in 0..50 {
        rig.keep(&BOB, &draft(&format!("/mail/@/msg/{id}"), [id; 12_000]).ttl(DAY));
    }
    rig.keep(&ALICE, &draft("/personal/@/a", "theirs"));
    rig.keep(&ALICE, &draft("/personal/@/b", "theirs"));
    rig
}

/// A snapshot whose checkpoint is true of `claimed`.
fn snapshot_of(records: &[Record], claimed: &[Record]) -> Vec<u8> {
    json!({"checkpoint": checkpoint_of(claimed, 0), "records": records}).to_string().into()
}

#[test]
fn a_snapshot_merges_by_selection_and_removes_nothing() {
    let source = source();
    let (theirs, snapshot) = (source.active(), source.snapshot());
    for rig in rigs() {
        assert_eq!(rig.import_snapshot(&rig.snapshot()[..]).unwrap(), 0);
        assert_stored(rig.send(&ALICE, &Draft::delete(&key("/personal/@/a")), 2));
        let ours =
            ["b", "c"].map(|it| rig.sign(&ALICE, &draft(&format!("/personal/@/{it}"), "ours"), 2));
        rig.load(&ours);
        assert_eq!(rig.import_snapshot(&snapshot[..]).unwrap(), theirs.len() as u64 - 2);
        assert_eq!(rig.import_snapshot(&snapshot[..]).unwrap(), 0);
        check_reads(&rig, &[&theirs[..theirs.len() - 2], &ours].concat());
        check_rows(&rig);
    }
}

#[test]
fn a_faulty_snapshot_changes_nothing() {
    let source = source();
    let good = source.active();
    let (last, rest) = good.split_last().unwrap();
    let with = |record: Record| {
        let records = [&good[..], &[record]].concat();
        snapshot_of(&records, &records)
    };
    let extra = draft("/personal/@/z", "x");
    let forged = Record::new(Fields { key: extra.key().as_ref(), ..last.fields() }).unwrap();
    let swapped = [rest, &[source.sign(&ALICE, &extra, 1)]].concat();
    let blob = source.sign_blob(&ALICE, &draft("/blob/@/z/manifest", "x"), 1);
    let whole = source.snapshot();
    let faults = [
        (snapshot_of(rest, &good), Cause::InvalidSnapshot),
        (snapshot_of(&swapped, &good), Cause::InvalidSnapshot),
        (whole[..whole.len() - 200].to_vec(), Cause::InvalidSnapshot),
        (with(last.clone()), Cause::InvalidSnapshot),
        (with(source.sign(&ALICE, &Draft::delete(extra.key()), 1)), Cause::InvalidSnapshot),
        (with(forged), Cause::InvalidSignature),
        (with(source.sign(&BOB, &extra, 1)), Cause::PermissionDenied),
        (with(blob[0].clone()), Cause::InvalidChunk),
        (with(blob[1].clone()), Cause::InvalidManifest),
        (with(source.sign(&BOB, &draft("/mail/@/msg/z", "x").ttl(DAY), 1)), Cause::MailboxFull),
    ];
    for rig in rigs_with(|options| options.policy.messages.count = 50) {
        let ours = [rig.keep(&ALICE, &draft("/personal/@/ours", "x"))];
        for (snapshot, cause) in &faults {
            assert_refused(rig.import_snapshot(&snapshot[..]), *cause);
            check_reads(&rig, &ours);
            check_rows(&rig);
        }
        assert_eq!(rig.import_snapshot(&whole[..]).unwrap(), good.len() as u64);
    }
}

#[test]
fn a_payers_records_count_across_a_snapshot_that_is_larger_than_memory() {
    let note = |id: u8| paid(draft(&format!("/tmp/{id:03}"), [id; 12_000])).ttl(DAY);
    for rig in rigs_with(autopay) {
        rig.fund(&[(&ALICE, 60), (&BOB, 60)]);
        let ours = Vec::from_iter((0..5).map(|id| rig.keep(&ALICE, &note(id))));
        // Bob takes Alice's five keys first, which frees their slots for her later records.
        let signer = |id| if id < 60 { &*BOB } else { &*ALICE };
        let theirs = Vec::from_iter((0..121).map(|id| rig.sign(signer(id), &note(id), 2)));

        let one_too_many = snapshot_of(&theirs, &theirs);
        assert_refused(rig.import_snapshot(&one_too_many[..]), Cause::FeeCapacityExceeded);
        check_reads(&rig, &ours);
        check_rows(&rig);

        let fitting = &theirs[..120];
        assert_eq!(rig.import_snapshot(&snapshot_of(fitting, fitting)[..]).unwrap(), 120);
        check_reads(&rig, fitting);
        check_rows(&rig);
    }
}

#[test]
fn a_snapshot_over_the_staging_or_disk_limit_changes_nothing() {
    let snapshot = source().snapshot();
    for rig in rigs_with(|options| options.policy.max_staged_records = 60) {
        assert_refused(rig.import_snapshot(&snapshot[..]), Cause::TooLarge);
        assert_eq!(rig.active(), []);
    }
    for rig in rigs_with(|options| options.policy.max_disk_bytes = 200_000) {
        assert_eq!(unavailable(rig.import_snapshot(&snapshot[..])), Unavailable::DiskFull);
        assert_eq!(rig.active(), []);
    }
}

/// A backend that fails for good after so many commits.
#[derive(Debug)]
struct Failing(Arc<dyn Backend>, AtomicI64);

impl Backend for Failing {
    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        if self.1.fetch_sub(1, SeqCst) <= 0 {
            return Err(Error::failed(std::io::Error::other("the disk is gone")));
        }
        self.0.commit(batch, durability)
    }

    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.0.snapshot()
    }

    fn flush(&self) -> Result<()> {
        self.0.flush()
    }

    fn compact(&self) -> Result<()> {
        self.0.compact()
    }

    fn close(&self) -> Result<()> {
        self.0.close()
    }

    fn size_bytes(&self) -> Result<u64> {
        self.0.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        self.0.is_persistent()
    }
}

#[test]
fn an_import_cut_short_at_any_point_opens_with_all_of_it_or_none() {
    let source = source();
    let (all, snapshot, mut rolled_forward) = (source.active(), source.snapshot(), 0);
    for commits in (1..).step_by(3) {
        let mut rig = StoreRig::new(BackendKind::Memory, |_| ());
        let failing = Arc::new(Failing(rig.backend.clone(), commits.into()));
        rig.store = rig.options.clone().open_backend(failing).unwrap();
        if rig.import_snapshot(&snapshot[..]).is_ok() {
            break;
        }
        let seen = rig.active();
        rig.reopen();
        let found = rig.active();
        assert!([&seen, &found].iter().all(|it| it.is_empty() || **it == all), "at {commits}");
        rolled_forward += usize::from(seen != found);
        check_rows(&rig);
    }
    assert!(rolled_forward > 1);
}
