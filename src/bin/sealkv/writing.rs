//! What the commands that sign records share.

use std::{ffi::OsString, path::PathBuf};

use clap::Args;
use sealkv::{
    Draft, Outcome, Record,
    record::{FeeProof, Height},
    store::FeePolicy,
};
use serde_json::json;

use crate::{
    context::Context,
    failure::{Failure, Result},
    input::Input,
    records::SignedWrite,
    units::Span,
};

/// A record's value.
#[derive(Debug, Args)]
pub struct Content {
    /// The value
    #[arg(required_unless_present = "file", allow_negative_numbers = true)]
    value: Option<OsString>,
    /// Read the value from a file, or from standard input for -
    #[arg(long, short, conflicts_with = "value")]
    file: Option<PathBuf>,
}

/// A record's lifetime and payment.
#[derive(Debug, Args)]
pub struct Terms {
    /// Expire this long from now, such as 90s, 1h or 7d
    #[arg(long, value_name = "DURATION")]
    pub ttl: Option<Span>,
    /// Expire when the chain reaches this height
    #[arg(long, value_name = "N")]
    pub expiry_height: Option<u64>,
    /// Pay through an AUTOPAY contract [default under the autopay policy: its contract]
    #[arg(long, value_name = "CONTRACT")]
    autopay: Option<Option<String>>,
    /// Attach the FREE_LOCAL proof
    #[arg(long, conflicts_with = "autopay")]
    free_local: bool,
}

impl Content {
    pub fn read(self, context: &Context, is_sealed: bool) -> Result<Vec<u8>> {
        let (limit, subject) = if is_sealed {
            (Record::MAX_SEALED_VALUE_BYTES, "a sealed value; `sealkv blob put` takes more")
        } else {
            (Record::MAX_BYTES, "a record; `sealkv blob put` takes more")
        };
        match self.file {
            Some(file) => Input::read_whole(&file, limit, subject, &context.stop),
            None => Ok(self.value.unwrap_or_default().into_encoded_bytes()),
        }
    }
}

impl Terms {
    /// Sets the terms that were given, and leaves the draft's others.
    pub fn apply(&self, mut draft: Draft, context: &Context) -> Result<Draft> {
        if let Some(Span(ttl)) = self.ttl {
            draft = draft.ttl(ttl);
        }
        if let Some(height) = self.expiry_height {
            draft = draft.expiry_height(Height(height));
        }
        Ok(match self.proof(context)? {
            Some(proof) => draft.fee_proof(&proof),
            None => draft,
        })
    }

    fn proof(&self, context: &Context) -> Result<Option<FeeProof>> {
        if self.free_local {
            return Ok(Some(FeeProof::FreeLocal));
        }
        let configured = match &context.options.policy.fees {
            Some(FeePolicy::Autopay(terms)) if !terms.contract.is_empty() => Some(&terms.contract),
            _ => None,
        };
        let contract = self.autopay.as_ref().and_then(Option::as_ref).or(configured);
        if contract.is_none() && self.autopay.is_some() {
            let cause = "--autopay needs a CONTRACT, since the fee policy names none";
            return Err(Failure::Usage(cause.into()));
        }
        Ok(contract.map(|contract| FeeProof::Autopay { pool_contract: contract.clone() }))
    }
}

impl SignedWrite {
    /// Prints what became of the record; `done` is the word for success.
    pub fn print(&self, done: &str, context: &Context) -> Result {
        let key = self.record.key();
        let seq = self.record.seq();
        let hash = self.record.hash();
        let changed = self.outcome == Outcome::Stored;
        let text = match self.outcome {
            Outcome::Stored => format!("{done} {key} (seq {seq})"),
            Outcome::Pending => format!("pending: {key} waits for the rest of its blob"),
            _ => format!("nothing changed: {key} holds a record that outranks this one"),
        };
        let json = json!({
            "key": key, "seq": seq, "hash": hash, "changed": changed, "outcome": self.outcome,
        });
        context.output.print(&json, text)
    }
}
