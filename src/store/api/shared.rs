//! What all clones of a store, and their views and watches, share.

use std::sync::atomic::AtomicBool;

use crate::{
    Result,
    db::DataDir,
    record::Prefix,
    store::{
        derived::{checkpoint::Checkpoints, tail::TailIndex},
        feed::{cursor::Cursor, listeners::CommitListeners, updates::UpdateRun, watch::Watched},
        read::Active,
        write::{commit::Committer, context::Context, upkeep},
    },
};

pub struct Shared {
    pub committer: Committer,
    pub directory: Option<DataDir>,
    pub checkpoints: Checkpoints,
    pub tail: TailIndex,
    /// Set by a reopening. The failure before it may have kept staged rows from being removed.
    pub may_have_staged_rows: AtomicBool,
}

impl Shared {
    pub fn context(&self) -> &Context {
        &self.committer.context
    }
}

impl Watched for Shared {
    fn updates(&self, prefix: Option<&Prefix>, cursor: Cursor) -> Result<UpdateRun> {
        let context = self.context();
        let active = Active { rows: &context.rows()?, now: context.now(), policy: &context.policy };
        UpdateRun::read(active, prefix, cursor)
    }

    fn log_expiries(&self) -> Result<bool> {
        upkeep::log_expiries(self.context())
    }

    fn listeners(&self) -> &CommitListeners {
        &self.context().listeners
    }
}
