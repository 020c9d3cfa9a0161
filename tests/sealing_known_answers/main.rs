//! The vectors that NIP-44 publishes, which are not copied into this repository.
//!
//! `cargo test` leaves this program out. Run it with the file's path:
//! `NIP44_VECTORS=FILE cargo test --test sealing_known_answers`.

use std::{env, fs};

use base64::{Engine, engine::general_purpose::STANDARD};
use sealkv::{
    Signer,
    record::{
        Hash, PublicKey,
        cipher::{ConversationKey, padded_len},
    },
};
use serde_json::Value;

fn group(path: &str) -> Value {
    let file = env::var_os("NIP44_VECTORS").expect("NIP44_VECTORS names the file");
    let all: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    all.pointer(&format!("/v2/{path}")).expect(path).clone()
}

fn cases(path: &str) -> Vec<Value> {
    let cases = group(path).as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

fn text<'a>(case: &'a Value, name: &str) -> &'a str {
    case[name].as_str().expect(name)
}

fn bytes(case: &Value, name: &str) -> [u8; 32] {
    *text(case, name).parse::<Hash>().unwrap().as_bytes()
}

fn key_of(case: &Value) -> ConversationKey {
    ConversationKey::from_bytes(bytes(case, "conversation_key"))
}

/// Nostr gives a public key by its x coordinate alone.
fn derive(case: &Value) -> Option<ConversationKey> {
    let ours: Signer = text(case, "sec1").parse().ok()?;
    let theirs: PublicKey = format!("02{}", text(case, "pub2")).parse().ok()?;
    Some(ConversationKey::new(&ours, theirs))
}

#[test]
fn conversation_keys() {
    for case in cases("valid/get_conversation_key") {
        assert_eq!(derive(&case).unwrap().as_bytes(), &bytes(&case, "conversation_key"));
    }
    for case in cases("invalid/get_conversation_key") {
        assert!(derive(&case).is_none(), "{case}");
    }
}

#[test]
fn message_keys() {
    let key = key_of(&group("valid/get_message_keys"));
    for case in cases("valid/get_message_keys/keys") {
        let expected = ["chacha_key", "chacha_nonce", "hmac_key"].map(|name| text(&case, name));
        assert_eq!(hex::encode(*key.message_keys(&bytes(&case, "nonce"))), expected.concat());
    }
}

#[test]
fn padding() {
    for case in cases("valid/calc_padded_len") {
        assert_eq!(padded_len(case[0].as_u64().unwrap() as usize), case[1]);
    }
}

#[test]
fn payloads_in_both_directions() {
    for case in cases("valid/encrypt_decrypt") {
        let [one, two] = ["sec1", "sec2"].map(|name| text(&case, name).parse::<Signer>().unwrap());
        let plain = text(&case, "plaintext").as_bytes();
        let sent =
            ConversationKey::new(&one, two.public_key()).encrypt(plain, &bytes(&case, "nonce"));
        let payload = sent.unwrap();
        assert_eq!(STANDARD.encode(&payload), text(&case, "payload"));
        assert_eq!(ConversationKey::new(&two, one.public_key()).decrypt(&payload).unwrap(), plain);
    }
}

#[test]
fn long_payloads() {
    for case in cases("valid/encrypt_decrypt_long_msg") {
        let plain = text(&case, "pattern").repeat(case["repeat"].as_u64().unwrap() as usize);
        assert_eq!(Hash::of(&plain).to_string(), text(&case, "plaintext_sha256"));
        let payload = key_of(&case).encrypt(plain.as_bytes(), &bytes(&case, "nonce")).unwrap();
        assert_eq!(Hash::of(STANDARD.encode(&payload)).to_string(), text(&case, "payload_sha256"));
        assert_eq!(key_of(&case).decrypt(&payload).unwrap(), plain.as_bytes());
    }
}

#[test]
fn bad_lengths_and_payloads_are_refused() {
    for length in cases("invalid/encrypt_msg_lengths") {
        let plain = vec![0; length.as_u64().unwrap() as usize];
        assert_eq!(ConversationKey::from_bytes([1; 32]).encrypt(&plain, &[2; 32]), None);
    }
    for case in cases("invalid/decrypt") {
        // We keep no base64, so a case whose fault lies there is given as the bytes of its text.
        let payload = text(&case, "payload");
        let payload = STANDARD.decode(payload).unwrap_or_else(|_| payload.into());
        assert_eq!(key_of(&case).decrypt(&payload), None, "{case}");
    }
}
