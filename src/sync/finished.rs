//! What a finished session with a source changes in the store: the baseline, and the errands.

use std::sync::Arc;

use sealkv_backend::Durability;

use super::state::{
    baseline,
    key_walk::KeyWalk,
    outbox,
    recheck::{self, SourceRun},
};
use crate::{
    Result, Store, Unavailable,
    record::{Filter, PublicKey},
    store::{Scope, View, Writer, transact},
};

/// What a finished session with a source has shown.
#[derive(Debug)]
pub(super) struct FinishedSync {
    pub filters: Arc<[Filter]>,
    /// Set if the source has proven that it holds a trusted key.
    pub run: Option<SourceRun>,
    /// Whether the store now holds no record that the source is known to have deleted.
    pub is_baseline: bool,
    /// Whether it installed a Mirror, which finds all that the source lacks within `filters`.
    pub has_installed: bool,
    /// Whether it is the first session to finish on its connection.
    pub is_first: bool,
    /// Our own view, if its root was the source's.
    pub agreed: Option<View>,
}

/// The changes to errands that are still to be made. They can concern every key in the store, so
/// they are made in slices. After a crash in between, a later session makes the rest.
struct Changes<'a> {
    /// The errands that the agreed view may end.
    confirming: Option<(KeyWalk, &'a View)>,
    /// The writes that a source which has restarted may have lost.
    rechecking: Option<(KeyWalk, SourceRun)>,
    needs_another_session: bool,
}

impl FinishedSync {
    /// Stores what the session has shown, and returns whether it takes another to tell if the source
    /// has lost writes of ours. It may wait for the disk.
    pub fn note(&self, store: &Store, trusted: &[PublicKey]) -> Result<bool> {
        // The first slice shares the baseline's commit, so that a usual session costs only one.
        let mut changes = transact(store.context(), Durability::Synced, |writer| {
            let mut changes = self.begin(writer)?;
            changes.make_slice(writer, trusted)?;
            Ok(changes)
        })?;
        while !changes.are_made() {
            transact(store.context(), Durability::Synced, |writer| {
                changes.make_slice(writer, trusted)
            })?;
        }
        Ok(changes.needs_another_session)
    }

    /// Notes the time of the session, and works out which errands it changes.
    fn begin(&self, writer: &mut Writer<'_>) -> Result<Changes<'_>> {
        let scope = Scope::of(&self.filters);
        let mut changes = Changes {
            confirming: self.agreed.as_ref().map(|agreed| (outbox::keys(&scope), agreed)),
            rechecking: None,
            needs_another_session: false,
        };
        let Some(run) = self.run else {
            baseline::note_untrusted_sync(writer)?;
            return Ok(changes);
        };
        if let Some(doubt) = writer.time.doubt {
            return Err(Unavailable::Clock(doubt).into());
        }
        if self.is_baseline {
            baseline::renew(writer, &self.filters)?;
        }
        if run.is_checked(writer.rows())? {
            return Ok(changes);
        }
        if self.has_installed || self.agreed.is_some() || !self.filters.is_empty() {
            changes.rechecking = Some((recheck::records_and_deletes(&scope.complement()), run));
        } else if self.is_first {
            // A Merge does not show what the source lacks. But the roots mostly agree once both
            // sides have caught up, and that spares a question for every record.
            changes.needs_another_session = true;
        } else {
            changes.rechecking = Some((recheck::records(&Scope::all()), run));
        }
        Ok(changes)
    }
}

impl Changes<'_> {
    fn are_made(&self) -> bool {
        self.confirming.is_none() && self.rechecking.is_none()
    }

    fn make_slice(&mut self, writer: &mut Writer<'_>, trusted: &[PublicKey]) -> Result<()> {
        if let Some((keys, agreed)) = &mut self.confirming {
            let has_ended = keys.visit_slice(writer, |writer, _, key| {
                outbox::confirm_under_root(writer, agreed, key)
            })?;
            if !has_ended {
                return Ok(());
            }
            self.confirming = None;
        }
        if let Some((keys, run)) = &mut self.rechecking
            && keys.visit_slice(writer, recheck::add_errand)?
        {
            run.note_checked(writer.rows_mut(), trusted)?;
            self.rechecking = None;
        }
        Ok(())
    }
}

#[cfg(all(test, feature = "redb"))]
mod tests {
    use super::*;
    use crate::{Draft, Key, Signer, store::Errand, sync::state::key_walk::SLICE_KEYS};

    const WRITES: usize = 2 * SLICE_KEYS + 10;

    /// A store that keeps an outbox, with more unconfirmed writes than two slices take.
    struct Node {
        store: Store,
        signer: Signer,
        run: SourceRun,
        _directory: tempfile::TempDir,
    }

    impl Node {
        fn new() -> Self {
            let directory = tempfile::tempdir().unwrap();
            let store = Store::open(directory.path()).unwrap();
            let signer = Signer::from_secret(&[1; 32]).unwrap();
            let run = SourceRun { node_id: signer.public_key(), nonce: 1 };
            let node = Self { store, signer, run, _directory: directory };
            node.transact(outbox::start_keeping);
            let now = node.store.now().time;
            let sign = |number| Draft::new(&node.key(number), "old").sign(&node.signer, 1, now);
            node.store.put_many((0..WRITES).map(|number| sign(number).unwrap())).unwrap();
            node
        }

        fn key(&self, number: usize) -> Key {
            Key::personal(self.signer.account_id(), &format!("{number:04}")).unwrap()
        }

        fn transact<T>(&self, work: impl FnOnce(&mut Writer<'_>) -> Result<T>) -> T {
            transact(self.store.context(), Durability::Synced, work).unwrap()
        }

        fn sync(&self, agreed: Option<View>) -> FinishedSync {
            FinishedSync {
                filters: Arc::new([]),
                run: Some(self.run),
                is_baseline: true,
                has_installed: false,
                is_first: false,
                agreed,
            }
        }

        fn count(&self, errand: Errand) -> usize {
            let rows = self.store.context().rows().unwrap();
            outbox::errands_after(&rows, b"")
                .filter(|row| row.as_ref().unwrap().1 == errand)
                .count()
        }

        fn is_run_checked(&self) -> bool {
            self.run.is_checked(&self.store.context().rows().unwrap()).unwrap()
        }
    }

    #[test]
    fn a_write_between_two_slices_of_confirming_stays_unconfirmed() {
        let node = Node::new();
        let sync = node.sync(Some(node.store.view().unwrap()));
        let mut changes = node.transact(|writer| sync.begin(writer));
        node.transact(|writer| changes.make_slice(writer, &[]));
        assert_eq!(node.count(Errand::Confirm), WRITES - SLICE_KEYS);

        // One of these keys is behind the walk, and one is ahead of it.
        for number in [0, WRITES - 1] {
            node.store.write(&node.signer, &Draft::new(&node.key(number), "new")).unwrap();
        }
        while !changes.are_made() {
            node.transact(|writer| changes.make_slice(writer, &[]));
        }
        assert_eq!(node.count(Errand::Confirm), 2);
    }

    #[test]
    fn a_recheck_that_is_cut_short_is_finished_after_the_next_session() {
        let node = Node::new();
        let trusted = [node.run.node_id];
        let untrusted = FinishedSync { run: None, ..node.sync(Some(node.store.view().unwrap())) };
        untrusted.note(&node.store, &trusted).unwrap();
        assert_eq!(node.count(Errand::Confirm), 0);

        let sync = node.sync(None);
        let mut changes = node.transact(|writer| sync.begin(writer));
        node.transact(|writer| changes.make_slice(writer, &trusted));
        assert_eq!((node.count(Errand::Recheck), node.is_run_checked()), (SLICE_KEYS, false));

        sync.note(&node.store, &trusted).unwrap();
        assert_eq!((node.count(Errand::Recheck), node.is_run_checked()), (WRITES, true));
    }
}
