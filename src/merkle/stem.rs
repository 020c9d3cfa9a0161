//! Prefixes counted in bits. A key is read as if endless zeros followed it.

use sealkv_backend::KeyRange;

use crate::record::MAX_KEY_BYTES;

/// The first bits of some keys, which name the subtree of those keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stem {
    /// The bits, in as few bytes as possible. The unused bits of the last byte are zero.
    bytes: Vec<u8>,
    bits: u16,
}

impl Stem {
    /// The length of the longest key and one zero byte. A key followed by a zero byte is a stem
    /// that covers only that key.
    pub const MAX_BITS: u16 = 8 * (MAX_KEY_BYTES as u16 + 1);

    /// The first `bits` of `key`.
    pub fn new(key: &[u8], bits: u16) -> Self {
        let length = usize::from(bits.div_ceil(8));
        let mut bytes = key[..length.min(key.len())].to_vec();
        bytes.resize(length, 0);
        if let Some(last) = bytes.last_mut() {
            *last &= !spare_mask(bits);
        }
        Self { bytes, bits }
    }

    /// The bits, padded with zeros to whole bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The length in bits.
    pub fn bits(&self) -> u16 {
        self.bits
    }

    /// The two stems that are one bit longer.
    pub(crate) fn halves(&self) -> [Self; 2] {
        let low = Self::new(&self.bytes, self.bits + 1);
        let mut high = low.clone();
        high.bytes[usize::from(self.bits / 8)] |= 0x80 >> (self.bits % 8);
        [low, high]
    }

    /// Whether `key` begins with this stem.
    pub(crate) fn covers(&self, key: &[u8]) -> bool {
        first_difference(&self.bytes, key).is_none_or(|position| position >= self.bits)
    }

    /// Whether this stem covers every key that `other` covers.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        self.bits <= other.bits && self.covers(&other.bytes)
    }

    /// The lowest key that it covers.
    pub(crate) fn start(&self) -> &[u8] {
        let used = self.bytes.iter().rposition(|&byte| byte != 0);
        &self.bytes[..used.map_or(0, |last| last + 1)]
    }

    /// The lowest key above all that it covers, if there is one.
    pub(crate) fn end(&self) -> Option<Vec<u8>> {
        let mut end = self.bytes.clone();
        *end.last_mut()? |= spare_mask(self.bits);
        end.truncate(end.iter().rposition(|&byte| byte != 0xff)? + 1);
        *end.last_mut()? += 1;
        Some(end)
    }

    pub(crate) fn range(&self) -> KeyRange {
        let range = KeyRange::all().from(self.start());
        match self.end() {
            Some(end) => range.before(&end),
            None => range,
        }
    }
}

/// Whether the bit at `position` is set, counting from the top bit of the first byte.
pub(crate) fn bit(key: &[u8], position: u16) -> bool {
    key.get(usize::from(position / 8)).is_some_and(|byte| byte & (0x80 >> (position % 8)) != 0)
}

/// The position of the first bit in which two keys differ.
pub(crate) fn first_difference(a: &[u8], b: &[u8]) -> Option<u16> {
    // Neighbouring keys share a long prefix with their account id, so equal bytes are skipped eight
    // at a time.
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let same = 8 * words.take_while(|(a, b)| a == b).count();
    (same..a.len().max(b.len())).find_map(|index| {
        let differing = a.get(index).unwrap_or(&0) ^ b.get(index).unwrap_or(&0);
        (differing != 0).then(|| 8 * index as u16 + differing.leading_zeros() as u16)
    })
}

/// The bits of its last byte that a stem of this length leaves unused.
fn spare_mask(bits: u16) -> u8 {
    if bits.is_multiple_of(8) { 0 } else { 0xff >> (bits % 8) }
}
