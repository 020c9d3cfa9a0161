//! Staging and installing a Mirror, off the connection's thread.

use std::sync::Arc;

use parking_lot::Mutex;
use sealkv_backend::KeyRange;

use super::{
    Task,
    fault::{Abort, Offence},
    link::{Link, Report, Verdicts},
    pull::Progress,
};
use crate::{
    Error,
    record::{Cause, Filter, Hash, Record},
    store::{Announce, Intake, Source, Staging},
};

/// The staging area, shared with the tasks that fill it. It is `None` once given up.
#[derive(Clone, Debug)]
pub(super) struct Mirror(Arc<Mutex<Option<Staging>>>);

impl Mirror {
    /// `None` while the store's staging area is in use.
    pub fn begin(link: &Link) -> Option<Self> {
        link.replica.store.begin_staging().map(|staging| Self(Arc::new(Some(staging).into())))
    }

    pub fn stage(
        &self,
        link: &mut Link,
        session: u64,
        records: Vec<Record>,
        covered: Vec<KeyRange>,
    ) {
        let intake = Intake::of(Source::Staged { is_mirror: true }, Announce::Nothing, records);
        let lease = link.replica.queue.take(intake.size_bytes());
        let (mirror, report) = (self.clone(), link.reporter());
        link.tasks.push_back(Task::admit(intake, move |intake| {
            let staged =
                intake.map_err(Abort::from).and_then(|intake| mirror.add(intake, &covered));
            drop(lease);
            report(Report::Pull(session, Progress::Staged(staged)));
        }));
    }

    /// Checks what was staged against the signed root, and replaces the covered range with it.
    /// A patch has no root here, as each of its pieces was checked against the tree's.
    pub fn install(
        &self,
        link: &mut Link,
        session: u64,
        root: Option<Hash>,
        filters: Arc<[Filter]>,
    ) {
        let mirror = self.clone();
        link.spawn(move |replica| {
            let install = || {
                let Some(mut staging) = mirror.0.lock().take() else {
                    return Ok(Verdicts::default());
                };
                if let Some(root) = root
                    && staging.checkpoint()?.active_record_root != root
                {
                    staging.discard()?;
                    return Err(Offence::WrongRoot.into());
                }
                let installed = match root {
                    Some(_) => staging.install_mirror(&filters)?,
                    None => staging.install_patch(&filters)?,
                };
                if installed.removed > 0 {
                    log::warn!(
                        "a Mirror removed {} records that its source lacks",
                        installed.removed
                    );
                }
                replica.note_trusted_sync(&filters)?;
                Ok(Verdicts {
                    changed: installed.applied + installed.removed,
                    refused: installed.left_out,
                    first_reason: installed.first_reason,
                    is_unsettled: false,
                })
            };
            Report::Pull(session, Progress::Finished(install()))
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

    fn add(&self, intake: Intake, covered: &[KeyRange]) -> Result<Verdicts, Abort> {
        let (mut verdicts, mut is_forged) = (Verdicts::default(), false);
        let mut staging = self.0.lock();
        let Some(staging) = staging.as_mut() else { return Ok(verdicts) };
        if !covered.is_empty() {
            staging.cover(covered)?;
        }
        let added = staging.add(intake, |record, error| match error {
            // No honest node stores such a record. One that only we refuse is left out.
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
        added.map(|()| verdicts).map_err(|error| match error.cause() {
            _ if is_forged => Abort::Detailed(Offence::BadRecord, error),
            Some(Cause::InvalidSnapshot) => Abort::Detailed(Offence::RepeatedKey, error),
            _ => error.into(),
        })
    }
}

fn is_malformed(cause: Cause) -> bool {
    use Cause::{InvalidKey, InvalidNamespace, InvalidRecord, InvalidSignature};
    matches!(cause, InvalidRecord | InvalidKey | InvalidNamespace | InvalidSignature)
}
