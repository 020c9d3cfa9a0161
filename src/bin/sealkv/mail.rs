//! `mail send`, `mail list` and `mail delete`.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
};

use clap::{Args, Subcommand};
use sealkv::{Draft, Key, Prefix, Record, record::AccountId};

use crate::{
    context::{Access, Context},
    delete,
    failure::{Failure, Result},
    output::utc,
    sealing::{Opening, Reader, WithOpened},
    units::PastTime,
    values::ListRange,
    writing::{Content, Terms},
};

/// Send, read and delete messages
#[derive(Debug, Subcommand)]
pub enum Mail {
    Send(Send),
    List(List),
    Delete(Delete),
}

/// Put a sealed message in a mailbox, for 7 days unless --ttl says otherwise
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  sealkv mail send $PUBKEY 'lunch at noon?' --ttl 1h")]
pub struct Send {
    /// The recipient's public key, or its account id if a record of its is here
    reader: Reader,
    #[command(flatten)]
    content: Content,
    #[command(flatten)]
    terms: Terms,
    /// Do not seal it, so that every node can read it
    #[arg(long)]
    plain: bool,
}

/// List a mailbox's messages, oldest first: key, sender, text and date
#[derive(Debug, Args)]
#[command(after_help = "A message's date is its sender's word.

Examples:
  sealkv mail list --since 2h
  sealkv mail list --since 2027-01-31 --json")]
pub struct List {
    /// The owner's account id or public key [default: your own]
    mailbox: Option<Reader>,
    /// Only those from this date in UTC on, or of the last so long
    #[arg(long, value_name = "DATE|DURATION")]
    since: Option<PastTime>,
    #[command(flatten)]
    range: ListRange,
    #[command(flatten)]
    opening: Opening,
}

/// Delete messages from your own mailbox
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  sealkv mail delete $KEY $OTHER_KEY\n  sealkv mail delete --all"
)]
#[group(required = true, multiple = false)]
pub struct Delete {
    /// The messages' keys, or their last segments
    #[arg(value_name = "KEY")]
    messages: Vec<String>,
    /// All that are there now
    #[arg(long)]
    all: bool,
}

impl Mail {
    pub fn run(self, context: &Context) -> Result {
        match self {
            Self::Send(command) => command.run(context),
            Self::List(command) => command.run(context),
            Self::Delete(command) => command.run(context),
        }
    }
}

impl Send {
    fn run(self, context: &Context) -> Result {
        let text = self.content.read(context, !self.plain)?;
        let ttl = Draft::MESSAGE_TTL.min(context.options.policy.messages.max_ttl);
        let written = context.with_records(Access::Write, |records| {
            let signer = context.signer()?;
            let draft = if self.plain {
                Draft::plain_message(self.reader.account_id(), signer.account_id(), text)?
            } else {
                let reader = self.reader.public_key(context, records)?;
                Draft::message(reader, signer.account_id(), text)?
            };
            records.write(&signer, &self.terms.apply(draft.ttl(ttl), context)?)
        })?;
        written.print("sent", context)
    }
}

impl List {
    fn run(self, context: &Context) -> Result {
        context.with_records(Access::Read, |records| {
            let owner = match self.mailbox {
                Some(owner) => owner.account_id(),
                None => context.account()?,
            };
            let mailbox = mailbox_of(owner)?;
            // The policy bounds a mailbox, to 1 MiB by default, so it can be sorted in memory.
            let mut messages = records.page(&mailbox, None, usize::MAX)?;
            messages.sort_by_key(Record::issue_time);
            if let Some(after) = &self.range.after {
                drop_through(&mut messages, &message_key(&mailbox, after)?);
            }
            if let Some(since) = self.since.map(|since| since.before(records.now())) {
                messages.retain(|message| message.issue_time() >= since);
            }
            messages.truncate(self.range.limit.unwrap_or(usize::MAX));

            let opener = self.opening.opener(context, records)?;
            let mut stdout = BufWriter::new(io::stdout().lock());
            for message in &messages {
                context.stop.check()?;
                let (text, opened) = opener.show(message)?;
                let (key, sender, date) =
                    (message.key(), message.account_id(), utc(message.issue_time()));
                let json = WithOpened::new(message, opened.as_deref());
                context.output.write(
                    &mut stdout,
                    &json,
                    format!("{key}\t{sender}\t{text}\t{date}"),
                )?;
            }
            Ok(stdout.flush()?)
        })
    }
}

impl Delete {
    fn run(self, context: &Context) -> Result {
        let deleted = context.with_records(Access::Change, |records| {
            let mailbox = mailbox_of(context.account()?)?;
            if self.all {
                return delete::all_counted(
                    context,
                    records,
                    &mailbox,
                    delete::count(records, &mailbox)?,
                );
            }
            let mut keys = BTreeSet::new();
            for name in &self.messages {
                let key = message_key(&mailbox, name)?;
                if !mailbox.matches(&key) || records.get(&key)?.is_none() {
                    return Err(Failure::Refused(format!(
                        "{key} is not in your mailbox; nothing was deleted"
                    )));
                }
                keys.insert(key);
            }
            let mut deleted = 0;
            delete::several(context, records, &Vec::from_iter(keys), &mut deleted)?;
            Ok(deleted)
        })?;
        delete::report(context, deleted)
    }
}

fn mailbox_of(owner: AccountId) -> Result<Prefix> {
    Ok(Prefix::new(&format!("/mail/{owner}/msg"))?)
}

/// The key that a full key, or its last segment, stands for.
fn message_key(mailbox: &Prefix, name: &str) -> Result<Key> {
    let name = name.trim();
    Ok(Key::new(if name.starts_with('/') { name.into() } else { format!("{mailbox}/{name}") })?)
}

/// Drops the message under `key` and all before it. If it has gone, its place is not known, and
/// showing a message twice is better than hiding one.
fn drop_through(messages: &mut Vec<Record>, key: &Key) {
    match messages.iter().position(|message| message.key() == key.as_str()) {
        Some(position) => drop(messages.drain(..=position)),
        None => {
            log::warn!("{key} is not in the mailbox, so the list begins with the oldest message")
        }
    }
}
