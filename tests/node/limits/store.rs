//! Records, the store and the ledger.

use std::{io, sync::Arc, thread};

use sealkv::{
    Options, Outcome, Record, Unavailable,
    host::Amount,
    ledger::{self, Ledger},
    merkle::Proof,
    record::{BlobLimits, Hash, Manifest},
    store::{BackendKind, Batch, Expected},
};
use sealkv_memory::Memory;
use sealkv_testkit::{
    clock::{DAY, HOUR, MS},
    signers::ALICE,
    store::*,
};

use super::assert_limit;

fn rig(configure: impl Fn(&mut Options)) -> StoreRig {
    StoreRig::new(BackendKind::Memory, configure)
}

/// A record of exactly `bytes` bytes. A signature's length varies, so it takes some tries.
fn sized(rig: &StoreRig, key: &str, bytes: usize) -> Record {
    let sign = |length, seq| rig.sign(&ALICE, &draft(key, vec![0; length]).ttl(HOUR), seq);
    let length = bytes - (sign(300, 1).as_bytes().len() - 300);
    (1..).map(|seq| sign(length, seq)).find(|record| record.as_bytes().len() == bytes).unwrap()
}

#[test]
fn a_record_may_be_issued_ten_minutes_ahead() {
    let rig = rig(|_| ());
    assert_limit(600_000, "IssuedInFuture", |ahead| {
        let issued = rig.now().time + MS * ahead as u32;
        rig.put(draft("/personal/@/a", "x").sign(&ALICE, 1, issued)?)
    });
}

#[test]
fn mail_and_temporary_records_may_have_the_size_that_is_set() {
    let rig = rig(|Options { policy, .. }| {
        policy.tmp_record_bytes = 700;
        policy.messages.record_bytes = 800;
        policy.shares.record_bytes = 900;
    });
    for (key, limit) in [("/tmp/x", 700), ("/mail/@/msg/1", 800), ("/mail/@/share/p/1", 900)] {
        assert_limit(limit, "TooLarge", |bytes| rig.put(sized(&rig, key, bytes)));
    }
}

#[test]
fn a_mailbox_may_be_filled_to_the_byte() {
    for (path, limit) in [("/mail/@/msg", 2000), ("/mail/@/share/p", 3000)] {
        assert_limit(limit, "MailboxFull", |bytes| {
            let rig = rig(|Options { policy, .. }| {
                policy.messages.sender_percent = 100;
                (policy.messages.total_bytes, policy.shares.total_bytes) = (2000, 3000);
            });
            assert_stored(rig.put(sized(&rig, &format!("{path}/1"), 1000)));
            rig.put(sized(&rig, &format!("{path}/2"), bytes - 1000))
        });
    }
}

#[test]
fn a_manifest_may_name_the_largest_chunk_and_the_most_chunks() {
    let parse = |size: usize, count: usize| {
        let manifest = serde_json::json!({
            "content_hash": Hash::default(), "total_size": size * count, "chunk_size": size,
            "chunk_count": count, "chunk_hashes": vec![Hash::default(); count],
        });
        Manifest::parse(manifest.to_string().as_bytes(), &BlobLimits::default())
    };
    assert_limit(16 << 10, "chunk_size", |size| parse(size, 1));
    assert_limit(1024, "chunk_count", |count| parse(1, count));
}

#[test]
fn a_manifest_must_fit_one_record_whatever_the_policy() {
    let rig = rig(|options| options.policy.blobs.chunk_bytes = 1);
    assert_limit(238, "TooLarge", |chunks| {
        rig.write_blob(&ALICE, &draft("/blob/@/b/manifest", vec![7; chunks]))
    });
}

#[test]
fn the_parts_of_a_blob_wait_for_an_hour() {
    assert_limit(3_599_999, "InvalidManifest", |waited| {
        let rig = rig(|_| ());
        let mut parts = rig.sign_blob(&ALICE, &draft("/blob/@/b/manifest", "x"), 1);
        assert_eq!(rig.put(parts.remove(0)).unwrap(), Outcome::Pending);
        rig.clock.advance(MS * waited as u32);
        rig.put(parts.remove(0))
    });
}

#[test]
fn waiting_parts_may_fill_their_room_to_the_byte() {
    let manifest = rig(|_| ()).sign_blob(&ALICE, &draft("/blob/@/b/manifest", "x"), 1).remove(0);
    let rooms: [fn(&mut Options) -> &mut u64; 2] =
        [|it| &mut it.policy.pending_bytes_per_signer, |it| &mut it.policy.pending_bytes];
    for room in rooms {
        assert_limit(0, "PendingFull", |lacking| {
            let bytes = (manifest.as_bytes().len() - lacking) as u64;
            rig(|options| *room(options) = bytes).put(manifest.clone())
        });
    }
}

#[test]
fn a_batch_may_have_512_records_and_1280_kib() {
    let rig = rig(|_| ());
    let put = |records: &[Record]| {
        let add = |batch: Batch, record: &Record| batch.with(record.clone(), Expected::Any);
        rig.put_batch(records.iter().fold(Batch::new(), add))
    };
    let note = |id| rig.sign(&ALICE, &draft(&format!("/personal/@/n{id}"), ""), 1);
    let small = Vec::from_iter((0..513).map(note));
    assert_limit(512, "TooLarge", |count| put(&small[..count]));

    let large = |id, bytes| sized(&rig, &format!("/personal/@/{id}"), bytes);
    let most = Vec::from_iter((0..81).map(|id| large(id, 16_000)));
    assert_limit(1280 << 10, "TooLarge", |bytes| {
        put(&[&most[..], &[large(81, bytes - 81 * 16_000)]].concat())
    });
}

#[test]
fn a_snapshot_may_have_the_most_records_and_bytes_that_are_staged() {
    let import = |sizes: &[usize]| {
        let source = rig(|_| ());
        for (id, &bytes) in sizes.iter().enumerate() {
            assert_stored(source.put(sized(&source, &format!("/tmp/{id}"), bytes)));
        }
        let copy = rig(|Options { policy, .. }| {
            (policy.max_staged_records, policy.max_staged_bytes) = (2, 5000);
        });
        copy.import_snapshot(&source.snapshot()[..])
    };
    assert_limit(2, "TooLarge", |count| import(&vec![600; count]));
    assert_limit(5000, "TooLarge", |bytes| import(&[600, bytes - 600]));
}

#[test]
fn a_full_database_takes_as_many_bytes_as_it_has_held() {
    assert_limit(1000, "DiskFull", |bytes| {
        let mut rig = rig(|_| ());
        assert_stored(rig.put(sized(&rig, "/tmp/old", 1000)));
        rig.options.policy.max_disk_bytes = 1;
        rig.reopen();
        rig.clock.advance(DAY);
        assert_eq!(rig.prune().unwrap(), 1);
        rig.put(sized(&rig, "/tmp/new", bytes))
    });
}

#[test]
fn a_database_is_full_once_it_has_reached_its_size() {
    assert_limit(0, "DiskFull", |lacking| {
        let mut rig = rig(|_| ());
        rig.keep(&ALICE, &draft("/personal/@/a", "x"));
        rig.reopen();
        rig.options.policy.max_disk_bytes = rig.backend.size_bytes().unwrap() + 1 - lacking as u64;
        rig.reopen();
        rig.write(&ALICE, &draft("/personal/@/b", "x"))
    });
}

#[test]
fn one_snapshot_is_imported_at_a_time() {
    /// An empty stream that starts a second import while the first is reading it.
    struct Interloper<'a>(&'a StoreRig);
    impl io::Read for Interloper<'_> {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            let second = self.0.import_snapshot(&self.0.snapshot()[..]);
            assert_eq!(unavailable(second), Unavailable::Busy);
            Ok(0)
        }
    }
    let rig = rig(|_| ());
    let snapshot = rig.snapshot();
    assert_eq!(rig.import_snapshot(io::Read::chain(Interloper(&rig), &snapshot[..])).unwrap(), 0);
}

#[test]
fn a_write_outlasts_two_transfers_of_its_name() {
    assert_limit(2, "Contended", |transfers| {
        let rig = rig(|_| ());
        rig.give("shop", &ALICE);
        thread::scope(|scope| {
            let holds = Vec::from_iter((0..transfers).map(|_| rig.services.hold_next()));
            let writer = scope.spawn(|| rig.send(&ALICE, &draft("/name/shop", "x"), 1));
            for hold in holds {
                hold.wait();
                rig.names_transferred(&["shop"]).unwrap();
            }
            writer.join().unwrap()
        })
    });
}

#[test]
fn an_amount_may_be_spelt_in_512_bytes() {
    assert_limit(512, "an amount", |bytes| "0".repeat(bytes).parse::<Amount>());
}

#[test]
fn a_proof_may_have_a_step_for_each_bit_of_the_longest_stem() {
    assert_limit(2056, "OverLimit", |steps| {
        let count = (steps as u16).to_le_bytes();
        let body = [&b"\x01\x06/tmp/a\0\xfd"[..], &count, &vec![0; 34 * steps]].concat();
        Proof::from_bytes(&[&body, &Hash::of(&body).as_bytes()[..4]].concat(), None)
    });
}

#[test]
fn a_ledger_takes_its_largest_key_value_and_batch() {
    let put = |ledger: &Ledger, key, value| {
        let mut batch = ledger.batch();
        batch.put_cf("fl", &vec![1; key], &vec![1; value]);
        batch.commit()
    };
    let ledger = Ledger::open(Arc::new(Memory::new())).unwrap();
    assert_limit(4096, "Key", |bytes| put(&ledger, bytes, 1));
    assert_limit(16 << 20, "ValueTooLarge", |bytes| put(&ledger, 1, bytes));

    let mut options = ledger::Options::default();
    options.max_batch_bytes = 1000;
    let ledger = options.open(Arc::new(Memory::new())).unwrap();
    // Each write counts 96 bytes beside its key and value.
    assert_limit(1000, "BatchTooLarge", |bytes| put(&ledger, 1, bytes - 1 - 96));
}
