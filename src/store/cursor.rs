//! Places in a store's history.

use std::{fmt, io, ops::ControlFlow, str::FromStr};

use sealkv_backend::Durability;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use super::{
    Entry, Store, View,
    changes::shorten,
    rows::{Rows, column},
};
use crate::{Result, record::ParseError};

const EPOCH_KEY: &str = "epoch";

/// A place in one store's history, from which a [`Watch`](super::Watch) can resume.
///
/// Keep it as text, with `to_string` and `parse`. It outlives restarts, and means nothing to any
/// other store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cursor {
    /// Names the history.
    epoch: u64,
    /// The last change before this place.
    pub(super) number: u64,
    /// A digest of that change, or 0 if it was trimmed. A directory that was put back from a
    /// plain copy keeps its epoch, and gives the same numbers to other changes.
    mark: u32,
}

impl Store {
    /// Starts a new history, in which every earlier cursor gives a gap.
    pub(crate) fn restart_feed(&self) -> Result<()> {
        self.0.transact(Durability::Synced, |writer| writer.rows.start_epoch())?;
        self.0.listeners.wake();
        Ok(())
    }
}

impl View {
    /// The place in the store's history at which this view lies.
    pub fn cursor(&self) -> Result<Cursor> {
        let number = self.head()?;
        Ok(Cursor { epoch: self.rows.epoch()?, number, mark: self.mark(number)? })
    }

    /// Whether `cursor` is a place in this history, and all that came after it is still known.
    pub(super) fn can_serve(&self, cursor: Cursor) -> Result<bool> {
        let log = self.rows.log_state()?;
        if cursor.epoch != self.rows.epoch()? || !(log.trimmed..=log.head).contains(&cursor.number)
        {
            return Ok(false);
        }
        Ok(cursor.mark == 0 || [0, cursor.mark].contains(&self.mark(cursor.number)?))
    }

    fn mark(&self, number: u64) -> Result<u32> {
        let (Some(before), mut mark) = (number.checked_sub(1), 0) else { return Ok(0) };
        self.each_change(before, |_, entry| {
            mark = mark_of(&entry);
            ControlFlow::Break(())
        })?;
        Ok(mark)
    }
}

impl Rows {
    /// Gives a store that has no epoch yet its first.
    pub fn ensure_epoch(&mut self) -> Result<()> {
        if self.has(column::META, EPOCH_KEY.as_bytes())? { Ok(()) } else { self.start_epoch() }
    }

    pub fn start_epoch(&mut self) -> Result<()> {
        self.put_json(column::META, EPOCH_KEY, &getrandom::u64().map_err(io::Error::other)?);
        Ok(())
    }

    fn epoch(&self) -> Result<u64> {
        Ok(self.get_json(column::META, EPOCH_KEY)?.unwrap_or_default())
    }
}

impl Cursor {
    /// The place in the same history just after `entry`, which is change `number`.
    pub(super) fn after(self, number: u64, entry: &Entry<'_>) -> Self {
        Self { number, mark: mark_of(entry), ..self }
    }

    fn parse(text: &str) -> Option<Self> {
        let (epoch, rest) = text.trim().split_once('-')?;
        let (number, mark) = rest.split_once('-')?;
        Some(Self {
            epoch: u64::from_be_bytes(hex::FromHex::from_hex(epoch).ok()?),
            number: number.parse().ok()?,
            mark: u32::from_be_bytes(hex::FromHex::from_hex(mark).ok()?),
        })
    }
}

fn mark_of(entry: &Entry<'_>) -> u32 {
    (u64::from_be_bytes(shorten(entry.hash)) as u32) << 8 | entry.kind.map_or(0, |kind| kind as u32)
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}-{:08x}", self.epoch, self.number, self.mark)
    }
}

impl FromStr for Cursor {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text).ok_or(ParseError("a cursor as a watch or a listing gave it"))
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Cursor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

#[cfg(all(test, feature = "memory"))]
mod tests {
    use std::sync::Arc;

    use crate::{Options, store::Update};

    #[test]
    fn a_restarted_feed_gives_every_watcher_a_gap() {
        let backend = Arc::new(sealkv_memory::Memory::new());
        let store = Options::default().open_backend(backend).unwrap();
        let mut watch = store.watch(None, None).unwrap();
        store.restart_feed().unwrap();
        let cursor = store.view().unwrap().cursor().unwrap();
        assert_eq!(watch.try_next().unwrap(), Some(Update::Gap { cursor }));
        assert_eq!(watch.try_next().unwrap(), None);
    }
}
