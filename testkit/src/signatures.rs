//! Signatures built from the curve's equations, and libsecp256k1's verdict on them.

use fastrand::Rng;
use k256::{
    AffinePoint, FieldBytes, ProjectivePoint, Scalar,
    elliptic_curve::{ops::Reduce, point::AffineCoordinates, scalar::IsHigh},
};
use sealkv::{record::Hash, verify::Claim};
use secp256k1::Keypair;

/// The generator of the curve.
pub const G: ProjectivePoint = ProjectivePoint::GENERATOR;

/// A claim that owns its bytes.
#[derive(Clone, Debug)]
pub struct Case {
    pub pubkey: Vec<u8>,
    pub signature: Vec<u8>,
    pub digest: [u8; 32],
}

impl Case {
    pub fn new(key: ProjectivePoint, r: Scalar, s: Scalar, digest: Scalar) -> Self {
        Self {
            pubkey: compressed(key),
            signature: der(&r.to_bytes(), &s.to_bytes()),
            digest: digest.to_bytes().into(),
        }
    }

    /// A valid signature whose check computes `u1·G + u2·key`, or its negation if S was high.
    ///
    /// Letting the digest follow from the rest needs no secret, so it works for any key.
    pub fn with_factors(key: ProjectivePoint, u1: Scalar, u2: Scalar) -> Self {
        let r = Scalar::reduce(&(G * u1 + key * u2).to_affine().x());
        let s = r * u2.invert().unwrap();
        Self::new(key, r, low(s), u1 * s)
    }

    /// A random valid signature by `key`.
    pub fn valid(key: ProjectivePoint, rng: &mut Rng) -> Self {
        Self::with_factors(key, scalar(rng), scalar(rng))
    }

    /// libsecp256k1's signature of a random digest, which is quicker to make than the others.
    pub fn signed(keys: &Keypair, rng: &mut Rng) -> Self {
        let secret = keys.secret_key();
        let digest = std::array::from_fn(|_| rng.u8(..));
        let signature = secret.sign_ecdsa(secp256k1::Message::from_digest(digest)).serialize_der();
        let key = keys.public_key();
        let pubkey = match rng.u8(..16) {
            0 => key.serialize_uncompressed().into(),
            1 => [&[key.serialize()[0] + 4], &key.serialize_uncompressed()[1..]].concat(),
            _ => key.serialize().into(),
        };
        Self { pubkey, signature: signature.to_vec(), digest }
    }

    /// A signature with this `r` and `s`, under the key for which its check computes `point`.
    pub fn reaching(point: ProjectivePoint, r: Scalar, s: Scalar, rng: &mut Rng) -> Self {
        let digest = scalar(rng);
        Self::new((point * s - G * digest) * r.invert().unwrap(), r, s, digest)
    }

    pub fn claim(&self) -> Claim<'_> {
        Claim { pubkey: &self.pubkey, signature: &self.signature, digest: Hash::from(self.digest) }
    }

    /// The key, if libsecp256k1 reads it.
    pub fn key(&self) -> Option<ProjectivePoint> {
        point(&secp256k1::PublicKey::from_slice(&self.pubkey).ok()?.serialize())
    }

    /// libsecp256k1's verdict, if it parses the case, and whether S is low.
    fn judge(&self) -> Option<(bool, bool)> {
        let key = secp256k1::PublicKey::from_slice(&self.pubkey).ok()?;
        let given = secp256k1::ecdsa::Signature::from_der(&self.signature).ok()?;
        let mut normal = given;
        normal.normalize_s();
        let verifies = normal.verify(secp256k1::Message::from_digest(self.digest), &key).is_ok();
        Some((verifies, normal == given))
    }

    /// Whether libsecp256k1 accepts the signature and its S is low.
    pub fn should_hold(&self) -> bool {
        self.judge() == Some((true, true))
    }

    /// Whether libsecp256k1 accepts the signature once its S is made low.
    pub fn should_hold_with_any_s(&self) -> bool {
        matches!(self.judge(), Some((true, _)))
    }

    /// How many bits the key, the signature and the digest have together.
    pub fn bits(&self) -> usize {
        8 * (self.pubkey.len() + self.signature.len() + self.digest.len())
    }

    /// The case with one of those bits inverted.
    pub fn flipped(&self, bit: usize) -> Self {
        let mut case = self.clone();
        let mut bytes = case.pubkey.iter_mut().chain(&mut case.signature).chain(&mut case.digest);
        *bytes.nth(bit / 8).unwrap() ^= 1 << (bit % 8);
        case
    }
}

/// A random scalar.
pub fn scalar(rng: &mut Rng) -> Scalar {
    Scalar::reduce(&FieldBytes::from(std::array::from_fn(|_| rng.u8(..))))
}

/// A random key for [`Case::signed`].
pub fn keypair(rng: &mut Rng) -> Keypair {
    Keypair::from_secret_bytes(scalar(rng).to_bytes().into()).unwrap()
}

/// Whichever of `s` and its negation is low.
pub fn low(s: Scalar) -> Scalar {
    if s.is_high().into() { -s } else { s }
}

/// The point that SEC1 bytes encode, if they are a valid key.
pub fn point(sec1: &[u8]) -> Option<ProjectivePoint> {
    k256::PublicKey::from_sec1_bytes(sec1).ok().map(|key| key.to_projective())
}

/// The compressed SEC1 form of `key`.
pub fn compressed(key: ProjectivePoint) -> Vec<u8> {
    let key = AffinePoint::from(key);
    [&[2 + key.y_is_odd().unwrap_u8()], &key.x()[..]].concat()
}

/// Minimal DER for two unsigned big-endian integers, whether or not they are in range.
pub fn der(r: &[u8], s: &[u8]) -> Vec<u8> {
    let tagged = |tag: u8, body: &[u8]| [&[tag, body.len() as u8], body].concat();
    let integer = |bytes: &[u8]| {
        let mut digits: Vec<_> = bytes.iter().copied().skip_while(|&byte| byte == 0).collect();
        if digits.first().is_none_or(|&first| first >= 0x80) {
            digits.insert(0, 0);
        }
        tagged(2, &digits)
    };
    tagged(0x30, &[integer(r), integer(s)].concat())
}
