use std::sync::Arc;

use sealkv::{
    Draft, Key, Network, Options,
    host::{Identity, NameQuery, Resolver, Unreachable},
    record::{Cause, Namespace, name_id},
    remote::{Limits, NameService},
};
use sealkv_testkit::{
    http_server::{Answer, Server},
    signers::signer,
};
use serde_json::{Value, json};

fn data(data: Value) -> Answer {
    Answer::ok(json!({"code": 0, "msg": "ok", "data": data}))
}

fn error(message: &str) -> Answer {
    Answer::ok(json!({"code": -1, "msg": message, "data": null}))
}

fn owner(name: &str, address: &str) -> Answer {
    data(json!({"name": name, "address": address}))
}

fn page(total: u64, names: &[&str]) -> Answer {
    let names: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    data(json!({"address": "tb1psigner", "total": total, "names": names}))
}

fn resolve(server: &Server, id: &str) -> Result<Option<Identity>, Unreachable> {
    let service = NameService::new(&server.url(), Limits::default()).unwrap();
    service.resolve(&NameQuery::new(Namespace::Name, id, "tb1psigner"))
}

#[test]
fn names_and_services_resolve_to_their_owner() {
    let server = Server::start([owner("alice.sats", "tb1powner"), owner("", " tb1powner ")]);
    let url = format!(" {}/testnet/\r\n", server.url().to_uppercase());
    let service = NameService::new(&url, Limits::default()).unwrap();
    for namespace in [Namespace::Name, Namespace::Svc] {
        let identity = service.resolve(&NameQuery::new(namespace, "alice.sats", "tb1psigner"));
        assert_eq!(identity, Ok(Some(Identity::new("alice.sats").owned_by("tb1powner"))));
        assert_eq!(server.request_lines(), ["GET /testnet/ns/name/alice.sats"]);
    }
}

#[test]
fn the_services_spelling_is_the_canonical_name() {
    let server = Server::start([owner("bob", "tb1powner")]);
    assert_eq!(resolve(&server, "alice").unwrap().unwrap().name, "bob");
}

#[test]
fn the_services_word_or_no_address_means_no_such_name() {
    for answer in [error("can't find name alice"), owner("alice", ""), data(Value::Null)] {
        assert_eq!(resolve(&Server::start([answer]), "alice"), Ok(None));
    }
}

#[test]
fn a_404_or_another_error_says_nothing_about_a_name() {
    for id in ["alice".into(), name_id("zoë")] {
        for (answer, words) in [(Answer::status(404, "<html>"), "URL"), (error("busy"), "busy")] {
            let error = resolve(&Server::start([answer]), &id).unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        }
    }
}

#[test]
fn only_an_answer_about_a_hashed_name_itself_hides_its_records() {
    let (alice, name) = (signer("alice"), "zoë");
    let server = Server::start([
        page(0, &[]),
        page(1, &[name]),
        owner(name, &alice.public_key().address(Network::Local)),
        // The records under `/name` are looked up once after each of the three transfers below.
        error("can't find name zoë"),
        Answer::status(404, ""),
        owner(name, "tb1pnew"),
    ]);
    let mut options = Options::default();
    let service = NameService::new(&server.url(), Limits::default()).unwrap();
    options.host.resolver = Some(Arc::new(service));
    let store = options.open_backend(Arc::new(sealkv_memory::Memory::new())).unwrap();
    let key = Key::new(format!("/name/{}", name_id(name))).unwrap();
    let write = || store.write(&alice, &Draft::new(&key, "x"));
    assert_eq!(write().unwrap_err().cause(), Some(Cause::Unresolved));
    write().unwrap();
    server.requests();

    assert_eq!(store.names_transferred(&[name]).unwrap(), 0);
    assert!(store.names_transferred(&[name]).unwrap_err().is_retryable());
    assert!(store.get(&key).unwrap().is_some());
    assert_eq!(store.names_transferred(&[name]).unwrap(), 1);
    assert_eq!(server.request_lines(), ["GET /ns/name/zo%C3%AB"; 3]);
}

#[test]
fn dots_never_reach_another_route() {
    let server = Server::start([]);
    assert_eq!([".", ".."].map(|id| resolve(&server, id)), [Ok(None), Ok(None)]);
    assert!(server.requests().is_empty());
}

#[test]
fn a_hashed_name_is_found_among_the_signers_names() {
    let name = "zoë/a?b";
    let server =
        Server::start([page(501, &["a", "b"]), page(501, &[name]), owner(name, "tb1pnew")]);
    assert_eq!(resolve(&server, &name_id(name)), Ok(Some(Identity::new(name).owned_by("tb1pnew"))));
    let expected = [
        "GET /ns/address/tb1psigner?start=0&limit=500",
        "GET /ns/address/tb1psigner?start=500&limit=500",
        "GET /ns/name/zo%C3%AB%2Fa%3Fb",
    ];
    assert_eq!(server.request_lines(), expected);
}

#[test]
fn registering_the_digits_of_a_hash_gains_nothing() {
    let id = name_id("zoë");
    let server = Server::start([page(1, &[&id]), owner(&id, "tb1psigner")]);
    assert_eq!(resolve(&server, &id), Ok(None));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn an_endless_list_of_names_is_given_up() {
    let server = Server::start(vec![page(u64::MAX, &["a"]); 21]);
    let error = resolve(&server, &name_id("zoë")).unwrap_err();
    assert_eq!(error.to_string(), "the signer has over 20 pages of names");
    assert_eq!(server.requests().len(), 20);
}
