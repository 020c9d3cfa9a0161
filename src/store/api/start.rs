//! Putting a store together, and finishing what a crash cut short.

use std::{
    env,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use sealkv_backend::Durability;

use super::{options::Options, shared::Shared, store::Store};
use crate::{
    Error, Network, Result,
    db::{Budget, DataDir, Database, FORMAT, OLDEST_FORMAT, Rows, Turn},
    host::{EARLIEST_TIME, Timekeeper},
    record::Moment,
    store::{
        admin::{findings::Repair, rebuild},
        feed::cursor,
        rules::fees::Fees,
        schema::{
            column,
            meta::{self, Label},
            slot::Notes,
        },
        write::{
            commit::Committer,
            context::Context,
            install,
            replication::ReplicationState,
            staging,
            transaction::{transact, transact_bare},
            writer::Writer,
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

/// Reads and writes nothing. The store is fit for use after [`start`].
pub(crate) fn assemble(parts: StoreParts, options: Options) -> Store {
    let StoreParts { database, directory, network, budget, fees, replication } = parts;
    let context = Context {
        database,
        network,
        policy: options.policy,
        timekeeper: Timekeeper::new(options.host.clock.clone()),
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
        was_clock_in_doubt: Default::default(),
        sent_through: Default::default(),
        kept_lapsed_bytes: Default::default(),
        slice: Default::default(),
        fold: Default::default(),
        has_written: Default::default(),
        tree_update: Default::default(),
        outline: Default::default(),
    };
    let committer = Committer::new(Arc::new(context));
    Store(Arc::new(Shared {
        committer,
        directory,
        checkpoints: Default::default(),
        tail: Default::default(),
    }))
}

/// Upgrades the format, and finishes what a crash cut short. If there is neither to do, it writes
/// nothing, so a command that only reads leaves the rows as they were.
pub(crate) fn start(store: &Store) -> Result<()> {
    let context = store.context();
    let format = check_label(context)?;
    load_memory(context, format)?;
    rebuild::resume(context)?;
    transact_bare(context, Turn::take(&context.database), Durability::Synced, |writer| {
        // Every row of format 1 is a valid row of format 2. The commit that changes the label
        // decides, and a crash before it only has the marking done again.
        if format == Some(OLDEST_FORMAT) {
            mark_own_writes(writer)?;
            context.replication.upgrade(writer.rows_mut())?;
        }
        let rows = writer.rows_mut();
        if format != Some(FORMAT) {
            let label = Label { format: FORMAT, network: context.network.to_string() };
            rows.put_json(column::META, meta::LABEL, &label);
        }
        if !rows.has(column::META, meta::EPOCH.as_bytes())? {
            cursor::start_epoch(rows)?;
        }
        Ok(())
    })?;
    if context.rows()?.has(column::META, meta::INSTALL.as_bytes())? {
        transact(context, Durability::Synced, install::resume)?;
    }
    staging::clear(context)
}

/// Does the part of [`start`] that is safe on rows which may be damaged.
pub(crate) fn start_for_check(store: &Store, repair: Repair) -> Result<()> {
    let context = store.context();
    // A label that cannot be read is damage for the check to find. But under the label of
    // another format, every row would look damaged.
    let format = match check_label(context) {
        Err(mismatch @ Error::Settings(_)) => return Err(mismatch),
        format => format.unwrap_or(Some(FORMAT)),
    };
    if load_memory(context, format).is_err() {
        context.timekeeper.resume_from(EARLIEST_TIME);
    }
    if repair != Repair::Nothing {
        rebuild::resume(context)?;
    }
    Ok(())
}

/// Starts a new history, in which every earlier cursor gives a gap.
pub(crate) fn restart_feed(store: &Store) -> Result<()> {
    let context = store.context();
    transact(context, Durability::Synced, |writer| cursor::start_epoch(writer.rows_mut()))?;
    context.listeners.wake();
    Ok(())
}

/// Returns the format in the database's label if it has one, and refuses a label of an unknown
/// format or another network.
fn check_label(context: &Context) -> Result<Option<u32>> {
    let label = context.rows()?.get_json(column::META, meta::LABEL)?;
    let Some(Label { format, network }) = label else { return Ok(None) };
    let wanted = context.network;
    if !(OLDEST_FORMAT..=FORMAT).contains(&format) || network != wanted.to_string() {
        return Err(Error::Settings(format!(
            "the database has format {format} and network {}, not {FORMAT} and {wanted}",
            network.escape_debug()
        )));
    }
    Ok(Some(format))
}

/// Reads the values that live in memory between commits. A new database has none.
fn load_memory(context: &Context, format: Option<u32>) -> Result<()> {
    let rows = context.rows()?;
    let sent_through = rows.get_json(column::META, meta::SENT_THROUGH)?;
    context.sent_through.store(sent_through.unwrap_or(0), SeqCst);
    match rows.get_json(column::META, meta::CONFIRMED_TIME)? {
        Some(confirmed) => context.timekeeper.resume_from(confirmed),
        None if format.is_some() => guess_confirmed_time(context, &rows)?,
        None => {}
    }
    Ok(())
}

/// Format 1 knew an own write only by its row in the outbox, which goes once it is confirmed.
fn mark_own_writes(writer: &mut Writer<'_>) -> Result<()> {
    let notes = Notes { own_change: Some(writer.head()), ends_early: false };
    let mut key = Vec::new();
    while let Some(next) = writer.context.replication.next_errand_key(writer.rows(), &key)? {
        key = next;
        let slot = writer.slot(&key)?;
        writer.rewrite(&slot, &slot.noting(notes))?;
        writer.step_or_sync(1)?;
    }
    Ok(())
}

/// Format 1 kept no confirmed time, and the clock may be wrong at this very start. The time of the
/// last prune is safe, since all that was due by then is gone already.
fn guess_confirmed_time(context: &Context, rows: &Rows) -> Result<()> {
    let last_prune: Moment = rows.get_json(column::META, meta::LAST_PRUNE)?.unwrap_or_default();
    let wall = context.host.clock.now();
    let guess = last_prune.time.max(EARLIEST_TIME);
    context.timekeeper.resume_from(if wall < EARLIEST_TIME { guess } else { guess.min(wall) });
    Ok(())
}
