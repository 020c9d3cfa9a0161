//! The HTTP operations, grants and proofs of possession.

use sealkv::private::{
    Code, Event, Problem,
    client::Author,
    http::{Request, Response},
    payload::AccountData,
};
use sealkv_testkit::{
    clock::{DAY, HOUR, MINUTE},
    station::{StationRig, code, set},
};
use serde_json::{Value, json};

const ORIGIN: &str = "https://station.example";
const LIST: &str = "https://station.example/_arkret/self/account_data";

fn grant(rig: &StationRig, author: &Author) -> String {
    rig.station.issue_grant(&author.caller(), HOUR).unwrap().grant
}

fn get(rig: &StationRig, url: &str, headers: &[(&str, &str)]) -> Response {
    rig.station.respond(&Request { method: "GET", url, headers, body: &[] })
}

fn call(rig: &StationRig, author: &Author, method: &str, path: &str, body: &[u8]) -> (u16, Value) {
    let (grant, url) = (grant(rig, author), &format!("{ORIGIN}{path}"));
    let proof = author.secret.dpop(&grant, method, url, rig.now()).unwrap();
    let headers = &[("authorization", &*format!("DPoP {grant}")), ("dpop", &proof)];
    let response = rig.station.respond(&Request { method, url, headers, body });
    assert_eq!(response.content_type == "application/problem+json", response.status >= 400);
    (response.status, serde_json::from_slice(&response.body).unwrap())
}

fn read(rig: &StationRig, author: &Author, path: &str) -> (u16, Value) {
    call(rig, author, "GET", &format!("/_arkret/self/{path}"), &[])
}

fn send(rig: &StationRig, author: &Author, event: &Event) -> (u16, Value) {
    let (method, path) = event.operation().route();
    call(rig, author, method, &path, &event.request_body())
}

#[test]
fn account_data_is_written_read_and_deleted_with_the_stated_statuses() {
    let rig = StationRig::new();
    let author = &rig.person("a").author;
    let first = rig.sign(author, set("app.é:%", 0, "one"));
    let created = send(&rig, author, &first);
    assert_eq!((created.0, &created.1["content"]), (201, &json!("one")));
    let (status, entry) = send(&rig, author, &rig.sign(author, set("app.é:%", 1, "two")));
    assert_eq!((status, &entry["revision"]), (200, &json!(2)));
    assert_eq!(send(&rig, author, &first), created);
    assert_eq!(read(&rig, author, "account_data/app.%C3%A9:%25"), (200, entry.clone()));
    assert_eq!(read(&rig, author, "account_data").1, json!({ "account_data_entries": [entry] }));

    let (status, body) = send(&rig, author, &rig.sign(author, set("app.é:%", 7, "late")));
    assert_eq!((status, &body["type"]), (409, &json!("https://arkret.org/problems/cas_conflict")));
    assert_eq!(Problem::from_json(&body).unwrap().extension("current_entry"), Some(&entry));
    let delete = rig.sign(author, AccountData::delete("app.é:%".parse().unwrap(), 2));
    assert_eq!(send(&rig, author, &delete).0, 200);
    let (status, body) = read(&rig, author, "account_data/app.%C3%A9%3A%25");
    assert_eq!((status, &body["current_revision"]), (404, &json!(3)));
}

#[test]
fn the_other_operations_have_their_routes() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let (author, agent) = (&person.author, rig.agent(&person));
    let proposal =
        rig.sign(&agent, rig.draft(&agent, &person, "d").seal(&person.recipients()).unwrap());
    assert_eq!(call(&rig, &agent, "POST", "/_arkret/self/events", &proposal.request_body()).0, 501);
    assert_eq!(send(&rig, &agent, &proposal).1["accepted_event_id"], proposal.id().as_str());

    let frame = read(&rig, author, "account/subscribe").1;
    assert_eq!(frame["agent_draft_pending_intents"]["items"][0]["value"]["draft_id"], "d");
    let after = format!("account/subscribe?after={}", frame["cursor"].as_str().unwrap());
    assert_eq!(read(&rig, author, &after).1["agent_draft_pending_intents"]["mode"], "delta");
    assert_eq!(read(&rig, &agent, "account/subscribe"), (200, json!({})));
    assert_eq!(read(&rig, &agent, "account_data").0, 403);
    assert_eq!(read(&rig, author, "read-cursors"), (200, json!({ "markers": [] })));
    assert_eq!(read(&rig, author, "read-cursors?realm_id=x").0, 400);
    assert_eq!(read(&rig, author, "nothing").0, 404);
}

#[test]
fn a_proof_must_fit_the_key_grant_method_url_and_time() {
    let rig = StationRig::new();
    let (author, other) = (&rig.person("a").author, &rig.person("a").author);
    let (own, second, now) = (grant(&rig, author), grant(&rig, author), rig.now());
    let (authorization, before) = (format!("DPoP {own}"), rig.backend.dump());
    let status =
        |proof: &str| get(&rig, LIST, &[("Authorization", &authorization), ("DPoP", proof)]).status;
    let good = || author.secret.dpop(&own, "GET", LIST, now).unwrap();
    let foreign = other.secret.dpop(&own, "GET", LIST, now).unwrap();
    let signature = |proof: &str| proof.rsplit_once('.').unwrap().1.to_owned();
    let proof = good();
    for proof in [
        proof.replace(&signature(&proof), &signature(&good())),
        proof.replace(&signature(&proof), ""),
        foreign,
        author.secret.dpop(&second, "GET", LIST, now).unwrap(),
        author.secret.dpop(&own, "PUT", LIST, now).unwrap(),
        author.secret.dpop(&own, "GET", &format!("{LIST}/k"), now).unwrap(),
        author.secret.dpop(&own, "GET", &LIST.replace("station", "other"), now).unwrap(),
        author.secret.dpop(&own, "GET", LIST, now - 2 * MINUTE).unwrap(),
        author.secret.dpop(&own, "GET", LIST, now + 2 * MINUTE).unwrap(),
        String::new(),
    ] {
        assert_eq!(status(&proof), 401, "{proof}");
    }
    let (grant_header, proof_header) = (("Authorization", &*authorization), ("DPoP", &*proof));
    let bearer = ("Authorization", &*format!("Bearer {own}"));
    let twice = [grant_header, proof_header, proof_header];
    for headers in [&[][..], &[grant_header], &[proof_header], &[bearer, proof_header], &twice] {
        assert_eq!(get(&rig, LIST, headers).status, 401);
    }
    assert_eq!(get(&rig, &format!("{LIST}?access_token={own}"), &twice[..2]).status, 401);
    assert!(rig.backend.dump() == before, "a refused caller wrote");

    let spelled = "HTTPS://Station.example:443/_arkret/self/account%5Fdata";
    assert_eq!(status(&author.secret.dpop(&own, "GET", spelled, now).unwrap()), 200);
    for (name, status) in [("account_data.read.list", 200), ("read_cursor.read.list", 400)] {
        let name = ("Arkret-Operation", &*format!("ak.self.{name}.v1"));
        assert_eq!(get(&rig, LIST, &[grant_header, ("DPoP", &good()), name]).status, status);
    }
}

#[test]
fn a_proof_works_once_even_across_a_restart() {
    let rig = StationRig::new();
    let author = &rig.person("a").author;
    let grant = grant(&rig, author);
    let proof = author.secret.dpop(&grant, "GET", LIST, rig.now()).unwrap();
    let headers = [("Authorization", &*format!("DPoP {grant}")), ("DPoP", &proof)];
    assert_eq!([(); 2].map(|()| get(&rig, LIST, &headers).status), [200, 401]);
    let rig = rig.restarted();
    rig.clock.advance(MINUTE);
    rig.station.upkeep().unwrap();
    assert_eq!(get(&rig, LIST, &headers).status, 401);
}

#[test]
fn a_grant_is_stored_as_a_hash_and_ends_with_its_time_or_its_device() {
    let rig = StationRig::new();
    let people = [rig.person("a"), rig.person("a")];
    let grants = people.each_ref().map(|person| grant(&rig, &person.author));
    assert!(!rig.backend.holds(&grants[0]));
    let statuses = || {
        [0, 1].map(|n| {
            let proof = people[n].author.secret.dpop(&grants[n], "GET", LIST, rig.now()).unwrap();
            get(&rig, LIST, &[("Authorization", &format!("DPoP {}", grants[n])), ("DPoP", &proof)])
                .status
        })
    };
    assert_eq!(statuses(), [200, 200]);
    rig.revoke(&people[0]);
    assert_eq!(statuses(), [401, 200]);
    rig.clock.advance(HOUR);
    assert_eq!(statuses(), [401, 401]);
    rig.station.upkeep().unwrap();
    assert_eq!(rig.backend.rows_in("private.credentials"), 0);
    assert_eq!(
        code(rig.station.issue_grant(&people[0].author.caller(), HOUR)),
        Code::DeviceRevoked
    );
    assert_eq!(
        code(rig.station.issue_grant(&people[1].author.caller(), 91 * DAY)),
        Code::ParamInvalid
    );
}
