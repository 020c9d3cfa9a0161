//! A reader that stalls must not make the files outgrow `max_disk`.

use std::io::{self, Write};

use sealkv::{Draft, Error, Options, Store, Unavailable, backend};
use sealkv_testkit::{
    records::{key, record, records, sign},
    signers::ALICE,
    store::{active, fill},
};
use tempfile::TempDir;

const MAX_DISK_BYTES: u64 = 16 << 20;
const KEYS: usize = 100;
const VALUE_BYTES: usize = 14_000;

/// An output that has every record overwritten many times before it takes its first bytes.
struct Stalling<'a> {
    store: &'a Store,
    seqs: std::ops::Range<u64>,
    largest_size: u64,
}

impl Write for Stalling<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for seq in self.seqs.by_ref() {
            let overwrite = |number: usize| {
                let key = key(&ALICE, &format!("r{number:05}"));
                sign(&ALICE, &Draft::new(&key, [seq as u8; VALUE_BYTES]), seq)
            };
            for group in Vec::from_iter((0..KEYS).map(overwrite)).chunks(10) {
                fill(self.store, group);
                self.largest_size =
                    self.largest_size.max(self.store.backend().size_bytes().unwrap());
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn open(directory: &TempDir) -> Store {
    let mut options = Options::default();
    options.policy.max_disk_bytes = MAX_DISK_BYTES;
    let store = options.open(directory).unwrap();
    fill(&store, &records(&ALICE, "r", KEYS, VALUE_BYTES));
    store
}

#[test]
fn a_stalled_export_or_backup_is_ended_and_new_records_are_still_taken() {
    let reads: [fn(&Store, &mut Stalling<'_>) -> sealkv::Result<()>; 2] = [
        |store, output| store.view()?.export(output).map(drop),
        |store, output| store.backup(output).map(drop),
    ];
    for read in reads {
        let directory = TempDir::new().unwrap();
        let store = open(&directory);
        let mut output = Stalling { store: &store, seqs: 2..18, largest_size: 0 };
        let error = read(&store, &mut output).unwrap_err();
        assert!(matches!(error, Error::Storage(backend::Error::SnapshotEnded(_))), "{error}");
        assert!(output.largest_size <= MAX_DISK_BYTES / 10 * 11, "{}", output.largest_size);
        store.put(record(&ALICE, "new", [0; VALUE_BYTES])).unwrap();
    }
}

#[test]
fn upkeep_gives_back_what_stalled_readers_have_taken_once_it_keeps_new_records_out() {
    let directory = TempDir::new().unwrap();
    let store = open(&directory);
    let mut output = Stalling { store: &store, seqs: 0..0, largest_size: 0 };
    while store.backend().size_bytes().unwrap() < MAX_DISK_BYTES {
        output.seqs = output.seqs.end.max(2)..output.seqs.end + 18;
        assert!(store.view().unwrap().export(&mut output).is_err() && output.seqs.end < 500);
    }
    let new = record(&ALICE, "new", [0; VALUE_BYTES]);
    assert!(matches!(store.put(new.clone()), Err(Error::Unavailable(Unavailable::DiskFull))));
    store.maintain().unwrap();
    store.put(new).unwrap();
}

#[test]
fn a_slow_export_that_the_limit_has_room_for_shows_its_own_moment() {
    let directory = TempDir::new().unwrap();
    let store = open(&directory);
    let (before, view) = (active(&store), store.view().unwrap());
    let output = Stalling { store: &store, seqs: 2..4, largest_size: 0 };
    assert_eq!(view.export(output).unwrap(), KEYS as u64);
    assert!(view.records(None).map(Result::unwrap).eq(before));
}
