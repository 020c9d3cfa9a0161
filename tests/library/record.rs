//! Records beyond the vectors: limits, damaged input, the JSON form, drafts and blobs.

use std::time::Duration;

use sealkv::record::{
    BlobLimits, Cause, DecodeError, Draft, FeeProof, Fields, Filter, Height, Key, Manifest, Moment,
    Prefix, Record, Refusal, Signer, Timestamp,
};
use serde_json::json;

const ISSUED: Timestamp = Timestamp(1_800_000_000_000);

fn signer() -> Signer {
    Signer::from_secret(&[7; 32]).unwrap()
}

fn draft(value: &str) -> Draft {
    Draft::new(&Key::personal(signer().account_id(), "note").unwrap(), value)
}

fn sign(draft: Draft) -> Record {
    draft.sign(&signer(), 1, ISSUED).unwrap()
}

fn at(time: Timestamp) -> Moment {
    Moment { time, height: Height(0) }
}

fn cause<T>(result: Result<T, Refusal>) -> Option<Cause> {
    result.err().map(|refusal| refusal.cause())
}

fn from_json(json: &str) -> Result<Record, Refusal> {
    Record::from_json(json.as_bytes())
}

fn blob(content: &[u8], seq: u64) -> Result<Vec<Record>, Refusal> {
    let key = Key::blob(signer().account_id(), "photo").unwrap();
    Draft::new(&key, content).sign_blob(&signer(), seq, ISSUED, &BlobLimits::default())
}

fn join(records: &[Record]) -> Result<Vec<u8>, Refusal> {
    Manifest::join(&records[0], |key| Ok(records.iter().find(|part| part.key() == key).cloned()))
}

#[test]
fn random_fields_survive_the_wire_and_json() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let key: String = (0..rng.usize(..=64)).map(|_| rng.char(..)).collect();
        let [value, pubkey, signature, fee_proof] = [600, 128, 256, 2048]
            .map(|limit| (0..rng.usize(..=limit)).map(|_| rng.u8(..)).collect::<Vec<_>>());
        let fields = Fields {
            version: rng.u32(..),
            key: key.as_bytes(),
            value: &value,
            pubkey: &pubkey,
            signature: &signature,
            seq: rng.u64(..),
            issue_time: rng.u64(..),
            ttl: rng.u64(..),
            expiry_height: rng.u64(..),
            fee_proof: &fee_proof,
            flags: rng.u32(..),
        };
        let record = Record::new(fields).unwrap();
        let json = serde_json::to_vec(&record).unwrap();
        let streamed = serde_json::from_reader(&json[..]).unwrap();
        let decoded = Record::decode(record.as_bytes()).unwrap();
        for again in [decoded, Record::from_json(&json).unwrap(), streamed] {
            assert_eq!((again.fields(), again.hash()), (fields, record.hash()));
        }
    }
}

#[test]
fn a_record_that_is_cut_short_or_runs_on_is_refused() {
    let record = sign(draft(&"x".repeat(300)).fee_proof(&FeeProof::FreeLocal));
    let (bytes, json) = (record.as_bytes(), json!(record).to_string());
    for end in 0..bytes.len() {
        let error = Record::decode(&bytes[..end]).unwrap_err();
        assert!(matches!(error, DecodeError::Truncated | DecodeError::BadLength), "{end}: {error}");
    }
    for end in 0..json.len() {
        assert_eq!(cause(from_json(&json[..end])), Some(Cause::InvalidRecord), "{end}");
    }
    assert_eq!(Record::decode(&[bytes, &[0]].concat()), Err(DecodeError::Trailing));
    assert_eq!(cause(from_json(&format!("{json}{json}"))), Some(Cause::InvalidRecord));
}

#[test]
fn no_altered_byte_leaves_a_valid_record() {
    let record = sign(draft("hello").ttl(Duration::from_secs(60)).fee_proof(&FeeProof::FreeLocal));
    assert_eq!(record.verify(at(ISSUED)), Ok(()));
    for index in 0..record.as_bytes().len() {
        let mut bytes = record.as_bytes().to_vec();
        bytes[index] ^= 1;
        let altered = Record::decode(&bytes).map_err(Refusal::from);
        assert!(altered.and_then(|altered| altered.verify(at(ISSUED))).is_err(), "{index}");
    }
}

#[test]
fn each_field_may_reach_its_limit_and_no_more() {
    type Fill = fn(&[u8]) -> Fields<'_>;
    let limits: [(Fill, _, _); 5] = [
        (|key| Fields { key, ..Fields::default() }, 256, Cause::InvalidKey),
        (|pubkey| Fields { pubkey, ..Fields::default() }, 128, Cause::InvalidRecord),
        (|signature| Fields { signature, ..Fields::default() }, 256, Cause::InvalidRecord),
        (|fee_proof| Fields { fee_proof, ..Fields::default() }, 2048, Cause::InvalidRecord),
        // The integers and the five lengths take 47 bytes.
        (|value| Fields { value, ..Fields::default() }, Record::MAX_BYTES - 47, Cause::TooLarge),
    ];
    for (fill, limit, expected) in limits {
        let record = Record::new(fill(&vec![b'a'; limit])).unwrap();
        assert_eq!(Record::decode(record.as_bytes()), Ok(record));
        assert_eq!(cause(Record::new(fill(&vec![b'a'; limit + 1]))), Some(expected));
    }
}

#[test]
fn json_is_read_leniently() {
    let expected =
        Record::new(Fields { key: b"/tmp/a", value: b"???", seq: 2, ..Fields::default() });
    for json in [
        r#"{"Key":"/tmp/a","Value":"Pz8/","Seq":2}"#,
        r#"{"seq":2,"VALUE":"Pz8/","kEy":"/tmp/a"}"#,
        r#"{"\u004bey":"\/tmp\/a","Value":"Pz8\/","Seq":2}"#,
        r#"{"Key":"/tmp/a","Value":"Pz8/","Seq":1,"seq":2}"#,
        r#"{"Key":"/tmp/a","Value":"Pz8/","Seq":2,"PubKey":null,"FeeProof":"","TTL":null}"#,
        r#"{"Key":"/tmp/a","Value":"Pz8/","Seq":2,"extra":{"Seq":[3,null]}}"#,
        " {\r\n\t\"Key\": \"/tmp/a\", \"Value\": \"Pz8/\", \"Seq\": 2\r\n}\r\n",
    ] {
        assert_eq!(from_json(json), expected, "{json}");
    }
}

#[test]
fn bad_json_is_refused_with_its_cause() {
    for (json, detail) in [
        ("[]", "a record object"),
        ("null", "a record object"),
        (r#"{"Value":"YQ"}"#, "Value is not padded base64"),
        (r#"{"PubKey":"Pz8_"}"#, "PubKey is not padded base64"),
        (r#"{"Key":1}"#, "expected a string"),
        (r#"{"Seq":-1}"#, "expected a whole number"),
        (r#"{"Seq":1.5}"#, "expected a whole number"),
        (r#"{"Seq":"1.0"}"#, "expected a whole number"),
        (r#"{"Seq":"18446744073709551616"}"#, "expected a whole number"),
        (r#"{"Seq":18446744073709551616}"#, "expected a whole number"),
        (r#"{"Flags":4294967296}"#, "expected u32"),
    ] {
        let refusal = from_json(json).unwrap_err();
        assert_eq!(refusal.cause(), Cause::InvalidRecord, "{json}");
        assert!(refusal.detail().contains(detail), "{json}: {refusal}");
    }
    let large = json!({ "Value": "AAAA".repeat(Record::MAX_BYTES / 3) }).to_string();
    assert_eq!(cause(from_json(&large)), Some(Cause::TooLarge));
}

#[test]
fn deep_nesting_in_an_unknown_member_needs_no_stack() {
    let json = format!(r#"{{"extra":{}{},"Seq":2}}"#, "[".repeat(200_000), "]".repeat(200_000));
    assert_eq!(from_json(&json).unwrap().seq(), 2);
}

#[test]
fn keys_and_segments_may_reach_their_limits_and_no_more() {
    let deep = |length: usize| format!("/svc{}/{}", "/abcd".repeat(48), "e".repeat(length - 245));
    let wide = |length| format!("/tmp/{}", "a".repeat(length));
    for (fits, over) in [(deep(256), deep(257)), (wide(64), wide(65))] {
        assert_eq!(Key::new(&fits).unwrap().as_str(), fits);
        assert_eq!(Prefix::new(&format!("{fits}/")).unwrap().as_str(), fits);
        assert_eq!(cause(Key::new(&over)), Some(Cause::InvalidKey));
        assert_eq!(cause(Prefix::new(&over)), Some(Cause::InvalidKey));
    }
    let account = signer().account_id();
    let message = |length| Key::message(account, account, &"i".repeat(length));
    assert!(message(29).unwrap().as_str().contains(&format!("/s-{}-", &account.to_string()[..32])));
    assert_eq!(cause(message(30)), Some(Cause::InvalidKey));
}

#[test]
fn a_key_that_is_not_utf8_decodes_and_is_then_refused() {
    let record = sign(draft(""));
    let record = Record::new(Fields { key: b"/tmp/\xff", ..record.fields() }).unwrap();
    assert_eq!(Record::decode(record.as_bytes()).unwrap().key(), "/tmp/\u{fffd}");
    assert_eq!(cause(record.verify(at(ISSUED))), Some(Cause::InvalidKey));
}

#[test]
fn filters_print_as_they_parse() {
    for (text, normal) in [(" Mailbox : bob/ ", "mailbox:/mail/bob"), ("KEY:/tmp/a", "key:/tmp/a")]
    {
        let filter: Filter = text.parse().unwrap();
        assert_eq!(filter.to_string(), normal);
        assert_eq!(normal.parse(), Ok(filter));
    }
    assert_eq!(cause("/tmp/a".parse::<Filter>()), Some(Cause::InvalidRecord));
    assert_eq!(cause("service:".parse::<Filter>()), Some(Cause::InvalidKey));
}

#[test]
fn a_life_under_a_millisecond_still_ends() {
    let record = sign(draft("").ttl(Duration::from_nanos(1)));
    assert!(!record.is_expired(at(ISSUED + Duration::from_millis(1))));
    assert!(record.is_expired(at(ISSUED + Duration::from_millis(2))));
}

#[test]
fn a_life_too_long_for_the_clock_does_not_end_at_once() {
    let record = sign(draft("").ttl(Duration::MAX));
    assert_eq!(record.verify(at(ISSUED)), Ok(()));
    assert!(!record.is_expired(at(Timestamp(u64::MAX))));
}

#[test]
fn a_revision_keeps_the_content_and_may_renew_it() {
    let first = sign(draft("v").ttl(Duration::from_secs(9)).expiry_height(Height(5)));
    assert_eq!(sign(Draft::revise(&first).unwrap()), first);
    let renewed = sign(Draft::revise(&first).unwrap().expiry_height(Height(6)));
    assert!(renewed.renews(&first) && renewed.rank() > first.rank());
    assert!(first.ends_before(&renewed) && !renewed.ends_before(&first));
    assert!(renewed.ends_before(&sign(draft("endless"))));
}

#[test]
fn a_fee_proof_that_is_cut_short_is_refused() {
    let proof = FeeProof::Autopay { pool_contract: "c".repeat(200) };
    let bytes = proof.encode();
    assert_eq!(FeeProof::decode(&bytes), Ok(proof));
    for end in 1..bytes.len() {
        assert_eq!(cause(FeeProof::decode(&bytes[..end])), Some(Cause::InvalidFeeProof), "{end}");
    }
}

#[test]
fn a_fee_proof_length_has_at_most_ten_bytes_and_64_bits() {
    let with_tenth = |byte| FeeProof::decode(&[&[1, 3][..], &[0x80; 9], &[byte]].concat());
    assert_eq!(with_tenth(0), Ok(FeeProof::Autopay { pool_contract: String::new() }));
    for byte in [1, 2, 0x7e, 0x80] {
        assert_eq!(cause(with_tenth(byte)), Some(Cause::InvalidFeeProof), "{byte}");
    }
}

#[test]
fn blobs_of_every_allowed_size_join_again() {
    let limit = BlobLimits::default().total_bytes;
    for (size, chunks) in [(1, 1), (13_632, 1), (13_633, 2), (limit, 77)] {
        let content: Vec<_> = (0..size).map(|index| (index % 251) as u8).collect();
        let records = blob(&content, 1).unwrap();
        assert_eq!(records.len(), 1 + chunks);
        assert!(records.iter().all(|record| record.verify(at(ISSUED)).is_ok()));
        assert!(join(&records).unwrap() == content);
    }
    for size in [0, limit + 1] {
        assert_eq!(cause(blob(&vec![0; size], 1)), Some(Cause::InvalidManifest));
    }
}

#[test]
fn a_blob_with_a_missing_or_foreign_chunk_does_not_join() {
    let records = blob(b"content", 1).unwrap();
    let (head, chunk) = (&records[0], records[1].fields());
    assert_eq!(cause(join(&records[..1])), Some(Cause::InvalidChunk));
    for foreign in [
        Fields { value: b"CONTENT", ..chunk },
        Fields { pubkey: &[2; 33], ..chunk },
        Fields { seq: 2, ..chunk },
        Fields { issue_time: 1, ..chunk },
        Fields { ttl: 1, ..chunk },
        Fields { expiry_height: 1, ..chunk },
    ] {
        let mixed = [head.clone(), Record::new(foreign).unwrap()];
        assert_eq!(cause(join(&mixed)), Some(Cause::InvalidChunk), "{foreign:?}");
    }
}

#[test]
fn a_signer_reads_its_secret_and_never_shows_it() {
    let secret = hex::encode(signer().secret());
    assert_eq!(secret.to_uppercase().parse::<Signer>().unwrap().secret(), signer().secret());
    assert!(!format!("{:?}", signer()).contains(&secret));
    for bad in ["0".repeat(64), "f".repeat(64), "7".repeat(62), "g".repeat(64)] {
        assert!(bad.parse::<Signer>().is_err(), "{bad}");
    }
}

#[test]
fn a_64_bit_number_may_be_a_string_as_javascript_must_send_it() {
    let json = r#"{"Seq":"18446744073709551615","IssueTime":"2","TTL":"3","ExpiryHeight":"4"}"#;
    let record = from_json(json).unwrap();
    let fields = record.fields();
    assert_eq!(
        [fields.seq, fields.issue_time, fields.ttl, fields.expiry_height],
        [u64::MAX, 2, 3, 4]
    );
}
