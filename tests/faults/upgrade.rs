//! Power cuts, kills, full disks and damage, while a directory of format 1 is upgraded.
//!
//! `tests/library/formats` makes each call of the same upgrade fail.

use std::{
    fs,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use sealkv::{
    Options, Store,
    host::ManualClock,
    record::Timestamp,
    store::{BackendKind, Repair},
};
use sealkv_testkit::sandbox::Sandbox;

use crate::{
    buffer::TINY,
    count,
    damage::{Files, HARMS, harm, read_at_rest, write},
    judge::dump,
    scenarios::Outcome,
    storage::{Action, Call, DATABASE, Storage, cut_power},
};

const BACKENDS: [BackendKind; 2] = [BackendKind::Redb, BackendKind::Sled];
/// When the fixtures were written.
const WRITTEN: Timestamp = Timestamp(1_800_003_600_000);
/// It opens the directory for writing, and so upgrades it, but changes no record.
const UPGRADE: &str = "displaced drop --all";

fn old_files(kind: BackendKind) -> Files {
    read_at_rest(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/1/{kind}/data")),
    )
}

fn options() -> Options {
    let mut options = Options::default();
    options.host.clock = Arc::new(ManualClock::new(WRITTEN));
    options
}

/// What the upgrade must keep or make: the records, which of them are unconfirmed, the other two
/// kinds of state, and indexes that agree with all that.
fn contents(store: &Store) -> Outcome<String> {
    let checked = store.check(Repair::Nothing, |_| {}, |_| Ok(()))?;
    let mut records = Vec::new();
    for record in store.view()?.records(None) {
        let record = record?;
        records.push((record.hash(), store.is_confirmed(&record)?));
    }
    let mut others = dump(&*store.backend());
    others.retain(|(column, _), _| !column.starts_with("dkvs."));
    Ok(format!("{:?} {} {records:?} {others:?}", checked.damage, checked.records))
}

fn contents_of(directory: &Path) -> Outcome<String> {
    let store = options().open(directory)?;
    let found = contents(&store)?;
    store.close()?;
    Ok(found)
}

fn is_upgraded(directory: &Path) -> bool {
    !fs::read_to_string(directory.join("sealkv.json")).unwrap().contains(r#""format":1"#)
}

#[test]
fn no_power_cut_in_an_upgrade_loses_anything() {
    let old = &old_files(BackendKind::Redb)[Path::new("data.redb")];
    let actions = [Action::SetLen(old.len()), Action::Write(0, old[..].into()), Action::Sync];
    let before = actions.map(|action| Call { file: DATABASE, action });
    let upgrade = |storage: &Storage| -> Outcome<String> {
        let store = options().open_backend(Arc::new(storage.open_buffered(TINY)?))?;
        let found = contents(&store)?;
        store.close()?;
        Ok(found)
    };
    let storage = Storage::after(&before);
    let sound = upgrade(&storage).unwrap();

    let (calls, stride) = (storage.state().calls.clone(), count("SEALKV_STRIDE", 23) as usize);
    let is_chosen = |made: usize| {
        made >= before.len() && (made.is_multiple_of(stride) || calls[made - 1].is_sync())
    };
    let cuts = cut_power(&calls, is_chosen, |left, _| {
        if upgrade(&left)? == sound { Ok(()) } else { Err("the contents differ".into()) }
    });
    println!("{} calls, {} cuts", calls.len() - before.len(), cuts.unwrap());
}

#[test]
fn no_kill_in_an_upgrade_loses_anything() {
    for kind in BACKENDS {
        let (old, sandbox, mut rng) = (old_files(kind), Sandbox::new(), Rng::with_seed(1));
        let sound = contents_of(write(&old).path()).unwrap();
        let start = |path: &Path| sandbox.spawn(&format!("--data {} {UPGRADE}", path.display()));

        let (whole, started) = (write(&old), Instant::now());
        let _ = start(whole.path()).finish().ok();
        let micros = started.elapsed().as_micros() as u64;
        assert!(is_upgraded(whole.path()));

        let (kills, mut midway) = (count("SEALKV_KILLS", 2), 0);
        for _ in 0..kills {
            let directory = write(&old);
            let process = start(directory.path());
            thread::sleep(Duration::from_micros(rng.u64(..micros)));
            drop(process);
            let has_begun = read_at_rest(directory.path()).iter().any(|(path, bytes)| {
                path.to_string_lossy().starts_with("data.") && old.get(path) != Some(bytes)
            });
            midway += u64::from(has_begun && !is_upgraded(directory.path()));
            assert!(contents_of(directory.path()).unwrap() == sound, "{kind}");
        }
        println!("{kind}: {kills} kills, {midway} of them in the middle of the upgrade");
    }
}

/// A limit on the size of files stands for the full disk.
#[cfg(unix)]
#[test]
fn an_upgrade_that_finds_no_room_loses_nothing() {
    for kind in BACKENDS {
        let (old, sandbox) = (old_files(kind), Sandbox::new());
        let sound = contents_of(write(&old).path()).unwrap();
        let largest = old.values().map(Vec::len).max().unwrap() as u64;
        let (fills, mut refused) = (10 * count("SEALKV_FILLS", 1), 0);
        for fill in 0..fills {
            let (directory, blocks) = (write(&old), 2 * largest * fill / fills / 512);
            let line = format!("--data {} {UPGRADE}", directory.path().display());
            let finished =
                crate::full_disk::spawn_within(&sandbox, &blocks.to_string(), &line).finish();
            assert!(matches!(finished.status, Some(0 | 2 | 3)), "{finished:?}");
            refused += u64::from(finished.status != Some(0));
            assert!(contents_of(directory.path()).unwrap() == sound, "{kind}, {blocks} blocks");
        }
        println!("{kind}: {fills} limits, under {refused} of which the upgrade failed");
        assert!(refused > 0);
    }
}

#[test]
fn an_upgrade_of_damaged_files_gives_the_right_contents_or_names_the_file() {
    for kind in BACKENDS {
        let old = old_files(kind);
        let sound = contents_of(write(&old).path()).unwrap();
        let (trials, mut refused) = (count("SEALKV_DAMAGES", 6), 0);
        for seed in 0..trials {
            let (mut files, how) = (old.clone(), HARMS[seed as usize % HARMS.len()]);
            let harm = harm(&mut files, "data.", how, &mut Rng::with_seed(seed));
            let directory = write(&files);
            // An open that fails must not prepare a wrong answer for the next.
            let twice = [(); 2].map(|()| contents_of(directory.path()));
            refused += u64::from(twice[0].is_err());
            for found in twice {
                match found {
                    Ok(found) => assert!(found == sound, "{kind}, seed {seed}, {harm:?}"),
                    Err(error) => {
                        let is_named = error.to_string().contains(&format!("data.{kind}"));
                        assert!(is_named, "{kind}, seed {seed}, {harm:?}: {error}");
                    }
                }
            }
        }
        println!("{kind}: {trials} damages, {refused} refused");
        assert!(refused > 0, "no damage hit anything");
    }
}
