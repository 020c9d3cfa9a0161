//! Read, modify and write, for a store and for a client of a node alike.

use std::{thread, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    batch::Batch,
    signing::{KeyLookup, Written, check_stays_sealed},
};
use crate::{
    record::{Cause, Draft, Key, Record, Refusal, Signer},
    store::rules::source::Outcome,
};

/// How often an update starts again before it gives up on a key that others keep changing.
const MAX_ATTEMPTS: usize = 64;
const MAX_PAUSE: Duration = Duration::from_millis(100);

/// What an update needs of a store, or of a client of a node.
pub(crate) trait Updater: KeyLookup {
    /// Fails if `key` may have a record that has not arrived yet. An update would overwrite that.
    fn check_absence(&self, key: &Key) -> Result<(), Self::Error>;

    /// Puts the batch, and returns whether it was this call that stored it.
    ///
    /// Finding it stored is not enough. Signing is deterministic, so another writer who makes the
    /// same change with the same issue time has the very same record.
    fn put_first(&self, batch: Batch) -> Result<bool, Self::Error>;

    /// The error for an update that has lost every attempt.
    fn contended() -> Self::Error;
}

pub(crate) fn update_with<U: Updater>(
    updater: &U,
    signer: &Signer,
    key: &Key,
    mut change: impl FnMut(Option<&Record>) -> Result<Draft, Refusal>,
) -> Result<Written, U::Error> {
    for attempt in 1..=MAX_ATTEMPTS {
        let history = updater.history(signer, key)?;
        if history.active.is_none() {
            updater.check_absence(key)?;
        }
        let draft = change(history.active.as_ref())?;
        Cause::InvalidKey
            .unless(draft.key() == key, "the draft is not for the key that was read")?;
        check_stays_sealed(updater, signer, &draft, &history)?;
        let (seq, issued) = history.next_revision(&draft, attempt);
        let record = draft.sign(signer, seq, issued)?;
        if updater.put_first(Batch::new().with(record.clone(), history.active.as_ref().into()))? {
            return Ok(history.into_written(record, Outcome::Stored));
        }
        thread::sleep(pause_after(attempt));
    }
    Err(U::contended())
}

/// An update of a JSON value, which keeps the old record's terms and its seal.
pub(crate) fn update<U: Updater, T: Default + Serialize + DeserializeOwned>(
    updater: &U,
    signer: &Signer,
    key: &Key,
    mut change: impl FnMut(&mut T),
) -> Result<T, U::Error> {
    let mut value = T::default();
    update_with(updater, signer, key, |old| {
        value = old.map(|old| old.open_as(signer)).transpose()?.unwrap_or_default();
        change(&mut value);
        let draft = Draft::json(key, &value)?;
        match old {
            Some(old) => draft.on_terms_of(old),
            None => Ok(draft),
        }
    })?;
    Ok(value)
}

/// The pause is random, or writers that have met once would keep meeting.
fn pause_after(attempt: usize) -> Duration {
    let longest = Duration::from_micros(250 << attempt.min(10)).min(MAX_PAUSE);
    longest.mul_f64(f64::from(getrandom::u32().unwrap_or(u32::MAX)) / f64::from(u32::MAX))
}
