//! `sync`.

use std::{
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use sealkv::{client::Client, node::Peering};
use serde::Deserialize;
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    records::Records,
    serve::{self, NodeFlags},
    status,
    units::Span,
};

/// How often the node is asked whether it is done.
const POLL_PERIOD: Duration = Duration::from_millis(50);

/// Sync once with the peers, and wait until all that was written here has reached one
#[derive(Debug, Args)]
#[command(
    after_help = "If a node is running on the directory, it does the sync, with its own peers.

Examples:
  sealkv sync
  sealkv sync --peer example.org:7420 --trust NODE_ID --timeout 5m"
)]
pub struct Sync {
    /// How long to wait; past that it says what is left, and exits with 3
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: Span,
    #[command(flatten)]
    flags: NodeFlags,
}

/// What a node says about a round of syncs.
#[derive(Deserialize)]
struct Round {
    round: u64,
    done: bool,
}

impl Sync {
    pub fn run(self, context: &Context) -> Result {
        let Self { timeout: Span(timeout), flags } = self;
        let flags = flags.on_free_ports();
        context.with_records(Access::Write, |records| match records {
            Records::Remote(node) => {
                if flags.names_any() {
                    log::warn!("a node is running, so it syncs with its own peers and settings");
                }
                sync_through(context, node, timeout)
            }
            Records::Local(store) => {
                let options = flags.options(&context.config, store)?;
                if Peering::peers_to_dial(store, &options.peering())?.is_empty() {
                    let cause = "there is no peer to sync with: \
                                 give --peer, run `sealkv peer add`, or set node.peers in the configuration";
                    return Err(Failure::Usage(cause.into()));
                }
                let _node = serve::start(context, store, options)?;
                let missing =
                    || Failure::NoNode("the node that was started does not answer".into());
                sync_through(context, &context.node()?.ok_or_else(missing)?, timeout)
            }
        })
    }
}

fn sync_through(context: &Context, node: &Client, timeout: Duration) -> Result {
    let started = Instant::now();
    if status::of_node(node)?.sync.has_source == Some(false) {
        let cause = "there is no peer to sync with: the running node has none; `sealkv peer add` gives it one";
        return Err(Failure::Usage(cause.into()));
    }
    let Round { round, mut done } = node.post_json("/admin/sync", &json!({}))?;
    while !done && started.elapsed() < timeout {
        context.stop.check()?;
        thread::sleep(POLL_PERIOD);
        done = node.post_json::<Round>(&format!("/admin/sync?round={round}"), &json!({}))?.done;
    }
    let report = status::of_node(node)?;
    if !done {
        let timeout = humantime::format_duration(timeout);
        return Err(Failure::Unsynced(format!(
            "not synced after {timeout}: {}",
            report.what_is_left()
        )));
    }
    let text = match report.sync.displaced {
        0 => "synced: every write has reached a source".into(),
        count => format!("synced; displaced: {count}, which `sealkv displaced` lists"),
    };
    context.output.print(&report.sync, text)
}
