//! Keys, and the account ids and addresses derived from them.

use std::{fmt, io, str::FromStr};

use k256::{
    AffinePoint, FieldBytes, ProjectivePoint, Scalar,
    ecdsa::{Signature, SigningKey, signature::hazmat::PrehashSigner},
    elliptic_curve::{Generate, group::GroupEncoding, ops::Reduce, point::AffineCoordinates},
};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Hash, ParseError, hash::hex_digits, secret_text};
use crate::Network;

/// A secret key that signs records. Stores never keep one.
#[derive(Clone)]
pub struct Signer {
    secret: SigningKey,
    public: PublicKey,
}

/// A secp256k1 public key in its 33-byte compressed form, written in hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicKey(#[serde(serialize_with = "hex::serialize")] [u8; 33]);

/// The SHA-256 of a public key, which names its owner in keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AccountId(Hash);

impl Signer {
    /// Makes a new key from the system's random source.
    pub fn generate() -> io::Result<Self> {
        SigningKey::try_generate().map(Self::with).map_err(io::Error::other)
    }

    /// The signer with this secret, if it is from 1 to just below the group order.
    pub fn from_secret(secret: &[u8; 32]) -> Result<Self, ParseError> {
        let key = SigningKey::from_slice(secret);
        key.map(Self::with).map_err(|_| ParseError("a secp256k1 secret key"))
    }

    /// The secret, for saving.
    pub fn secret(&self) -> [u8; 32] {
        self.secret.to_bytes().into()
    }

    /// The key that verifies this signer's records.
    pub fn public_key(&self) -> PublicKey {
        self.public
    }

    /// The account that this signer owns.
    pub fn account_id(&self) -> AccountId {
        self.public.account_id()
    }

    /// Signs a digest: RFC 6979 nonce, low S, minimal DER.
    pub fn sign_digest(&self, digest: Hash) -> Vec<u8> {
        let signature: Signature =
            self.secret.sign_prehash(digest.as_bytes()).expect("a 32-byte digest can be signed");
        signature.to_der().as_bytes().to_vec()
    }

    /// The x coordinate of the ECDH point of this key and `theirs`, computed in constant time.
    pub(super) fn shared_x(&self, theirs: PublicKey) -> Zeroizing<[u8; 32]> {
        let point = parse_point(&theirs.0).expect("a `PublicKey` was parsed when it was made");
        let shared = k256::ecdh::diffie_hellman(self.secret.as_nonzero_scalar(), point);
        Zeroizing::new((*shared.raw_secret_bytes()).into())
    }

    fn with(secret: SigningKey) -> Self {
        let public = PublicKey::of(secret.verifying_key().as_affine());
        Self { secret, public }
    }
}

impl FromStr for Signer {
    type Err = ParseError;

    /// Reads a secret as 64 hex digits with or without `0x`, as WIF or as `nsec`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = ParseError("a secret key as 64 hex digits, WIF or nsec");
        Self::from_secret(&secret_text::parse(text).ok_or(expected)?)
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signer").field("public", &self.public).finish_non_exhaustive()
    }
}

impl PublicKey {
    /// Reads a key in compressed, uncompressed or hybrid SEC1 form.
    pub fn from_sec1(bytes: &[u8]) -> Result<Self, ParseError> {
        parse_point(bytes).map(|point| Self::of(&point)).ok_or(Self::EXPECTED)
    }

    /// The compressed form.
    pub fn as_bytes(&self) -> &[u8; 33] {
        &self.0
    }

    /// The account that this key owns.
    pub fn account_id(&self) -> AccountId {
        AccountId::of(&self.0)
    }

    /// The key's taproot address (BIP 86), by which names are owned and fees are paid.
    pub fn address(&self, network: Network) -> String {
        // BIP 341: take the point with this x and an even y, and add the tagged hash of x times G.
        let mut even = self.0;
        even[0] = 2;
        let internal = parse_point(&even).expect("both points with this x are on the curve");
        let tag = Hash::of("TapTweak");
        let tweak = Hash::of([tag.as_ref(), tag.as_ref(), &even[1..]].concat());
        let tweak = Scalar::reduce(&FieldBytes::from(*tweak.as_bytes()));
        let output = (ProjectivePoint::mul_by_generator_vartime(&tweak) + internal).to_affine();
        bech32::segwit::encode_v1(network.address_prefix(), &output.x())
            .expect("32 bytes are a valid witness program")
    }

    const EXPECTED: ParseError = ParseError("a secp256k1 public key of 66 hex digits");

    fn of(point: &AffinePoint) -> Self {
        Self(point.to_bytes().into())
    }
}

impl FromStr for PublicKey {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::from_sec1(&hex::decode(hex_digits(text)).map_err(|_| Self::EXPECTED)?)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl AccountId {
    /// The account of a public key exactly as a record spells it.
    pub(crate) fn of(pubkey: &[u8]) -> Self {
        Self(Hash::of(pubkey))
    }

    /// The id as keys spell it.
    pub(crate) fn to_hex(self) -> [u8; 64] {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).expect("32 bytes make 64 digits");
        digits
    }
}

impl FromStr for AccountId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.parse().map(Self)
    }
}

impl fmt::Display for AccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Reads a public key in compressed, uncompressed or hybrid form, as the protocol does.
///
/// k256 alone would also accept the x-only form, and would refuse the hybrid one. That is the
/// uncompressed form with the tag 6 or 7, whose lowest bit repeats that of y.
pub(crate) fn parse_point(bytes: &[u8]) -> Option<AffinePoint> {
    let parse = |bytes: &[u8]| Some(*k256::PublicKey::from_sec1_bytes(bytes).ok()?.as_affine());
    match bytes {
        [2..=4, ..] => parse(bytes),
        [tag @ (6 | 7), xy @ ..] if xy.last()? & 1 == tag & 1 => parse(&[&[4], xy].concat()),
        _ => None,
    }
}
