//! The secp256k1 arithmetic with which sealkv checks ECDSA signatures, several at once.
//!
//! The algorithm is written once, over *lanes*: each lane holds one signature's numbers, and all
//! lanes take the same steps. [`Lanes`] chooses what carries them.
//!
//! Nothing here is secret, so all of it takes variable time. Never sign with it.
//!
//! | Module | Holds |
//! |---|---|
//! | `word` | The three kinds of lanes, and the field's product on each |
//! | `field` | Sums, carries and square roots modulo the prime |
//! | `point` | Adding and doubling points |
//! | `split`, `table` | A scalar as a few digits, and the multiples of a point that they pick |
//! | `sums` | Adding those multiples for a whole batch at once |
//! | `ecdsa` | The check itself |
//!
//! Functions that are generic over the lanes are `#[inline(always)]`. The compiler may use
//! AVX-512 only inside a function that asks for it, so they must become part of that function.

mod ecdsa;
mod field;
mod point;
mod split;
mod sums;
mod table;
mod word;

pub use ecdsa::{Key, Signed};
pub use table::SignerTable;

/// A way to run the arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct Lanes {
    name: &'static str,
    count: usize,
    confirm: fn(&[Signed<'_>]) -> Vec<bool>,
}

impl Lanes {
    /// One lane, with the products of `fiat-crypto`. It runs on every processor.
    pub const PORTABLE: Self = Self { name: "portable", count: 1, confirm: ecdsa::confirm::<u64> };

    /// The steps of [`ifma`](Self::ifma) in plain integers, for tests. It is slow, and panics if
    /// a number outgrows what the instructions can hold.
    pub const EMULATED: Self =
        Self { name: "emulated", count: 8, confirm: ecdsa::confirm::<word::Emulated> };

    /// Eight lanes on AVX-512 IFMA, if this processor has it.
    pub fn ifma() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if let Some(confirm) = word::avx512::confirm_if_supported() {
            return Some(Self { name: "ifma", count: 8, confirm });
        }
        None
    }

    /// The fastest lanes of this processor.
    pub fn fastest() -> Self {
        Self::ifma().unwrap_or(Self::PORTABLE)
    }

    /// All lanes that can run on this processor, for tests.
    pub fn all() -> Vec<Self> {
        [Self::PORTABLE, Self::EMULATED].into_iter().chain(Self::ifma()).collect()
    }

    /// `portable`, `ifma` or `emulated`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// How many signatures are checked at once.
    pub fn count(self) -> usize {
        self.count
    }

    /// Says for each signature whether it is sure to be valid.
    ///
    /// `false` is not a verdict. It is also the answer to the rare valid signature whose check
    /// meets equal or opposite points, or whose nonce point has an x above the group's order.
    pub fn confirm(self, signatures: &[Signed<'_>]) -> Vec<bool> {
        (self.confirm)(signatures)
    }
}
