//! `put`, `get` and `list`.

use std::io::{self, BufWriter, Write};

use clap::Args;
use sealkv::{Draft, record::Hash};

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    output,
    sealing::{Opening, Sealing, WithOpened},
    writing::{Content, Terms},
};

/// Sign a value with its key's next seq, and store it
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv put notes/today 'buy milk'
  sealkv put door/code 4711 --seal
  sealkv put avatar --file small.png
  date | sealkv put /tmp/heartbeat --file - --ttl 10m")]
pub struct Put {
    /// A full key, or a path under your own account
    key: String,
    #[command(flatten)]
    content: Content,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    sealing: Sealing,
}

/// Print a value, opened if it is sealed for you, or with --json its whole record
#[derive(Debug, Args)]
#[command(after_help = "A pipe gets the exact bytes; a terminal gets control characters escaped.

Examples:
  sealkv get notes/today
  sealkv get avatar > small.png
  sealkv get /name/alice --retained --json")]
pub struct Get {
    /// A full key, or a path under your own account
    #[arg(required_unless_present = "hash")]
    key: Option<String>,
    /// Find the record by its hash instead
    #[arg(long, value_name = "HEX", conflicts_with_all = ["key", "retained"])]
    hash: Option<Hash>,
    /// Also find a record that has expired but is still on disk
    #[arg(long)]
    retained: bool,
    #[command(flatten)]
    opening: Opening,
}

/// List the records under a prefix in key order: key, seq and size of the value
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv list
  sealkv list notes --limit 100 --after notes/monday
  sealkv list /svc/relay --json")]
pub struct List {
    /// Whole segments of a key [default: your own account]
    prefix: Option<String>,
    #[command(flatten)]
    range: ListRange,
}

/// A part of a listing.
#[derive(Debug, Args)]
pub struct ListRange {
    /// Start after this key
    #[arg(long, value_name = "KEY")]
    pub after: Option<String>,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

impl Put {
    pub fn run(self, context: &Context) -> Result {
        let value = self.content.read(context, self.sealing.is_sealed())?;
        let written = context.with_records(Access::Write, |records| {
            let signer = context.signer()?;
            let draft = self.terms.apply(Draft::new(&context.key(&self.key)?, value), context)?;
            records.write(&signer, &self.sealing.apply(draft, context, records)?)
        })?;
        written.print("stored", context)
    }
}

impl Get {
    pub fn run(self, context: &Context) -> Result {
        let name = self.hash.map(|hash| hash.to_string()).or(self.key).unwrap_or_default();
        let (record, opened) = context.with_records(Access::Read, |records| {
            let record = match self.hash {
                Some(hash) => records.get_by_hash(hash),
                None if self.retained => records.get_retained(&context.key(&name)?),
                None => records.get(&context.key(&name)?),
            };
            let record = record?.ok_or_else(|| Failure::not_found(&name))?;
            let opened = self.opening.opener(context, records)?.open(&record)?;
            Ok((record, opened))
        })?;
        if context.output.is_json {
            return context.output.print(&WithOpened::new(&record, opened.as_deref()), "");
        }
        output::print_value(opened.as_deref().unwrap_or(record.value()))
    }
}

impl List {
    pub fn run(self, context: &Context) -> Result {
        let ListRange { after, limit } = self.range;
        context.with_records(Access::Read, |records| {
            let prefix = context.prefix(self.prefix.as_deref().unwrap_or_default())?;
            let after = after.as_deref().map(|key| context.absolute(key)).transpose()?;
            let mut stdout = BufWriter::new(io::stdout().lock());
            records.list(&prefix, after.as_deref(), limit.unwrap_or(usize::MAX), |record| {
                context.stop.check()?;
                let line = format!("{}\t{}\t{}", record.key(), record.seq(), record.value().len());
                context.output.write(&mut stdout, &record, line)
            })?;
            Ok(stdout.flush()?)
        })
    }
}
