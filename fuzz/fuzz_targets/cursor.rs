//! A letter for the kind of cursor, and then the cursor. What follows it must be what a plain
//! filter of the whole gives.

#![no_main]

use std::{sync::LazyLock, time::Instant};

use sealkv::{
    Prefix, Record, Store,
    node::Roster,
    private::{Code, Frame, intent::Item},
    record::Hash,
    store::{Cursor, Update},
    sync::{Replica, Replication},
    wire::{Message, SyncPage, SyncRequest, Version, services},
};
use sealkv_fuzz::{
    ALICE, BOB, Input, active, cases, numbered,
    private::{AUTHORS, DIRECTORY, Rig, SCENARIOS, b64u, signed},
    protocol::{End, frame_of},
    store_of,
};
use serde_json::json;

/// Every write to the store, in order. Each changes it.
static HISTORY: LazyLock<Vec<Record>> = LazyLock::new(|| {
    let deletes = (0..12).step_by(3).map(|number| numbered(number, 2, true));
    (0..12).map(|number| numbered(number, 1, false)).chain(deletes).collect()
});
static STORE: LazyLock<Store> = LazyLock::new(|| store_of(HISTORY.clone()));

/// A Station with some intents and values of Alice.
static RIG: LazyLock<Rig> = LazyLock::new(|| {
    let (rig, examples) = (Rig::on(&DIRECTORY), cases(&SCENARIOS["scenarios"][0]["events"]));
    for (example, number) in examples.iter().flat_map(|it| (0..4).map(move |number| (it, number))) {
        let mut event = (*example).clone();
        match event["kind"].as_str().unwrap() {
            "ak.agent.draft.propose" => event["payload"]["draft_id"] = json!(format!("d{number}")),
            "ak.account_data.set" if number == 0 => {}
            _ => continue,
        }
        let (author, event) = signed(&event).unwrap();
        rig.station.submit(&author.caller(), event).unwrap();
    }
    rig
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [kind, cursor @ ..] = bytes else { return };
    let text = &String::from_utf8_lossy(cursor);
    match kind {
        b'w' => watch(text),
        b'l' => list(text),
        b's' if (1..=512).contains(&cursor.len()) => sync(cursor),
        b'c' => channel(text),
        b'n' => channel(&with_checksum(Input(cursor).array())),
        b'p' => private_list(text),
        _ => {}
    }
});

fn watch(text: &str) {
    let Ok(cursor) = text.parse::<Cursor>() else { return };
    assert_eq!(cursor.to_string().parse(), Ok(cursor));
    let mut watch = STORE.watch(None, Some(cursor)).unwrap();
    let updates = Vec::from_iter(std::iter::from_fn(|| watch.try_next().unwrap()));

    let text = cursor.to_string();
    let [epoch, number, mark] = Vec::from_iter(text.split('-'))[..] else { panic!("{text}") };
    let rest =
        HISTORY.get(number.parse::<usize>().unwrap()..).filter(|_| epoch == "0000000000000007");
    if let [Update::Gap { cursor }] = updates[..] {
        assert_eq!(cursor, STORE.view().unwrap().cursor().unwrap());
        assert!(rest.is_none() || mark != "00000000", "a gap within the history");
    } else {
        let hash = |update| if let Update::Change(it) = update { Some(it.hash) } else { None };
        assert!(updates.into_iter().map(hash).eq(rest.unwrap().iter().map(|it| Some(it.hash()))));
    }
}

fn list(after: &str) {
    let prefix = Prefix::new(&format!("/personal/{}/1", ALICE.account_id())).unwrap();
    let mut expected = active(&STORE);
    expected.retain(|record| *record.key() > *after);
    let view = STORE.view().unwrap();
    assert!(view.records(Some(after)).map(Result::unwrap).eq(expected.clone()));
    expected.retain(|record| prefix.matches(record.fields().key));
    assert_eq!(STORE.list(&prefix, Some(after), usize::MAX).unwrap(), expected);
}

/// A cursor is 0 among the records or 1 among the deletes, and then the last key sent. With an
/// `r` before it, it resumes at the same place.
fn sync(cursor: &[u8]) {
    let replica =
        Replica::new(STORE.clone(), BOB.clone(), Replication::default(), [1; 32]).unwrap();
    let (now, services, validator_id) = (Instant::now(), services::MINER, b"a miner".into());
    let mut end = End::new(&Roster::new(replica), &STORE, false, now).unwrap();
    let request = |cursor: &[u8], limit| {
        Message::SyncRequest(SyncRequest {
            session: 7,
            cursor: cursor.into(),
            limit,
            filters: vec![],
        })
    };
    let version = Version { services, validator_id, ..Version::default() };
    for message in [Message::Version(version.into()), Message::Verack, request(&[], 1)] {
        end.receive(&frame_of(&message), now);
    }
    end.sent.clear();
    end.receive(&frame_of(&request(cursor, 100)), now);
    let found = end.sent.pop_front().map(|message| match message {
        Message::SyncResponse(SyncPage { records, done: true, .. }) => records,
        other => panic!("{other:?}"),
    });

    let cursor = cursor.strip_prefix(b"r").filter(|rest| !rest.is_empty()).unwrap_or(cursor);
    let place = |record: &Record| [&[u8::from(record.is_delete())], record.fields().key].concat();
    let mut expected = active(&STORE);
    expected.extend(HISTORY.iter().filter(|record| record.is_delete()).cloned());
    expected.sort_by_key(place);
    expected.retain(|record| *place(record) > *cursor);
    let is_valid = cursor[0] <= 1 && cursor[1..].len() <= 256;
    assert_eq!(found, is_valid.then_some(expected));
}

/// The checksum needs no secret, so a device can make a cursor of any three numbers.
fn with_checksum(numbers: [u8; 24]) -> String {
    let covered = ("agent_draft_pending_intents", AUTHORS[0].caller(), numbers);
    let checksum = Hash::of(serde_json::to_vec(&covered).unwrap());
    format!("ak:cursor:{}", b64u([&numbers, &checksum.as_bytes()[..12]].concat()))
}

fn channel(cursor: &str) {
    let read = |author: usize, after: Option<&str>, limit| {
        RIG.station.intents(&AUTHORS[author].caller(), after, limit).map(Option::unwrap)
    };
    let mut frame = match read(0, Some(cursor), 1) {
        Ok(frame) => frame,
        Err(problem) => {
            return assert!(
                [Code::CursorIntegrityInvalid, Code::CursorExpired].contains(&problem.code())
            );
        }
    };
    let other_device = read(1, Some(cursor), 1).unwrap_err();
    assert_eq!(other_device.code(), Code::CursorIntegrityInvalid);

    let (all, mut seen) = (read(0, None, Frame::MAX_ITEMS).unwrap(), Vec::<Item>::new());
    for _ in 0..=all.update.items().len() + 1 {
        for item in frame.update.items() {
            assert!(all.update.items().contains(item) && !seen.contains(item));
            seen.push(item.clone());
        }
        if !frame.has_more {
            return;
        }
        frame = read(0, Some(&frame.cursor), 1).unwrap();
    }
    panic!("the channel does not end");
}

fn private_list(after: &str) {
    let list = |after| RIG.station.list(&AUTHORS[0].caller(), after);
    match list(Some(after)) {
        Ok(page) => assert!(list(None).unwrap().items.ends_with(&page.items)),
        Err(problem) => assert_eq!(problem.code(), Code::CursorIntegrityInvalid),
    }
}
