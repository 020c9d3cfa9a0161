//! Database files that were cut short, changed or removed while the store was closed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use fastrand::Rng;
use sealkv::{
    Prefix, Store,
    backend::{Batch, Durability},
    ledger::{self, Ledger},
    private::{Caller, Directory, Station},
    record::Hash,
    store::{BackendKind, Repair},
};
use sealkv_testkit::{
    alice::{key, record},
    station::{StationRig, set},
    store::fill,
};
use tempfile::TempDir;

use crate::{
    count,
    judge::{batch_of, dump},
    on_each_backend,
    scenarios::{Outcome, blob, blob_key, bulk, commit_block, options},
};

/// Each file of a database by its path within the data directory.
type Files = BTreeMap<PathBuf, Vec<u8>>;
type Question = fn(&Store, &Ledger, &Caller) -> Outcome<String>;

const SMALL_RECORDS: u8 = 40;
const QUESTIONS: [(&str, Question); 11] = [
    ("get", |store, _, _| {
        // The last of them was never written.
        let found = (0..=SMALL_RECORDS).map(|number| store.get(&key(&number.to_string())));
        Ok(serde_json::to_string(&found.collect::<Result<Vec<_>, _>>()?)?)
    }),
    ("list", |store, _, _| {
        let listed = store.list(&Prefix::new(key("bulk").as_str())?, None, usize::MAX)?;
        Ok(listed.iter().map(|record| Hash::of(record.as_bytes()).to_string()).collect())
    }),
    ("export", |store, _, _| {
        let mut lines = Vec::new();
        Ok(store.view()?.export(&mut lines).map(|_| Hash::of(lines).to_string())?)
    }),
    ("blob", |store, _, _| Ok(format!("{:?}", store.get_blob(&blob_key())?.map(Hash::of)))),
    ("checkpoint", |store, _, _| Ok(format!("{:?}", store.checkpoint()?))),
    ("proof", |store, _, _| Ok(format!("{:?}", store.tree()?.prove(&key("7"))?))),
    ("check", |store, _, _| {
        let checked = store.check(Repair::Nothing, |_| {}, |_| Ok(()))?;
        Ok(format!("{} {:?}", checked.records, checked.damage))
    }),
    ("accounts", |_, ledger, _| {
        let accounts = (0..=100).map(|number| ledger.account(&[number; 32]));
        Ok(format!("{:?} {:?}", accounts.collect::<Result<Vec<_>, _>>()?, ledger.head()?))
    }),
    ("ledger root", |_, ledger, _| Ok(format!("{:?}", ledger.database_root()?))),
    ("private", |store, _, caller| {
        let host = Directory::open(store.backend(), options().host.clock)?.ok_or("no directory")?;
        Ok(format!("{:?}", Station::new(store.backend(), Arc::new(host)).list(caller, None)?))
    }),
    (LAST_COMMIT, |store, _, _| Ok(format!("{:?}", store.backend().get("last", b"")?))),
];
const LAST_COMMIT: &str = "last commit";

on_each_backend!(every_answer_is_right_or_an_error_that_names_the_file, damage_repeatedly);

fn damage_repeatedly(kind: BackendKind) {
    let (first, trials) = (count("SEALKV_FIRST_SEED", 0), count("SEALKV_DAMAGES", 6));
    let (caller, [killed, closed]) = make(kind);
    let sound = answers(kind, write(&closed).path(), &caller, &mut Rng::with_seed(0));
    let sound: BTreeMap<_, _> = sound.into_iter().map(|(name, it)| (name, it.unwrap())).collect();

    for (state, files) in [("killed", killed), ("closed", closed)] {
        let mut tally = BTreeMap::<&str, u64>::new();
        for seed in first..first + trials {
            let (mut rng, mut files) = (Rng::with_seed(seed), files.clone());
            let harm = harm(&mut files, &mut rng);
            let (directory, mut outcome) = (write(&files), "harmless");
            // An open that fails must not prepare a wrong answer for the next.
            let twice = [(); 2].map(|()| answers(kind, directory.path(), &caller, &mut rng));
            for (name, answer) in twice.into_iter().flatten() {
                match answer {
                    Ok(answer) if answer == sound[name] => {}
                    // A bit of this byte chooses between redb's last two commits, unchecked.
                    Ok(_)
                        if (state, name) == ("killed", LAST_COMMIT)
                            && harm.starts_with("flip at 9 ")
                            && kind == BackendKind::Redb =>
                    {
                        outcome = "last commit undone";
                    }
                    Err(error) if error.to_string().contains(&format!("data.{kind}")) => {
                        outcome = "refused";
                    }
                    wrong => panic!("{kind}, {state}, seed {seed}, {harm}: {name} gave {wrong:?}"),
                }
            }
            *tally.entry(outcome).or_default() += 1;
        }
        println!("{kind}, {state}: {tally:?}");
        assert!(tally.contains_key("refused"), "no damage hit anything");
    }
}

fn open(kind: BackendKind, path: &Path) -> sealkv::Result<(Store, Ledger)> {
    let mut options = options();
    options.backend = Some(kind);
    options.open_with_ledger(path, ledger::Options::default())
}

/// The files of all three parts after two runs, as a kill and as a close leave them.
fn make(kind: BackendKind) -> (Caller, [Files; 2]) {
    let (directory, rig) = (TempDir::new().unwrap(), StationRig::new());
    let person = rig.person("a");
    rig.submit(&person.author, set("app.k", 0, "secret")).unwrap();
    let mut killed = Files::new();
    for run in [1, 2] {
        let (store, ledger) = open(kind, directory.path()).unwrap();
        let small = Vec::from_iter((0..SMALL_RECORDS).map(|it| record(&it.to_string(), run)));
        let large = bulk(run as u8 * 10..50, run);
        [small, blob(run, 30_000), large].concat().chunks(8).for_each(|it| fill(&store, it));
        commit_block(&ledger, run).unwrap();
        store.backend().commit(batch_of(&dump(&*rig.backend)), Durability::Synced).unwrap();
        store.tree().unwrap();
        let mut last = Batch::new();
        last.put("last", [], [run as u8]);
        store.backend().commit(last, Durability::Synced).unwrap();
        killed = read_at_rest(directory.path());
        store.close().unwrap();
    }
    (person.author.caller(), [killed, read_at_rest(directory.path())])
}

/// Opens the directory, and asks all questions in any order, since one failure may end all reads.
fn answers(
    kind: BackendKind,
    path: &Path,
    caller: &Caller,
    rng: &mut Rng,
) -> Vec<(&'static str, Outcome<String>)> {
    let (store, ledger) = match open(kind, path) {
        Ok(opened) => opened,
        Err(error) => return vec![("open", Err(error.into()))],
    };
    let mut questions = QUESTIONS;
    rng.shuffle(&mut questions);
    let mut answers = Vec::from(questions.map(|(name, ask)| (name, ask(&store, &ledger, caller))));
    answers.extend(store.close().err().map(|error| ("close", Err(error.into()))));
    answers
}

/// Damages one of the database's files, and says how.
fn harm(files: &mut Files, rng: &mut Rng) -> String {
    let is_database = |path: &Path| path.to_str().unwrap().starts_with("data.");
    let sizes = files.iter().filter(|(path, bytes)| is_database(path) && !bytes.is_empty());
    let sizes = Vec::from_iter(sizes.map(|(path, bytes)| (path.clone(), bytes.len())));
    // Half of the time small files have the same chance as large ones.
    let draws = (0..[1, 6][rng.usize(..2)]).map(|_| rng.choice(&sizes).unwrap());
    let (path, size) = draws.max_by_key(|(_, size)| size).unwrap().clone();
    let bytes = files.get_mut(&path).unwrap();
    let at = match rng.u8(..8) {
        0 => rng.usize(..size.min(320)),
        1 => size - 1 - rng.usize(..size.min(4096)),
        // Zeros are mostly free space.
        _ => (0..20).map(|_| rng.usize(..size)).find(|&at| bytes[at] != 0).unwrap_or(0),
    };
    let sector = at / 512 * 512..size.min(at / 512 * 512 + 512);
    let how =
        ["flip", "flip", "flip", "flip", "zero", "noise", "copy", "cut", "cut page", "remove"];
    let how = rng.choice(how).unwrap();
    match how {
        "flip" => bytes[at] ^= rng.u8(1..),
        "zero" => bytes[sector].fill(0),
        "noise" => rng.fill(&mut bytes[sector]),
        "copy" => {
            let from = rng.usize(..size.div_ceil(4096)) * 4096;
            let length = 4096.min(size - from).min(size - at / 4096 * 4096);
            bytes.copy_within(from..from + length, at / 4096 * 4096);
        }
        "cut" => bytes.truncate(at),
        "cut page" => bytes.truncate(at / 4096 * 4096),
        _ => drop(files.remove(&path)),
    }
    format!("{how} at {at} of {size} in {path:?}")
}

/// Reads until nothing has changed, since an open database may be busy in the background.
fn read_at_rest(root: &Path) -> Files {
    fn read(root: &Path, path: &Path) -> Files {
        match fs::read_dir(path) {
            Ok(entries) => entries.flat_map(|entry| read(root, &entry.unwrap().path())).collect(),
            Err(_) => {
                let name = path.strip_prefix(root).unwrap().to_owned();
                fs::read(path).map(|bytes| (name, bytes)).into_iter().collect()
            }
        }
    }
    loop {
        let files = read(root, root);
        if files == read(root, root) {
            return files;
        }
    }
}

fn write(files: &Files) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    directory
}
