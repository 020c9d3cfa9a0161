//! Places in a store's history.

use std::{fmt, io, ops::ControlFlow, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use super::log;
use crate::{
    Result,
    db::Rows,
    record::ParseError,
    store::schema::{
        changes::{LogEntry, LogState},
        column,
        hashes::shorten,
        meta,
    },
};

/// The mark of a change that has been trimmed from the log, or of the log's start.
const UNKNOWN_MARK: u32 = 0;

/// A place in one store's history, from which a [`Watch`](crate::store::Watch) can resume.
///
/// Keep it as text, with `to_string` and `parse`. It outlives restarts, and means nothing to any
/// other store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cursor {
    /// A random number that names the history.
    epoch: u64,
    /// The last change before this place.
    pub(super) number: u64,
    /// A digest of that change. A directory that was put back from a plain copy keeps its epoch
    /// and gives the same numbers to other changes, and only this tells them apart.
    mark: u32,
}

impl Cursor {
    /// The place after the last change in `rows`.
    pub(in crate::store) fn at_head(rows: &Rows) -> Result<Self> {
        let number = LogState::get(rows)?.head;
        Ok(Self { epoch: read_epoch(rows)?, number, mark: read_mark(rows, number)? })
    }

    /// Whether this is a place in the history of `rows`, and all that came after it is still known.
    pub(in crate::store) fn can_resume(self, rows: &Rows) -> Result<bool> {
        let is_in_log = LogState::get(rows)?.reaches_back_to(self.number);
        if self.epoch != read_epoch(rows)? || !is_in_log {
            return Ok(false);
        }
        if self.mark == UNKNOWN_MARK {
            return Ok(true);
        }
        let mark = read_mark(rows, self.number)?;
        Ok(mark == self.mark || mark == UNKNOWN_MARK)
    }

    /// The place in the same history just after `entry`, which is change `number`.
    pub(super) fn after(self, number: u64, entry: &LogEntry<'_>) -> Self {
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

/// Starts a new history, in which every earlier cursor gives a gap.
pub fn start_epoch(rows: &mut Rows) -> Result<()> {
    rows.put_json(column::META, meta::EPOCH, &new_epoch()?);
    Ok(())
}

pub fn new_epoch() -> io::Result<u64> {
    getrandom::u64().map_err(io::Error::other)
}

fn read_epoch(rows: &Rows) -> Result<u64> {
    Ok(rows.get_json(column::META, meta::EPOCH)?.unwrap_or_default())
}

fn read_mark(rows: &Rows, number: u64) -> Result<u32> {
    let mut mark = UNKNOWN_MARK;
    if number > 0 && LogState::get(rows)?.reaches_back_to(number - 1) {
        log::each_change(rows, number - 1, |_, entry| {
            mark = mark_of(&entry);
            Ok(ControlFlow::Break(()))
        })?;
    }
    Ok(mark)
}

/// Three bytes of the entry's hash, and its kind.
fn mark_of(entry: &LogEntry<'_>) -> u32 {
    let [.., first, second, third] = shorten(entry.hash);
    u32::from_be_bytes([first, second, third, entry.kind.map_or(0, |kind| kind as u8)])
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
        crate::store::start::restart_feed(&store).unwrap();
        let cursor = store.view().unwrap().cursor().unwrap();
        assert_eq!(watch.try_next().unwrap(), Some(Update::Gap { cursor }));
        assert_eq!(watch.try_next().unwrap(), None);
    }
}
