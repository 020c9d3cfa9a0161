//! Any bytes, read as a record's wire form and as its JSON form.

#![no_main]

use sealkv::record::{FeeProof, Key, Moment, Record};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(record) = Record::decode(bytes) {
        assert_eq!(record.as_bytes(), bytes, "a record has one encoding");
        round_trips(&record);
    }
    if let Ok(record) = Record::from_json(bytes) {
        round_trips(&record);
    }
});

fn round_trips(record: &Record) {
    let fields = record.fields();
    assert_eq!(Record::decode(record.as_bytes()).as_ref(), Ok(record));
    assert_eq!(Record::new(fields).map(|again| again.hash()), Ok(record.hash()));

    // JSON cannot spell any other key.
    if str::from_utf8(fields.key).is_ok() {
        let json = serde_json::to_vec(record).unwrap();
        assert_eq!(Record::from_json(&json).as_ref(), Ok(record));
    }
    if let Some(proof) = record.fee_proof() {
        let trimmed = proof.encode();
        assert_eq!(FeeProof::decode(&trimmed).unwrap().encode(), trimmed);
    }
    if record.verify(Moment::default()).is_ok() {
        Key::new(record.key()).expect("a verified record has a valid key");
    }
}
