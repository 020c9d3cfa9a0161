use std::io::{self, Write};

use sealkv::{
    BackupProblem, DirectoryProblem, Draft, Error, Network, Store,
    record::Hash,
    store::{BackendKind::Redb, verify_backup},
};
use sealkv_testkit::{alice::key, backends::DISK_BACKENDS, clock::HOUR, signers::ALICE};

use super::site::{Dump, Site, has_gap};

const PREAMBLE: &[u8] = b"sealkv backup\n\x01\0\0\0";

fn backup(store: &Store) -> Vec<u8> {
    let mut bytes = Vec::new();
    store.backup(&mut bytes).unwrap();
    bytes
}

/// All but the name of the watch epoch, which a restore changes.
fn lasting(mut rows: Dump) -> Dump {
    rows.retain(|(column, key), _| column != "dkvs.meta" || key != b"epoch");
    rows
}

/// Restores `bytes`, which must be refused and leave no database.
#[track_caller]
fn refusal(bytes: &[u8]) -> BackupProblem {
    let site = Site::empty();
    let error = site.options.clone().restore(site.path(), bytes).unwrap_err();
    assert!(site.files().iter().all(|name| name == "lock"), "{:?}", site.files());
    let Error::Backup(problem) = error else { panic!("{error}") };
    problem
}

/// A backup made by the layout in the docs, from items of a tag and two fields.
fn by_hand(items: &[(u8, &[u8], &[u8])]) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_le_bytes(), bytes].concat();
    let items = items.iter().flat_map(|&(tag, a, b)| [vec![tag], sized(a), sized(b)].concat());
    let (mut stream, mut digest) = (PREAMBLE.to_vec(), Hash::of(&PREAMBLE[..14]));
    for frame in [items.collect(), Vec::new()] {
        digest = Hash::of([digest.as_bytes(), &frame[..]].concat());
        stream.extend([&sized(&frame)[..], digest.as_bytes()].concat());
    }
    stream
}

#[test]
fn a_backup_is_the_same_on_every_backend_and_restores_on_each() {
    let site = Site::filled(Redb);
    let bytes = backup(&site.open());
    let rows = site.dump();
    let cursor = site.open().view().unwrap().cursor().unwrap();
    assert!(!has_gap(&site.open(), cursor));
    assert_eq!(verify_backup(&bytes[..]).unwrap().rows, rows.len() as u64);
    for &kind in DISK_BACKENDS {
        let copy = Site::empty();
        copy.clock.advance(2 * HOUR);
        copy.on(kind).restore(copy.path(), &bytes[..]).unwrap();
        assert_eq!(copy.files(), [&format!("data.{kind}"), "lock", "sealkv.json"]);
        assert!(lasting(copy.dump()) == lasting(rows.clone()));
        copy.assert_sound();
        assert!(has_gap(&copy.open(), cursor));
    }
    site.options.clone().migrate(site.path(), DISK_BACKENDS[1], |_| Ok(())).unwrap();
    assert!(backup(&site.open()) == bytes);
}

#[test]
fn writes_go_on_during_a_backup_and_none_of_them_is_in_it() {
    struct Meddler(Store, Vec<u8>);

    impl Write for Meddler {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(&ALICE, &Draft::new(&key("a"), self.1.len().to_string())).unwrap();
            self.1.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    for &kind in DISK_BACKENDS {
        let site = Site::filled(kind);
        let store = site.open();
        let (undisturbed, mut meddler) = (backup(&store), Meddler(store.clone(), Vec::new()));
        store.backup(&mut meddler).unwrap();
        assert!(meddler.1 == undisturbed && backup(&store) != undisturbed);
    }
}

#[test]
fn a_backup_that_is_cut_or_changed_anywhere_is_refused() {
    let bytes = by_hand(&[(b'l', &[1, 0, 0, 0], b"local"), (b'c', b"x", b""), (b'e', b"", b"")]);
    assert_eq!(verify_backup(&bytes[..]).unwrap().columns, 1);
    for at in 0..bytes.len() {
        let cut = verify_backup(&bytes[..at]).unwrap_err();
        assert!(matches!(cut, Error::Backup(BackupProblem::Truncated(end)) if end == at as u64));
        for bit in 0..8 {
            let mut changed = bytes.clone();
            changed[at] ^= 1 << bit;
            assert!(matches!(verify_backup(&changed[..]), Err(Error::Backup(_))));
        }
    }
}

#[test]
fn a_restore_that_meets_damage_late_leaves_no_database() {
    let bytes = backup(&Site::filled(Redb).open());
    assert!(matches!(refusal(&bytes[..bytes.len() - 36]), BackupProblem::Truncated(_)));
    let (mut changed, mut gapped) = (bytes.clone(), bytes.clone());
    changed[bytes.len() - 100] ^= 1;
    let frame_bytes = 4 + (64 << 10) + 32;
    gapped.drain(PREAMBLE.len() + frame_bytes..PREAMBLE.len() + 2 * frame_bytes);
    for damaged in [changed, gapped, [&bytes[..], b"\n"].concat()] {
        assert!(matches!(refusal(&damaged), BackupProblem::Damaged { .. }));
    }
}

#[test]
fn other_files_newer_formats_and_malformed_items_are_refused_by_name() {
    assert_eq!(refusal(b"{\"key\": \"/tmp/x\"}"), BackupProblem::Foreign);
    let says = |bytes: &[u8], words| assert!(refusal(bytes).to_string().contains(words));
    says(b"sealkv backup\n\x02\0\0\0", "stream format 2");
    says(&by_hand(&[(b'l', &[9, 0, 0, 0], b"local")]), "storage format 9");
    let label = (b'l', &[1, 0, 0, 0][..], &b"local"[..]);
    says(&by_hand(&[label, (b'r', b"key", b"no column")]), "out of place");
    says(&by_hand(&[label, (b'c', b"../Bad", b"")]), "malformed");
    says(&by_hand(&[label]), "it ends within");
}

#[test]
fn a_restore_takes_the_backups_network_unless_another_is_wanted() {
    let mut source = Site::empty();
    source.options.network = Some(Network::Mainnet);
    let (bytes, mut site) = (backup(&source.open()), Site::empty());
    site.options.network = Some(Network::Local);
    let error = site.options.clone().restore(site.path(), &bytes[..]).unwrap_err();
    assert_eq!(error.to_string(), "the backup belongs to the mainnet network, not local");
    assert!(!site.path().exists());

    site.options.network = None;
    site.options.clone().restore(site.path(), &bytes[..]).unwrap();
    assert_eq!(site.open().network(), Network::Mainnet);
}

#[test]
fn a_restore_never_replaces_a_database() {
    let site = Site::filled(Redb);
    let (bytes, rows) = (backup(&Site::empty().open()), site.dump());
    let error = site.options.clone().restore(site.path(), &bytes[..]).unwrap_err();
    assert!(matches!(error, Error::Directory { problem: DirectoryProblem::Occupied, .. }));
    assert!(site.dump() == rows);
}
