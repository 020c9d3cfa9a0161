//! Values, marked with the commits during which they were current.

use std::ops::Range;

use sealkv_backend::{Error, Result};
use sled::IVec;

/// Commits count up from 1, across restarts. A snapshot is known by the last commit that it sees.
pub(crate) type Commit = u64;

/// A stored key that a scan came across, with its value if the snapshot that is reading sees one.
pub(crate) type Candidate = (IVec, Option<IVec>);

/// A value that was overwritten or deleted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OldVersion {
    /// From the commit that wrote the value to the one that replaced it. The snapshots in this
    /// range see the value.
    pub(crate) lifetime: Range<Commit>,
    pub(crate) value: IVec,
}

/// The value that the snapshot `at` sees among the old versions of a key.
pub(crate) fn visible(versions: &[OldVersion], at: Commit) -> Option<IVec> {
    versions.iter().find(|old| old.lifetime.contains(&at)).map(|old| old.value.clone())
}

/// Puts the number of the commit that wrote a value in front of it. Older snapshots then know to
/// ignore the value, so a new key needs no history.
pub(crate) fn encode_current(written: Commit, value: &[u8]) -> IVec {
    [&written.to_be_bytes(), value].concat().into()
}

pub(crate) fn decode_current(stored: &IVec) -> Result<(Commit, IVec)> {
    let mut rest = &stored[..];
    let written = take_number(&mut rest)?;
    Ok((written, stored.subslice(stored.len() - rest.len(), rest.len())))
}

pub(crate) fn encode_old(versions: &[OldVersion]) -> Vec<u8> {
    let mut stored = Vec::new();
    for OldVersion { lifetime, value } in versions {
        for number in [lifetime.start, lifetime.end, value.len() as u64] {
            stored.extend(number.to_be_bytes());
        }
        stored.extend_from_slice(value);
    }
    stored
}

pub(crate) fn decode_old(mut stored: &[u8]) -> Result<Vec<OldVersion>> {
    let mut versions = Vec::new();
    while !stored.is_empty() {
        let lifetime = take_number(&mut stored)?..take_number(&mut stored)?;
        let length = usize::try_from(take_number(&mut stored)?).map_err(|_| cut_short())?;
        let value = stored.split_off(..length).ok_or_else(cut_short)?;
        versions.push(OldVersion { lifetime, value: value.into() });
    }
    Ok(versions)
}

fn take_number(stored: &mut &[u8]) -> Result<u64> {
    let (number, rest) = stored.split_first_chunk().ok_or_else(cut_short)?;
    *stored = rest;
    Ok(u64::from_be_bytes(*number))
}

fn cut_short() -> Error {
    Error::Corrupt("a value is cut short".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_are_cut_short_are_reported() {
        let versions = [OldVersion { lifetime: 3..9, value: "value".into() }];
        let stored = encode_old(&versions);
        assert_eq!(decode_old(&stored).unwrap(), versions);
        for length in 1..stored.len() {
            assert!(matches!(decode_old(&stored[..length]), Err(Error::Corrupt(_))));
        }
        assert!(matches!(decode_current(&IVec::from(&[0; 7])), Err(Error::Corrupt(_))));
    }
}
