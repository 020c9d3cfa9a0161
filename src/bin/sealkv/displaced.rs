//! `displaced`.

use std::{
    io::{self, BufWriter, Write},
    mem,
};

use clap::{Args, Subcommand};
use sealkv::{
    Key, Signer,
    store::{self, Restored},
};
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    output::{self, Escaped},
    records::Records,
};

/// How many records are restored in one commit.
const RECORDS_PER_COMMIT: usize = 256;
/// How much of a value a listing shows.
const SHOWN_VALUE_BYTES: usize = 60;

/// List the records that lost their key or their source, and were kept for you to restore
#[derive(Debug, Args)]
#[command(
    after_help = "Each line has the key, the seq, the reason, the time and the start of the value.

Examples:
  sealkv displaced
  sealkv displaced restore notes/today
  sealkv displaced drop --all"
)]
pub struct Displaced {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Make them your writes again; of several under one key, the one displaced last
    Restore(Chosen),
    /// Forget them
    Drop(Chosen),
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
struct Chosen {
    /// Full keys, or paths under your own account
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    /// Every displaced record
    #[arg(long)]
    all: bool,
}

/// A restore that is under way.
struct Restoring<'a> {
    context: &'a Context,
    records: &'a Records,
    signer: Signer,
    /// Single records that wait to share a commit.
    waiting: Vec<store::Displaced>,
    failures: u64,
}

impl Displaced {
    pub fn run(self, context: &Context) -> Result {
        match self.action {
            None => context.with_records(Access::Read, |records| list(context, records)),
            Some(Action::Restore(chosen)) => {
                context.with_records(Access::Write, |records| restore(context, records, &chosen))
            }
            Some(Action::Drop(chosen)) => {
                context.with_records(Access::Change, |records| forget(context, records, &chosen))
            }
        }
    }
}

impl Chosen {
    /// The chosen keys, among which `None` stands for all keys. It fails if a key has nothing
    /// displaced, so that a mistyped key changes nothing.
    fn keys(&self, context: &Context, records: &Records) -> Result<Vec<Option<Key>>> {
        if self.all {
            return Ok(vec![None]);
        }
        let mut keys = Vec::new();
        for path in &self.keys {
            let key = context.key(path)?;
            let mut count = 0;
            records.displaced(Some(&key), |_| {
                count += 1;
                Ok(())
            })?;
            if count == 0 {
                return Err(Failure::Refused(format!("nothing is displaced under {key}")));
            }
            keys.push(Some(key));
        }
        Ok(keys)
    }
}

fn list(context: &Context, records: &Records) -> Result {
    let mut stdout = BufWriter::new(io::stdout().lock());
    records.displaced(None, |mut displaced| {
        context.stop.check()?;
        let content = describe_content(&displaced);
        displaced.chunks.clear();
        let store::Displaced { record, reason, displaced_at, .. } = &displaced;
        let time = output::utc(*displaced_at);
        let text = format!("{}\t{}\t{reason}\t{time}\t{content}", record.key(), record.seq());
        context.output.write(&mut stdout, &displaced, text)
    })?;
    Ok(stdout.flush()?)
}

/// Enough of a record's content for its writer to decide whether to restore it.
fn describe_content(displaced: &store::Displaced) -> String {
    let value = displaced.record.value();
    if displaced.record.is_delete() {
        "(a delete)".into()
    } else if !displaced.chunks.is_empty() {
        let bytes: usize = displaced.chunks.iter().map(|chunk| chunk.value().len()).sum();
        format!("(a blob of {bytes} bytes)")
    } else if value.len() > SHOWN_VALUE_BYTES {
        // A character that is cut in two would be shown as stray bytes.
        let is_within_character = |at: &usize| value[*at] & 0xc0 == 0x80;
        let cuts = SHOWN_VALUE_BYTES - 3..=SHOWN_VALUE_BYTES;
        let end = cuts.rev().find(|at| !is_within_character(at)).unwrap_or(SHOWN_VALUE_BYTES);
        format!("{}…", Escaped(&value[..end]))
    } else {
        Escaped(value).to_string()
    }
}

fn forget(context: &Context, records: &Records, chosen: &Chosen) -> Result {
    let mut dropped = 0;
    for key in chosen.keys(context, records)? {
        dropped += records.drop_displaced(key.as_ref())?;
    }
    context.output.print(&json!({ "dropped": dropped }), format_args!("records dropped: {dropped}"))
}

fn restore(context: &Context, records: &Records, chosen: &Chosen) -> Result {
    let signer = context.signer()?;
    let mut restoring = Restoring { context, records, signer, waiting: Vec::new(), failures: 0 };
    for key in chosen.keys(context, records)? {
        let mut latest: Option<store::Displaced> = None;
        records.displaced(key.as_ref(), |displaced| {
            context.stop.check()?;
            if let Some(done) = latest.take_if(|it| it.record.key() != displaced.record.key()) {
                restoring.add(done)?;
            }
            latest = Some(displaced.or_if_later(latest.take()));
            Ok(())
        })?;
        if let Some(done) = latest {
            restoring.add(done)?;
        }
    }
    restoring.flush()?;
    match restoring.failures {
        0 => Ok(()),
        count => Err(Failure::Refused(format!("records that stay displaced: {count}"))),
    }
}

impl Restoring<'_> {
    fn add(&mut self, displaced: store::Displaced) -> Result {
        if !displaced.chunks.is_empty() {
            return self.restore_alone(&displaced);
        }
        self.waiting.push(displaced);
        if self.waiting.len() < RECORDS_PER_COMMIT { Ok(()) } else { self.flush() }
    }

    /// Restores the waiting records. Most win their key as they are, and those share one commit.
    fn flush(&mut self) -> Result {
        let waiting = mem::take(&mut self.waiting);
        let are_stored =
            self.records.put_each(waiting.iter().map(|it| it.record.clone()).collect())?;
        for (displaced, is_stored) in waiting.iter().zip(are_stored) {
            if is_stored {
                self.report(displaced, Restored::AsItWas)?;
            } else {
                self.restore_alone(displaced)?;
            }
        }
        Ok(())
    }

    fn restore_alone(&mut self, displaced: &store::Displaced) -> Result {
        match self.records.restore_displaced(displaced, &self.signer) {
            Ok(restored) => self.report(displaced, restored),
            Err(Failure::Library(refusal)) if refusal.cause().is_some() => {
                self.failures += 1;
                output::note(format_args!("{}: {refusal}", displaced.record.key()));
                Ok(())
            }
            Err(failure) => Err(failure),
        }
    }

    fn report(&mut self, displaced: &store::Displaced, restored: Restored) -> Result {
        let key = displaced.record.key();
        let text = match restored {
            Restored::AsItWas => format!("restored {key}"),
            Restored::SignedAgain => format!("restored {key}, signed again with the next seq"),
            _ => {
                self.failures += 1;
                format!("not restored: {key} would lose; give its signer's key as --key")
            }
        };
        self.context.output.print(&json!({ "key": key, "restored": restored }), text)
    }
}
