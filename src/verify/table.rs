//! Precomputed multiples of one point, which turn a multiplication into a few additions.

use k256::{AffinePoint, ProjectivePoint, elliptic_curve::BatchNormalize};

use super::split::Half;

/// Row `i` holds `d·2^(BITS·i)·P` for each digit `d` from 1 to `2^(BITS-1)`.
///
/// Digits can be negative, which halves the length of a row. With a row for every digit of the
/// scalar, a multiplication needs only additions and no doubling.
#[derive(Debug)]
pub(super) struct Table<const BITS: usize>(Box<[AffinePoint]>);

impl<const BITS: usize> Table<BITS> {
    /// A half has 128 bits, and signed digits can carry into one more.
    const ROWS: usize = 129usize.div_ceil(BITS);
    const COLUMNS: usize = 1 << (BITS - 1);
    pub const BYTES: usize = Self::ROWS * Self::COLUMNS * size_of::<AffinePoint>();

    pub fn new(point: &AffinePoint) -> Self {
        /// How many points are converted to affine form together. They share one inversion, so more
        /// are faster but take more memory.
        const RUN: usize = 512;
        let mut points = Vec::with_capacity(Self::ROWS * Self::COLUMNS);
        let mut run = Vec::with_capacity(RUN + Self::COLUMNS);
        let mut base = ProjectivePoint::from(point);
        for row in 1..=Self::ROWS {
            let multiples = std::iter::successors(Some(base), |multiple| Some(multiple + &base));
            run.extend(multiples.take(Self::COLUMNS));
            base = run[run.len() - 1].double();
            if run.len() >= RUN || row == Self::ROWS {
                points.extend(ProjectivePoint::batch_normalize_vartime(&run[..]));
                run.clear();
            }
        }
        Self(points.into())
    }

    /// Appends points that add up to `half·P`.
    pub fn push_terms<'a>(&'a self, half: Half, terms: &mut Vec<Term<'a>>) {
        let mut rest = half.magnitude;
        for row in self.0.chunks_exact(Self::COLUMNS) {
            let window = rest as usize & ((1 << BITS) - 1);
            // A window in the upper half becomes a negative digit, and carries one into the next.
            let borrows = window > Self::COLUMNS;
            rest = (rest >> BITS) + u128::from(borrows);
            let digit = if borrows { (1 << BITS) - window } else { window };
            if digit != 0 {
                terms.push(Term {
                    point: &row[digit - 1],
                    is_negative: borrows != half.is_negative,
                });
            }
        }
    }
}

/// A point to add or to subtract.
#[derive(Clone, Copy, Debug)]
pub(super) struct Term<'a> {
    point: &'a AffinePoint,
    is_negative: bool,
}

/// Adds `terms` to `sum`. The tables are larger than a core's caches, so each point is prefetched
/// while earlier ones are being added.
pub(super) fn add_up(mut sum: ProjectivePoint, terms: &[Term<'_>]) -> ProjectivePoint {
    const AHEAD: usize = 3;
    let mut coming = terms.iter();
    for term in coming.by_ref().take(AHEAD) {
        term.prefetch();
    }
    for &Term { point, is_negative } in terms {
        if let Some(term) = coming.next() {
            term.prefetch();
        }
        if is_negative { sum -= point } else { sum += point }
    }
    sum
}

impl Term<'_> {
    fn prefetch(&self) {
        let start = std::ptr::from_ref(self.point);
        let size = size_of::<AffinePoint>();
        // A point lies on two or three cache lines.
        for offset in [0, size / 2, size - 1] {
            branches::prefetch_read_data::<_, 0>(start.wrapping_byte_add(offset));
        }
    }
}

#[cfg(test)]
mod tests {
    use k256::Scalar;

    use super::*;

    fn multiplies<const BITS: usize>() {
        let table = Table::<BITS>::new(&AffinePoint::GENERATOR);
        let powers = (0..128).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for magnitude in powers.chain([u128::MAX]) {
            let mut terms = Vec::new();
            table.push_terms(Half { magnitude, is_negative: true }, &mut terms);
            let sum = add_up(ProjectivePoint::IDENTITY, &terms);
            assert_eq!(sum, -ProjectivePoint::mul_by_generator(&Scalar::from(magnitude)));
        }
    }

    #[test]
    fn terms_add_up_at_every_carry() {
        multiplies::<6>();
        multiplies::<8>();
        multiplies::<11>();
    }
}
