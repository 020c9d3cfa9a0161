//! `status`.

mod report;
mod writes;

use clap::Args;
use sealkv::{Store, client::Client};
use serde_json::{Value, json};

use crate::{
    context::{Access, Context},
    failure::Result,
    output::{self, Escaped, Extent},
    records::Records,
};
pub use report::{StatusReport, SubscriptionStatus, describe_peer};

/// Show whether your writes have reached the core, and a node's role, peers, counts and roots
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv status
  sealkv status --no-roots --json")]
pub struct Status {
    /// Leave out the roots, which take a scan of all records
    #[arg(long)]
    no_roots: bool,
}

impl Status {
    pub fn run(self, context: &Context) -> Result {
        let bar = output::progress("counting", Extent::Unknown);
        let status = context.with_records(Access::Read, |records| match records {
            Records::Local(store) => self.of_store(store),
            Records::Remote(node) => ask(node, !self.no_roots),
        })?;
        drop(bar);
        let lines = StatusReport::parse(&status)?.lines();
        let line = |(name, text): &(_, String)| format!("{name:<11}{}", Escaped(text.as_bytes()));
        context.output.print(&status, Vec::from_iter(lines.iter().map(line)).join("\n"))
    }

    fn of_store(&self, store: &Store) -> Result<Value> {
        let view = store.view()?;
        let mut status = json!(store.sync_status()?);
        let usage = view.total_usage()?;
        status["active_records"] = usage.active_records.into();
        status["active_total_size"] = usage.active_total_size.into();
        if let Some(role) = store.remembered_role()? {
            status["role"] = json!(role);
        }
        status["running"] = false.into();
        status["network"] = json!(store.network());
        status["verifier"] = store.verifier_name().into();
        status["height"] = json!(view.now().height);
        status["disk_bytes"] = 0.into();
        if let Some(directory) = store.directory() {
            status["backend"] = json!(directory.backend());
            status["disk_bytes"] =
                store.backend().size_bytes().map_err(sealkv::Error::from)?.into();
        }
        if !self.no_roots {
            status["checkpoint"] = json!(view.checkpoint(&[])?);
        }
        Ok(status)
    }
}

/// The status of a running node, without the roots.
pub fn of_node(node: &Client) -> Result<StatusReport> {
    StatusReport::parse(&ask(node, false)?)
}

fn ask(node: &Client, wants_roots: bool) -> Result<Value> {
    let mut reply: serde_json::Map<_, _> =
        node.get_json(&format!("/status?roots={wants_roots}"))?;
    let mut status = reply.remove("data").unwrap_or_default();
    if let Some(members) = status.as_object_mut() {
        members.insert("running".into(), true.into());
        members.insert("url".into(), node.url().into());
    }
    Ok(status)
}
