//! `usage` and `prune`.

use clap::Args;
use sealkv::{record::Cause, store::PathMeta};
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    records::Records,
};

/// Count the active records under a prefix, and summarise it if it is a collection
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv usage
  sealkv usage notes
  sealkv usage /personal/$ACCOUNT --json")]
pub struct Usage {
    /// Whole segments of a key [default: the whole store]
    prefix: Option<String>,
}

/// Remove the free records that have expired; paid ones stay for renewal
#[derive(Debug, Args)]
#[command(after_help = "It takes your word that the clock is right.\n\nExample:\n  sealkv prune")]
pub struct Prune;

impl Usage {
    pub fn run(self, context: &Context) -> Result {
        let (usage, meta) = context.with_records(Access::Read, |records| {
            let prefix = self.prefix.map(|prefix| context.prefix(&prefix)).transpose()?;
            let Some(prefix) = prefix else { return Ok((records.usage(None)?, None)) };
            let meta = match records.path_meta(&prefix) {
                Ok(meta) => Some(meta),
                // A prefix that is not a collection has no summary.
                Err(Failure::Library(error)) if error.cause() == Some(Cause::InvalidKey) => None,
                Err(failure) => return Err(failure),
            };
            Ok((records.usage(Some(&prefix))?, meta))
        })?;
        let records = usage.active_records;
        let bytes = usage.active_total_size;
        let mut json = json!(usage);
        let mut text = format!("records     {records}\nbytes       {bytes}");
        if let Some(meta) = meta {
            json["path_meta"] = json!(meta);
            text += &describe(&meta);
        }
        context.output.print(&json, text)
    }
}

fn describe(meta: &PathMeta) -> String {
    let PathMeta { path, generation, max_seq, active_root, .. } = meta;
    let mut text = format!(
        "\ncollection  {path}\n\
         generation  {generation}\n\
         max seq     {max_seq}\n\
         root        {active_root}"
    );
    if let Some(height) = meta.min_expiry_height {
        text += &format!("\nfirst end   at height {height}");
    }
    if let Some(time) = meta.min_expiry_time {
        text += &format!("\nfirst end   at Unix time {}", time.0 / 1000);
    }
    text
}

impl Prune {
    pub fn run(self, context: &Context) -> Result {
        let pruned = context.with_records(Access::Change, Records::prune)?;
        context.output.print(&json!({"pruned": pruned}), format_args!("records pruned: {pruned}"))
    }
}
