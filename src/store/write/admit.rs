//! Admission: the checks of fee, permission and lifetime, which run outside every lock.

use std::{collections::HashMap, sync::Arc};

use super::{
    context::Context,
    owners::{self, Resolution},
};
use crate::{
    Error, Result, Unavailable,
    db::Decoded,
    record::{
        Cause, Moment, Record,
        codec::{DecodeError, Reader},
    },
    store::{
        rules::{owners::NOT_THE_OWNER, permission},
        schema::{
            column,
            slot::{read_record, write_record},
        },
    },
    verify::Verified,
};

/// A verified record that its signer may write and has paid for.
#[derive(Debug)]
pub struct Admitted {
    pub record: Verified,
    pub clearance: Clearance,
    /// Being private, this keeps other files from making an `Admitted`.
    _checked: (),
}

/// What admission found out, for the commit to act on.
#[derive(Debug, Default)]
pub struct Clearance {
    /// How many records the payer may have.
    pub capacity: Option<u64>,
    /// The resolver's answer about the key's name, if one was needed.
    pub resolution: Option<Arc<Resolution>>,
}

/// Admits a run of records, asking the resolver about each name and signer at most once.
pub struct Admission<'a> {
    context: &'a Context,
    now: Moment,
    answers: HashMap<(String, Vec<u8>), Result<Arc<Resolution>>>,
}

impl Admitted {
    /// Writes all but the record's key, for a file that only this process reads.
    pub fn set_aside(&self, row: &mut Vec<u8>) {
        write_record(row, &self.record);
        // Most records need no clearance, and are spared its JSON.
        if self.clearance.capacity.is_some() || self.clearance.resolution.is_some() {
            let Clearance { capacity, resolution } = &self.clearance;
            serde_json::to_writer(row, &(capacity, resolution.as_deref()))
                .expect("a clearance is plain data");
        }
    }

    /// Reads what [`set_aside`](Self::set_aside) wrote.
    pub fn read_back(key: &[u8], mut row: Reader<'_>) -> Decoded<Self> {
        let record = Verified::read_back(read_record(key, &mut row)?);
        let (capacity, resolution): (_, Option<Resolution>) = match row.0 {
            [] => (None, None),
            json => {
                serde_json::from_slice(json).map_err(|_| DecodeError::Invalid("a clearance"))?
            }
        };
        let clearance = Clearance { capacity, resolution: resolution.map(Arc::new) };
        Ok(Self { record, clearance, _checked: () })
    }
}

impl<'a> Admission<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, now: context.now(), answers: HashMap::new() }
    }

    /// Whether admitting `record` may have to wait for the chain or the resolver.
    pub fn may_block(&self, record: &Record) -> bool {
        (self.context.fees.may_block() && !record.is_delete())
            || (self.context.host.resolver.is_some() && record.is_under_name())
    }

    /// A record that is not admitted is handed back.
    #[expect(clippy::result_large_err, reason = "both results hold the record, and are as large")]
    pub fn admit(&mut self, record: Verified) -> Result<Admitted, (Verified, Error)> {
        match self.check(&record) {
            Ok(clearance) => Ok(Admitted { record, clearance, _checked: () }),
            Err(error) => Err((record, error)),
        }
    }

    fn check(&mut self, record: &Record) -> Result<Clearance> {
        let Context { policy, fees, .. } = self.context;
        let shape = record.shape()?;
        let mut clearance = Clearance::default();
        permission::check_listed(policy, record)?;
        // An expired revision gets this far only to remove an older one, which is free.
        if !record.is_delete() && !record.is_expired(self.now) {
            let height = self.context.height();
            if height.is_none() && record.expiry_height().is_some() {
                return Err(Unavailable::Height.into());
            }
            clearance.capacity = fees.check(record, height.unwrap_or_default())?;
        }
        match shape.owned_path() {
            Some(path) => clearance.resolution = self.check_owner(path, record)?,
            None => permission::check_signer(policy, record, shape)?,
        }
        permission::check_namespace(policy, record, shape)?;
        Ok(clearance)
    }

    fn check_owner(&mut self, path: &str, record: &Record) -> Result<Option<Arc<Resolution>>> {
        let context = self.context;
        let rows = context.rows()?;
        if context.host.resolver.is_some()
            && owners::needs_no_look_up(context, &rows, path, record)?
        {
            return Ok(None);
        }
        let answer = self.answers.entry((path.to_owned(), record.pubkey().to_vec()));
        let ask = || owners::resolve(context, &rows, path, record).map(Arc::new);
        let resolution = answer.or_insert_with(ask).clone()?;
        // If the store knows the name, the answer may show that its records must lapse. So even a
        // signer who is ruled out goes on to the commit, which stores the answer and refuses there.
        let goes_on = rows.has(column::NAMES, path.as_bytes())?
            || owners::owned(context, path).allows(&resolution.identity, record);
        Cause::PermissionDenied.unless(goes_on, NOT_THE_OWNER)?;
        Ok(Some(resolution))
    }
}
