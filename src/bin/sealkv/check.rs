//! `check`.

use std::{
    io,
    panic::{self, AssertUnwindSafe},
};

use clap::Args;
use sealkv::{
    backend,
    store::{Checked, Damage, Repair},
};
use serde_json::json;

use crate::{
    context::Context,
    failure::{Failure, Result},
    output::{self, Extent},
};

/// How many faults are listed for each column. Any more are only counted.
const LISTED_PER_COLUMN: usize = 100;

/// Verify every record and index, and rebuild the indexes if one is wrong
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv check
  sealkv check --dry-run --json
  sealkv check --drop-damaged

Exit status: 0 if all is sound, 1 if damage was found, repaired or not, and 3 if the database
cannot be read.")]
pub struct Check {
    /// Only report, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove damaged records, so that peers can supply them again
    #[arg(long, conflicts_with = "dry_run")]
    drop_damaged: bool,
}

impl Check {
    pub fn run(self, context: &Context) -> Result {
        let repair = match self {
            Self { dry_run: true, .. } => Repair::Nothing,
            Self { drop_damaged: true, .. } => Repair::DropDamaged,
            Self { .. } => Repair::Indexes,
        };
        let bar = output::progress("checking", Extent::Bytes(None));
        let mut faults = Vec::<serde_json::Value>::new();
        let mut listed = std::collections::BTreeMap::<String, usize>::new();
        let on_damage = |Damage { column, key, fault, .. }: Damage<'_>| {
            let key = key.escape_ascii();
            let count = listed.entry(column.into()).or_default();
            *count += 1;
            if *count <= LISTED_PER_COLUMN {
                bar.suspend(|| output::note(format_args!("{column} {key}: {fault}")));
                faults.push(json!({"column": column, "key": key.to_string(), "fault": fault}));
            }
        };
        let options = context.options.clone();
        let path = context.directory.path();
        let checked = catch_panic(|| {
            options.check(path, repair, on_damage, output::advance(&bar, &context.stop))
        });
        drop(bar);
        let checked = checked.map_err(|error| context.stop.explain(error))?;

        let mut json = json!(checked);
        json["faults"] = faults.into();
        let printed = context.output.print(&json, describe(&checked));
        if checked.damage.is_empty() {
            return printed;
        }
        // The exit status must say that there was damage, even if the report could not be printed.
        let advice = match (checked.unrepaired, repair) {
            (0, _) => "all of it is repaired",
            (_, Repair::Nothing) => "nothing was changed",
            _ => "restore a backup, or let `check --drop-damaged` remove the damaged rows",
        };
        Err(Failure::Refused(format!("damage was found; {advice}")))
    }
}

/// Turns a panic in `work` into an error, because a storage library may panic on a damaged page.
fn catch_panic<T>(work: impl FnOnce() -> sealkv::Result<T>) -> sealkv::Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let cause = io::Error::other("the database cannot be read; restore a backup");
        Err(backend::Error::from(cause).into())
    })
}

fn describe(checked: &Checked) -> String {
    let Checked { records, index_rows, other_rows, dropped, .. } = checked;
    let mut text =
        format!("checked  {records} records, {index_rows} index rows, {other_rows} other rows");
    if checked.damage.is_empty() {
        text += "\ndamage   none";
    }
    for (column, count) in &checked.damage {
        text += &format!("\ndamage   {count} in {column}");
    }
    if *dropped > 0 {
        text += &format!("\ndropped  {dropped} rows");
    }
    if !checked.rebuilt.is_empty() {
        text += &format!("\nrebuilt  {}", checked.rebuilt.join(", "));
    }
    if checked.log_cleared {
        text += "\ncleared  the change log, so watchers get a gap";
    }
    text
}
