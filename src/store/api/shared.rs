//! What all clones of a store, and their views and watches, share.

use sealkv_backend::Durability;

use crate::{
    Result,
    db::DataDir,
    record::Prefix,
    store::{
        derived::checkpoint::Checkpoints,
        feed::{cursor::Cursor, listeners::CommitListeners, updates::UpdateRun, watch::Watched},
        read::Active,
        schema::deadlines,
        write::{commit::Committer, context::Context, transaction::transact},
    },
};

pub struct Shared {
    pub committer: Committer,
    pub directory: Option<DataDir>,
    pub checkpoints: Checkpoints,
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
        let context = self.context();
        let has_expiries = deadlines::is_sweep_due(&context.rows()?, context.now())?;
        if has_expiries {
            // Every transaction begins with a sweep, so an empty one is enough.
            transact(context, Durability::Synced, |_| Ok(()))?;
        }
        Ok(has_expiries)
    }

    fn listeners(&self) -> &CommitListeners {
        &self.context().listeners
    }
}
