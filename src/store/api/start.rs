//! Putting a store together, and finishing what a crash cut short.

use std::{env, sync::Arc};

use sealkv_backend::Durability;

use super::{options::Options, shared::Shared, store::Store};
use crate::{
    Error, Network, Result,
    db::{Budget, DataDir, Database, FORMAT},
    store::{
        admin::{findings::Repair, rebuild},
        feed::cursor,
        rules::fees::Fees,
        schema::{
            column,
            meta::{self, Label},
        },
        write::{
            commit::Committer, context::Context, install, replication::ReplicationState, staging,
            transaction::transact,
        },
    },
    verify::Verifier,
};

/// What a store is made of, besides its [`Options`].
pub(crate) struct StoreParts {
    pub database: Arc<Database>,
    pub directory: Option<DataDir>,
    pub network: Network,
    pub budget: Budget,
    pub fees: Fees,
    pub replication: Box<dyn ReplicationState>,
}

impl Store {
    /// Reads and writes nothing. The store is fit for use after [`start`](Self::start).
    pub(crate) fn assemble(parts: StoreParts, options: Options) -> Self {
        let StoreParts { database, directory, network, budget, fees, replication } = parts;
        let context = Context {
            database,
            network,
            policy: options.policy,
            host: options.host,
            fees,
            budget,
            threads: options.threads,
            verifier: Verifier::new(budget.signers),
            replication,
            listeners: Default::default(),
            scratch_dir: directory.as_ref().map_or_else(env::temp_dir, |it| it.path().to_owned()),
            is_staging: Default::default(),
            is_upkeep_owed: Default::default(),
            maintained_head: Default::default(),
        };
        let committer = Committer::new(Arc::new(context));
        Self(Arc::new(Shared { committer, directory, checkpoints: Default::default() }))
    }

    /// Finishes what a crash cut short, and sweeps what fell due while the store was closed.
    pub(crate) fn start(&self) -> Result<()> {
        let context = self.context();
        let has_label = check_label(context)?;
        rebuild::resume(context)?;
        transact(context, Durability::Synced, |writer| {
            let rows = writer.rows_mut();
            if !has_label {
                let label = Label { format: FORMAT, network: context.network.to_string() };
                rows.put_json(column::META, meta::LABEL, &label);
            }
            if !rows.has(column::META, meta::EPOCH.as_bytes())? {
                cursor::start_epoch(rows)?;
            }
            install::resume(writer)
        })?;
        staging::clear(context)
    }

    /// Does the part of [`start`](Self::start) that is safe on rows which may be damaged.
    pub(crate) fn start_for_check(&self, repair: Repair) -> Result<()> {
        // A label that cannot be read is damage for the check to find. But under the label of
        // another format, every row would look damaged.
        if let Err(mismatch @ Error::Settings(_)) = check_label(self.context()) {
            return Err(mismatch);
        }
        if repair != Repair::Nothing {
            rebuild::resume(self.context())?;
        }
        Ok(())
    }

    /// Starts a new history, in which every earlier cursor gives a gap.
    pub(crate) fn restart_feed(&self) -> Result<()> {
        let context = self.context();
        transact(context, Durability::Synced, |writer| cursor::start_epoch(writer.rows_mut()))?;
        context.listeners.wake();
        Ok(())
    }
}

/// Returns whether the database has a label, and refuses one of another format or network.
fn check_label(context: &Context) -> Result<bool> {
    let label = context.rows()?.get_json(column::META, meta::LABEL)?;
    let Some(Label { format, network }) = label else { return Ok(false) };
    let wanted = context.network;
    if format != FORMAT || network != wanted.to_string() {
        return Err(Error::Settings(format!(
            "the database has format {format} and network {}, not {FORMAT} and {wanted}",
            network.escape_debug()
        )));
    }
    Ok(true)
}
