//! Noticing that a source may have lost own writes that no Mirror covers: those outside a
//! subscriber's subscriptions, and all of a miner's for as long as it only Merges.
//!
//! A source cannot be restored from a backup without a restart, and each run of it gives a new
//! nonce in its handshakes. So when the nonce changes, it is asked about each of those writes once.

use std::collections::BTreeMap;

use super::{key_walk::KeyWalk, outbox};
use crate::{
    Result,
    db::Rows,
    record::PublicKey,
    store::{Errand, Scope, Writer, schema::column},
};

const META_KEY: &str = "source_runs";

/// One run of a trusted source.
#[derive(Clone, Copy, Debug)]
pub struct SourceRun {
    pub node_id: PublicKey,
    pub nonce: u64,
}

impl SourceRun {
    pub fn is_checked(self, rows: &Rows) -> Result<bool> {
        Ok(nonces(rows)?.get(&self.node_id.to_string()) == Some(&self.nonce))
    }

    /// Stores that this run has been checked, and forgets the sources that are no longer `trusted`.
    pub fn note_checked(self, rows: &mut Rows, trusted: &[PublicKey]) -> Result<()> {
        let mut nonces = nonces(rows)?;
        nonces.insert(self.node_id.to_string(), self.nonce);
        nonces.retain(|node_id, _| trusted.iter().any(|it| it.to_string() == *node_id));
        rows.put_json(column::META, META_KEY, &nonces);
        Ok(())
    }
}

/// The keys of the records in `scope`.
pub fn records(scope: &Scope) -> KeyWalk {
    KeyWalk::new(&[column::RECORDS], scope)
}

/// The keys of the records, deletes and retired revisions in `scope`. Within the range of a sync the
/// last two need no question, since a record that has come back there is answered with what covers it.
pub fn records_and_deletes(scope: &Scope) -> KeyWalk {
    KeyWalk::new(&[column::RECORDS, column::DELETES, column::RETIRED], scope)
}

/// Adds an errand to ask the source about a row of `column`, unless it is another node's record.
pub fn add_errand(writer: &mut Writer<'_>, column: &str, key: &[u8]) -> Result<()> {
    let is_ours = column != column::RECORDS || writer.slot(key)?.notes().own_change.is_some();
    if is_ours && outbox::errand(writer.rows(), key)?.is_none() {
        writer.set_errand(key, Some(Errand::Recheck))?;
    }
    Ok(())
}

fn nonces(rows: &Rows) -> Result<BTreeMap<String, u64>> {
    Ok(rows.get_json(column::META, META_KEY)?.unwrap_or_default())
}
