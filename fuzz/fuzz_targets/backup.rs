//! The items of a backup, put into true frames. The rows of one that is accepted are then opened,
//! read and repaired, since a restore takes them on trust.

#![no_main]

use sealkv::{
    Network, Prefix, Store,
    record::Hash,
    store::{Repair, verify_backup},
};
use sealkv_fuzz::{ALICE, Row, active, assert_sound, backend_of, clock, numbered, options};

libfuzzer_sys::fuzz_target!(|items: &[u8]| {
    let digest = Hash::of(items);
    let choice = usize::from_le_bytes(*digest.as_bytes().first_chunk().unwrap());
    let mut file = framed(items, 16 + choice % 4096);

    let (found, rows) = (verify_backup(&file[..]).ok(), model(items));
    let size = |(_, key, value): &Row| (key.len() + value.len()) as u64;
    let expected = rows.as_ref().map(|rows| (rows.len() as u64, rows.iter().map(size).sum()));
    assert_eq!(found.map(|contents| (contents.rows, contents.bytes)), expected);

    let place = choice % file.len();
    assert!(verify_backup(&file[..place]).is_err(), "a file that was cut short was taken");
    file[place] ^= digest.as_bytes()[31].max(1);
    assert!(verify_backup(&file[..]).is_err(), "a damaged file was taken");

    let clock = clock();
    if let Some(Ok(store)) = rows.map(|rows| options(&clock).open_backend(backend_of(&rows))) {
        if choice.is_multiple_of(2) {
            use_unchecked(&store);
        }
        repair(&store);
    }
});

fn framed(items: &[u8], frame_bytes: usize) -> Vec<u8> {
    let magic = b"sealkv backup\n";
    let (mut file, mut digest) = ([&magic[..], &[1, 0, 0, 0]].concat(), Hash::of(magic));
    for frame in items.chunks(frame_bytes).chain([&[][..]]) {
        digest = Hash::of([digest.as_ref(), frame].concat());
        file.extend([&(frame.len() as u32).to_le_bytes(), frame, digest.as_ref()].concat());
    }
    file
}

fn model(mut items: &[u8]) -> Option<Vec<Row>> {
    let mut next = || {
        let tag = *items.split_off_first()?;
        let mut field = || {
            let length = u32::from_le_bytes(items.split_off(..4)?.try_into().unwrap());
            items.split_off(..length as usize)
        };
        Some((tag, field()?, field()?, items.is_empty()))
    };
    let (b'l', [1 | 2, 0, 0, 0], network, _) = next()? else { return None };
    str::from_utf8(network).ok()?.parse::<Network>().ok()?;

    let is_plain = |byte: &u8| b"abcdefghijklmnopqrstuvwxyz0123456789_.".contains(byte);
    let (mut rows, mut column) = (Vec::new(), None);
    loop {
        match next()? {
            (b'c', name, ..) if (1..=64).contains(&name.len()) && name.iter().all(is_plain) => {
                column = str::from_utf8(name).ok();
            }
            (b'r', key, value, _) => rows.push((column?.into(), key.into(), value.into())),
            (b'e', _, _, true) => return Some(rows),
            _ => return None,
        }
    }
}

/// Any of these may fail on forged rows, but none may panic or hang.
fn use_unchecked(store: &Store) {
    let (record, own) = (numbered(0, 9, false), format!("/personal/{}", ALICE.account_id()));
    let prefix = Prefix::new(&own).unwrap();
    if let Ok(view) = store.view() {
        _ = (view.checkpoint(&[]), view.get_by_hash(record.hash()), view.cursor());
        _ = (view.total_usage(), view.usage(&prefix), view.path_meta(&prefix));
    }
    let watch = store.watch(None, "0000000000000007-0-00000000".parse().ok());
    _ = watch.map(|mut watch| while let Ok(Some(_)) = watch.try_next() {});
    _ = (store.put(record.clone()), store.prune());
    _ = store.tree().map(|tree| tree.prove(&record.key().parse().unwrap()));
}

/// A repair that reports success leaves a sound store.
fn repair(store: &Store) {
    let checked = store.check(Repair::DropDamaged, |_| (), |_| Ok(()));
    if checked.is_ok_and(|checked| checked.unrepaired == 0) {
        assert_sound(store);
        assert_eq!(store.checkpoint().unwrap().active_record_count, active(store).len() as u64);
    }
}
