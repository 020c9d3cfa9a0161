//! A secret key as wallets and other tools print it.

use bech32::{Bech32, primitives::decode::CheckedHrpstring};

use super::Hash;

/// Reads 64 hex digits, Bitcoin's WIF or Nostr's `nsec`.
pub(super) fn parse(text: &str) -> Option<[u8; 32]> {
    let text = text.trim();
    let from_hex = text.parse().ok().map(|digits: Hash| *digits.as_bytes());
    from_hex.or_else(|| from_wif(text)).or_else(|| from_nsec(text))
}

/// WIF is the base58 of a network's byte, the secret, a 1 if the public key is compressed, and a
/// checksum.
fn from_wif(text: &str) -> Option<[u8; 32]> {
    const MAINNET: u8 = 0x80;
    const TESTNET: u8 = 0xef;

    // Decoding into a buffer of fixed size keeps a long text from taking quadratic time.
    let mut buffer = [0; 38];
    let length = bs58::decode(text).onto(&mut buffer[..]).ok()?;
    let (body, checksum) = buffer[..length].split_last_chunk::<4>()?;
    let ([MAINNET | TESTNET], rest) = body.split_first_chunk()? else { return None };
    let (secret, [] | [1]) = rest.split_first_chunk()? else { return None };
    Hash::double(body).as_bytes().starts_with(checksum).then_some(*secret)
}

fn from_nsec(text: &str) -> Option<[u8; 32]> {
    let decoded = CheckedHrpstring::new::<Bech32>(text).ok()?;
    let secret = Vec::from_iter(decoded.byte_iter()).try_into().ok();
    secret.filter(|_| decoded.hrp().as_str().eq_ignore_ascii_case("nsec"))
}
