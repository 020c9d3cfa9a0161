//! `renew`.

use clap::Args;
use sealkv::{
    Draft, Key, Record,
    record::{Manifest, Namespace},
};

use crate::{
    blob,
    context::{Access, Context},
    failure::{Failure, Result},
    records::{Records, SignedWrite},
    writing::Terms,
};

/// Sign a record or a whole blob again with a longer life, even if it has expired
#[derive(Debug, Args)]
#[command(after_help = "\
A greater expiry height with no smaller ttl keeps the seq; any other change raises it.
With no option, the record's own ttl starts again.

Examples:
  sealkv renew profile --expiry-height 900000
  sealkv renew /tmp/heartbeat --ttl 1h
  sealkv renew --blob photo.jpg --ttl 30d")]
pub struct Renew {
    /// A full key, or a path under your own account
    key: String,
    /// KEY is the name of one of your blobs
    #[arg(long)]
    blob: bool,
    #[command(flatten)]
    terms: Terms,
}

impl Renew {
    pub fn run(self, context: &Context) -> Result {
        let written =
            context.with_records(Access::Change, |records| self.renew(context, records))?;
        written.print("renewed", context)
    }

    fn renew(&self, context: &Context, records: &Records) -> Result<SignedWrite> {
        let key = if self.blob {
            blob::manifest_key(context, &self.key)?
        } else {
            context.key(&self.key)?
        };
        let old = records.get_retained(&key)?.ok_or_else(|| Failure::not_found(key.as_str()))?;
        let signer = context.signer()?;
        if old.account_id() != signer.account_id() {
            return Err(Failure::Refused(format!("{key} was signed by another account")));
        }
        if old.ttl().is_none() && self.terms.ttl.is_none() && self.terms.expiry_height.is_none() {
            let cause = "the record has no ttl to start again: give --ttl or --expiry-height";
            return Err(Failure::Usage(cause.into()));
        }

        let seq = if self.keeps_seq(&old) { old.seq() } else { records.next_seq(&key)? };
        let parts = if key.namespace() == Namespace::Blob {
            let draft = self.terms.apply(revise_blob(records, &key, &old)?, context)?;
            draft.sign_blob(&signer, seq, records.now(), &context.options.policy.blobs)?
        } else {
            let draft = self.terms.apply(Draft::revise(&old)?, context)?;
            vec![draft.sign(&signer, seq, records.now())?]
        };
        let record = parts[0].clone();
        Ok(SignedWrite { outcome: records.put(parts)?, record })
    }

    /// Whether the renewal can keep the old record's seq. At the same seq, it is sure to win only
    /// with a greater expiry height; with an equal one the hashes would decide.
    fn keeps_seq(&self, old: &Record) -> bool {
        self.terms.expiry_height.is_some_and(|height| height > old.fields().expiry_height)
            && self.terms.ttl.is_none_or(|ttl| ttl.0 >= old.ttl().unwrap_or_default())
    }
}

/// A draft with a blob's whole content, and its manifest's terms.
fn revise_blob(records: &Records, key: &Key, manifest: &Record) -> Result<Draft> {
    if !key.as_str().ends_with("/manifest") {
        return Err(Failure::Refused("a blob is renewed whole, by its manifest's key".into()));
    }
    let content = Manifest::join(manifest, |chunk| records.get_retained(&Key::new(chunk)?))?;
    let draft = Draft::new(key, content)
        .ttl(manifest.ttl().unwrap_or_default())
        .expiry_height(manifest.expiry_height().unwrap_or_default());
    Ok(match manifest.fee_proof() {
        Some(proof) => draft.fee_proof(&proof),
        None => draft,
    })
}
