//! `import`, `export`, `checkpoint` and `snapshot`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use sealkv::store::{Checkpoint, Imported, Rejected};
use serde_json::json;

use crate::{
    context::{Access, Context},
    destination,
    failure::{Failure, Result},
    input::Input,
    output::{self, Extent},
    records::Records,
};

/// Check and store signed records, given as JSON Lines or one JSON array
#[derive(Debug, Args)]
#[command(after_help = "\
Each bad record is reported with its line, and the good ones are stored all the same.
Ctrl-C stops the reading and keeps what was read.

Examples:
  sealkv import records.jsonl
  zcat records.jsonl.gz | sealkv import -
  sealkv --data scratch --backend memory import records.jsonl --checkpoint")]
pub struct Import {
    /// The records, or - for standard input
    file: PathBuf,
    /// Also print the checkpoint afterwards
    #[arg(long)]
    checkpoint: bool,
}

/// Write the active records as JSON Lines, in key order
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv export records.jsonl
  sealkv export | sealkv --data copy import -")]
pub struct Export {
    /// Where to write [default: standard output]
    file: Option<PathBuf>,
}

/// Show the roots and counts by which two stores are compared
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  sealkv checkpoint --json")]
pub struct ShowCheckpoint;

/// Move all active records together with their checkpoint
#[derive(Debug, Subcommand)]
pub enum Snapshot {
    /// Write a snapshot as one JSON object
    #[command(after_help = "Example:\n  sealkv snapshot export snapshot.json")]
    Export {
        /// Where to write [default: standard output]
        file: Option<PathBuf>,
    },
    /// Check a snapshot against its checkpoint, and merge all of it or nothing
    #[command(after_help = "Example:\n  sealkv --data copy snapshot import snapshot.json")]
    Import {
        /// The snapshot, or - for standard input
        file: PathBuf,
    },
}

impl Import {
    pub fn run(self, context: &Context) -> Result {
        let input = Input::open(&self.file, &context.stop)?;
        let mut retryable = None;
        let (counts, checkpoint) = context.with_records(Access::Write, |records| {
            let bar = output::progress("importing", Extent::Bytes(input.size_bytes));
            let mut report = |line, position, error: String, is_retryable| {
                // An array may have all its records on one line.
                let place = if position > line {
                    format!("line {line}, record {position}")
                } else {
                    format!("line {line}")
                };
                bar.suspend(|| output::note(format_args!("{place}: {error}")));
                if is_retryable {
                    retryable = Some(error);
                }
            };
            let input = bar.wrap_read(input);
            let counts = match records {
                Records::Local(store) => {
                    store.import(input, |Rejected { line, position, error, .. }| {
                        report(line, position, error.to_string(), error.is_retryable());
                    })?
                }
                Records::Remote(node) => {
                    node.import(input, |Rejected { line, position, error, .. }| {
                        report(line, position, error.to_string(), error.is_retryable());
                    })?
                }
            };
            drop(bar);
            if self.checkpoint && !context.stop.is_requested() {
                return Ok((counts, Some(checkpoint(records)?)));
            }
            Ok((counts, None))
        })?;

        let Imported { read, stored, unchanged, pending, rejected, .. } = counts;
        if read == 0 {
            log::warn!("the input held no records");
        }
        let mut json = json!(counts);
        let mut text = format!(
            "read {read}: {stored} stored, {unchanged} unchanged, {pending} pending, \
             {rejected} rejected"
        );
        if let Some(checkpoint) = checkpoint {
            json["checkpoint"] = json!(checkpoint);
            text = format!("{text}\n{}", describe(&checkpoint));
        }
        // The exit status must report rejected records, even if the summary cannot be printed.
        let printed = context.output.print(&json, text);
        context.stop.check()?;
        if rejected == 0 {
            return printed;
        }
        let hint = retryable.map(|cause| format!("; some may be taken later: {cause}"));
        let hint = hint.unwrap_or_default();
        Err(Failure::Refused(format!("{rejected} of {read} records were rejected{hint}")))
    }
}

impl Export {
    pub fn run(self, context: &Context) -> Result {
        let file = destination::named_file(context, self.file.as_deref())?;
        let count = context.with_records(Access::ReadExisting, |records| {
            destination::stream(file.as_deref(), &context.stop, |to| records.export(to))
        })?;
        if file.is_none() {
            return Ok(());
        }
        context.output.print(&json!({"exported": count}), format_args!("records exported: {count}"))
    }
}

impl ShowCheckpoint {
    pub fn run(self, context: &Context) -> Result {
        let checkpoint = context.with_records(Access::Read, checkpoint)?;
        context.output.print(&checkpoint, describe(&checkpoint))
    }
}

impl Snapshot {
    pub fn run(self, context: &Context) -> Result {
        match self {
            Self::Export { file } => export_snapshot(context, file.as_deref()),
            Self::Import { file } => import_snapshot(context, &file),
        }
    }
}

fn export_snapshot(context: &Context, file: Option<&Path>) -> Result {
    let file = destination::named_file(context, file)?;
    let checkpoint = context.with_records(Access::ReadExisting, |records| {
        destination::stream(file.as_deref(), &context.stop, |to| records.export_snapshot(to))
    })?;
    if file.is_none() {
        return Ok(());
    }
    context.output.print(&checkpoint, describe(&checkpoint))
}

fn import_snapshot(context: &Context, file: &Path) -> Result {
    let input = Input::open(file, &context.stop)?;
    let applied = context.with_records(Access::Write, |records| {
        let bar = output::progress("importing", Extent::Bytes(input.size_bytes));
        records.import_snapshot(bar.wrap_read(input)).map_err(|error| context.stop.explain(error))
    })?;
    context.output.print(&json!({"applied": applied}), format_args!("records applied: {applied}"))
}

fn checkpoint(records: &Records) -> Result<Checkpoint> {
    let _bar = output::progress("hashing", Extent::Unknown);
    records.checkpoint()
}

fn describe(checkpoint: &Checkpoint) -> String {
    let mut text = format!(
        "height     {}\nrecords    {}\nbytes      {}\nroot       {}",
        checkpoint.height,
        checkpoint.active_record_count,
        checkpoint.active_record_total_size,
        checkpoint.active_record_root,
    );
    if let Some(root) = checkpoint.merkle_root {
        text += &format!("\nmerkle     {root}");
    }
    for (namespace, root) in &checkpoint.namespace_roots {
        text += &format!("\n/{:<9} {root}", namespace.to_string());
    }
    text
}
