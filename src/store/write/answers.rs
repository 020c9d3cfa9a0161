//! Acting on what a source has said about the keys that have errands.

use super::{apply, displace, writer::Writer};
use crate::{
    Result,
    record::Hash,
    store::{rules::keeping::Errand, schema::displaced::DisplacedReason},
};

/// A source's answer about one key.
#[derive(Debug)]
pub(crate) struct Answer {
    pub key: Vec<u8>,
    /// The errand that the key had when the source was asked.
    pub errand: Errand,
    /// The hash of the record or delete command that the key held then.
    pub held: Option<Hash>,
    /// Whether the source has that record or command, or something that makes it needless.
    pub is_there: bool,
}

/// Ends or changes the key's errand, unless the key has changed since the source was asked.
pub(crate) fn settle(writer: &mut Writer<'_>, answer: &Answer) -> Result<()> {
    let Answer { key, errand, held, is_there } = answer;
    let slot = writer.slot(key)?;
    if writer.errand(key)? != Some(*errand) || slot.current().map(|it| it.hash()) != *held {
        return Ok(());
    }
    let next = match errand {
        _ if *is_there => None,
        // An outbox of format 1 can have a row for a write that has expired since.
        Errand::Confirm if held.is_none() => None,
        Errand::Share | Errand::Ask => None,
        Errand::Confirm => Some(Errand::Confirm),
        Errand::Recheck if slot.notes().own_change.is_some() => Some(Errand::Confirm),
        Errand::Recheck => Some(Errand::Share),
        Errand::GiveBack => {
            if slot.active().is_some() {
                displace::keep_copy(writer, &slot, DisplacedReason::Refused)?;
                apply::remove(writer, &slot)?;
            }
            None
        }
    };
    match next {
        Some(errand) => writer.set_errand(key, Some(errand)),
        None => writer.end_errand(key),
    }
}
