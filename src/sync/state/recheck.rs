//! Noticing that a source may have lost own writes that no Mirror covers: those outside a
//! subscriber's subscriptions, and all of a miner's for as long as it only Merges.
//!
//! A source cannot be restored from a backup without a restart, and each run of it gives a new
//! nonce in its handshakes. So when the nonce changes, it is asked about each of those writes once.

use std::collections::BTreeMap;

use super::outbox;
use crate::{
    Result,
    db::{RowWalk, Rows},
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

/// What a finished session has done about a source that has restarted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recheck {
    /// Each write that the source may have lost has an errand.
    Arranged,
    /// It takes another session to tell which writes to ask about.
    PutOff,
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

/// Adds an errand to ask the source about each own record in `scope`.
pub fn own_records(writer: &mut Writer<'_>, scope: &Scope) -> Result<()> {
    add_errands(writer, column::RECORDS, scope)
}

/// Adds an errand to ask the source about each delete and retired revision in `scope`. Within the
/// range of a sync there is no need, since a record that has come back there is answered with what
/// covers it.
pub fn deletes(writer: &mut Writer<'_>, scope: &Scope) -> Result<()> {
    add_errands(writer, column::DELETES, scope)?;
    add_errands(writer, column::RETIRED, scope)
}

fn add_errands(writer: &mut Writer<'_>, column: &'static str, scope: &Scope) -> Result<()> {
    for range in scope.ranges() {
        let mut walk = RowWalk::new(column, range);
        while let Some((key, _)) = walk.next(writer.rows())? {
            let is_ours =
                column != column::RECORDS || writer.slot(&key)?.notes().own_change.is_some();
            if is_ours && outbox::errand(writer.rows(), &key)?.is_none() {
                writer.set_errand(&key, Some(Errand::Recheck))?;
                writer.step_or_sync(1)?;
            }
        }
    }
    Ok(())
}

fn nonces(rows: &Rows) -> Result<BTreeMap<String, u64>> {
    Ok(rows.get_json(column::META, META_KEY)?.unwrap_or_default())
}
