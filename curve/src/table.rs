//! Precomputed multiples of one point, which turn a multiplication into a few additions.

use std::{iter, sync::LazyLock};

use k256::{
    AffinePoint, ProjectivePoint,
    elliptic_curve::{BatchNormalize, point::AffineCoordinates},
};

use crate::{
    field::{Packed, pack},
    split::{Half, digit_count},
};

pub const SIGNER_BITS: usize = 6;
pub const GENERATOR_BITS: usize = 11;
/// How many points a check takes from the two tables.
pub const MAX_TERMS: usize = 2 * (digit_count(SIGNER_BITS) + digit_count(GENERATOR_BITS));

/// The table of the generator G has 768 KiB, and takes some milliseconds to build.
pub static GENERATOR: LazyLock<Table<GENERATOR_BITS>> =
    LazyLock::new(|| Table::new(&AffinePoint::GENERATOR));

/// The multiples of a signer's key. With them, a check takes about a third of the time.
#[derive(Debug)]
pub struct SignerTable(pub(crate) Table<SIGNER_BITS>);

impl SignerTable {
    /// The memory that a table takes.
    pub const BYTES: usize = Table::<SIGNER_BITS>::POINTS * size_of::<PackedPoint>();

    /// The table of `key`.
    pub fn new(key: &k256::PublicKey) -> Self {
        Self(Table::new(key.as_affine()))
    }
}

/// A point that fills one cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub struct PackedPoint {
    pub x: Packed,
    pub y: Packed,
}

/// A point to add or to subtract.
#[derive(Clone, Copy, Debug)]
pub struct Term<'a> {
    pub point: &'a PackedPoint,
    pub is_negative: bool,
}

/// Row `i` holds the odd multiples of `2^(BITS·i)·P`. With a row for each digit of a half, a
/// multiplication needs no doubling.
#[derive(Debug)]
pub struct Table<const BITS: usize>(Box<[PackedPoint]>);

impl<const BITS: usize> Table<BITS> {
    const COLUMNS: usize = 1 << (BITS - 1);
    const POINTS: usize = digit_count(BITS) * Self::COLUMNS;

    fn new(point: &AffinePoint) -> Self {
        /// How many points are converted to affine form together. They share one inversion, so more
        /// are faster but take more memory.
        const RUN: usize = 256;
        let mut points = Vec::with_capacity(Self::POINTS);
        let mut run = Vec::with_capacity(RUN + Self::COLUMNS);
        let mut base = ProjectivePoint::from(point);
        while points.len() < Self::POINTS {
            let twice = base.double();
            let multiples = iter::successors(Some(base), |multiple| Some(multiple + &twice));
            run.extend(multiples.take(Self::COLUMNS));
            base += run[run.len() - 1];
            if run.len() >= RUN || points.len() + run.len() == Self::POINTS {
                points.extend(ProjectivePoint::batch_normalize_vartime(&run[..]).iter().map(
                    |point| PackedPoint { x: pack(&point.x().into()), y: pack(&point.y().into()) },
                ));
                run.clear();
            }
        }
        Self(points.into())
    }

    /// Appends points that add up to `half·P`. The tables are larger than a core's caches, so the
    /// processor is asked to fetch each point now.
    pub fn push_terms<'a>(&'a self, half: Half, terms: &mut Vec<Term<'a>>) {
        terms.extend(self.0.chunks_exact(Self::COLUMNS).enumerate().map(|(place, row)| {
            let digit = half.digit::<BITS>(place);
            let point = &row[digit.index];
            branches::prefetch_read_data::<_, 0>(point);
            Term { point, is_negative: digit.is_negative }
        }));
    }
}
