//! Any bytes, read as a proof, a signed root and a key, against the tree of the vectors.

#![no_main]

use std::sync::LazyLock;

use sealkv::{
    Key, Network, Record,
    merkle::{Proof, SignedRoot},
    record::Hash,
    store::Tree,
};
use sealkv_fuzz::{cases, from_hex, store_of, vectors};

struct Truth {
    records: Vec<Record>,
    tree: Tree,
    root: Hash,
    signed: SignedRoot,
}

static TRUTH: LazyLock<Truth> = LazyLock::new(|| {
    let file = vectors("merkle.json");
    let decode = |hex| Record::decode(&from_hex(hex)).unwrap();
    let records = Vec::from_iter(cases(&file["records"]).into_iter().map(decode));
    let tree = store_of(records.clone()).tree().unwrap();
    let signed = serde_json::from_value(file["signed_root"].clone()).unwrap();
    Truth { records, root: tree.root().unwrap(), tree, signed }
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A fuzzer seldom finds a checksum.
    let body = &bytes[..bytes.len().saturating_sub(4)];
    let mended = [body, &Hash::of(body).as_bytes()[..4]].concat();
    assert!(bytes == mended || Proof::from_bytes(bytes, None).is_err());
    for record in TRUTH.records.iter().cloned().map(Some).chain([None]) {
        if let Ok(proof) = Proof::from_bytes(&mended, record) {
            assert_eq!(proof.to_bytes(), mended, "a proof has one encoding");
            check(&proof);
        }
    }

    if let Ok(proof) = serde_json::from_slice(bytes) {
        check(&proof);
    }
    if let Ok(root) = serde_json::from_slice::<SignedRoot>(bytes) {
        let holds = root.verify(&TRUTH.signed.node_id, Network::Local).is_ok();
        assert_eq!(holds, root == TRUTH.signed);
    }
    if let Ok(key) = Key::new(String::from_utf8_lossy(bytes)) {
        let proof = TRUTH.tree.prove(&key).unwrap();
        assert_eq!(proof.root(), TRUTH.root);
        check(&proof);
    }
});

/// Whatever leads to the true root must be the store's own proof, and say what the store holds.
fn check(proof: &Proof) {
    let json = serde_json::to_vec(proof).unwrap();
    assert_eq!(serde_json::from_slice::<Proof>(&json).unwrap(), *proof);
    if let Ok(shown) = proof.verify(proof.key(), TRUTH.root) {
        assert_eq!(shown, TRUTH.tree.view().get(proof.key()).unwrap().as_ref());
        assert_eq!(*proof, TRUTH.tree.prove(proof.key()).unwrap());
    }
}
