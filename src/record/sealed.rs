//! The layout of a sealed value: a mark, and then each piece's payload behind its length.
//!
//! Nothing here ties the pieces to their order or number. The record's signature does that.

use super::{
    Cause, Refusal,
    cipher::{self, ConversationKey, MAX_PLAIN_BYTES},
};

const MARK: &[u8] = b"sealed\0";
const LENGTH_BYTES: usize = 4;

/// Whether a value, or the start of one, is marked as sealed.
pub(crate) fn is_sealed(value: &[u8]) -> bool {
    value.starts_with(MARK)
}

/// The largest value that takes no more than `room` bytes once it is sealed.
pub fn largest_sealed_value(room: usize) -> usize {
    let piece_len = |length: usize| LENGTH_BYTES + cipher::payload_len(length);
    let room = room.saturating_sub(MARK.len());
    let (whole_pieces, rest) =
        (room / piece_len(MAX_PLAIN_BYTES), room % piece_len(MAX_PLAIN_BYTES));
    let last = (1..MAX_PLAIN_BYTES.min(rest)).rfind(|&length| piece_len(length) <= rest);
    whole_pieces * MAX_PLAIN_BYTES + last.unwrap_or(0)
}

pub(crate) fn seal(key: &ConversationKey, plain: &[u8]) -> Result<Vec<u8>, Refusal> {
    let mut value = MARK.to_vec();
    for piece in plain.chunks(MAX_PLAIN_BYTES) {
        let payload = key.encrypt(piece, &random()?).expect("a piece has 1 to 65,535 bytes");
        value.extend((payload.len() as u32).to_be_bytes());
        value.extend(payload);
    }
    Ok(value)
}

/// The plaintext, unless the value is malformed or was sealed with another key.
pub(crate) fn open(key: &ConversationKey, value: &[u8]) -> Option<Vec<u8>> {
    let mut unread = value.strip_prefix(MARK)?;
    let mut plain = Vec::new();
    while !unread.is_empty() {
        let (length, rest) = unread.split_first_chunk::<LENGTH_BYTES>()?;
        let (payload, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        plain.extend(key.decrypt(payload)?);
        unread = rest;
    }
    Some(plain)
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], Refusal> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Cause::InvalidValue.because(format!("the system gives no random numbers: {cause}"))
    })?;
    Ok(bytes)
}
