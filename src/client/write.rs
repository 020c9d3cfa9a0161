//! Writing, and the node's upkeep.

use std::mem;

use serde::Deserialize;
use serde_json::json;

use super::{
    Client, Error, Result,
    error::Envelope,
    transport::{Data, from_json, parse, to_json},
};
use crate::{
    Draft, Key, Outcome, Record, Signer,
    record::{BlobLimits, Hash},
    store::{Batch, BatchOutcome, KeyState, Written},
};

/// With the largest records, a request that fits a node's smallest memory budget.
const RECORD_BYTES_PER_REQUEST: usize = 192 << 10;
/// How often a write signs again after losing its seq to a concurrent one.
const MAX_SIGNINGS: usize = 8;

#[derive(Deserialize)]
struct Receipt {
    changed: bool,
    #[serde(default)]
    pending: bool,
}

impl Client {
    /// Has the node store `record` if it wins its key. Delete commands work too.
    pub fn put(&self, record: &Record) -> Result<Outcome> {
        let reply = self.post("/v3/dkvs/records", to_json(record)?, self.options.deadline)?;
        Ok(match parse(&reply)? {
            Receipt { changed: true, .. } => Outcome::Stored,
            Receipt { pending: true, .. } => Outcome::Pending,
            _ => Outcome::Unchanged,
        })
    }

    /// Sends `records` in as many requests as they need. Each gets its own verdict, in order.
    pub fn put_many(&self, records: &[Record]) -> Result<Vec<Result<Outcome>>> {
        let settle = |(verdict, record): (_, &Record)| match verdict {
            Ok(Outcome::Pending) => self.fate(&record.key(), record.seq(), record.hash()).map(Ok),
            verdict => Ok(verdict),
        };
        self.send(records)?.into_iter().zip(records).map(settle).collect()
    }

    /// Has the node store all of `batch` or none of it.
    pub fn put_batch(&self, batch: &Batch) -> Result<BatchOutcome> {
        #[derive(Deserialize)]
        struct Conflicts {
            conflicts: Vec<KeyState>,
        }
        batch.check()?;
        let reply = self.post("/v3/dkvs/batch", to_json(batch)?, self.options.deadline)?;
        let Conflicts { conflicts } = match parse(&reply) {
            Ok(Receipt { changed: true, .. }) => return Ok(BatchOutcome::Stored),
            Ok(_) => return Ok(BatchOutcome::Unchanged),
            Err(error) if error.is_declined_as("conflict") => from_json(&reply)?,
            Err(error) => return Err(error),
        };
        for KeyState { key, record, .. } in &conflicts {
            if !batch.records().any(|sent| sent.key() == **key) {
                return Err(Error::untrusted(format!("{key} is not in the batch")));
            } else if let Some(record) = record {
                self.check(record, record.key() == **key && !record.is_delete())?;
            }
        }
        Ok(BatchOutcome::Conflict(conflicts))
    }

    /// Signs `draft` with its key's next seq and stores it. [`Draft::delete`] deletes.
    pub fn write(&self, signer: &Signer, draft: &Draft) -> Result<Written> {
        self.sign_and_put(signer, draft.key(), |seq| {
            let record = draft.sign(signer, seq, self.now().time)?;
            Ok((self.put(&record)?, record))
        })
    }

    /// Cuts the draft's value into a blob within `limits`, signs its parts and stores them.
    pub fn write_blob(
        &self,
        signer: &Signer,
        draft: &Draft,
        limits: &BlobLimits,
    ) -> Result<Written> {
        self.sign_and_put(signer, draft.key(), |seq| {
            let mut parts = draft.sign_blob(signer, seq, self.now().time, limits)?;
            let mut verdicts = self.send(&parts)?.into_iter();
            let head = parts.swap_remove(0);
            let mut outcome = verdicts.next().expect("each record has a verdict")?;
            if outcome == Outcome::Pending {
                verdicts.try_for_each(|verdict| verdict.map(drop))?;
                outcome = self.fate(&head.key(), seq, head.hash())?;
            }
            Ok((outcome, head))
        })
    }

    /// Has the node remove the free records that have expired, and returns their number.
    pub fn prune(&self) -> Result<u64> {
        #[derive(Deserialize)]
        struct Pruned {
            pruned: u64,
        }
        self.post_json("/v3/dkvs/prune", &json!({})).map(|Pruned { pruned }| pruned)
    }

    /// Tells the node that these names have changed hands, and returns how many records it hid.
    /// It needs the admin token.
    pub fn names_transferred(&self, names: &[String]) -> Result<u64> {
        #[derive(Deserialize)]
        struct Marked {
            hidden: u64,
        }
        let reply = self.post_json("/admin/names/transferred", &json!({ "names": names }));
        reply.map(|Marked { hidden }| hidden)
    }

    /// Each record's verdict at its own turn, when a part of a blob may still be waiting.
    pub(super) fn send(&self, mut records: &[Record]) -> Result<Vec<Result<Outcome>>> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Verdict {
            Taken(Outcome),
            Failed(Envelope),
        }
        let mut verdicts = Vec::with_capacity(records.len());
        while !records.is_empty() {
            let mut bytes = 0;
            let fitting = records.iter().take(Batch::MAX_RECORDS).take_while(|record| {
                bytes += record.as_bytes().len();
                bytes <= RECORD_BYTES_PER_REQUEST
            });
            let sent;
            (sent, records) = records.split_at(fitting.count());
            let body = to_json(&json!({ "records": sent }))?;
            let reply = self.post("/v3/dkvs/import", body, self.options.deadline)?;
            let Data::<Vec<Verdict>> { data } = parse(&reply)?;
            if data.len() != sent.len() {
                return Err(Error::untrusted("it does not have one verdict for each record"));
            }
            verdicts.extend(data.into_iter().map(|verdict| match verdict {
                Verdict::Taken(outcome) => Ok(outcome),
                Verdict::Failed(failure) => Err(failure.into()),
            }));
        }
        Ok(verdicts)
    }

    /// What has become of a part that had to wait: later ones may have completed or replaced it.
    pub(super) fn fate(&self, key: &str, seq: u64, hash: Hash) -> Result<Outcome> {
        Ok(match self.get(&Key::new(key)?)? {
            Some(held) if held.hash() == hash => Outcome::Stored,
            Some(held) if held.seq() > seq => Outcome::Unchanged,
            _ => Outcome::Pending,
        })
    }

    fn sign_and_put(
        &self,
        signer: &Signer,
        key: &Key,
        put: impl Fn(u64) -> Result<(Outcome, Record)>,
    ) -> Result<Written> {
        let mut signings = 1..MAX_SIGNINGS;
        let mut may_start_again = key.shape().owned_path().is_some();
        loop {
            let held = self.fetch_key(key)?;
            let (mut seq, replaced) = (held.state.next_seq, held.state.record);
            // A name's new owner wins with any seq, and must not inherit one with no room above.
            let last = replaced.as_ref().or(held.lapsed.as_ref());
            let is_ours = last.is_some_and(|last| last.account_id() == signer.account_id());
            if mem::take(&mut may_start_again) && seq > u64::MAX / 2 && !is_ours {
                seq = 1;
            }
            let (outcome, record) = put(seq)?;
            if outcome != Outcome::Unchanged || seq == u64::MAX || signings.next().is_none() {
                let ends_earlier = replaced.is_some_and(|replaced| record.ends_before(&replaced));
                return Ok(Written { record, outcome, ends_earlier });
            }
        }
    }
}
