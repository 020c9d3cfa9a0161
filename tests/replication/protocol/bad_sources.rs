//! Sessions that go wrong. Each must leave no trace but its cause, and be tried again.

use std::{sync::Arc, time::Duration};

use sealkv::{
    Draft, Key, Record,
    host::Identity,
    record::Hash,
    sync::{Protocol, Role},
    wire::{SyncPage, services},
};
use sealkv_testkit::{
    alice::{key, record, records, sign},
    clock::{MINUTE, MS, START},
    logs::assert_logged,
    records::forge,
    replica::*,
    services::Services,
    signers::numbered_signer,
};

/// What an honest source would send.
struct Offer {
    records: Vec<Record>,
    root: Hash,
}

impl Offer {
    fn new() -> Self {
        let mut records = records("in", 5, 1);
        records.push(record("in/old", 2));
        Self { root: root_of(&records), records }
    }

    /// Sends a good first page, which the node stages.
    fn begin(&self, source: &mut Script) -> sealkv::wire::Message {
        let page = source.answer(&self.records[..2], "one", self.root);
        assert!(source.node.has_staged_rows());
        page
    }
}

/// A Ready subscriber that has just asked its source for a refresh.
fn refreshing() -> (ReplicaRig, Script) {
    let node = ReplicaRig::with(Role::Ordinary, |_, options| options.policy.max_staged_records = 8);
    node.replica.subscribe(format!("prefix:{}", key("in")).parse().unwrap()).unwrap();
    let (mut source, old) = (node.source(&numbered_signer(TRUSTED)), [record("in/old", 1)]);
    source.answer(&old, "", root_of(&old));
    assert_eq!(node.records(), old);
    source.wait_for_request();
    (node, source)
}

#[track_caller]
fn assert_staging_is_free(node: &ReplicaRig) {
    assert!(!node.has_staged_rows());
    let mut snapshot = Vec::new();
    ReplicaRig::bootstrap().store.view().unwrap().export_snapshot(&mut snapshot).unwrap();
    assert_eq!(node.store.import_snapshot(&snapshot[..]).unwrap(), 0);
    assert_eq!(node.roster.pools().borrowed_bytes(), 0);
}

/// Lets `misbehave` spoil four sessions in a row, and then serves a good one.
#[track_caller]
fn assert_survived(cause: &str, misbehave: impl Fn(&mut Script, &Offer)) {
    let ((node, mut source), offer) = (refreshing(), Offer::new());
    let (before, mut last_pause) = (node.records(), Duration::ZERO);
    for _ in 0..4 {
        let session = source.requests[0].session;
        misbehave(&mut source, &offer);
        let status = source.status();
        assert!(
            status.last_error.as_ref().is_some_and(|error| error.contains(cause)),
            "{status:?}"
        );
        assert_logged(cause);
        assert_eq!(node.records(), before);
        assert!(node.replica.is_ready() && status.sync.is_none());
        assert_staging_is_free(&node);

        // It may have asked for more before it had judged the last page.
        source.requests.clear();
        let pause = source.wait_for_request();
        assert!(pause > last_pause, "{pause:?} after {last_pause:?}");
        assert!(source.requests[0].cursor.is_empty() && source.requests[0].session != session);
        last_pause = pause;
    }
    source.answer(&offer.records, "", offer.root);
    assert_eq!((node.records(), source.status().last_error), (offer.records, None));
    assert_staging_is_free(&node);
}

#[test]
fn a_page_signed_by_another_key_is_refused() {
    assert_survived("did not sign", |source, offer| {
        offer.begin(source);
        let request = source.request();
        let page = page(&request, &offer.records[2..], "", offer.root);
        source.send_signed(page, &request, &numbered_signer(STRANGER));
    });
}

#[test]
fn a_wrong_root_is_refused() {
    assert_survived("do not have the root", |source, offer| {
        offer.begin(source);
        source.answer(&offer.records[3..], "", offer.root);
    });
}

#[test]
fn a_root_that_changes_is_refused() {
    assert_survived("root changed", |source, offer| {
        offer.begin(source);
        source.answer(&offer.records[2..], "", Hash::of("another"));
    });
}

#[test]
fn a_replayed_page_is_refused() {
    assert_survived("did not sign", |source, offer| {
        let first = offer.begin(source);
        source.send(&first);
    });
}

#[test]
fn a_page_that_comes_before_its_turn_is_refused() {
    assert_survived("did not sign", |source, offer| {
        offer.begin(source);
        let mut later = source.request();
        later.cursor = b"two".into();
        let third = page(&later, &offer.records[4..], "", offer.root);
        source.send_signed(third, &later, &numbered_signer(TRUSTED));
    });
}

#[test]
fn a_cursor_that_stands_still_is_refused() {
    assert_survived("makes no progress", |source, offer| {
        offer.begin(source);
        source.answer(&offer.records[2..4], "one", offer.root);
    });
}

#[test]
fn a_missing_cursor_is_refused() {
    assert_survived("makes no progress", |source, offer| {
        offer.begin(source);
        let request = source.request();
        let page = SyncPage { done: false, ..page(&request, &[], "", offer.root) };
        source.send_signed(page, &request, &numbered_signer(TRUSTED));
    });
}

#[test]
fn cursors_that_go_round_are_refused() {
    assert_survived("makes no progress", |source, offer| {
        offer.begin(source);
        for cursor in ["two", "three", "one", "two", "three", "one"] {
            source.answer(&[], cursor, offer.root);
        }
    });
}

#[test]
fn a_repeated_key_is_refused() {
    assert_survived("a key twice", |source, offer| {
        offer.begin(source);
        source.answer(&[record("in/0001", 2)], "two", offer.root);
    });
}

#[test]
fn too_many_records_are_refused() {
    assert_survived("more records or bytes", |source, offer| {
        offer.begin(source);
        source.answer(&records("in/more", 7, 1), "two", offer.root);
    });
}

#[test]
fn a_forged_record_is_refused() {
    assert_survived("bad signature or encoding", |source, offer| {
        offer.begin(source);
        source.answer(&[forge(&offer.records[2])], "", offer.root);
    });
}

#[test]
fn silence_in_mid_session_ends_it_after_two_minutes() {
    assert_survived("no page in time", |source, offer| {
        offer.begin(source);
        source.wait(2 * MINUTE - MS);
        assert!(source.status().sync.is_some());
        source.wait(MS);
    });
}

#[test]
fn unrequested_data_and_pages_of_other_sessions_do_not_touch_a_mirror() {
    let ((node, mut source), offer) = (refreshing(), Offer::new());
    let (before, earlier) = (node.records(), offer.begin(&mut source));
    source.wait(2 * MINUTE);
    source.requests.clear();
    source.wait_for_request();
    offer.begin(&mut source);

    source.send(&data(&[record("in/extra", 1)]));
    assert_logged("not asked for");
    source.wait(MINUTE);
    source.send(&earlier);
    assert_logged("a session that is not open");
    assert_eq!(node.records(), before);
    source.answer(&offer.records[2..], "", offer.root);
    assert_eq!(node.records(), offer.records);
}

#[test]
fn a_connection_that_ends_in_mid_session_frees_the_staging() {
    let ((node, mut source), offer) = (refreshing(), Offer::new());
    let before = node.records();
    offer.begin(&mut source);
    source.peer.handle_end("the other side hung up");
    source.run();
    assert_eq!(node.records(), before);
    assert_staging_is_free(&node);
}

#[test]
fn an_untrusted_source_is_never_asked_for_a_mirror_and_cannot_push_one() {
    for role in [Role::Miner, Role::Ordinary] {
        let (node, offer) = (ReplicaRig::with(role, |_, _| {}), Offer::new());
        node.replica.subscribe(format!("prefix:{}", key("in")).parse().unwrap()).unwrap();
        let (mut source, request) = (node.source(&numbered_signer(STRANGER)), opening(200, &[]));
        let page = page(&request, &offer.records, "", offer.root);
        source.send_signed(page, &request, &numbered_signer(STRANGER));
        source.wait(3 * MINUTE);
        assert!(source.requests.is_empty() && node.records().is_empty());
        assert!(!node.replica.is_ready());
        assert_staging_is_free(&node);
    }
}

#[test]
fn an_impostor_is_never_trusted_and_its_score_does_not_fade() {
    let (node, offer) = (ReplicaRig::with(Role::Miner, |_, _| {}), Offer::new());
    let impostor = node.connect("192.0.2.1:1", false).unwrap();
    let mut impostor = impostor.greet(services::MINER, Some(&numbered_signer(TRUSTED)));
    for _ in 0..6 {
        impostor.wait_for_request();
        impostor.wait(MINUTE);
        let request = impostor.request();
        let page = page(&request, &offer.records, "", offer.root);
        impostor.send_signed(page, &request, &numbered_signer(STRANGER));
        assert!(!impostor.status().is_trusted && !node.replica.is_ready());
    }
    assert!(impostor.is_closed() && node.connect("192.0.2.1:2", false).is_err());
    assert_eq!(node.records(), []);
}

#[test]
fn a_record_that_fails_only_on_its_owner_is_left_out_and_not_fetched_again_and_again() {
    let name = sign(&Draft::new(&Key::new("/sys/params").unwrap(), "v"), 1);
    let offered = [record("a", 1), name];
    let lenient = ReplicaRig::with(Role::Bootstrap, |_, options| {
        options.policy.system_keys.push(numbered_signer(WRITER).public_key());
    });
    lenient.put(&offered);
    let node = ReplicaRig::with(Role::Miner, |_, _| {});
    let source = node.connect("192.0.2.1:1", true).unwrap();
    let bits = services::MINER | services::SKIP_TO_DELETES;
    let mut source = source.greet(bits, Some(&numbered_signer(TRUSTED)));
    let mut cursors = Vec::new();
    for _ in 0..3 {
        source.wait_for_request();
        source.answer(&offered[..1], "one", lenient.root());
        let cursor = source.requests[0].cursor.clone();
        source.answer(if cursor == b"one" { &offered[1..] } else { &[] }, "", lenient.root());
        cursors.push(cursor);
    }
    assert_logged("left out 1 of its records");
    assert_eq!(cursors[2], [1], "the last session skips to the deletes");
    assert_eq!((&node.records()[..], source.status().syncs), (&offered[..1], 3));
}

#[test]
fn a_merge_skips_a_forged_record_ignores_root_changes_and_removes_nothing() {
    let node = ReplicaRig::bootstrap();
    node.put(&[record("own", 1)]);
    let mut source = node.source(&numbered_signer(STRANGER));
    source.answer(&[record("a", 1), forge(&record("b", 1))], "one", Hash::of("first"));
    source.answer(&[record("c", 1)], "", Hash::of("second"));
    assert_eq!(node.records(), [record("a", 1), record("c", 1), record("own", 1)]);
    assert_eq!(source.status().syncs, 1);
}

#[test]
fn a_mirror_that_finds_the_resolver_down_keeps_the_old_record_says_why_and_runs_again() {
    let services = Arc::new(Services::default());
    let owner = numbered_signer(WRITER);
    services.names.set_service(Identity::new("chat").signed_by(owner.public_key()));
    let node = ReplicaRig::with(Role::Ordinary, |_, options| {
        options.host.resolver = Some(services.clone());
        options.policy.resolve_again_after = Some(Duration::ZERO);
    });
    node.replica.subscribe("service:chat".parse().unwrap()).unwrap();
    let draft = Draft::new(&Key::new("/svc/chat/room").unwrap(), "text");
    let [old, new] = [1, 2].map(|seq| [draft.sign(&owner, seq, START).unwrap()]);
    // The root is that of a store with a resolver, since one without refuses the key.
    let root_of = |records: &[Record]| {
        let other = ReplicaRig::with(Role::Bootstrap, |_, options| {
            options.host.resolver = Some(services.clone());
        });
        other.put(records);
        other.root()
    };
    let (old_root, new_root) = (root_of(&old), root_of(&new));
    let mut source = node.source(&numbered_signer(TRUSTED));
    source.answer(&old, "", old_root);

    services.set_down(true);
    source.wait_for_request();
    source.answer(&new, "", new_root);
    assert_eq!(node.records(), old);
    assert!(source.status().last_error.is_some_and(|error| error.contains("it is down")));

    services.set_down(false);
    source.wait_for_request();
    source.answer(&new, "", new_root);
    assert_eq!((node.records(), source.status().last_error), (new.to_vec(), None));
}
