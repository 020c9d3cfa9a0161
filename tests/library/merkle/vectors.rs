//! The vectors of the tree and its messages, which were computed from their description by a separate program.

use sealkv::{
    Key, Network, Record,
    merkle::{Proof, SignedRoot},
    wire::Message,
};
use sealkv_testkit::store::{active, in_memory};
use serde_json::Value;

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

fn vectors() -> Value {
    serde_json::from_str(include_str!("../../vectors/merkle.json")).unwrap()
}

#[test]
fn roots_and_proofs_match() {
    let vectors = vectors();
    let records = vectors["records"].as_array().unwrap().iter();
    let records = Vec::from_iter(records.map(|record| Record::decode(&bytes(record)).unwrap()));
    let trees = vectors["trees"].as_array().unwrap();
    assert!(!trees.is_empty());
    for case in trees {
        let store = in_memory(&records[..case["first_n"].as_u64().unwrap() as usize]);
        let tree = store.tree().unwrap();
        assert_eq!(tree.root().unwrap().to_string(), case["root"], "{:?}", active(&store));
        for (key, proof) in case["proofs"].as_object().unwrap() {
            let key = Key::new(key).unwrap();
            assert_eq!(tree.prove(&key).unwrap().to_bytes(), bytes(proof));
            let read = Proof::from_bytes(&bytes(proof), store.get(&key).unwrap()).unwrap();
            assert!(read.verify(&key, tree.root().unwrap()).is_ok());
        }
    }
}

#[test]
fn signed_roots_and_range_messages_match() {
    let (vectors, magic) = (vectors(), Network::Local.magic());
    let signed: SignedRoot = serde_json::from_value(vectors["signed_root"].clone()).unwrap();
    assert_eq!(signed.verify(&signed.node_id, Network::Local), Ok(signed.merkle_root));
    let exchanges = vectors["exchanges"].as_array().unwrap();
    assert!(!exchanges.is_empty());
    for exchange in exchanges {
        let [request, reply] = ["request", "reply"].map(|side| {
            let (frame, mut again) = (bytes(&exchange[side]), Vec::new());
            let message = Message::from_frame(&frame, magic).unwrap().unwrap();
            message.write_frame(magic, &mut again);
            assert_eq!(again, frame);
            message
        });
        let (Message::RangeRequest(request), Message::RangeReply(reply)) = (request, reply) else {
            panic!("not an exchange about ranges");
        };
        assert!(reply.is_signed_by(&signed.node_id, magic, &request));
    }
}
