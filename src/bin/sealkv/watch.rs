//! `watch`.

use std::{thread, time::Duration};

use clap::Args;
use crossbeam_channel::{Sender, bounded};
use sealkv::{
    Prefix,
    client::{self, Client, Feed},
    store::{Change, Cursor, Update},
};

use crate::{
    context::Context,
    failure::{Failure, Result},
    output,
    records::Records,
    sealing::{Opener, Opening, WithOpened},
};

/// How soon a signal is noticed.
const TICK: Duration = Duration::from_millis(100);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

/// Print the changes under a prefix as a running node makes them: kind, key and value
#[derive(Debug, Args)]
#[command(after_help = "\
It runs until Ctrl-C, and resumes where it was if the node restarts. A gap means that changes
were missed, so list the records again.

Examples:
  sealkv watch notes
  sealkv watch / --json --node http://127.0.0.1:7421
  sealkv watch notes --cursor $CURSOR")]
pub struct Watch {
    /// Whole segments of a key, or / for all keys [default: your own account]
    prefix: Option<String>,
    /// Start after the change that had this cursor [default: now]
    #[arg(long)]
    cursor: Option<Cursor>,
    #[command(flatten)]
    opening: Opening,
}

impl Watch {
    pub fn run(self, context: &Context) -> Result {
        let node = context.node()?.ok_or_else(|| {
            Failure::NoNode(format!(
                "watch needs a running node, and {:?} has none: start `sealkv serve`, or give --node URL",
                context.directory.path()
            ))
        })?;
        let prefix = match self.prefix.as_deref().unwrap_or_default() {
            "/" => None,
            path => Some(context.prefix(path)?),
        };
        let opener = self.opening.opener(context, &Records::Remote(node.clone()))?;
        let mut feed = node.watch(prefix.as_ref(), self.cursor)?;
        let mut cursor = feed.cursor();
        output::note(format_args!("watching from cursor {cursor}"));
        while let Some(error) = follow(context, &opener, feed, &mut cursor)? {
            if !error.is_retryable() {
                return Err(error.into());
            }
            log::warn!("{error}; trying again");
            let Some(resumed) = reconnect(context, prefix.as_ref(), cursor)? else { break };
            output::note(format_args!("watching from cursor {cursor}"));
            feed = resumed;
        }
        output::note(format_args!("to resume, give --cursor {cursor}"));
        Ok(())
    }
}

/// Prints updates and moves `cursor` on. Returns the feed's error, or `None` once a signal comes.
fn follow(
    context: &Context,
    opener: &Opener<'_>,
    feed: Feed,
    cursor: &mut Cursor,
) -> Result<Option<client::Error>> {
    let (sender, updates) = bounded(64);
    // This thread is never joined, so a feed that sends nothing cannot delay the exit.
    thread::Builder::new().spawn(move || relay(feed, &sender))?;
    while !context.stop.is_requested() {
        let Ok((update, after)) = updates.recv_timeout(TICK) else { continue };
        match update {
            Ok(update) => print(context, opener, &update)?,
            Err(error) => {
                *cursor = after;
                return Ok(Some(error));
            }
        }
        *cursor = after;
    }
    Ok(None)
}

fn relay(mut feed: Feed, sender: &Sender<(client::Result<Update>, Cursor)>) {
    while let Some(update) = feed.next() {
        let has_failed = update.is_err();
        if sender.send((update, feed.cursor())).is_err() || has_failed {
            return;
        }
    }
}

/// Resumes the feed, or returns `None` once a signal comes. The node is looked up again each time,
/// since it may come back on another port.
fn reconnect(context: &Context, prefix: Option<&Prefix>, cursor: Cursor) -> Result<Option<Feed>> {
    while !context.stop.is_requested() {
        thread::sleep(RECONNECT_PAUSE);
        let resume = |node: Client| Ok(node.watch(prefix, Some(cursor))?);
        match context.node().and_then(|node| node.map(resume).transpose()) {
            Ok(None) => {}
            Err(Failure::Node(error)) if error.is_retryable() => log::debug!("{error}"),
            other => return other,
        }
    }
    Ok(None)
}

fn print(context: &Context, opener: &Opener<'_>, update: &Update) -> Result {
    let (line, opened) = match update {
        Update::Gap { .. } => ("gap\tchanges were missed: list the records again".into(), None),
        Update::Change(Change { kind, key, record: Some(record), .. }) if !record.is_delete() => {
            let (text, opened) = opener.show(record)?;
            (format!("{kind}\t{key}\t{text}"), opened)
        }
        Update::Change(Change { kind, key, .. }) => (format!("{kind}\t{key}"), None),
    };
    context.output.print(&WithOpened::new(update, opened.as_deref()), line)
}
