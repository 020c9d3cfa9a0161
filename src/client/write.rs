//! Writing, and the node's upkeep.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    Client, Error, Result,
    connection::{Data, from_json, parse, to_json},
    error::Envelope,
};
use crate::{
    Draft, Key, Outcome, Record, Signer, Unavailable,
    host::ClockState,
    record::{BlobLimits, Refusal},
    store::{
        Batch, BatchOutcome, KeyHistory, KeyLookup, KeyState, Updater, Written,
        bulk::report::PartId, of_pending_part, sign_deletes, update, update_with,
        write_with_next_seq,
    },
};

/// A request of this size fits in the smallest memory budget that a node can have.
const RECORD_BYTES_PER_REQUEST: usize = 192 << 10;

#[derive(Deserialize)]
struct WriteReply {
    changed: bool,
    #[serde(default)]
    pending: bool,
}

impl Client {
    /// Has the node store `record` if it wins its key. Delete commands work too.
    pub fn put(&self, record: &Record) -> Result<Outcome> {
        let reply = self.post("/v3/dkvs/records", to_json(record)?, self.options.deadline)?;
        Ok(match parse(&reply)? {
            WriteReply { changed: true, .. } => Outcome::Stored,
            WriteReply { pending: true, .. } => Outcome::Pending,
            _ => Outcome::Unchanged,
        })
    }

    /// Sends `records` in as many requests as they need. Each gets its own verdict, in order.
    pub fn put_many(&self, records: &[Record]) -> Result<Vec<Result<Outcome>>> {
        let mut verdicts = self.send(records)?;
        for (verdict, record) in verdicts.iter_mut().zip(records) {
            if matches!(verdict, Ok(Outcome::Pending)) {
                *verdict = Ok(self.outcome_of_part(&PartId::of(record))?);
            }
        }
        Ok(verdicts)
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
            Ok(WriteReply { changed: true, .. }) => return Ok(BatchOutcome::Stored),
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
        write_with_next_seq(self, signer, draft, |seq, issued| {
            let record = draft.sign(signer, seq, issued)?;
            let outcome = self.put(&record)?;
            Ok((record, outcome))
        })
    }

    /// Like [`Store::delete_many`](crate::Store::delete_many).
    pub fn delete_many(&self, signer: &Signer, keys: &[Key]) -> Result<Vec<Result<Outcome>>> {
        self.put_many(&sign_deletes(self, signer, keys)?)
    }

    /// Like [`Store::update`](crate::Store::update). A write whose reply is lost is sent again.
    /// After [`Unreachable`](Error::Unreachable), the change may or may not have been made.
    pub fn update<T: Default + Serialize + DeserializeOwned>(
        &self,
        signer: &Signer,
        key: &Key,
        change: impl FnMut(&mut T),
    ) -> Result<T> {
        update(self, signer, key, change)
    }

    /// Like [`Store::update_with`](crate::Store::update_with).
    pub fn update_with(
        &self,
        signer: &Signer,
        key: &Key,
        change: impl FnMut(Option<&Record>) -> Result<Draft, Refusal>,
    ) -> Result<Written> {
        update_with(self, signer, key, change)
    }

    /// Cuts the draft's value into a blob within `limits`, signs its parts and stores them.
    pub fn write_blob(
        &self,
        signer: &Signer,
        draft: &Draft,
        limits: &BlobLimits,
    ) -> Result<Written> {
        write_with_next_seq(self, signer, draft, |seq, issued| {
            let mut parts = draft.sign_blob(signer, seq, issued, limits)?;
            let outcome = self.send_parts(&parts)?;
            Ok((parts.swap_remove(0), outcome))
        })
    }

    /// Has the node believe its clock and remove the free records that have expired. Returns their
    /// number.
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

    /// Sends the records, and returns the verdict that each got when the node came to it. So a part
    /// of a blob may be called pending although a later part has completed it.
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
            let (sent, rest) = records.split_at(fitting.count());
            records = rest;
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

    /// Sends a record, or a manifest and its chunks, and returns the first one's outcome.
    pub(super) fn send_parts(&self, parts: &[Record]) -> Result<Outcome> {
        let mut verdicts = self.send(parts)?.into_iter();
        let outcome = verdicts.next().expect("each record has a verdict")?;
        if outcome != Outcome::Pending {
            return Ok(outcome);
        }
        for chunk_verdict in verdicts {
            chunk_verdict?;
        }
        self.outcome_of_part(&PartId::of(&parts[0]))
    }

    /// What has become of a part of a blob that the node has called pending.
    pub(super) fn outcome_of_part(&self, part: &PartId) -> Result<Outcome> {
        let active = self.key_state(&Key::new(&part.key)?)?.record;
        // A node does not tell which parts are pending. A higher seq is the one sure sign that
        // this part no longer is.
        let is_still_pending = active.as_ref().is_none_or(|record| record.seq() <= part.seq);
        Ok(of_pending_part(part.hash, active.as_ref(), is_still_pending))
    }
}

impl KeyLookup for Client {
    type Error = Error;

    fn history(&self, signer: &Signer, key: &Key) -> Result<KeyHistory> {
        let reply = self.fetch_key(key)?;
        let last = reply.state.record.as_ref().or(reply.lapsed.as_ref());
        let is_own = last.is_some_and(|last| last.account_id() == signer.account_id());
        // Only a local node is believed. Another could have us sign a date of its choosing.
        let is_clock_in_doubt = self.is_local && reply.clock.is_some_and(|it| it != ClockState::Ok);
        let node_time = reply.now.filter(|_| is_clock_in_doubt).unwrap_or_default();
        Ok(KeyHistory {
            next_seq: reply.state.next_seq,
            retained: last.cloned(),
            active: reply.state.record,
            is_own,
            now: self.now().time.max(node_time),
            is_clock_in_doubt,
        })
    }
}

impl Updater for Client {
    fn check_absence(&self, key: &Key) -> Result<()> {
        match self.get(key) {
            Err(error) if !error.is_declined_as("not_subscribed") => Err(error),
            _ => Ok(()),
        }
    }

    fn put_first(&self, batch: Batch) -> Result<bool> {
        let lost = match self.put_batch(&batch) {
            Err(lost @ Error::Unreachable(_)) => lost,
            outcome => return Ok(outcome? == BatchOutcome::Stored),
        };
        match self.put_batch(&batch) {
            Ok(BatchOutcome::Stored | BatchOutcome::Unchanged) => Ok(true),
            // The first one may have been stored and replaced since, so starting again could make
            // the change twice.
            Ok(BatchOutcome::Conflict(_)) | Err(_) => Err(lost),
        }
    }

    fn contended() -> Error {
        let cause = Unavailable::Contended;
        Error::Declined {
            message: cause.to_string(),
            cause: <&str>::from(cause).into(),
            is_retryable: true,
        }
    }
}
