//! Two lines of text, read as keys, prefixes and filters beside a plain model of the grammar.

#![no_main]

use sealkv::{
    Key, Prefix,
    record::{Filter, FilterKind, name_id},
    wire::RawFilter,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (text, probe) = text.split_once('\n').unwrap_or((&text, &text));

    let key = Key::new(text);
    assert_eq!(key.is_ok(), segments(text).is_some_and(|segments| has_shape(&segments)));
    if let Ok(key) = key {
        assert_eq!(key.as_str(), text);
        assert!(is_under(text, &format!("/{}", key.namespace())));
        if let Some(collection) = key.collection() {
            assert_eq!(Prefix::new(collection.as_str()).as_ref(), Ok(&collection));
            assert!(is_under(text, collection.as_str()));
        }
    }

    let (prefix, bare) = (Prefix::new(text), text.strip_suffix('/').unwrap_or(text));
    assert_eq!(prefix.is_ok(), segments(bare).is_some());
    if let Ok(prefix) = prefix {
        assert_eq!(prefix.as_str(), bare);
        assert_eq!(prefix.matches(probe), is_under(probe, bare));
    }

    if let Ok(filter) = text.parse::<Filter>() {
        check_filter(&filter, probe);
    }

    let id = name_id(text);
    assert!(is_segment(&id));
    assert_eq!(id == text, is_segment(text));
});

fn check_filter(filter: &Filter, probe: &str) {
    assert_eq!(filter.to_string().parse().as_ref(), Ok(filter));
    assert_eq!(RawFilter::from(filter).parse().as_ref(), Ok(filter));

    let target = filter.target().as_str();
    match (filter.kind(), &segments(target).unwrap()[..]) {
        (FilterKind::Key, segments) if has_shape(segments) => {
            assert_eq!(filter.matches(probe), probe == target);
        }
        (FilterKind::Prefix, _)
        | (FilterKind::Mailbox, ["mail", _])
        | (FilterKind::Service, ["svc", _]) => {
            assert_eq!(filter.matches(probe), is_under(probe, target));
        }
        _ => panic!("{filter} has a target of another type"),
    }
}

fn is_under(key: &str, prefix: &str) -> bool {
    format!("{key}/").starts_with(&format!("{prefix}/"))
}

fn is_segment(text: &str) -> bool {
    let is_allowed = |letter| "abcdefghijklmnopqrstuvwxyz0123456789._-".contains(letter);
    (1..=64).contains(&text.len()) && text.chars().all(is_allowed)
}

fn segments(path: &str) -> Option<Vec<&str>> {
    let segments = Vec::from_iter(path.strip_prefix('/')?.split('/'));
    let is_valid = path.len() <= 256
        && segments.len() >= 2
        && ["personal", "blob", "name", "svc", "mail", "tmp", "sys"].contains(&segments[0])
        && segments.iter().all(|segment| is_segment(segment));
    is_valid.then_some(segments)
}

fn has_shape(segments: &[&str]) -> bool {
    let is_account = |id: &str| hex::decode(id).is_ok_and(|bytes| bytes.len() == 32);
    match *segments {
        ["personal", id, _, ..] | ["blob", id, _, "manifest"] => is_account(id),
        ["blob", id, _, "chunk", index] => {
            is_account(id) && index.parse().is_ok_and(|number: u32| number.to_string() == index)
        }
        ["name" | "tmp", _]
        | ["svc", _, _, ..]
        | ["mail", _, "msg", _]
        | ["mail", _, "share", _, _]
        | ["sys", "params"]
        | ["sys", "miner" | "pool" | "checkpoint" | "snapshot", _] => true,
        _ => false,
    }
}
