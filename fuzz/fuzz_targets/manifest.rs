//! A manifest's value, then a zero byte and the content that is offered for it.

#![no_main]

use sealkv::{
    Record,
    record::{BlobLimits, Fields, Hash, Manifest, Refusal},
};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(2, |&byte| byte == 0);
    let (value, content) = (parts.next().unwrap(), parts.next().unwrap_or_default());

    let (limits, mut none) = (BlobLimits::default(), BlobLimits::default());
    (none.total_bytes, none.chunk_bytes, none.chunks) = (usize::MAX, usize::MAX, usize::MAX);
    let limited = Manifest::parse(value, &limits).ok();
    let Ok(manifest) = Manifest::parse(value, &none) else { return assert_eq!(limited, None) };

    let (total, size, hashes) =
        (manifest.total_size(), manifest.chunk_size(), manifest.chunk_hashes());
    let room = |chunks: usize| chunks as u128 * size as u128;
    assert!((room(hashes.len() - 1) + 1..=room(hashes.len())).contains(&(total as u128)));
    let fits =
        total <= limits.total_bytes && size <= limits.chunk_bytes && hashes.len() <= limits.chunks;
    assert_eq!(limited.as_ref(), fits.then_some(&manifest));

    // Of names that differ only in case the last counts, and a `Value` forgets their order.
    let Ok(Value::Object(members)) = serde_json::from_slice(value) else { return };
    if members.keys().any(|name| name.contains(|letter: char| letter.is_ascii_uppercase())) {
        return;
    }
    let members = Value::Object(members);
    let number = |name: &str| members[name].as_u64().unwrap_or(0);
    let found = [total, size, hashes.len()].map(|number| number as u64);
    assert_eq!(["total_size", "chunk_size", "chunk_count"].map(number), found);

    let record = |part: &str, value: &[u8]| {
        let key = format!("/blob/{}/name/{part}", Hash::default());
        let (ttl, expiry_height) = (number("ttl"), number("expiry_height"));
        Record::new(Fields { key: key.as_bytes(), value, ttl, expiry_height, ..Fields::default() })
    };
    let chunk = |(index, value)| record(&format!("chunk/{index}"), value);
    let chunks: Result<Vec<_>, _> = content.chunks(size).enumerate().map(chunk).collect();
    let (Ok(head), Ok(chunks)) = (record("manifest", value), chunks) else { return };
    let find =
        |key: &str| Ok::<_, Refusal>(chunks.iter().find(|chunk| chunk.key() == key).cloned());

    let content = &content[..content.len().min(hashes.len().saturating_mul(size))];
    let is_described = content.len() == total
        && content.chunks(size).map(Hash::of).eq(hashes.iter().copied())
        && members["content_hash"].as_str().unwrap().parse() == Ok(Hash::of(content));
    assert_eq!(Manifest::join(&head, find).ok().as_deref(), is_described.then_some(content));
});
