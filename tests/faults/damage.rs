//! Database files that were cut short, changed or removed while the store was closed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use fastrand::Rng;
use sealkv::{
    Draft, Prefix, Store,
    backend::{Batch, Durability},
    ledger::{self, Ledger},
    private::{Caller, Directory, Station},
    record::Hash,
    store::{BackendKind, Repair},
};
use sealkv_buffered::JOURNAL_NAMES;
use sealkv_testkit::{
    alice::{key, record, sign},
    station::{StationRig, set},
    store::fill,
};
use tempfile::TempDir;

use crate::{
    buffer::inspect,
    count,
    judge::{batch_of, dump},
    on_each_backend,
    scenarios::{Outcome, blob, blob_key, bulk, commit_block, options},
};

/// Each file of a database by its path within the data directory.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;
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
    (LAST_COMMIT, |store, _, _| {
        Ok(format!("{:?}", store.backend().get("last", b"")?.map(Hash::of)))
    }),
];
const LAST_COMMIT: &str = "last commit";

/// It is longer than a page, so that no one damage reaches both its end and the commit before it.
const LAST_VALUE_BYTES: usize = 5000;
pub const HARMS: [&str; 10] =
    ["flip", "zero", "cut", "flip", "noise", "remove", "flip", "copy", "cut page", "flip"];

/// The files that one database has had.
struct Specimen {
    kind: BackendKind,
    caller: Caller,
    /// After the close of an earlier run.
    older: Files,
    killed: Files,
    closed: Files,
    /// The value that the last commit wrote.
    last_value: Vec<u8>,
    /// The right answer to each question.
    sound: BTreeMap<&'static str, String>,
}

/// What was done to which file.
#[derive(Debug)]
pub struct Harm {
    how: &'static str,
    at: usize,
    path: PathBuf,
}

on_each_backend!(every_answer_is_right_or_an_error_that_names_the_file, damage_repeatedly);

fn damage_repeatedly(kind: BackendKind) {
    let specimen = Specimen::new(kind);
    specimen.damage_files("data.");
    if kind == BackendKind::Redb {
        specimen.damage_files("journal.");
        specimen.swap_journals();
        specimen.damage_end_of_journal();
    }
}

impl Specimen {
    /// Makes the files of all three parts in two runs.
    fn new(kind: BackendKind) -> Self {
        let (directory, rig) = (TempDir::new().unwrap(), StationRig::new());
        let person = rig.person("a");
        rig.submit(&person.author, set("app.k", 0, "secret")).unwrap();
        let (mut killed, mut closed, mut last_value) = (Files::new(), Vec::new(), Vec::new());
        let mut passes = 1..=60;
        for run in [1, 2] {
            let (store, ledger) = open(kind, directory.path()).unwrap();
            let small = Vec::from_iter((0..SMALL_RECORDS).map(|it| record(&it.to_string(), run)));
            let large = bulk(run as u8 * 10..50, run);
            [small, blob(run, 30_000), large].concat().chunks(8).for_each(|it| fill(&store, it));
            commit_block(&ledger, run).unwrap();
            store.backend().commit(batch_of(&dump(&*rig.backend)), Durability::Synced).unwrap();
            loop {
                let pass = passes.next().expect("the notes lead to runs and a merge");
                write_notes(&store, pass);
                store.tree().unwrap();
                last_value = vec![128 + pass; LAST_VALUE_BYTES];
                let mut last = Batch::new();
                last.put("last", [], &last_value[..]);
                store.backend().commit(last, Durability::Synced).unwrap();
                killed = read_at_rest(directory.path());
                if kind != BackendKind::Redb || run == 1 || has_rows_in_every_layer(&killed) {
                    break;
                }
            }
            store.close().unwrap();
            closed.push(read_at_rest(directory.path()));
        }
        let ([older, closed], caller) = (closed.try_into().unwrap(), person.author.caller());
        let sound = answers(kind, write(&closed).path(), &caller, &mut Rng::with_seed(0));
        let sound = sound.into_iter().map(|(name, it)| (name, it.unwrap())).collect();
        Self { kind, caller, older, killed, closed, last_value, sound }
    }

    /// Damages the files whose names begin with `prefix`, one in each trial.
    fn damage_files(&self, prefix: &str) {
        let (first, trials) = (count("SEALKV_FIRST_SEED", 0), count("SEALKV_DAMAGES", 6));
        for (state, files) in [("killed", &self.killed), ("closed", &self.closed)] {
            let mut tally = BTreeMap::<&str, u64>::new();
            for seed in first..first + trials {
                let (mut rng, mut files) = (Rng::with_seed(seed), files.clone());
                let harm = harm(&mut files, prefix, HARMS[seed as usize % HARMS.len()], &mut rng);
                *tally.entry(self.judge(state, &files, &harm, seed)).or_default() += 1;
            }
            println!("{}, {prefix}*, {state}: {tally:?}", self.kind);
            assert!(tally.contains_key("refused"), "no damage hit anything");
        }
    }

    /// Puts back an older copy of each journal file after a close. One of them is not in use.
    fn swap_journals(&self) {
        let mut outcomes = JOURNAL_NAMES.map(|name| {
            let (mut files, path) = (self.closed.clone(), PathBuf::from(name));
            files.insert(path.clone(), self.older[&path].clone());
            self.judge("closed", &files, &Harm { how: "older copy", at: 0, path }, 0)
        });
        outcomes.sort();
        assert_eq!(outcomes, ["harmless", "refused"]);
    }

    /// Only the loss of both the last entry and its seal looks like a write that a crash cut short.
    fn damage_end_of_journal(&self) {
        let (path, end) = self.end_of_journal();
        for (state, files, bytes, wanted) in [
            ("killed", &self.killed, end - 1..end, "refused"),
            ("killed", &self.killed, end..end + 1, "harmless"),
            ("killed", &self.killed, end - 1..end + 1, "last commit undone"),
            ("closed", &self.closed, end - 1..end + 1, "refused"),
        ] {
            let (mut files, at) = (files.clone(), bytes.start);
            files.get_mut(path).unwrap()[bytes].iter_mut().for_each(|byte| *byte ^= 1);
            let harm = Harm { how: "flip", at, path: path.clone() };
            assert_eq!(self.judge(state, &files, &harm, 0), wanted, "{state}, {harm:?}");
        }
    }

    /// Asks all questions of the damaged files, and says what became of the damage.
    fn judge(&self, state: &str, files: &Files, harm: &Harm, seed: u64) -> &'static str {
        let (directory, mut rng, mut outcome) = (write(files), Rng::with_seed(seed), "harmless");
        let name = harm.path.iter().next().unwrap().to_str().unwrap();
        // A bit of this byte chooses between redb's last two commits, unchecked. If the journal
        // was cut after the one that is undone, it is the journal that seems to be damaged.
        let undoes_redb = (state, harm.how, harm.at, name) == ("killed", "flip", 9, "data.redb");
        let names_file = |it: String| it.contains(name) || (undoes_redb && it.contains("journal."));
        let may_undo = state == "killed" && name.starts_with("journal.") && self.lost_end(files);

        // An open that fails must not prepare a wrong answer for the next.
        let twice = [(); 2].map(|()| answers(self.kind, directory.path(), &self.caller, &mut rng));
        for (question, answer) in twice.into_iter().flatten() {
            match answer {
                Ok(answer) if answer == self.sound[question] => {}
                Ok(_) if may_undo && question == LAST_COMMIT => outcome = "last commit undone",
                Err(error) if names_file(error.to_string()) => outcome = "refused",
                wrong => panic!("{state}, seed {seed}, {harm:?}: {question} gave {wrong:?}"),
            }
        }
        outcome
    }

    /// The file that holds the last entry, and the place where that ends and its seal begins.
    fn end_of_journal(&self) -> (&PathBuf, usize) {
        let mut journals = self.killed.iter().filter(|(path, _)| is_named(path, "journal."));
        let found = journals.find_map(|(path, bytes)| {
            let start = bytes.windows(LAST_VALUE_BYTES).position(|it| it == self.last_value)?;
            Some((path, start + LAST_VALUE_BYTES))
        });
        found.expect("the last commit is in the journal")
    }

    /// Whether both the last entry and its seal have changed since the kill.
    fn lost_end(&self, files: &Files) -> bool {
        const SEAL_BYTES: usize = 24;
        let (path, end) = self.end_of_journal();
        [end - LAST_VALUE_BYTES..end, end..end + SEAL_BYTES].into_iter().all(|range| {
            let found = files.get(path).and_then(|bytes| bytes.get(range.clone()));
            found.is_some_and(|found| *found != self.killed[path][range])
        })
    }
}

fn open(kind: BackendKind, path: &Path) -> sealkv::Result<(Store, Ledger)> {
    let mut options = options();
    options.backend = Some(kind);
    if kind == BackendKind::Redb {
        // The write buffer's tables follow this limit, so they are small.
        options.policy.max_disk_bytes = 16 << 20;
    }
    options.open_with_ledger(path, ledger::Options::default())
}

/// Writes a record between each two large ones. The write buffer makes runs of such rows.
fn write_notes(store: &Store, pass: u8) {
    let draft = |number| Draft::new(&key(&format!("bulk/{number:03}/note")), vec![pass; 3000]);
    let notes = Vec::from_iter((10..50).map(|number| sign(&draft(number), pass.into())));
    notes.chunks(8).for_each(|notes| fill(store, notes));
}

fn has_rows_in_every_layer(files: &Files) -> bool {
    let directory = write(files);
    let buffered = inspect(directory.path());
    buffered.runs() > 0 && buffered.progress().unwrap().merged_runs > 0
}

fn is_named(path: &Path, prefix: &str) -> bool {
    path.to_str().unwrap().starts_with(prefix)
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

/// Damages one of the files whose names begin with `prefix`.
pub fn harm(files: &mut Files, prefix: &str, how: &'static str, rng: &mut Rng) -> Harm {
    let sizes = files.iter().filter(|(path, bytes)| is_named(path, prefix) && !bytes.is_empty());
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
    Harm { how, at, path }
}

/// Reads until nothing has changed, since an open database may be busy in the background.
pub fn read_at_rest(root: &Path) -> Files {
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

pub fn write(files: &Files) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    directory
}
