//! Staging and installing a Mirror, off the connection's thread.

use std::{collections::BTreeMap, mem, sync::Arc};

use parking_lot::Mutex;
use sealkv_backend::KeyRange;

use super::report::TaskReport;
use crate::{
    Error,
    record::{Cause, Hash, Record},
    store::{Announce, Bookmark, Intake, Source, Staging},
    sync::{
        fault::{Abort, Offence},
        finished::FinishedSync,
        link::Link,
        replica::Replica,
        supervisor::Memory,
        task::{Reports, Task},
        verdicts::Verdicts,
    },
};

/// The staging area, shared with the tasks that fill it.
#[derive(Clone, Debug)]
pub(super) struct Mirror(Arc<Shared>);

/// Once the session and all its tasks have let go of this, a Mirror that can be resumed is parked.
#[derive(Debug)]
struct Shared {
    /// `None` once it is installed or given up. This lock is held while a task writes.
    staging: Mutex<Option<Staging>>,
    /// `None` if the Mirror cannot be resumed.
    pages: Mutex<Option<Pages>>,
}

/// Which pages are staged. Their tasks finish in any order, and some may fail.
#[derive(Debug)]
struct Pages {
    /// The place after the last page that was handed to a task.
    bookmark: Bookmark,
    count: u64,
    /// By its number, the cursor that leads to each page that is not staged yet.
    unstaged: BTreeMap<u64, Vec<u8>>,
}

/// What the staged records are.
#[derive(Clone, Copy, Debug)]
pub(super) enum Extent {
    /// All of one snapshot, which must have this root.
    Whole(Hash),
    /// All keys, but from the snapshots of several sessions. Each page was signed, but no root
    /// covers them together.
    Resumed,
    /// The ranges that differ. Each reply was checked against the root of the source's tree.
    Patch,
}

impl Mirror {
    /// `None` while the store's staging area is in use. `start` is where the first page begins, if
    /// the Mirror can be resumed.
    pub fn begin(link: &Link, start: Option<Bookmark>) -> Option<Self> {
        Some(Self::new(Staging::begin(link.replica.store.context())?, start))
    }

    /// `None` unless a Mirror is still parked at `bookmark`.
    pub fn resume(link: &Link, bookmark: Bookmark) -> Option<Self> {
        Some(Self::new(Staging::resume(link.replica.store.context(), &bookmark)?, Some(bookmark)))
    }

    fn new(staging: Staging, start: Option<Bookmark>) -> Self {
        let pages = start.map(|bookmark| Pages { bookmark, count: 0, unstaged: BTreeMap::new() });
        Self(Arc::new(Shared { staging: Some(staging).into(), pages: pages.into() }))
    }

    /// Starts a task that checks `records` and stages them. In the `covered` ranges, the source
    /// has no other records. `next_cursor` is that of their page.
    pub fn stage(
        &self,
        link: &mut Link,
        reports: &Reports<TaskReport>,
        records: Vec<Record>,
        covered: Vec<KeyRange>,
        next_cursor: &[u8],
    ) {
        let page = self.0.pages.lock().as_mut().map(|pages| pages.add(next_cursor));
        let intake = Intake::of(Source::Mirror, Announce::Nothing, records);
        let memory = link.supervisor.reserve(Memory::Queue, intake.size_bytes());
        let mirror = self.clone();
        let reports = reports.clone();
        link.tasks.push_back(Task::admit(intake, move |intake| {
            let staged =
                intake.map_err(Abort::from).and_then(|intake| mirror.add(intake, &covered));
            if let (Ok(_), Some(page), Some(pages)) = (&staged, page, &mut *mirror.0.pages.lock()) {
                pages.unstaged.remove(&page);
            }
            drop(memory);
            reports.push(TaskReport::Staged(staged));
        }));
    }

    /// Starts a task that checks what was staged, and installs it.
    pub fn install(
        &self,
        link: &mut Link,
        reports: &Reports<TaskReport>,
        extent: Extent,
        sync: FinishedSync,
    ) {
        let mirror = self.clone();
        link.spawn(reports, move |replica| {
            TaskReport::Finished(mirror.check_and_install(replica, extent, &sync))
        });
    }

    /// Lets go of a Mirror whose session has ended early. Its rows are removed unless they are
    /// `worth_keeping` and it can be resumed. An install that has been started goes on.
    pub fn leave(self, link: &mut Link, worth_keeping: bool) {
        let ending = Arc::downgrade(&self.0);
        link.replica.unfinished.lock().ending_mirror = Some(ending);
        if worth_keeping && self.0.pages.lock().is_some() {
            return;
        }
        link.tasks.push_back(Task::slow(move || {
            let staging = self.0.staging.lock().take();
            if let Some(Err(error)) = staging.map(Staging::discard) {
                log::error!("a Mirror's staged records could not be removed: {error}");
            }
        }));
    }

    fn check_and_install(
        &self,
        replica: &Replica,
        extent: Extent,
        sync: &FinishedSync,
    ) -> Result<Verdicts, Abort> {
        let Some(mut staging) = self.0.staging.lock().take() else {
            return Ok(Verdicts::default());
        };
        if let Extent::Whole(root) = extent
            && staging.checkpoint()?.active_record_root != root
        {
            staging.discard()?;
            return Err(Offence::WrongRoot.into());
        }
        let installed = match extent {
            Extent::Whole(_) | Extent::Resumed => staging.install_mirror(&sync.filters)?,
            Extent::Patch => staging.install_patch(&sync.filters)?,
        };
        if installed.offered > 0 {
            log::warn!("records that a source lacks, and is offered: {}", installed.offered);
        }
        if installed.displaced > 0 {
            log::warn!(
                "a source lacks {} of our records, which it may have deleted while this node was away; \
                 `sealkv displaced` lists those for which it has no delete",
                installed.displaced
            );
        }
        Ok(Verdicts {
            needs_another_session: replica.note_sync(sync)?,
            changed: installed.applied + installed.displaced + installed.offered,
            refused: installed.left_out,
            first_reason: installed.first_reason,
            ..Verdicts::default()
        })
    }

    fn add(&self, intake: Intake, covered: &[KeyRange]) -> Result<Verdicts, Abort> {
        let mut verdicts = Verdicts::default();
        let mut has_malformed = false;
        let mut staging = self.0.staging.lock();
        let Some(staging) = staging.as_mut() else { return Ok(verdicts) };
        if !covered.is_empty() {
            staging.stage_ranges(covered)?;
        }
        let added = staging.add(intake, |record, error| match error {
            // No honest node stores a malformed record, so it ends the Mirror. A record that is
            // refused for another reason, such as our own policy, is only left out.
            Error::Refused(refusal) if is_malformed(refusal.cause()) => {
                has_malformed = true;
                Err(refusal.about(record.key_bytes()).into())
            }
            Error::Refused(_) => {
                verdicts.refuse(record, &error);
                Ok(())
            }
            unavailable => Err(unavailable),
        });
        match added {
            Ok(()) => Ok(verdicts),
            Err(error) if has_malformed => Err(Abort::Detailed(Offence::BadRecord, error)),
            Err(error) if error.cause() == Some(Cause::InvalidSnapshot) => {
                Err(Abort::Detailed(Offence::RepeatedKey, error))
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Pages {
    /// Notes a page that is handed to a task, and returns its number.
    fn add(&mut self, next_cursor: &[u8]) -> u64 {
        // The last page has no cursor, so a Mirror that is resumed after it gets that page again.
        let cursor = match next_cursor {
            [] => self.bookmark.cursor.clone(),
            next => mem::replace(&mut self.bookmark.cursor, next.to_vec()),
        };
        self.count += 1;
        self.unstaged.insert(self.count, cursor);
        self.count
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(staging) = self.staging.get_mut().take()
            && let Some(Pages { mut bookmark, mut unstaged, .. }) = self.pages.get_mut().take()
        {
            if let Some((_, cursor)) = unstaged.pop_first() {
                bookmark.cursor = cursor;
            }
            staging.park(bookmark);
        }
    }
}

fn is_malformed(cause: Cause) -> bool {
    use Cause::{InvalidKey, InvalidNamespace, InvalidRecord, InvalidSignature};
    matches!(cause, InvalidRecord | InvalidKey | InvalidNamespace | InvalidSignature)
}
