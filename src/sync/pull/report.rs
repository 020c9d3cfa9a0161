//! What the tasks of a session report back to it.

use super::walk::{Differences, Walk};
use crate::{
    Result,
    record::Hash,
    store::View,
    sync::{fault::Abort, verdicts::Verdicts},
};

/// The result of one task.
#[derive(Debug)]
pub(super) enum TaskReport {
    /// The root of our own records, to compare with the source's, and the view that has it.
    OwnRoot(Result<(Hash, View)>),
    /// A reply about ranges was compared with our tree. The task hands the walk back.
    Compared(Result<(Box<Walk>, Differences), Abort>),
    /// One page of a Mirror is in the staging area.
    Staged(Result<Verdicts, Abort>),
    /// The session's last step is done: a Mirror is installed, and the baseline is renewed.
    Finished(Result<Verdicts, Abort>),
}
