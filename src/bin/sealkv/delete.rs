//! `delete`, and what `blob delete` and `mail delete` share with it.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use clap::Args;
use sealkv::{
    Draft, Key, Outcome, Prefix, Record,
    record::{Hash, Namespace, Timestamp},
};
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    input::Input,
    output,
    records::Records,
};

/// How many records are deleted in one commit.
const RECORDS_AT_ONCE: usize = 256;
const MAX_ANSWER_BYTES: u64 = 64;

/// Delete a record, the blob whose manifest it is, or all under a prefix
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  sealkv delete notes/today\n  sealkv delete --prefix notes")]
pub struct Delete {
    /// A full key, or a path under your own account
    key: String,
    /// Sign the delete even if this store has no such record
    #[arg(long, conflicts_with = "prefix")]
    force: bool,
    /// Delete KEY and all that lies below it, once you have confirmed the count
    #[arg(long)]
    prefix: bool,
    /// Do not ask
    #[arg(long, short, requires = "prefix")]
    yes: bool,
}

/// What lay under a prefix when it was counted.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Counted {
    pub count: u64,
    /// The time of the newest record. One that is newer still was not counted, and so stays.
    newest: Timestamp,
    /// A hash of all the records, which shows whether any has changed since.
    digest: Hash,
}

impl Delete {
    pub fn run(self, context: &Context) -> Result {
        if !self.prefix {
            return one(context, self.force, || context.key(&self.key));
        }
        // An unset shell variable gives an empty prefix, which would mean the whole account.
        if self.key.trim().is_empty() {
            return Err(Failure::Usage("the prefix is empty".into()));
        }
        let deleted = context.with_records(Access::Change, |records| {
            let prefix = context.prefix(&self.key)?;
            let counted = count(records, &prefix)?;
            if counted.count == 0 {
                return Err(Failure::Refused(format!("nothing lies under {prefix}")));
            }
            if !self.yes {
                confirm(context, counted.count, &prefix)?;
                if count(records, &prefix)? != counted {
                    return Err(Failure::Refused(
                        "the records have changed since they were counted, so nothing was deleted"
                            .into(),
                    ));
                }
            }
            all_counted(context, records, &prefix, counted)
        })?;
        report(context, deleted)
    }
}

/// Deletes the key that `key` returns. That is called only once the store is open, because finding
/// the caller's account may create a key file in the directory.
pub fn one(context: &Context, force: bool, key: impl FnOnce() -> Result<Key>) -> Result {
    let access = if force { Access::Write } else { Access::Change };
    let written = context.with_records(access, |records| {
        let key = key()?;
        if !force && records.get_retained(&key)?.is_none() {
            return Err(Failure::not_found(key.as_str()));
        }
        records.write(&context.signer()?, &Draft::delete(&key))
    })?;
    written.print("deleted", context)
}

/// Counts the records under `prefix`. A blob counts as one.
pub fn count(records: &Records, prefix: &Prefix) -> Result<Counted> {
    let mut counted = Counted::default();
    records.list(prefix, None, usize::MAX, |record| {
        if key_to_delete(&record)?.is_some() {
            counted.count += 1;
            counted.digest = Hash::of([counted.digest.as_ref(), record.hash().as_ref()].concat());
            counted.newest = counted.newest.max(record.issue_time());
        }
        Ok(())
    })?;
    Ok(counted)
}

/// Deletes what [`count`] has found, and returns how many that were.
pub fn all_counted(
    context: &Context,
    records: &Records,
    prefix: &Prefix,
    counted: Counted,
) -> Result<u64> {
    let (mut deleted, mut after) = (0, None);
    loop {
        context.stop.check()?;
        let page = records.page(prefix, after.as_deref(), RECORDS_AT_ONCE)?;
        let Some(last) = page.last() else { return Ok(deleted) };
        after = Some(last.key().into_owned());
        let mut keys = Vec::new();
        for record in page.iter().filter(|record| record.issue_time() <= counted.newest) {
            keys.extend(key_to_delete(record)?);
        }
        several(context, records, &keys, &mut deleted)?;
    }
}

/// Deletes `keys`, and adds their number to `deleted`. If one is refused, the others are still
/// deleted, and then the call fails.
pub fn several(context: &Context, records: &Records, keys: &[Key], deleted: &mut u64) -> Result {
    let mut first_failure = None;
    for (key, verdict) in keys.iter().zip(records.delete_many(&context.signer()?, keys)?) {
        match verdict {
            Ok(Outcome::Stored) => *deleted += 1,
            Ok(_) => log::warn!("{key} stays, as it was written again meanwhile"),
            Err(failure) => first_failure = first_failure.or(Some((key, failure))),
        }
    }
    let Some((key, failure)) = first_failure else { return Ok(()) };
    output::note(format_args!("{key} is not deleted; records deleted so far: {deleted}"));
    Err(failure)
}

pub fn report(context: &Context, deleted: u64) -> Result {
    context.output.print(&json!({ "deleted": deleted }), format_args!("records deleted: {deleted}"))
}

/// The record's key, or `None` for a blob's chunk, which is deleted with its manifest.
fn key_to_delete(record: &Record) -> Result<Option<Key>> {
    let key = Key::new(record.key())?;
    let is_chunk = key.namespace() == Namespace::Blob && !key.as_str().ends_with("/manifest");
    Ok(Some(key).filter(|_| !is_chunk))
}

fn confirm(context: &Context, count: u64, prefix: &Prefix) -> Result {
    let question = format!("records under {prefix}: {count}");
    if !io::stdin().is_terminal() {
        return Err(Failure::Usage(format!("{question}; give --yes to delete them")));
    }
    output::note(format_args!("{question}. Delete them? [y/N]"));
    let mut answer = String::new();
    let input = Input::of(io::stdin(), None, &context.stop)?.take(MAX_ANSWER_BYTES);
    BufReader::new(input).read_line(&mut answer)?;
    if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        return Ok(());
    }
    Err(Failure::Refused("nothing was deleted".into()))
}
