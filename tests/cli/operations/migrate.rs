use std::fs;

use sealkv::{
    DirectoryProblem, Error,
    store::BackendKind::{Memory, Redb, Sled},
};
use sealkv_testkit::{alice::key, backends::DISK_BACKENDS, signers::ALICE};

use super::site::{Site, load, stop_after};

#[test]
fn every_row_of_every_column_moves_to_each_backend_and_back() {
    let site = Site::filled(Redb);
    let before = site.dump();
    for &to in DISK_BACKENDS.iter().rev() {
        let migrated = site.options.clone().migrate(site.path(), to, |_| Ok(())).unwrap();
        assert_eq!((migrated.to, migrated.contents.rows), (to, before.len() as u64));
        assert_eq!(site.files(), [&format!("data.{to}"), "lock", "sealkv.json"]);
        assert!(site.dump() == before);
        assert!(site.open().get(&key("a")).unwrap().is_some());
    }
}

#[test]
fn an_interrupted_migration_leaves_the_old_database_in_use() {
    let site = Site::filled(Redb);
    let (rows, files) = (site.dump(), site.files());
    let mut calls = 0;
    while site.options.clone().migrate(site.path(), Sled, stop_after(calls)).is_err() {
        assert!(site.files() == files && site.dump() == rows);
        calls += 4;
    }
    assert!(calls > 16, "both the copy and the comparison were interrupted");
}

#[test]
fn what_a_crash_leaves_at_each_step_of_a_switch_does_no_harm() {
    let site = Site::filled(Redb);
    let (rows, files, at) = (site.dump(), site.files(), |name| site.path().join(name));
    // Between the two renames of a rewrite, and then before the old database is removed.
    fs::rename(at("data.redb"), at("data.old")).unwrap();
    fs::write(at("data.new"), "a copy").unwrap();
    drop(site.open());
    assert!(site.files() == files && site.dump() == rows);
    fs::write(at("data.old"), "replaced").unwrap();
    drop(site.open());
    assert!(site.files() == files && site.dump() == rows);

    // Before the marker switches.
    fs::create_dir(at("data.sled")).unwrap();
    fs::write(at("data.sled/db"), "out of date").unwrap();
    drop(site.open());
    site.options.clone().migrate(site.path(), Sled, |_| Ok(())).unwrap();
    assert!(site.dump() == rows);
}

#[test]
fn a_migration_that_would_lose_data_or_do_nothing_is_refused() {
    let site = Site::filled(Redb);
    let refusal =
        |site: &Site, to| site.options.clone().migrate(site.path(), to, |_| Ok(())).unwrap_err();
    assert!(refusal(&site, Memory).to_string().contains("memory backend has no files"));
    assert!(refusal(&site, Redb).to_string().contains("already"));
    let _store = site.open();
    let (in_use, empty) = (refusal(&site, Sled), refusal(&Site::empty(), Sled));
    assert!(matches!(in_use, Error::Directory { problem: DirectoryProblem::InUse, .. }));
    assert!(matches!(empty, Error::Directory { problem: DirectoryProblem::Empty, .. }));
}

#[test]
fn after_heavy_overwriting_the_files_level_off_and_compacting_gives_space_back() {
    const RECORDS: usize = 100;
    const VALUE_BYTES: usize = 12_000;
    for kind in [Redb, Sled] {
        let mut site = Site::empty();
        // History grows to its cap by design, so let it get there soon.
        site.options.policy.change_log_bytes = 32 << 10;
        let store = site.on(kind).open(site.path()).unwrap();
        let round = |seq| {
            load(&store, RECORDS, VALUE_BYTES, seq);
            store.backend().size_bytes().unwrap()
        };
        let sizes: Vec<_> = (1..=40).map(round).collect();
        let [early, late] = [&sizes[..20], &sizes[20..]].map(|sizes| *sizes.iter().max().unwrap());
        assert!(late < early + early / 4, "{kind} keeps growing: {sizes:?}");
        for index in 10..RECORDS {
            store.delete(&ALICE, &key(&format!("bulk/{index}"))).unwrap();
        }
        store.close().unwrap();

        let rows = site.dump();
        let sizes = site.options.clone().compact(site.path(), |_| Ok(())).unwrap();
        assert!(sizes.bytes_after < sizes.bytes_before / 2, "{kind}: {sizes:?}");
        assert!(site.dump() == rows);
        let mut files = site.files();
        files.retain(|name| kind != Redb || !name.starts_with("journal."));
        assert_eq!(files, [&format!("data.{kind}"), "lock", "sealkv.json"]);
    }
}
