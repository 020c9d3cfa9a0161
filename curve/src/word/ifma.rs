//! The field's product on IFMA's two instructions, whether they are real or emulated.

use super::{Limbs, Word};
use crate::field::{LIMB_BITS, LIMB_MASK, TWO_TO_THE_256, carry};

/// What a unit of the sixth limb is worth: 2²⁶⁰ modulo the prime. It has 37 bits.
const TWO_TO_THE_260: u64 = TWO_TO_THE_256 << 4;

/// The instructions read only the low 52 bits of each factor, so no factor may have more.
pub trait Ifma: Word {
    /// Adds the low 52 bits of `a·b`.
    fn add_low_half(self, a: Self, b: Self) -> Self;

    /// Adds the high 52 bits of `a·b`.
    fn add_high_half(self, a: Self, b: Self) -> Self;
}

/// A product in base 2⁵², not yet carried. A column adds up at most nine halves.
type Columns<W> = [W; 10];

#[inline(always)]
pub fn multiply<W: Ifma>(a: &Limbs<W>, b: &Limbs<W>) -> Limbs<W> {
    let mut columns = [W::splat(0); 10];
    for (i, &a) in a.iter().enumerate() {
        for (j, &b) in b.iter().enumerate() {
            add_product(&mut columns, i + j, a, b);
        }
    }
    reduce(columns)
}

#[inline(always)]
pub fn square<W: Ifma>(a: &Limbs<W>) -> Limbs<W> {
    // The product of two different limbs occurs twice, so it is taken once and doubled.
    let mut columns = [W::splat(0); 10];
    for i in 0..5 {
        for j in i + 1..5 {
            add_product(&mut columns, i + j, a[i], a[j]);
        }
    }
    for column in &mut columns {
        *column = *column + *column;
    }
    for (i, &limb) in a.iter().enumerate() {
        add_product(&mut columns, 2 * i, limb, limb);
    }
    reduce(columns)
}

#[inline(always)]
fn add_product<W: Ifma>(columns: &mut Columns<W>, place: usize, a: W, b: W) {
    columns[place] = columns[place].add_low_half(a, b);
    columns[place + 1] = columns[place + 1].add_high_half(a, b);
}

/// Folds the upper five columns into the lower five.
#[inline(always)]
fn reduce<W: Ifma>(mut columns: Columns<W>) -> Limbs<W> {
    // They are about to be factors. The last needs no carry, as the top limbs had only 49 bits.
    for place in 5..9 {
        columns[place + 1] = columns[place + 1] + (columns[place] >> LIMB_BITS);
        columns[place] = columns[place] & W::splat(LIMB_MASK);
    }
    let worth = W::splat(TWO_TO_THE_260);
    let upper = [columns[5], columns[6], columns[7], columns[8], columns[9]];
    columns[5] = W::splat(0);
    for (place, &column) in upper.iter().enumerate() {
        add_product(&mut columns, place, column, worth);
    }
    // That has left up to 32 bits in the sixth column again.
    let rest = columns[5];
    add_product(&mut columns, 0, rest, worth);
    carry([columns[0], columns[1], columns[2], columns[3], columns[4]])
}
