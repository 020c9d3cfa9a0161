//! A value to seal and to open, and the same bytes as a sealed value and as a payload's plaintext.

#![no_main]

use std::sync::LazyLock;

use chacha20::{
    ChaCha20,
    cipher::{KeyIvInit, StreamCipher},
};
use hmac::{Hmac, KeyInit, Mac};
use sealkv::{
    Draft, Key, Record,
    record::cipher::{ConversationKey, padded_len},
};
use sealkv_fuzz::{ALICE, BOB, START};
use sha2::Sha256;

const NONCE: [u8; 32] = [7; 32];

static SHARED: LazyLock<ConversationKey> =
    LazyLock::new(|| ConversationKey::new(&ALICE, BOB.public_key()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [kind, rest @ ..] = bytes else { return };
    let rest = &rest[..rest.len().min(Record::MAX_SEALED_VALUE_BYTES)];
    match kind {
        b'r' => {
            let record = sign(draft(rest).sealed_for(BOB.public_key()));
            assert_eq!(record.open(&BOB).unwrap(), rest);
        }
        b'v' => open_value(rest),
        _ => open_under_a_sound_tag(rest),
    }
});

fn draft(value: &[u8]) -> Draft {
    Draft::new(&Key::personal(ALICE.account_id(), "a").unwrap(), value)
}

fn sign(draft: Draft) -> Record {
    draft.sign(&ALICE, 1, START).unwrap()
}

/// Whatever opens must be, piece for piece, what sealing its plaintext gives.
fn open_value(pieces: &[u8]) {
    let Ok(opened) = sign(draft(&[b"sealed\0", pieces].concat())).open(&BOB) else { return };
    let (mut unread, mut plain) = (pieces, Vec::new());
    while let Some((length, rest)) = unread.split_first_chunk() {
        let (payload, rest) = rest.split_at(u32::from_be_bytes(*length) as usize);
        let piece = SHARED.decrypt(payload).unwrap();
        assert_eq!(SHARED.encrypt(&piece, payload[1..33].try_into().unwrap()).unwrap(), payload);
        plain.extend(piece);
        unread = rest;
    }
    assert_eq!((opened, unread), (plain, &[][..]));
}

/// A sender has the key, so it can put any bytes under a tag that holds.
fn open_under_a_sound_tag(padded: &[u8]) {
    let keys = SHARED.message_keys(&NONCE);
    let mut text = padded.to_vec();
    ChaCha20::new_from_slices(&keys[..32], &keys[32..44]).unwrap().apply_keystream(&mut text);
    let mac = Hmac::<Sha256>::new_from_slice(&keys[44..]).unwrap();
    let tag = mac.chain_update(NONCE).chain_update(&text).finalize().into_bytes();

    let expected = padded.split_first_chunk().and_then(|(length, rest)| {
        let length = usize::from(u16::from_be_bytes(*length));
        (length > 0 && rest.len() == padded_len(length)).then(|| rest[..length].to_vec())
    });
    assert_eq!(SHARED.decrypt(&[&[2], &NONCE[..], &text, &tag].concat()), expected);
}
