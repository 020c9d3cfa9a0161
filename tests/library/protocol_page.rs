//! The worked example of `docs/protocol.md` is what sealkv makes.

use std::sync::Arc;

use sealkv::{
    Draft, Key, Options, Record, Signer,
    host::ManualClock,
    record::{BlobLimits, Hash, Timestamp, cipher::ConversationKey},
};
use sealkv_memory::Memory;
use serde_json::{Value, json};

const PAGE: &str = include_str!("../../docs/protocol.md");
const ISSUED: Timestamp = Timestamp(1_798_761_600_000);

/// The text of the code block whose opening line ends with `name`.
fn block(name: &str) -> &'static str {
    let mut blocks = PAGE.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'));
    blocks.find(|(opening, _)| opening.ends_with(&format!(" {name}"))).expect(name).1
}

/// The bytes of a block, whose lines each begin with hex.
fn bytes(name: &str) -> Vec<u8> {
    let words = block(name).lines().filter_map(|line| line.split_whitespace().next());
    hex::decode(String::from_iter(words)).unwrap()
}

fn signer_and_note() -> (Signer, Key, Record) {
    let signer: Signer = block("secret-key").parse().unwrap();
    let key = Key::personal(signer.account_id(), "note").unwrap();
    let note = Draft::new(&key, "hello").sign(&signer, 1, ISSUED).unwrap();
    (signer, key, note)
}

#[test]
fn the_record_and_its_delete() {
    let (signer, key, note) = signer_and_note();
    assert_eq!(block("identity"), format!("{}\n{}\n", signer.public_key(), signer.account_id()));
    assert_eq!(Hash::of(bytes("signed-bytes")), note.fields().signing_hash());
    assert_eq!(bytes("signing-hash"), note.fields().signing_hash().as_bytes());
    assert_eq!(bytes("signature"), note.fields().signature);
    assert_eq!(bytes("record-hash"), note.hash().as_bytes());
    assert_eq!(bytes("wire-encoding"), note.as_bytes());
    assert_eq!(serde_json::from_str::<Value>(block("record")).unwrap(), json!(note));

    let delete = Draft::delete(&key).sign(&signer, 2, ISSUED).unwrap();
    assert_eq!(bytes("delete-hash"), delete.hash().as_bytes());
}

#[test]
fn the_sealed_value() {
    let (signer, key, _) = signer_and_note();
    let conversation = ConversationKey::new(&signer, signer.public_key());
    assert_eq!(bytes("conversation-key"), conversation.as_bytes());
    let value = bytes("sealed-value");
    assert!(value.ends_with(&conversation.encrypt(b"hello", &[7; 32]).unwrap()));

    let record = Draft::new(&key, value).sign(&signer, 1, ISSUED).unwrap();
    assert_eq!(record.open(&signer).unwrap(), b"hello");
}

#[test]
fn the_blob_and_the_proof() {
    let (signer, key, note) = signer_and_note();
    let blob = Draft::new(&Key::blob(signer.account_id(), "greeting").unwrap(), "hello");
    let parts = blob.sign_blob(&signer, 1, ISSUED, &BlobLimits::default()).unwrap();
    assert_eq!(block("manifest").trim().as_bytes(), parts[0].value());

    let mut options = Options::default();
    options.host.clock = Arc::new(ManualClock::new(ISSUED));
    let store = options.open_backend(Arc::new(Memory::new())).unwrap();
    for record in parts.into_iter().chain([note]) {
        store.put(record).unwrap();
    }
    let tree = store.tree().unwrap();
    assert_eq!(bytes("root"), tree.root().unwrap().as_bytes());
    assert_eq!(bytes("proof"), tree.prove(&key).unwrap().to_bytes());
}
