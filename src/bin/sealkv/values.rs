//! `put`, `get`, `delete` and `list`.

use std::io::{self, BufWriter, Write};

use clap::Args;
use sealkv::{Draft, Key, Prefix, Record, record::Hash};

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    output,
    records::Records,
    writing::{Content, Terms},
};

/// Sign a value with its key's next seq, and store it
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv put notes/today 'buy milk'
  sealkv put avatar --file small.png
  date | sealkv put /tmp/heartbeat --file - --ttl 10m")]
pub struct Put {
    /// A full key, or a path under your own account
    key: String,
    #[command(flatten)]
    content: Content,
    #[command(flatten)]
    terms: Terms,
}

/// Print a value, or with --json its whole record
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
}

/// Delete a record, or the blob whose manifest it is
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  sealkv delete notes/today")]
pub struct Delete {
    /// A full key, or a path under your own account
    key: String,
    /// Sign the delete even if this store has no such record
    #[arg(long)]
    force: bool,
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
    after: Option<String>,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Put {
    pub fn run(self, context: &Context) -> Result {
        let value = self.content.read(context)?;
        let written = context.with_records(Access::Write, |records| {
            let draft = self.terms.apply(Draft::new(&context.key(&self.key)?, value), context)?;
            records.write(&context.signer()?, &draft)
        })?;
        written.print("stored", context)
    }
}

impl Get {
    pub fn run(self, context: &Context) -> Result {
        let name = self.hash.map(|hash| hash.to_string()).or(self.key).unwrap_or_default();
        let record = context.with_records(Access::Read, |records| match self.hash {
            Some(hash) => records.get_by_hash(hash),
            None if self.retained => records.get_retained(&context.key(&name)?),
            None => records.get(&context.key(&name)?),
        })?;
        let record = record.ok_or_else(|| Failure::not_found(&name))?;
        if context.output.is_json {
            return context.output.print(&record, "");
        }
        output::print_value(record.value())
    }
}

impl Delete {
    pub fn run(self, context: &Context) -> Result {
        delete(context, self.force, || context.key(&self.key))
    }
}

/// Deletes the key that `key` returns. That is called only once the store is open, because finding
/// the caller's account may create a key file in the directory.
pub fn delete(context: &Context, force: bool, key: impl FnOnce() -> Result<Key>) -> Result {
    let written = context.with_records(Access::Write, |records| {
        let key = key()?;
        if !force && records.get_retained(&key)?.is_none() {
            return Err(Failure::not_found(key.as_str()));
        }
        records.write(&context.signer()?, &Draft::delete(&key))
    })?;
    written.print("deleted", context)
}

impl List {
    pub fn run(self, context: &Context) -> Result {
        context.with_records(Access::Read, |records| {
            let prefix = context.prefix(self.prefix.as_deref().unwrap_or_default())?;
            self.range.print(context, records, &prefix, |record| {
                format!("{}\t{}\t{}", record.key(), record.seq(), record.value().len())
            })
        })
    }
}

impl ListRange {
    /// Streams the records under `prefix`, each as JSON or as the line that `describe` gives.
    pub fn print(
        &self,
        context: &Context,
        records: &Records,
        prefix: &Prefix,
        describe: impl Fn(&Record) -> String,
    ) -> Result {
        let after = self.after.as_deref().map(|key| context.absolute(key)).transpose()?;
        let mut stdout = BufWriter::new(io::stdout().lock());
        records.list(prefix, after.as_deref(), self.limit.unwrap_or(usize::MAX), |record| {
            context.stop.check()?;
            context.output.write(&mut stdout, &record, describe(&record))
        })?;
        Ok(stdout.flush()?)
    }
}
