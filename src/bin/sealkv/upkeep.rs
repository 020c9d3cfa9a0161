//! `usage` and `prune`.

use clap::Args;
use sealkv::{record::Cause, store::PathMeta};
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::Result,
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
#[command(after_help = "Example:\n  sealkv prune")]
pub struct Prune;

impl Usage {
    pub fn run(self, context: &Context) -> Result {
        let (usage, meta) = context.with_store(Access::Read, |store| {
            let view = store.view()?;
            let Some(prefix) = &self.prefix else { return Ok((view.total_usage()?, None)) };
            let prefix = context.prefix(prefix)?;
            let meta = match view.path_meta(&prefix) {
                Err(error) if error.cause() == Some(Cause::InvalidKey) => None,
                meta => Some(meta?),
            };
            Ok((view.usage(&prefix)?, meta))
        })?;
        let (records, bytes) = (usage.active_records, usage.active_total_size);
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
        let pruned = context.with_store(Access::Write, |store| Ok(store.prune()?))?;
        context.output.print(&json!({"pruned": pruned}), format_args!("records pruned: {pruned}"))
    }
}
