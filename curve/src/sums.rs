//! Many sums of points at once, made shorter by adding their terms in pairs.
//!
//! Adding two affine points takes a division and three products. When many additions share one
//! inversion, the division is three more, and that is about half of what a Jacobian addition takes.

use crate::{field::Element, point::Affine, word::Word};

/// With fewer pairs than this, the inversion costs more than sharing it saves.
const MIN_PAIRS: usize = 64;

/// Sums with equal numbers of terms.
pub struct Sums<W> {
    /// Each sum has `stride` places here, of which the first `length` are its terms.
    points: Vec<Affine<W>>,
    stride: usize,
    length: usize,
}

impl<W: Word> Sums<W> {
    /// Each `length` points in a row are the terms of one sum.
    pub fn new(points: Vec<Affine<W>>, length: usize) -> Self {
        Self { points, stride: length, length }
    }

    pub fn terms(&self, sum: usize) -> &[Affine<W>] {
        &self.points[sum * self.stride..][..self.length]
    }

    /// Halves the sums for as long as that pays. Their values stay the same.
    #[inline(always)]
    pub fn shorten(&mut self) {
        while self.pair_count() >= MIN_PAIRS && self.halve() {}
    }

    fn pair_count(&self) -> usize {
        self.points.len() / self.stride * (self.length / 2)
    }

    /// Adds the last term of each sum to the first, the last but one to the second, and so on.
    ///
    /// If any two are equal or opposite, it changes nothing and returns `false`. The Jacobian
    /// additions that finish the sums then tell which lane has the exception, if it remains one.
    #[inline(always)]
    fn halve(&mut self) -> bool {
        let Self { stride, length, .. } = *self;
        // A pair's run is the difference of its x coordinates, by which its slope is divided. Each
        // is kept with the product of all before it, so that one inversion serves all of them
        // (Montgomery's trick).
        let mut runs = Vec::with_capacity(self.pair_count());
        let mut product = Element::small(1);
        for terms in self.points.chunks_exact(stride) {
            for place in 0..length / 2 {
                let run = (terms[length - 1 - place].x - terms[place].x).carry();
                runs.push((run, product));
                product = product * run;
            }
        }
        if (0..W::LANES).any(|lane| product.is_zero(lane)) {
            return false;
        }

        let mut inverse = product.inverse();
        for terms in self.points.chunks_exact_mut(stride).rev() {
            for place in (0..length / 2).rev() {
                let (run, earlier_runs) = runs.pop().expect("each pair has a run");
                let (first, second) = (terms[place], terms[length - 1 - place]);
                let slope = (second.y - first.y).carry() * (inverse * earlier_runs);
                inverse = inverse * run;
                let x = (slope.square() - first.x - second.x).carry();
                let y = (slope * (first.x - x).carry() - first.y).carry();
                terms[place] = Affine { x, y };
            }
        }
        self.length = length.div_ceil(2);
        true
    }
}
