//! Deciding whether what a fault left behind keeps the promises.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use sealkv::{
    backend::{Backend, Batch, Direction, Durability, KeyRange},
    store::Repair,
};
use sealkv_memory::Memory;

use crate::scenarios::{Outcome, Promise, Scenario};

/// Each value by its column and key.
pub type Dump = BTreeMap<(String, Vec<u8>), Vec<u8>>;

pub struct Judge<'a> {
    scenario: &'a Scenario,
    /// All rows after each number of steps, in a run with no fault.
    pub sound: Vec<Dump>,
    /// Many faults leave the same rows, which are judged once.
    seen: HashMap<(u64, usize), Result<(), String>>,
    hasher: RandomState,
    /// How many of those held an install that the next open had to finish.
    pub unfinished_installs: usize,
}

impl<'a> Judge<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let backend = Arc::new(Memory::new());
        let parts = scenario.open(backend.clone()).unwrap();
        let mut sound = vec![dump(&*backend)];
        for step in &scenario.steps {
            (step.run)(&parts).unwrap();
            sound.push(dump(&*backend));
        }
        let (seen, hasher) = Default::default();
        Self { scenario, sound, seen, hasher, unfinished_installs: 0 }
    }

    /// Judges the backend as found after a crash, before which `done` steps had returned.
    pub fn judge(&mut self, backend: Arc<dyn Backend>, done: usize) -> Result<(), String> {
        let found = dump(&*backend);
        let id = (self.hasher.hash_one(&found), done);
        if !self.seen.contains_key(&id) {
            let has_intent = found.contains_key(&("dkvs.meta".into(), b"install".into()));
            self.unfinished_installs += usize::from(has_intent);
            let verdict = self.examine(backend, done);
            let name = self.scenario.name;
            self.seen.insert(id, verdict.map_err(|fault| format!("{name}, step {done}: {fault}")));
        }
        self.seen[&id].clone()
    }

    fn examine(&self, backend: Arc<dyn Backend>, done: usize) -> Outcome {
        let (steps, parts) = (&self.scenario.steps, self.scenario.open(backend.clone())?);
        let found = visible(&dump(&*backend));
        let last_durable = steps[..done].iter().rposition(|it| it.promise != Promise::Deferred);
        let mut allowed = last_durable.map_or(0, |step| step + 1)..=steps.len().min(done + 1);
        let reached = match allowed.find(|&count| visible(&self.sound[count]) == found) {
            Some(count) => count,
            None if self.is_partly_done(&found, done) => done,
            None => return Err("something durable is lost, or something is half done".into()),
        };

        let mut faults = Vec::new();
        parts.store.check(Repair::Nothing, |it| faults.push(format!("{it:?}")), |_| Ok(()))?;
        if !faults.is_empty() {
            return Err(format!("the check found {faults:?}").into());
        }

        // Going on shows that no waiting part was lost, and that nothing is left in the way.
        // A step that changes nothing visible is not repeated for one that had returned.
        let resumed = if visible(&self.sound[done]) == found { done } else { reached };
        steps[resumed..].iter().try_for_each(|step| (step.run)(&parts))?;
        if visible(&dump(&*backend)) != visible(&self.sound[steps.len()]) {
            return Err("the remaining steps lead elsewhere".into());
        }
        Ok(())
    }

    /// Whether the step may be done in part, and each row is as before it or as after it.
    fn is_partly_done(&self, found: &Dump, step: usize) -> bool {
        self.scenario.steps.get(step).is_some_and(|it| it.promise == Promise::EachRecord) && {
            let [before, after] = [step, step + 1].map(|count| visible(&self.sound[count]));
            let mut rows = found.keys().chain(before.keys());
            rows.all(|row| [before.get(row), after.get(row)].contains(&found.get(row)))
        }
    }
}

/// The rows that readers see, and those that keep records out. The check compares the store's other columns with these.
fn visible(rows: &Dump) -> Dump {
    let shows = |column: &str| {
        let shown = ["dkvs.records", "dkvs.deletes", "dkvs.retired", "dkvs.displaced"];
        !column.starts_with("dkvs.") || shown.contains(&column)
    };
    let rows = rows.iter().filter(|((column, _), _)| shows(column));
    rows.map(|(row, value)| (row.clone(), value.clone())).collect()
}

pub fn dump(backend: &dyn Backend) -> Dump {
    let (snapshot, mut rows) = (backend.snapshot().unwrap(), Dump::new());
    for column in snapshot.columns().unwrap() {
        let mut cursor = snapshot.scan(&column, &KeyRange::all(), Direction::Forward).unwrap();
        while let Some((key, value)) = cursor.next().unwrap() {
            rows.insert((column.clone(), key.into()), value.into());
        }
    }
    rows
}

pub fn batch_of(rows: &Dump) -> Batch {
    let mut batch = Batch::new();
    rows.iter().for_each(|((column, key), value)| batch.put(column, &key[..], &value[..]));
    batch
}

pub fn in_memory(rows: &Dump) -> Arc<Memory> {
    let backend = Arc::new(Memory::new());
    backend.commit(batch_of(rows), Durability::Synced).unwrap();
    backend
}
