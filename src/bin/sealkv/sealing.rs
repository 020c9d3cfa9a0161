//! The options by which commands seal values, and open them.

use std::str::FromStr;

use base64::{Engine, engine::general_purpose::STANDARD};
use clap::Args;
use sealkv::{
    Draft, Record, Signer,
    record::{AccountId, Blob, Cause, PublicKey, Refusal},
};
use serde::Serialize;

use crate::{
    context::Context,
    failure::{Failure, Result},
    output::Escaped,
    records::Records,
};

/// Whom a value is sealed for.
#[derive(Clone, Copy, Debug)]
pub enum Reader {
    Key(PublicKey),
    Account(AccountId),
}

/// Who may read a value that is written.
#[derive(Debug, Args)]
#[group(multiple = false)]
pub struct Sealing {
    /// Encrypt the value so that only you can open it
    #[arg(long)]
    seal: bool,
    /// Encrypt it for this public key or account id, and for you
    #[arg(long, value_name = "READER")]
    seal_for: Option<Reader>,
    /// Let every node read it, even if it replaces a sealed value
    #[arg(long)]
    plain: bool,
}

/// What to do with a sealed value that is read.
#[derive(Debug, Args)]
pub struct Opening {
    /// Give the stored bytes of a sealed value, without opening it
    #[arg(long)]
    raw: bool,
    /// Open what you have sealed for this public key or account id
    #[arg(long, value_name = "READER", conflicts_with = "raw")]
    reader: Option<Reader>,
}

/// Opens sealed values with the caller's key.
pub struct Opener<'a> {
    context: &'a Context,
    is_raw: bool,
    reader: Option<PublicKey>,
}

/// A record or a change as it is in JSON, and beside it what its sealed value opens to.
#[derive(Serialize)]
pub struct WithOpened<T> {
    #[serde(flatten)]
    signed: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    opened: Option<String>,
}

impl FromStr for Reader {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let reader = text.parse().map(Self::Key).or_else(|_| text.parse().map(Self::Account));
        reader.map_err(|_| "expected a public key of 66 hex digits, or an account id of 64")
    }
}

impl Reader {
    pub fn account_id(self) -> AccountId {
        match self {
            Self::Key(key) => key.account_id(),
            Self::Account(account) => account,
        }
    }

    pub fn public_key(self, context: &Context, records: &Records) -> Result<PublicKey> {
        let account = match self {
            Self::Key(key) => return Ok(key),
            Self::Account(account) => account,
        };
        let me = context.existing_signer()?.map(|me| me.public_key());
        if let Some(me) = me.filter(|me| me.account_id() == account) {
            return Ok(me);
        }
        records.find_public_key(account, me.map(|me| me.account_id()))?.ok_or_else(|| {
            Failure::Refused(format!(
                "no record here shows the public key of {account}: give the pubkey that its owner's \
                 `sealkv id` prints, or first get a record or a message that it has signed"
            ))
        })
    }
}

impl Sealing {
    pub fn is_sealed(&self) -> bool {
        self.seal || self.seal_for.is_some()
    }

    pub fn apply(&self, draft: Draft, context: &Context, records: &Records) -> Result<Draft> {
        Ok(match self.seal_for {
            Some(reader) => draft.sealed_for(reader.public_key(context, records)?),
            None if self.seal => draft.sealed(),
            None if self.plain => draft.plain(),
            None => draft,
        })
    }
}

impl Opening {
    pub fn opener<'a>(&self, context: &'a Context, records: &Records) -> Result<Opener<'a>> {
        let reader = self.reader.map(|reader| reader.public_key(context, records)).transpose()?;
        Ok(Opener { context, is_raw: self.raw, reader })
    }
}

impl Opener<'_> {
    /// What the value opens to, or `None` if it is to be shown as it is stored.
    pub fn open(&self, record: &Record) -> Result<Option<Vec<u8>>> {
        self.open_with(record.is_sealed(), |me, reader| record.open_sent_to(me, reader))
    }

    pub fn open_blob(&self, blob: &Blob) -> Result<Option<Vec<u8>>> {
        self.open_with(blob.is_sealed(), |me, reader| blob.open_sent_to(me, reader))
    }

    /// For a listing, which goes on past what is sealed for others: the value as one line of text,
    /// and what it opens to.
    pub fn show(&self, record: &Record) -> Result<(String, Option<Vec<u8>>)> {
        match self.open(record) {
            Ok(opened) => {
                Ok((Escaped(opened.as_deref().unwrap_or(record.value())).to_string(), opened))
            }
            Err(Failure::Library(error)) if error.cause() == Some(Cause::Sealed) => {
                Ok(("(sealed)".into(), None))
            }
            Err(failure) => Err(failure),
        }
    }

    fn open_with(
        &self,
        is_sealed: bool,
        open: impl Fn(&Signer, PublicKey) -> Result<Vec<u8>, Refusal>,
    ) -> Result<Option<Vec<u8>>> {
        if self.is_raw || !is_sealed {
            return Ok(None);
        }
        // A read must not create the caller's key. Nothing can be sealed for a key that does not
        // exist yet, so a throwaway key gives the same answer.
        let me = match self.context.existing_signer()? {
            Some(me) => me,
            None => Signer::generate()?,
        };
        let opened = match self.reader {
            Some(reader) => open(&me, reader).or_else(|_| open(&me, me.public_key())),
            None => open(&me, me.public_key()),
        };
        Ok(Some(opened?))
    }
}

impl<T> WithOpened<T> {
    pub fn new(signed: T, opened: Option<&[u8]>) -> Self {
        Self { signed, opened: opened.map(|bytes| STANDARD.encode(bytes)) }
    }
}
