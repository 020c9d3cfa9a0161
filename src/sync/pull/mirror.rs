//! Staging and installing a Mirror, off the connection's thread.

use std::sync::Arc;

use parking_lot::Mutex;
use sealkv_backend::KeyRange;

use super::report::TaskReport;
use crate::{
    Error,
    record::{Cause, Hash, Record},
    store::{Announce, Intake, Source, Staging},
    sync::{
        fault::{Abort, Offence},
        link::Link,
        replica::{FinishedSync, Replica},
        supervisor::Memory,
        task::{Reports, Task},
        verdicts::Verdicts,
    },
};

/// The staging area, shared with the tasks that fill it. It is `None` once given up.
#[derive(Clone, Debug)]
pub(super) struct Mirror(Arc<Mutex<Option<Staging>>>);

impl Mirror {
    /// `None` while the store's staging area is in use.
    pub fn begin(link: &Link) -> Option<Self> {
        let staging = Staging::begin(link.replica.store.context())?;
        Some(Self(Arc::new(Mutex::new(Some(staging)))))
    }

    /// Starts a task that checks `records` and stages them. In the `covered` ranges, the source
    /// has no other records.
    pub fn stage(
        &self,
        link: &mut Link,
        reports: &Reports<TaskReport>,
        records: Vec<Record>,
        covered: Vec<KeyRange>,
    ) {
        let intake = Intake::of(Source::Mirror, Announce::Nothing, records);
        let memory = link.supervisor.reserve(Memory::Queue, intake.size_bytes());
        let mirror = self.clone();
        let reports = reports.clone();
        link.tasks.push_back(Task::admit(intake, move |intake| {
            let staged =
                intake.map_err(Abort::from).and_then(|intake| mirror.add(intake, &covered));
            drop(memory);
            reports.push(TaskReport::Staged(staged));
        }));
    }

    /// Starts a task that checks what was staged against the signed `root`, and installs
    /// it. A reconciliation gives no root, since each of its replies was already
    /// checked against the root of the source's tree.
    pub fn install(
        &self,
        link: &mut Link,
        reports: &Reports<TaskReport>,
        root: Option<Hash>,
        sync: FinishedSync,
    ) {
        let mirror = self.clone();
        link.spawn(reports, move |replica| {
            TaskReport::Finished(mirror.check_and_install(replica, root, &sync))
        });
    }

    pub fn discard(self, link: &mut Link) {
        link.tasks.push_back(Task::slow(move || {
            let staging = self.0.lock().take();
            if let Some(Err(error)) = staging.map(Staging::discard) {
                log::error!("a Mirror's staged records could not be removed: {error}");
            }
        }));
    }

    fn check_and_install(
        &self,
        replica: &Replica,
        root: Option<Hash>,
        sync: &FinishedSync,
    ) -> Result<Verdicts, Abort> {
        let Some(mut staging) = self.0.lock().take() else { return Ok(Verdicts::default()) };
        if let Some(root) = root
            && staging.checkpoint()?.active_record_root != root
        {
            staging.discard()?;
            return Err(Offence::WrongRoot.into());
        }
        let installed = match root {
            Some(_) => staging.install_mirror(&sync.filters)?,
            None => staging.install_patch(&sync.filters)?,
        };
        if installed.offered > 0 {
            log::warn!("a source lacks {} records, which are offered to it", installed.offered);
        }
        if installed.displaced > 0 {
            log::warn!(
                "a source lacks {} records that it may have deleted while this node was away; \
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
        let mut is_forged = false;
        let mut staging = self.0.lock();
        let Some(staging) = staging.as_mut() else { return Ok(verdicts) };
        if !covered.is_empty() {
            staging.cover(covered)?;
        }
        let added = staging.add(intake, |record, error| match error {
            // No honest node stores a malformed record, so it ends the Mirror. A record that is
            // refused for another reason, such as our own policy, is only left out.
            Error::Refused(refusal) if is_malformed(refusal.cause()) => {
                is_forged = true;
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
            Err(error) if is_forged => Err(Abort::Detailed(Offence::BadRecord, error)),
            Err(error) if error.cause() == Some(Cause::InvalidSnapshot) => {
                Err(Abort::Detailed(Offence::RepeatedKey, error))
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn is_malformed(cause: Cause) -> bool {
    use Cause::{InvalidKey, InvalidNamespace, InvalidRecord, InvalidSignature};
    matches!(cause, InvalidRecord | InvalidKey | InvalidNamespace | InvalidSignature)
}
