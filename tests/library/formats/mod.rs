//! What each released format stored opens, whole. `docs/storage.md` says how to add a format.

mod cast;
mod describe;
mod fill;
mod upgrade;

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use sealkv::{
    DirectoryProblem, Error, backend,
    store::{BackendKind, Repair},
};
use sealkv_testkit::backends;
use serde_json::Value;
use tempfile::TempDir;

use {cast::options, describe::describe, fill::fill};

const BACKENDS: [BackendKind; 2] = [BackendKind::Redb, BackendKind::Sled];

/// Every file under `root`, by its path from there.
fn files(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut files, mut unvisited) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = unvisited.pop() {
        if path.is_dir() {
            unvisited.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            files.insert(path.strip_prefix(root).unwrap().into(), fs::read(&path).unwrap());
        }
    }
    files
}

/// Opening a directory changes it, so tests get a copy.
fn copy(directory: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for (name, content) in files(directory) {
        let path = copy.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    copy
}

/// Folders with a directory (`data`), its `backup`, and all that was read from it at the time.
fn fixtures() -> impl Iterator<Item = PathBuf> {
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let formats = Vec::from_iter(fs::read_dir(all).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!formats.is_empty());
    formats.into_iter().flat_map(|format| BACKENDS.map(|kind| format.join(kind.to_string())))
}

fn expected(fixture: &Path) -> Value {
    serde_json::from_slice(&fs::read(fixture.join("expected.json")).unwrap()).unwrap()
}

#[track_caller]
fn assert_holds(directory: &Path, expected: &Value) {
    let found = describe(directory);
    for (part, members) in expected.as_object().unwrap() {
        for (name, value) in members.as_object().unwrap() {
            assert_eq!(&found[part][name], value, "{part}: {name}");
        }
    }
}

#[test]
fn released_directories_open_whole() {
    for fixture in fixtures() {
        println!("{fixture:?}");
        assert_holds(copy(&fixture.join("data")).path(), &expected(&fixture));
    }
}

#[test]
fn released_directories_are_read_and_backed_up_without_a_change() {
    for fixture in fixtures().filter(|fixture| fixture.ends_with("redb")) {
        let (directory, mut expected) = (copy(&fixture.join("data")), expected(&fixture));
        let (before, mut options, mut backup) = (files(directory.path()), options(), Vec::new());
        options.read_only = true;
        let (store, ledger) = options.open_with_ledger(&directory, Default::default()).unwrap();
        let active = serde_json::json!(sealkv_testkit::store::active(&store));
        assert_eq!(active, expected["records"]["active"]);
        assert!(ledger.head().unwrap().is_some());
        assert_eq!(
            Some(store.tree().unwrap().root().unwrap()),
            store.checkpoint().unwrap().merkle_root
        );
        store.check(Repair::Indexes, |damage| panic!("{damage:?}"), |_| Ok(())).unwrap();
        store.backup(&mut backup).unwrap();
        assert!(matches!(store.prune(), Err(Error::Storage(backend::Error::ReadOnly))));
        store.close().unwrap();
        assert!(files(directory.path()) == before);

        let restored = TempDir::new().unwrap();
        cast::options().restore(restored.path(), &backup[..]).unwrap();
        expected.as_object_mut().unwrap().remove("directory").unwrap();
        assert_holds(restored.path(), &expected);
    }
}

#[test]
fn released_backups_restore_whole() {
    for fixture in fixtures() {
        let (directory, mut expected) = (TempDir::new().unwrap(), expected(&fixture));
        let backup = fs::File::open(fixture.join("backup")).unwrap();
        options().restore(directory.path(), backup).unwrap();
        // A backup has no keys, and a restore begins a new history.
        expected.as_object_mut().unwrap().remove("directory").unwrap();
        assert_holds(directory.path(), &expected);
    }
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_untouched() {
    for fixture in fixtures() {
        let directory = copy(&fixture.join("data"));
        fs::write(directory.path().join("sealkv.json"), r#"{"format": 1000, "new": []}"#).unwrap();
        let before = files(directory.path());
        let error = options().open(directory.path()).unwrap_err();
        let Error::Directory { problem: DirectoryProblem::Format { found: 1000, .. }, .. } = error
        else {
            panic!("{error}");
        };
        assert!(error.to_string().contains("has format 1000"), "{error}");
        assert!(files(directory.path()) == before);
    }
}

/// Asserts that some of the directory's rows are in runs, and its newest only in the journal.
fn assert_is_not_merged(directory: &Path) {
    let rows =
        backends::rows(&*backends::open(BackendKind::Redb, directory.join("data.redb"), 1 << 20));
    assert!(rows.iter().any(|row| row.0 == "buffer.runs"));
    let newest = cast::key("newest");
    assert!(!rows.iter().any(|row| row.1.ends_with(newest.as_ref())));
}

/// With `SEALKV_NEW_FIXTURES` set, what it writes is kept in that folder.
#[test]
fn this_version_writes_what_a_fixture_needs() {
    let scratch = TempDir::new().unwrap();
    let folder = env::var_os("SEALKV_NEW_FIXTURES").map_or(scratch.path().into(), PathBuf::from);
    for kind in BACKENDS {
        let fixture = folder.join(kind.to_string());
        assert!(!fixture.exists(), "a released fixture is never rewritten");
        let backup = fill(&fixture.join("data"), kind);
        let found = describe(copy(&fixture.join("data")).path());
        let columns = found["database"]["columns"].as_array().unwrap();
        for (part, count) in [("dkvs.", 15), ("ledger.", 19), ("private.", 15)] {
            let of_part = columns.iter().filter(|name| name.as_str().unwrap().starts_with(part));
            assert_eq!(of_part.count(), count, "{columns:?}");
        }
        assert!(!found["records"]["displaced"].as_array().unwrap().is_empty());
        assert!(columns.contains(&"dkvs.retired".into()));
        if kind == BackendKind::Redb {
            assert_is_not_merged(copy(&fixture.join("data")).path());
        }
        fs::write(fixture.join("backup"), backup).unwrap();
        fs::write(fixture.join("expected.json"), format!("{found:#}\n")).unwrap();
    }
}
