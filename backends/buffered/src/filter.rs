//! A Bloom filter. For most keys that a table or a run lacks, it shows that without a search.
//!
//! Filters are stored, so their layout is ours and not a library's. A key sets one bit in each of
//! the eight words of one block, so that a test reads a single cache line.

use sealkv_backend::Result;
use twox_hash::XxHash3_64;

use crate::row::garbled;

const WORDS: usize = 8;
const BLOCK_BYTES: usize = size_of::<Block>();
/// This is 16 bits for a key, at which about one absent key in 800 passes.
const KEYS_PER_BLOCK: usize = 16;

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Block([u32; WORDS]);

pub(crate) struct Filter(Vec<Block>);

/// The hash of a full key.
#[derive(Clone, Copy)]
pub(crate) struct KeyHash(u64);

/// The block and the bits of a key, worked out once for all filters.
pub(crate) struct Probe {
    place: u32,
    bits: [u32; WORDS],
}

impl KeyHash {
    /// The salt is secret, so that nobody can choose keys that pass every filter.
    pub fn of(salt: u64, full_key: &[u8]) -> Self {
        Self(XxHash3_64::oneshot_with_seed(salt, full_key))
    }

    /// The low 40 bits choose the eight bits, and the high 24 the block.
    pub fn probe(self) -> Probe {
        let bits = std::array::from_fn(|word| 1 << ((self.0 >> (5 * word)) & 31));
        Probe { place: (self.0 >> 40) as u32, bits }
    }
}

impl Filter {
    pub fn with_room_for(keys: usize) -> Self {
        Self(vec![Block::default(); keys.div_ceil(KEYS_PER_BLOCK).max(1)])
    }

    pub fn insert(&mut self, probe: &Probe) {
        let index = self.index_of(probe);
        for (word, bit) in self.0[index].0.iter_mut().zip(probe.bits) {
            *word |= bit;
        }
    }

    pub fn may_hold(&self, probe: &Probe) -> bool {
        let words = self.0[self.index_of(probe)].0.iter().zip(probe.bits);
        // Without a branch for each word, the processor can fetch many filters' blocks at once.
        words.fold(0, |missing, (word, bit)| missing | (bit & !word)) == 0
    }

    pub fn size_bytes(&self) -> usize {
        self.0.len() * BLOCK_BYTES
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|block| block.0).flat_map(u32::to_le_bytes).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (blocks @ [_, ..], []) = bytes.as_chunks::<BLOCK_BYTES>() else {
            return Err(garbled());
        };
        let decode = |block: &[u8; BLOCK_BYTES]| {
            let (words, _) = block.as_chunks();
            Block(std::array::from_fn(|word| u32::from_le_bytes(words[word])))
        };
        Ok(Self(blocks.iter().map(decode).collect()))
    }

    fn index_of(&self, probe: &Probe) -> usize {
        ((u64::from(probe.place) * self.0.len() as u64) >> 24) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_every_key_that_it_holds_and_few_others() {
        let probe = |number: u32| KeyHash::of(7, &number.to_be_bytes()).probe();
        let mut filter = Filter::with_room_for(5000);
        (0..5000).for_each(|number| filter.insert(&probe(number)));
        let filter = Filter::from_bytes(&filter.to_bytes()).unwrap();
        assert!((0..5000).all(|number| filter.may_hold(&probe(number))));
        let passed = (5000..105_000).filter(|&number| filter.may_hold(&probe(number))).count();
        assert!(passed < 200, "{passed} of 100,000");
    }
}
