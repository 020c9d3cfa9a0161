//! The check of ECDSA, with one signature in each lane.
//!
//! A signature `(r, s)` of the digest `z` by the key `Q` is valid if the *nonce point*
//! `u1·G + u2·Q`, with `u1 = z/s` and `u2 = r/s`, has the x coordinate `r`.

#[cfg(test)]
mod tests;

use k256::{FieldBytes, NonZeroScalar, Scalar, elliptic_curve::ops::Reduce};

use crate::{
    field::{Element, Mask, Packed, is_below_prime, pack},
    point::{Affine, Jacobian, OddMultiples},
    split::{Half, PLACES, REGULAR_MULTIPLES, SPARSE_MULTIPLES, split},
    sums::Sums,
    table::{GENERATOR, MAX_TERMS, SignerTable, Term},
    word::Word,
};

/// A signature to check. Its `s` may be high.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "k256 prints no `NonZeroScalar`")]
pub struct Signed<'a> {
    /// The first number of the signature.
    pub r: NonZeroScalar,
    /// The second number of the signature.
    pub s: NonZeroScalar,
    /// What was signed.
    pub digest: [u8; 32],
    /// Who signed it.
    pub key: Key<'a>,
}

/// A public key.
#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    /// A key with its multiples.
    Table(&'a SignerTable),
    /// A key that may turn out to be no point of the curve.
    Compressed {
        /// The x coordinate, big-endian.
        x: [u8; 32],
        /// Whether the y coordinate is odd.
        is_odd: bool,
    },
}

/// A signature with its scalars worked out. `K` is its kind of key.
#[derive(Clone, Copy)]
struct Equation<K> {
    /// The signature's place in its batch.
    index: usize,
    r: Packed,
    u1: [Half; 2],
    u2: [Half; 2],
    key: K,
}

#[derive(Clone, Copy)]
struct NewKey {
    x: Packed,
    is_odd: bool,
}

/// So many signatures of one kind share their inversions. More would outgrow the core's cache.
const BATCH: usize = 32;

#[inline(always)]
pub fn confirm<W: Word>(signatures: &[Signed<'_>]) -> Vec<bool> {
    let (with_tables, with_new_keys) = equations(signatures, W::LANES);
    let mut is_valid = vec![false; signatures.len()];

    for batch in with_tables.chunks(BATCH) {
        let sums = look_up::<W, _>(batch, |equation, half, terms| {
            equation.key.0.push_terms(equation.u2[half], terms);
            GENERATOR.push_terms(equation.u1[half], terms);
        });
        for (number, group) in batch.chunks_exact(W::LANES).enumerate() {
            compare(&add_halves(None, &sums, number), group, |_| true, &mut is_valid);
        }
    }

    for batch in with_new_keys.chunks(BATCH) {
        let sums = look_up::<W, _>(batch, |equation, half, terms| {
            GENERATOR.push_terms(equation.u1[half], terms);
        });
        for (number, group) in batch.chunks_exact(W::LANES).enumerate() {
            let x = Element::<W>::unpack(|lane| &group[lane].key.x);
            let (key, error) = Affine::decompress(x, |lane| group[lane].key.is_odd);
            let product = multiply(key, |lane| &group[lane].u2);
            let nonce = add_halves(Some(product), &sums, number);
            compare(&nonce, group, |lane| error.is_zero(lane), &mut is_valid);
        }
    }
    is_valid
}

/// Sorts the signatures by their kind of key, since each kind takes other steps. The last one of
/// a kind is repeated to fill the lanes.
fn equations<'a>(
    signatures: &[Signed<'a>],
    lanes: usize,
) -> (Vec<Equation<&'a SignerTable>>, Vec<Equation<NewKey>>) {
    let mut with_tables = Vec::new();
    let mut with_new_keys = Vec::new();
    for (index, (signed, s_inverse)) in signatures.iter().zip(invert_each_s(signatures)).enumerate()
    {
        let r = pack(&signed.r.to_bytes().into());
        let u1 = split(&(Scalar::reduce(&FieldBytes::from(signed.digest)) * s_inverse));
        let u2 = split(&(*signed.r * s_inverse));
        match signed.key {
            Key::Table(key) => with_tables.push(Equation { index, r, u1, u2, key }),
            Key::Compressed { x, is_odd } => {
                let key = NewKey { x: pack(&x), is_odd };
                if is_below_prime(&key.x) {
                    with_new_keys.push(Equation { index, r, u1, u2, key });
                }
            }
        }
    }
    fill_lanes(&mut with_tables, lanes);
    fill_lanes(&mut with_new_keys, lanes);
    (with_tables, with_new_keys)
}

fn fill_lanes<T: Copy>(items: &mut Vec<T>, lanes: usize) {
    if let Some(&last) = items.last() {
        items.resize(items.len().next_multiple_of(lanes), last);
    }
}

/// Inverts every `s` with a single inversion (Montgomery's trick). k256's batch inversion is not
/// used because it takes constant time, which is slower.
fn invert_each_s(signatures: &[Signed<'_>]) -> Vec<Scalar> {
    let mut product = Scalar::ONE;
    let mut inverses = Vec::with_capacity(signatures.len());
    for signed in signatures {
        inverses.push(product);
        product *= *signed.s;
    }
    let mut rest = product.invert_vartime().expect("no factor is zero, and the order is prime");
    for (inverse, signed) in inverses.iter_mut().zip(signatures).rev() {
        *inverse *= rest;
        rest *= *signed.s;
    }
    inverses
}

/// Collects the points that `push_terms` finds in tables for an equation and a half. Each group of
/// equations that share the lanes gets two sums, one for each half.
#[inline(always)]
fn look_up<'a, W: Word, K>(
    batch: &[Equation<K>],
    push_terms: impl Fn(&Equation<K>, usize, &mut Vec<Term<'a>>),
) -> Sums<W> {
    let mut terms = Vec::with_capacity(batch.len() * MAX_TERMS);
    for group in batch.chunks_exact(W::LANES) {
        for half in 0..2 {
            for equation in group {
                push_terms(equation, half, &mut terms);
            }
        }
    }
    let length = terms.len() / batch.len() / 2;
    let mut points = Vec::with_capacity(terms.len() / W::LANES);
    for lanes in terms.chunks_exact(W::LANES * length) {
        for place in 0..length {
            let term = |lane: usize| &lanes[lane * length + place];
            let point = Affine {
                x: Element::unpack(|lane| &term(lane).point.x),
                y: Element::unpack(|lane| &term(lane).point.y),
            };
            points.push(point.negated_in(Mask::new(|lane| term(lane).is_negative)));
        }
    }
    // This is freed before `shorten` allocates. Otherwise the heap grows so far that glibc gives
    // the memory back after each batch, and must fault it in again.
    drop(terms);
    let mut sums = Sums::new(points, length);
    sums.shorten();
    sums
}

/// Multiplies a key that has no table by a scalar, from the top digits of both halves down.
#[inline(always)]
fn multiply<'a, W: Word>(key: Affine<W>, halves: impl Fn(usize) -> &'a [Half; 2]) -> Jacobian<W> {
    // Several lanes must all take the same steps, so they need digits at fixed places. A single
    // lane can use sparse digits, which need fewer additions.
    let digits_of = |lane: usize| {
        halves(lane).map(if W::LANES == 1 { Half::sparse_digits } else { Half::regular_digits })
    };
    let digits = Vec::from_iter((0..W::LANES).map(digits_of));
    let window =
        OddMultiples::new(key, if W::LANES == 1 { SPARSE_MULTIPLES } else { REGULAR_MULTIPLES });
    let mut sum = None;
    for place in (0..PLACES).rev() {
        if let Some(sum) = &mut sum {
            Jacobian::double(sum);
        }
        for half in (0..2).filter(|&half| digits[0][half][place].is_some()) {
            let digit = |lane: usize| digits[lane][half][place].expect("all lanes have this digit");
            let mut point = Affine {
                x: Element::gather(|lane| &window.points[usize::from(digit(lane).index)].x),
                y: Element::gather(|lane| &window.points[usize::from(digit(lane).index)].y),
            };
            if half == 1 {
                point = point.times_lambda();
            }
            add_to(&mut sum, point, Mask::new(|lane| digit(lane).is_negative));
        }
    }
    let product = sum.expect("a half has digits");
    Jacobian { z: product.z * window.z, ..product }
}

/// Returns `sum`, plus the first of the two sums of a group, plus λ times the second.
#[inline(always)]
fn add_halves<W: Word>(mut sum: Option<Jacobian<W>>, sums: &Sums<W>, group: usize) -> Jacobian<W> {
    // λ³ is one. So the sum is multiplied by λ twice before the second half and once after it,
    // which is cheaper than multiplying each of its terms.
    for (half, lambdas_after) in [(0, 2), (1, 1)] {
        for &point in sums.terms(2 * group + half) {
            add_to(&mut sum, point, Mask::new(|_| false));
        }
        for _ in 0..lambdas_after {
            sum.as_mut().expect("a half has terms").multiply_by_lambda();
        }
    }
    sum.expect("a half has terms")
}

/// The formulas cannot add to the point at infinity, so an empty sum is `None`.
#[inline(always)]
fn add_to<W: Word>(sum: &mut Option<Jacobian<W>>, point: Affine<W>, negated: Mask<W>) {
    match sum {
        Some(sum) => _ = sum.add(point, negated),
        None => *sum = Some(Jacobian::new(point, negated)),
    }
}

/// Marks each signature as valid whose nonce point was computed without exception and has `x = r`.
#[inline(always)]
fn compare<W: Word, K>(
    nonce: &Jacobian<W>,
    group: &[Equation<K>],
    is_key_valid: impl Fn(usize) -> bool,
    is_valid: &mut [bool],
) {
    // Multiplying `r` by `z²` spares dividing `x` by it.
    let r = Element::unpack(|lane| &group[lane].r);
    let difference = (r * nonce.z.square() - nonce.x).carry();
    for (lane, equation) in group.iter().enumerate() {
        is_valid[equation.index] =
            is_key_valid(lane) && !nonce.z.is_zero(lane) && difference.is_zero(lane);
    }
}
