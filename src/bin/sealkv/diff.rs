//! `diff`.

use std::io::{self, BufWriter, Write};

use clap::Args;
use sealkv::{
    Prefix,
    client::Client,
    node::{self, DiffError, Difference},
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    output::{self, Escaped},
    records::Records,
};

/// List the keys in which this store and a peer differ, and change nothing
#[derive(Debug, Args)]
#[command(after_help = "It exits with 0 if they are equal, and with 1 if they differ.

Examples:
  sealkv diff --peer example.org:7420
  sealkv diff --peer example.org:7420 /svc/relay --json")]
pub struct Diff {
    /// Where the other node listens for peers, as HOST:PORT
    #[arg(long, value_name = "ADDR")]
    peer: String,
    /// Whole segments of a key [default: a subscriber's subscriptions, or else the whole store]
    prefix: Option<String>,
}

/// A running node's reply: the next differences, and whether more follow.
#[derive(Deserialize)]
struct DiffReply {
    differences: Vec<Difference>,
    more: bool,
}

impl Diff {
    pub fn run(self, context: &Context) -> Result {
        let prefix = self.prefix.as_deref().map(|prefix| context.prefix(prefix)).transpose()?;
        let mut stdout = BufWriter::new(io::stdout().lock());
        let mut count = 0_u64;
        let mut show = |difference: &Difference| {
            count += 1;
            context.stop.check()?;
            context.output.write(&mut stdout, difference, describe(difference))
        };
        context.with_records(Access::Read, |records| match records {
            Records::Remote(node) => self.ask_node(node, prefix.as_ref(), &mut show),
            Records::Local(store) => {
                let stop = context.stop.clone();
                let mut diff = node::Diff::new(store, &self.peer, prefix.as_ref())?;
                diff.stop_when(move || stop.is_requested());
                diff.try_for_each(|found| show(&found.map_err(|it| context.stop.explain(it))?))
            }
        })?;
        stdout.flush()?;
        if count > 0 {
            return Err(Failure::Refused(format!("keys that differ: {count}")));
        }
        output::note("no key differs");
        Ok(())
    }

    /// Has the running node compare itself with the peer, and shows each difference.
    fn ask_node(
        &self,
        node: &Client,
        prefix: Option<&Prefix>,
        mut show: impl FnMut(&Difference) -> Result,
    ) -> Result {
        let (prefix, mut after) = (prefix.map(Prefix::as_str), None);
        loop {
            let request = json!({ "peer": self.peer, "prefix": prefix, "after": after });
            let DiffReply { mut differences, more } = node.post_json("/admin/diff", &request)?;
            differences.iter().try_for_each(&mut show)?;
            match differences.pop() {
                Some(last) if more => after = Some(last.key),
                _ => return Ok(()),
            }
        }
    }
}

fn describe(Difference { key, ours, theirs, .. }: &Difference) -> String {
    let key = Escaped(key.as_bytes());
    match (ours, theirs) {
        (Some(ours), Some(theirs)) => {
            format!("differs     {key}  (seq {} here, {} there)", ours.seq, theirs.seq)
        }
        (Some(_), None) => format!("only here   {key}"),
        (None, _) => format!("only there  {key}"),
    }
}

impl From<DiffError> for Failure {
    fn from(error: DiffError) -> Self {
        match error {
            DiffError::Store(error) => error.into(),
            other => Self::NoNode(other.to_string()),
        }
    }
}
