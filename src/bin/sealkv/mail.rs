//! `mail send` and `mail list`.

use std::{io, time::Duration};

use clap::Subcommand;
use sealkv::{Draft, Key, Prefix, record::AccountId};

use crate::{
    context::{Access, Context},
    failure::Result,
    output::Escaped,
    values::ListRange,
    writing::{Content, Terms},
};

const DEFAULT_TTL: Duration = Duration::from_secs(7 * 86_400);

/// Send and read messages
#[derive(Debug, Subcommand)]
pub enum Mail {
    /// Put a message in an account's mailbox, for 7 days unless --ttl says otherwise
    #[command(after_help = "Anyone can read a message, so encrypt what is secret.

Example:
  sealkv mail send $ACCOUNT 'lunch at noon?' --ttl 1h")]
    Send {
        /// The recipient's account id
        mailbox: AccountId,
        #[command(flatten)]
        content: Content,
        #[command(flatten)]
        terms: Terms,
    },
    /// List a mailbox's messages: key, sender and text
    #[command(after_help = "Remove a message from your own mailbox with `sealkv delete KEY`.

Example:
  sealkv mail list --json")]
    List {
        /// The owner's account id [default: your own]
        mailbox: Option<AccountId>,
        #[command(flatten)]
        range: ListRange,
    },
}

impl Mail {
    pub fn run(self, context: &Context) -> Result {
        match self {
            Self::Send { mailbox, content, terms } => send(context, mailbox, content, &terms),
            Self::List { mailbox, range } => list(context, mailbox, &range),
        }
    }
}

fn send(context: &Context, mailbox: AccountId, content: Content, terms: &Terms) -> Result {
    let text = content.read(context)?;
    let mut id = [0; 12];
    getrandom::fill(&mut id).map_err(|cause| io::Error::other(cause.to_string()))?;
    let ttl = DEFAULT_TTL.min(context.options.policy.messages.max_ttl);
    let written = context.with_records(Access::Write, |records| {
        let signer = context.signer()?;
        let key = Key::message(mailbox, signer.account_id(), &hex::encode(id))?;
        records.write(&signer, &terms.apply(Draft::new(&key, text).ttl(ttl), context)?)
    })?;
    written.print("sent", context)
}

fn list(context: &Context, mailbox: Option<AccountId>, range: &ListRange) -> Result {
    context.with_records(Access::Read, |records| {
        let mailbox = match mailbox {
            Some(mailbox) => mailbox,
            None => context.account()?,
        };
        range.print(context, records, &Prefix::new(&format!("/mail/{mailbox}/msg"))?, |message| {
            format!("{}\t{}\t{}", message.key(), message.account_id(), Escaped(message.value()))
        })
    })
}
