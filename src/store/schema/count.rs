//! Stored counts, which are checked as they are read.

use crate::{
    db::Decoded,
    record::{DecodeError, codec::Reader},
};

/// No store counts this far, so a greater count is damage, and sums of counts cannot overflow.
pub const MAX_COUNT: u64 = 1 << 56;

pub fn read_count(row: &mut Reader<'_>) -> Decoded<u64> {
    let count = row.u64()?;
    if count > MAX_COUNT {
        return Err(DecodeError::Invalid("a count is out of range"));
    }
    Ok(count)
}
