//! The vectors' Mirror, taken and served by real peers.

use sealkv::{
    Network, Options, Record, Signer,
    record::Timestamp,
    store::FeePolicy,
    sync::{Replication, Role},
    wire::{Message, SyncPage, SyncRequest},
};
use sealkv_testkit::{
    replica::{NODE, ReplicaRig},
    signers::numbered_signer,
};
use serde_json::Value;

use super::support::{Vector, load};

fn source_key(mirror: &Value) -> Signer {
    mirror["source_private_key"].text().parse().unwrap()
}

fn open(mirror: &Value, settings: Replication, key: Signer) -> ReplicaRig {
    let mut networks = [Network::Local, Network::Testnet, Network::Mainnet].into_iter();
    let network = networks.find(|network| network.magic() == mirror["magic"].to::<u32>());
    let mut options = Options::default();
    options.network = Some(network.expect("a known magic"));
    options.policy.fees = Some(FeePolicy::Free);
    ReplicaRig::open(settings, options, key, Timestamp(mirror["now"].to()))
}

fn exchanges(mirror: &Value) -> Vec<(SyncRequest, SyncPage)> {
    let read = |frame: &Value| Message::from_frame(&frame.bytes(), mirror["magic"].to()).unwrap();
    let exchange =
        |case: &Value| match (read(&case["request_frame"]), read(&case["response_frame"])) {
            (Some(Message::SyncRequest(request)), Some(Message::SyncResponse(page))) => {
                (request, page)
            }
            other => panic!("not a request and a page: {other:?}"),
        };
    mirror["pages"].cases().iter().map(exchange).collect()
}

/// In the order that we serve them: records by key, and then deletes.
fn contents(mirror: &Value) -> Vec<Record> {
    let mut records =
        Vec::from_iter(exchanges(mirror).into_iter().flat_map(|(_, page)| page.records));
    records.sort_by_key(|record| (record.is_delete(), record.key().into_owned()));
    records
}

#[test]
fn dkvs_mirror_is_installed_by_a_subscriber() {
    let mirror = load("dkvs/mirror.json");
    let mut settings = Replication::default();
    (settings.role, settings.trusted) = (Role::Ordinary, vec![mirror["validator_id"].to()]);
    let node = open(&mirror, settings, numbered_signer(NODE));
    for filter in &exchanges(&mirror)[0].0.filters {
        node.replica.subscribe(filter.parse().unwrap()).unwrap();
    }

    let mut source = node.source(&source_key(&mirror));
    for (expected, page) in exchanges(&mirror) {
        assert!(!node.replica.is_ready());
        // Session ids are random, so each page is signed again for ours.
        let request = source.request();
        assert_eq!((&request.cursor, &request.filters), (&expected.cursor, &expected.filters));
        let page = SyncPage { session: request.session, ..page };
        source.send_signed(page, &request, &source_key(&mirror));
    }
    assert!(node.replica.is_ready(), "{:?}", source.status());
    assert_eq!(node.root(), mirror["root"].to());
    let active = contents(&mirror).into_iter().filter(|record| !record.is_delete());
    assert_eq!(node.records(), Vec::from_iter(active));
}

#[test]
fn dkvs_mirror_is_served_by_a_source() {
    let mirror = load("dkvs/mirror.json");
    let node = open(&mirror, Replication::default(), source_key(&mirror));
    node.put(&contents(&mirror));
    let pages = node.client("192.0.2.1:1").pages(exchanges(&mirror).remove(0).0);
    assert!(pages.iter().all(|page| page.root == mirror["root"].to()));
    assert_eq!(Vec::from_iter(pages.into_iter().flat_map(|page| page.records)), contents(&mirror));
}
