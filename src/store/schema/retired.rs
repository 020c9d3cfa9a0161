//! The column `retired`: deletes whose window has ended, and revisions that ended early.
//!
//! They are in no page or root, but still keep out the records that they cover. A row lists those
//! of one key, and lies beside whatever the key holds.

use sealkv_backend::KeyRange;

use super::{
    column,
    deadlines::Deadline,
    slot::{read_record, write_record},
};
use crate::{
    Result,
    db::{Decoded, Rows},
    record::{
        Record, Timestamp,
        codec::{Put, Reader},
    },
};

/// Whose share of the column's limit an entry counts towards: the x coordinate of a signer's key.
pub type Account = [u8; 32];

/// The one account that all deletes which found nothing share. Anyone can sign those with ever new
/// keys. If each key had its own account, they would push out the deletes of a real signer.
pub const FOUND_NOTHING_ACCOUNT: Account = [0; 32];

/// A delete command or an expired revision.
#[derive(Clone, Debug)]
pub struct Retired {
    pub record: Record,
    pub retired_at: Timestamp,
    /// Whether it has neither removed nor refused a record, and came from no source.
    pub found_nothing: bool,
}

impl Retired {
    /// The entries of `key`, oldest first.
    pub fn of_key(rows: &Rows, key: &[u8]) -> Result<Vec<Self>> {
        Ok(rows.get(column::RETIRED, key, |row| Self::read_all(key, row))?.unwrap_or_default())
    }

    pub fn read_all(key: &[u8], row: &mut Reader<'_>) -> Decoded<Vec<Self>> {
        let mut entries = Vec::new();
        while entries.is_empty() || !row.is_empty() {
            let retired_at = Timestamp(row.u64()?);
            let found_nothing = row.u8()? != 0;
            entries.push(Self { record: read_record(key, row)?, retired_at, found_nothing });
        }
        Ok(entries)
    }

    /// A key with no entries has no row.
    pub fn put_all(rows: &mut Rows, key: &[u8], entries: &[Self]) {
        let mut row = Vec::new();
        for entry in entries {
            row.put_u64(entry.retired_at.0).put([u8::from(entry.found_nothing)]);
            write_record(&mut row, &entry.record);
        }
        if row.is_empty() {
            rows.writes.delete(column::RETIRED, key);
        } else {
            rows.writes.put(column::RETIRED, key, row);
        }
    }

    pub fn account(&self) -> Account {
        match self.record.signer_x() {
            Some(account) if !self.found_nothing => *account,
            _ => FOUND_NOTHING_ACCOUNT,
        }
    }

    /// The key of its row in `deadlines`, where each account's entries lie in order of age.
    pub fn age_key(&self) -> Vec<u8> {
        let mut key = vec![Deadline::RetiredAge as u8];
        key.put(self.account()).put(self.retired_at.0.to_be_bytes()).put(self.record.key_bytes());
        key
    }
}

/// The rows of `deadlines` that list an account's entries, oldest first.
pub fn by_age(account: &Account) -> KeyRange {
    KeyRange::prefix(&[&[Deadline::RetiredAge as u8][..], account].concat())
}

/// The record key in one of those rows' keys.
pub fn subject(age_key: &[u8]) -> &[u8] {
    age_key.get(1 + size_of::<Account>() + size_of::<u64>()..).unwrap_or_default()
}
