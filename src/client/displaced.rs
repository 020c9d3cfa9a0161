//! A node's displaced records. All of these calls need the admin token.

use std::{
    io::{BufRead, BufReader, Read},
    iter,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Client, Error, Result, connection::from_json};
use crate::{
    Draft, Key, Outcome, Record, Signer,
    record::{BlobLimits, Timestamp},
    store::{Displaced, Restored, Restorer, restore},
};

impl Client {
    /// Streams the records that were displaced from `key`, or from any key, in key order.
    pub fn displaced<'a>(
        &'a self,
        key: Option<&Key>,
    ) -> Result<impl Iterator<Item = Result<Displaced>> + use<'a>> {
        let query = key.map(|key| format!("?key={key}")).unwrap_or_default();
        let mut lines = Some(BufReader::new(self.download(&format!("/admin/displaced{query}"))?));
        let key = key.cloned();
        Ok(iter::from_fn(move || {
            let next = self.next_displaced(lines.as_mut()?, key.as_ref()).transpose();
            if !matches!(next, Some(Ok(_))) {
                lines = None;
            }
            next
        }))
    }

    /// Makes a displaced record an own write of the node again.
    ///
    /// If it would lose its key and `signer` signed it, it is signed again with the next seq.
    pub fn restore_displaced(
        &self,
        displaced: &Displaced,
        signer: Option<&Signer>,
    ) -> Result<Restored> {
        restore(self, displaced, signer)
    }

    /// Has the node forget the records that were displaced from `key`, or from any key, and
    /// returns their number.
    pub fn drop_displaced(&self, key: Option<&Key>) -> Result<u64> {
        self.drop_chosen(&key.map_or(json!({ "all": true }), |key| json!({ "key": key.as_str() })))
    }

    fn drop_chosen(&self, chosen: &Value) -> Result<u64> {
        #[derive(Deserialize)]
        struct Dropped {
            dropped: u64,
        }
        let Dropped { dropped } = self.post_json("/admin/displaced/drop", chosen)?;
        Ok(dropped)
    }

    fn next_displaced(
        &self,
        lines: &mut impl BufRead,
        key: Option<&Key>,
    ) -> Result<Option<Displaced>> {
        let mut line = Vec::new();
        let mut limited = Read::take(lines, self.options.max_reply_bytes);
        if limited.read_until(b'\n', &mut line).map_err(Error::unreachable)? == 0 {
            return Ok(None);
        }
        let displaced: Displaced = from_json(&line)?;
        let was_asked_for = key.is_none_or(|key| displaced.record.key() == key.as_str());
        for part in displaced.parts() {
            self.check(part, was_asked_for)?;
        }
        Ok(Some(displaced))
    }
}

impl Restorer for Client {
    type Error = Error;

    fn put_parts(&self, parts: Vec<Record>) -> Result<Outcome> {
        self.send_parts(&parts)
    }

    fn write_again(
        &self,
        signer: &Signer,
        draft: &Draft,
        blob: Option<&BlobLimits>,
    ) -> Result<Outcome> {
        let written = match blob {
            Some(limits) => self.write_blob(signer, draft, limits)?,
            None => self.write(signer, draft)?,
        };
        Ok(written.outcome)
    }

    fn forget(&self, Displaced { record, .. }: &Displaced) -> Result<()> {
        self.drop_chosen(&json!({ "key": record.key(), "hash": record.hash() }))?;
        Ok(())
    }

    fn time(&self) -> Timestamp {
        self.now().time
    }
}
