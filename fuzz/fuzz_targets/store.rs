//! A script of writes, batches, blobs, time, jumps of the clock, pruning and reopening, for a store
//! and a simple model.

#![no_main]

#[path = "../../tests/library/store/key_model.rs"]
mod key_model;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use sealkv::{
    Draft, Key, Options, Outcome, Record, Store,
    host::ManualClock,
    record::{Cause, Fields, Hash, Height},
    store::{Batch, BatchOutcome, ChangeKind, Cursor, Expected, Update},
};
use sealkv_fuzz::{ALICE, BOB, Input, active, assert_sound, backend_of, clock, options};

use key_model::{DELETE_WINDOW, Model};

const HOUR: Duration = Duration::from_secs(3600);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (input, mut run) = (&mut Input(bytes), Run::new());
    for _ in 0..32 {
        match input.below(11) {
            0..3 => run.put(input),
            3 => run.put_batch(input),
            4 => run.write_blob(input),
            5 => run.clock.advance(
                u32::from(input.below(7)) * HOUR + Duration::from_millis(input.below(2).into()),
            ),
            6 => run.clock.set_height(Height(run.store.now().height.0 + u64::from(input.below(4)))),
            7 => run.prune(),
            8 => run.reopen(),
            9 => run.jump_ahead_and_back(),
            _ => run.check_indexes(),
        }
        if !run.model.is_exact() {
            break;
        }
        run.check_records();
        if input.is_empty() {
            break;
        }
    }
    run.check_indexes();
    assert_sound(&run.store);
});

struct Run {
    clock: Arc<ManualClock>,
    options: Options,
    store: Store,
    model: Model,
    /// Each blob's manifest and content.
    blobs: BTreeMap<Key, (Record, Vec<u8>)>,
    /// What a watcher has pieced together, and how far it has read.
    watched: (BTreeMap<String, Hash>, Cursor),
}

impl Run {
    fn new() -> Self {
        let clock = clock();
        let mut options = options(&clock);
        options.policy.delete_window = DELETE_WINDOW;
        options.policy.blobs.chunk_bytes = 4;
        let store = options.clone().open_backend(backend_of(&[])).unwrap();
        let watched = (BTreeMap::new(), store.view().unwrap().cursor().unwrap());
        Self { clock, options, store, model: Model::default(), blobs: BTreeMap::new(), watched }
    }

    fn with_lifetime(&self, draft: Draft, must_end: bool, input: &mut Input<'_>) -> Draft {
        let (hours, blocks) = (input.below(4).max(must_end.into()), input.below(4));
        let height = if blocks == 0 { 0 } else { self.store.now().height.0 + u64::from(blocks) };
        draft.ttl(u32::from(hours) * HOUR).expiry_height(Height(height))
    }

    /// A record, and why it must be refused if it must.
    fn any_record(&self, input: &mut Input<'_>) -> (Record, Option<Cause>) {
        let folder = *input.pick(&[
            "/personal/@",
            "/personal/@/a",
            "/mail/@/msg",
            "/mail/@/share/p",
            "/tmp",
        ]);
        let key = format!("{folder}/{}", input.pick(&["a", "a-", "a0", "b"]));
        let key = Key::new(key.replace('@', &ALICE.account_id().to_string())).unwrap();
        let is_personal = folder.starts_with("/personal");
        let draft = match input.below(4) {
            0 => Draft::delete(&key),
            _ => self.with_lifetime(Draft::new(&key, [input.byte()]), !is_personal, input),
        };
        let seq = *input.pick(&[1, 2, 3, 4, 0, u64::MAX - 1]);
        let sign = |signer| draft.sign(signer, seq, self.store.now().time).unwrap();
        match input.below(16) {
            1 if is_personal => (sign(&BOB), Some(Cause::PermissionDenied)),
            2 => {
                let record = sign(&ALICE);
                let forged = Record::new(Fields { seq: 5, ..record.fields() }).unwrap();
                (forged, Some(Cause::InvalidSignature))
            }
            _ => (sign(&ALICE), None),
        }
    }

    fn put(&mut self, input: &mut Input<'_>) {
        let group = Vec::from_iter((0..=input.below(4)).map(|_| self.any_record(input)));
        let verdicts = self.store.put_many(group.iter().map(|(record, _)| record.clone())).unwrap();
        for (verdict, (record, refusal)) in verdicts.into_iter().zip(group) {
            let expected =
                refusal.map_or_else(|| Ok(self.model.put(&record, self.store.now())), Err);
            if !self.model.is_exact() {
                return;
            }
            assert_eq!(verdict.map_err(|error| error.cause().unwrap()), expected, "{record:?}");
        }
    }

    fn put_batch(&mut self, input: &mut Input<'_>) {
        let (now, mut batch, mut after) = (self.store.now(), Batch::new(), self.model.clone());
        let (mut is_refused, mut is_unmet, mut loses, mut changes) = (false, false, false, false);
        for _ in 0..=input.below(3) {
            let (record, refusal) = self.any_record(input);
            let held = self.model.current(&record.key(), now).filter(|held| !held.is_delete());
            let held = Expected::from(held);
            let expected = *input.pick(&[held, Expected::Any, Expected::Absent]);
            is_refused |= refusal.is_some() || batch.records().any(|it| it.key() == record.key());
            changes |= after.put(&record, now) == Outcome::Stored;
            is_unmet |= ![held, Expected::Any].contains(&expected);
            loses |= after.current(&record.key(), now) != Some(&record);
            batch = batch.with(record, expected);
        }
        // A batch that is all stored already is no conflict, whatever it expects.
        let conflicts = loses || (is_unmet && changes);
        match self.store.put_batch(batch) {
            Err(error) => assert!(is_refused, "{error}"),
            Ok(BatchOutcome::Conflict(_)) => assert!(!is_refused && conflicts),
            Ok(outcome) => {
                assert!(!is_refused && !conflicts && changes == (outcome == BatchOutcome::Stored));
                self.model = after;
            }
        }
    }

    /// Empty content deletes the blob.
    fn write_blob(&mut self, input: &mut Input<'_>) {
        let key = Key::blob(ALICE.account_id(), if input.flag() { "a" } else { "a0" }).unwrap();
        let content = vec![input.byte(); input.below(12).into()];
        let written = if content.is_empty() {
            self.store.delete(&ALICE, &key).unwrap()
        } else {
            let draft = self.with_lifetime(Draft::new(&key, content.clone()), false, input);
            self.store.write_blob(&ALICE, &draft).unwrap()
        };
        assert_eq!(written.outcome, Outcome::Stored);
        self.blobs.insert(key, (written.record, content));
    }

    fn prune(&mut self) {
        let now = self.store.now();
        self.store.prune().unwrap();
        self.model.prune(now);
    }

    /// The prune stores confirmed time. Without it the store would take the time since its last
    /// commit for a stop, and only hide what the model has ended.
    fn reopen(&mut self) {
        self.prune();
        self.store = self.options.clone().open_backend(self.store.backend()).unwrap();
    }

    /// The model is not told, since nothing may come of it.
    fn jump_ahead_and_back(&mut self) {
        let now = self.store.now().time;
        self.clock.set_time(now + 100_000 * HOUR);
        // An import sweeps, even of nothing.
        self.store.import(&b""[..], drop).unwrap();
        self.check_indexes();
        self.clock.set_time(now);
    }

    fn check_records(&self) {
        let (now, records) = (self.store.now(), active(&self.store));
        let (parts, plain) =
            records.split_at(records.partition_point(|it| it.key().starts_with("/blob/")));
        assert_eq!(plain, self.model.active(now));

        let mut expected_parts = 0;
        for (key, (manifest, content)) in &self.blobs {
            let content =
                Some(content).filter(|_| !manifest.is_delete() && !manifest.is_expired(now));
            assert_eq!(self.store.get_blob(key).unwrap().as_ref(), content);
            expected_parts += content.map_or(0, |content| 1 + content.len().div_ceil(4));
        }
        assert_eq!(parts.len(), expected_parts);
    }

    /// Every other way to read must show the same records.
    fn check_indexes(&mut self) {
        let (records, view, tree) =
            (active(&self.store), self.store.view().unwrap(), self.store.tree().unwrap());
        let (checkpoint, root) = (self.store.checkpoint().unwrap(), tree.root().unwrap());
        let mut hashes = Vec::from_iter(records.iter().map(|record| *record.hash().as_bytes()));
        hashes.sort_unstable();
        assert_eq!(checkpoint.active_record_root, Hash::of(hashes.as_flattened()));
        assert_eq!(checkpoint.merkle_root, Some(root));
        assert_eq!(view.total_usage().unwrap().active_records, records.len() as u64);
        for record in &records {
            let key = Key::new(record.key()).unwrap();
            assert_eq!(view.get_by_hash(record.hash()).unwrap().as_ref(), Some(record));
            assert_eq!(tree.prove(&key).unwrap().verify(&key, root), Ok(Some(record)));
            if let Some(path) = key.collection() {
                let inside = records.iter().filter(|it| path.matches(it.fields().key));
                assert_eq!(view.path_meta(&path).unwrap().active_records, inside.count() as u64);
            }
        }

        let (seen, cursor) = &mut self.watched;
        let mut watch = self.store.watch(None, Some(*cursor)).unwrap();
        while let Some(update) = watch.try_next().unwrap() {
            match update {
                Update::Change(it) if it.kind == ChangeKind::Put => seen.insert(it.key, it.hash),
                Update::Change(it) => seen.remove(&it.key),
                Update::Gap { .. } => panic!("the log is far from full"),
            };
        }
        *cursor = watch.cursor();
        assert_eq!(*seen, records.iter().map(|it| (it.key().into(), it.hash())).collect());
    }
}
