//! Putting a store together, and finishing what a crash cut short.

use std::{
    env,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use sealkv_backend::{Backend, Durability};

use super::{options::Options, shared::Shared, store::Store};
use crate::{
    Error, Health, Network, Result,
    db::{AfterReopen, Budget, DataDir, Database, FORMAT, OLDEST_FORMAT, Rows, Turn, is_shortage},
    host::{EARLIEST_TIME, Timekeeper},
    record::Moment,
    store::{
        admin::{findings::Repair, rebuild, upgrade},
        feed::cursor,
        rules::fees::Fees,
        schema::{
            column,
            meta::{self, Label},
        },
        write::{
            commit::Committer,
            context::Context,
            expiry::{self, Allowance},
            install,
            replication::ReplicationState,
            staging,
            transaction::{transact, transact_bare},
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
    pub verifier: Verifier,
    pub replication: Box<dyn ReplicationState>,
}

/// Reads and writes nothing. The store is fit for use after [`start`].
pub(crate) fn assemble(parts: StoreParts, options: Options) -> Store {
    let StoreParts { database, directory, network, budget, fees, verifier, replication } = parts;
    database.set_max_disk(options.policy.max_disk_bytes);
    let is_read_only = matches!(database.health(), Health::ReadOnly);
    let writable_directory = directory.as_ref().filter(|_| !is_read_only);
    let context = Context {
        database,
        network,
        policy: options.policy,
        timekeeper: Timekeeper::new(options.host.clock.clone()),
        host: options.host,
        fees,
        budget,
        threads: options.threads,
        verifier,
        replication,
        listeners: Default::default(),
        scratch_dir: writable_directory.map_or_else(env::temp_dir, |it| it.path().to_owned()),
        staging_area: Default::default(),
        #[cfg(feature = "node")]
        ledger_metrics: Default::default(),
        is_upkeep_owed: Default::default(),
        was_clock_in_doubt: Default::default(),
        sent_through: Default::default(),
        kept_lapsed_bytes: Default::default(),
        slice: Default::default(),
        fold: Default::default(),
        has_written: Default::default(),
        compaction_refused_at: Default::default(),
        tree_update: Default::default(),
        outline: Default::default(),
    };
    let committer = Committer::new(Arc::new(context));
    Store(Arc::new(Shared {
        committer,
        directory,
        checkpoints: Default::default(),
        tail: Default::default(),
        may_have_staged_rows: Default::default(),
    }))
}

/// Upgrades the format, and finishes what a crash cut short. If there is neither to do, it writes
/// nothing, so a command that only reads leaves the rows as they were.
///
/// A store that exists opens even if nothing can be written. It is then read as it is, and the rest
/// is done when writes come back.
pub(crate) fn start(store: Store) -> Result<Store> {
    let context = store.context();
    let format = check_label(context)?;
    load_time_and_sent_mark(context, format)?;
    context.database.tell_of_reopening(&store.0);
    let can_be_read = format.is_some() && store.directory().is_some();
    match finish_writes(&store.0).and_then(|()| staging::clear(context)) {
        Err(Error::Storage(cause))
            if can_be_read
                && (is_shortage(&cause) || matches!(cause, sealkv_backend::Error::ReadOnly)) =>
        {
            warn_if_unfinished(context)?;
        }
        finished => finished?,
    }
    Ok(store)
}

impl AfterReopen for Shared {
    /// The last changes may have been lost, and others will then get their numbers.
    fn after_reopen(&self) -> Result<()> {
        let context = self.context();
        self.checkpoints.clear();
        self.may_have_staged_rows.store(true, SeqCst);
        load_sent_through(context)?;
        let finished = finish_writes(self);
        context.listeners.wake();
        finished
    }
}

fn warn_if_unfinished(context: &Context) -> Result<()> {
    let rows = context.rows()?;
    for (intent, work) in
        [(meta::INSTALL, "an install"), (meta::REBUILD, "a rebuild of the indexes")]
    {
        if rows.has(column::META, intent.as_bytes())? {
            log::warn!(
                "{work} was interrupted, and shows half done until the store can be written"
            );
        }
    }
    Ok(())
}

/// Does the writing that an open may need. It takes no lock but the turn, which a reopening has.
fn finish_writes(store: &Shared) -> Result<()> {
    let context = store.context();
    let format = check_label(context)?;
    rebuild::resume(context)?;
    transact_bare(context, Turn::take(&context.database), Durability::Synced, |writer| {
        // Every row of format 1 is a valid row of format 2. The commit that changes the label
        // decides, and a crash before it only has the marking done again.
        if format == Some(OLDEST_FORMAT) {
            upgrade::from_format_1(writer)?;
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
        transact_bare(context, Turn::take(&context.database), Durability::Synced, |writer| {
            while !writer.is_swept {
                expiry::sweep(writer, &mut Allowance::slice())?;
            }
            install::resume(writer)
        })?;
    }
    match &store.directory {
        Some(directory) if context.database.is_persistent() => directory.note_opened(),
        _ => Ok(()),
    }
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
    if load_time_and_sent_mark(context, format).is_err() {
        context.timekeeper.resume_from(EARLIEST_TIME);
    }
    if repair != Repair::Nothing && context.database.health().is_working() {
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

/// Reads confirmed time and the mark of sent changes, which are kept in memory between commits. A
/// new database has neither.
fn load_time_and_sent_mark(context: &Context, format: Option<u32>) -> Result<()> {
    let rows = context.rows()?;
    load_sent_through(context)?;
    match rows.get_json(column::META, meta::CONFIRMED_TIME)? {
        Some(confirmed) => context.timekeeper.resume_from(confirmed),
        None if format.is_some() => guess_confirmed_time(context, &rows)?,
        None => {}
    }
    Ok(())
}

fn load_sent_through(context: &Context) -> Result<()> {
    let sent_through = context.rows()?.get_json(column::META, meta::SENT_THROUGH)?;
    context.sent_through.store(sent_through.unwrap_or(0), SeqCst);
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
