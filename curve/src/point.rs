//! Points of the curve `y² = x³ + 7`, one in each lane.
//!
//! The formula for adding is wrong for equal or opposite points. It then gives a `z` of zero, and
//! every later step multiplies `z`. So one look at the end shows whether a lane went wrong.

use crate::{
    field::{Element, Mask, Packed},
    word::Word,
};

/// A cube root of one. Multiplying a point's x by it multiplies the point by λ.
const BETA: Packed =
    [0xc139_6c28_7195_01ee, 0x9cf0_4975_12f5_8995, 0x6e64_479e_ac34_34e9, 0x7ae9_6a2b_657c_0710];

#[derive(Clone, Copy, Debug)]
pub struct Affine<W> {
    pub x: Element<W>,
    pub y: Element<W>,
}

/// The point `(x/z², y/z³)`. In this form, adding and doubling need no division.
#[derive(Clone, Copy, Debug)]
pub struct Jacobian<W> {
    pub x: Element<W>,
    pub y: Element<W>,
    pub z: Element<W>,
}

impl<W: Word> Affine<W> {
    /// The point with this x and this parity of y, and a number that is zero where it exists.
    #[inline(always)]
    pub fn decompress(x: Element<W>, is_odd: impl Fn(usize) -> bool) -> (Self, Element<W>) {
        let y_squared = (x.square() * x + Element::small(7)).carry();
        let root = y_squared.square_root();
        let error = (root.square() - y_squared).carry();
        let y = root.negated_in(Mask::new(|lane| root.is_odd(lane) != is_odd(lane))).carry();
        (Self { x, y }, error)
    }

    /// The point's negation in the chosen lanes, and the point itself in the others.
    #[inline(always)]
    pub fn negated_in(self, chosen: Mask<W>) -> Self {
        Self { x: self.x, y: self.y.negated_in(chosen).carry() }
    }

    #[inline(always)]
    pub fn times_lambda(self) -> Self {
        Self { x: self.x * Element::unpack(|_| &BETA), y: self.y }
    }

    /// The x and y that the point has in Jacobian form with this `z`.
    #[inline(always)]
    fn scaled(self, z: Element<W>) -> Self {
        let z_squared = z.square();
        Self { x: self.x * z_squared, y: self.y * (z_squared * z) }
    }
}

impl<W: Word> Jacobian<W> {
    /// The point, or in the chosen lanes its negation.
    #[inline(always)]
    pub fn new(point: Affine<W>, negated: Mask<W>) -> Self {
        Self { x: point.x, y: point.y.negated_in(negated).carry(), z: Element::small(1) }
    }

    /// Adds `point`, or in the chosen lanes subtracts it. Returns what `z` was multiplied by.
    #[inline(always)]
    pub fn add(&mut self, point: Affine<W>, negated: Mask<W>) -> Element<W> {
        let Self { x, y, z } = *self;
        let other = point.scaled(z);
        // The line through both points has the slope `rise / (run·z)`.
        let run = (other.x - x).carry();
        let rise = (other.y.negated_in(negated) - y).carry();
        let run_squared = run.square();
        let run_cubed = run_squared * run;
        let scaled_x = x * run_squared;
        self.x = (rise.square() - run_cubed - scaled_x - scaled_x).carry();
        self.y = (rise * (scaled_x - self.x).carry() - y * run_cubed).carry();
        self.z = z * run;
        run
    }

    /// This has no exception, since no point of the curve has a y of zero.
    #[inline(always)]
    pub fn double(&mut self) {
        let Self { x, y, z } = *self;
        // The tangent has the slope `rise / 2yz`.
        let x_squared = x.square();
        let rise = (x_squared.times(2) + x_squared).carry();
        let two_yy = y.square().times(2).carry();
        let two_xyy = x * two_yy;
        let four_yyyy = two_yy.square();
        self.x = (rise.square() - two_xyy - two_xyy - two_xyy - two_xyy).carry();
        self.y = (rise * (two_xyy.times(2) - self.x).carry() - four_yyyy - four_yyyy).carry();
        self.z = (y * z).times(2).carry();
    }

    #[inline(always)]
    pub fn multiply_by_lambda(&mut self) {
        self.x = self.x * Element::unpack(|_| &BETA);
    }
}

/// The first odd multiples of a point, in Jacobian form with one `z` for all.
///
/// Without that `z` they lie on a curve `y² = x³ + b` with another `b`, which the formulas do not
/// use. So they can be added up as if they were affine, and the sum's `z` multiplied at the end.
#[derive(Debug)]
pub struct OddMultiples<W> {
    pub points: Vec<Affine<W>>,
    pub z: Element<W>,
}

impl<W: Word> OddMultiples<W> {
    #[inline(always)]
    pub fn new(point: Affine<W>, count: usize) -> Self {
        let positive = Mask::new(|_| false);
        let mut twice = Jacobian::new(point, positive);
        twice.double();
        // The same trick lets the double be added as if it were affine.
        let step = Affine { x: twice.x, y: twice.y };
        let mut points = vec![point.scaled(twice.z); count];
        let mut growth_of_z = vec![Element::small(1); count];
        let mut multiple = Jacobian::new(points[0], positive);
        for place in 1..count {
            growth_of_z[place] = multiple.add(step, positive);
            points[place] = Affine { x: multiple.x, y: multiple.y };
        }
        // Each point is brought to the last one's `z`.
        let mut growth_since = Element::small(1);
        for place in (1..count).rev() {
            growth_since = growth_since * growth_of_z[place];
            points[place - 1] = points[place - 1].scaled(growth_since);
        }
        Self { points, z: multiple.z * twice.z }
    }
}
