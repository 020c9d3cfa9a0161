//! Names, heights and fees, from the configuration or a scripted server on loopback.

use sealkv_testkit::{
    chain_node::ChainNode,
    http_server::{Answer, Server},
    sandbox::Sandbox,
    wait::eventually,
};
use serde_json::{Value, json};

#[test]
fn a_transferred_name_hides_its_former_owners_records() {
    let sandbox = Sandbox::new();
    sandbox.run("put /name/alice v").says(1, "no name resolver");
    let pubkey = sandbox.id("pubkey");
    let service = format!("[[resolver.services]]\nname = 'relay'\nsigning_keys = ['{pubkey}']");
    let give_to = |id: Value| {
        let name = format!("name = 'Alice'\nowner_addresses = [{}]", id["address"]);
        sandbox.configure(&format!("{service}\n[[resolver.names]]\n{name}"));
    };
    give_to(sandbox.json("id"));
    sandbox.ok("put /name/alice mine");
    sandbox.ok("put /svc/relay/port 1");
    sandbox.ok("key new buyer");
    sandbox.run("put /name/alice theirs --key buyer").says(1, "does not own");

    give_to(sandbox.json("id --key buyer"));
    assert_eq!(sandbox.json("name transferred alice relay"), json!({"marked": 2, "hidden": 1}));
    sandbox.run("get /name/alice").says(1, "not found");
    sandbox.ok("put /name/alice theirs --key buyer");
    assert_eq!(sandbox.ok("get /svc/relay/port"), "1");
}

#[test]
fn the_name_service_is_asked_again_when_due_and_its_failure_exits_with_3() {
    let sandbox = Sandbox::new();
    let owner = json!({"code": 0, "data": {"name": "alice", "address": sandbox.id("address")}});
    let server = Server::start([Answer::ok(owner), Answer::status(500, "")]);
    let resolver = format!("resolver.url = '{}'", server.url());
    sandbox.configure(&resolver);
    sandbox.ok("put /name/alice one");
    sandbox.ok("put /name/alice two");
    assert_eq!(server.request_lines(), ["GET /ns/name/alice"]);
    sandbox.configure(&format!("{resolver}\npolicy.resolve_again_after = '0s'"));
    sandbox.run("put /name/alice three").says(3, "resolver unavailable");
}

#[test]
fn each_command_reads_the_height_once_with_the_configured_login() {
    let chain = ChainNode::at(9);
    let url = chain.url();
    let sandbox = Sandbox::configured(&format!(
        "chain = {{ url = '{url}', user = 'user', password_file = 'password' }}"
    ));
    sandbox.write("sealkv-data/password", "secret\r\n");
    sandbox.ok("put a v --expiry-height 10");
    assert_eq!(sandbox.json("checkpoint")["height"], 9);
    chain.set("getblockcount", json!(10));
    sandbox.run("get a").says(1, "not found");
    let requests = chain.server.requests();
    assert!(
        requests.iter().all(|it| it.authorization.as_deref() == Some("Basic dXNlcjpzZWNyZXQ="))
    );
    assert_eq!(requests.iter().filter(|it| it.body["method"] == "getblockcount").count(), 3);
}

#[test]
fn without_the_height_only_writes_that_need_it_fail() {
    let server = Server::start(vec![Answer::status(500, ""); 2]);
    let sandbox = Sandbox::configured(&format!("chain.url = '{}'", server.url()));
    sandbox.run("put a v").says(0, "warning: the chain's height is not known");
    sandbox.run("put a v --expiry-height 10").says(3, "error: the chain's height is not known");
}

#[test]
fn under_autopay_a_write_names_the_policys_contract() {
    let sandbox = Sandbox::new();
    let payer = json!({"amountPerBlock": "1", "balance": "100", "status": "active"});
    let chain = ChainNode::at(5);
    chain.set("getcontractstate", json!({
        "templateName": "autopay.tc", "status": "active", "delegates": {sandbox.id("address"): payer},
    }));
    sandbox.configure(&autopay_through(&chain));
    sandbox.ok("put a v");
    sandbox.ok("put b v --autopay");
    sandbox.run("put c v --autopay pool").says(1, "capacity exceeded");
    sandbox.run("put a v --autopay other").says(1, "another contract");
    sandbox.run("put a v --free-local").says(1, "only AUTOPAY");
}

fn autopay_through(chain: &ChainNode) -> String {
    format!(
        "fees = 'autopay'
         autopay = {{ contract = 'pool', full_record_fee_per_block = '0.5' }}
         chain.url = '{}'",
        chain.url()
    )
}

#[test]
fn readyz_names_what_is_wrong_with_the_chain_node() {
    type Plant = fn(&ChainNode);
    let faults: [(Plant, &str); 3] = [
        (|chain| chain.deny("getcontractstate"), "the RPC user lacks the rights"),
        (|chain| chain.answer("getblockcount", Answer::status(401, "")), "or its password"),
        (|chain| chain.set("getpeerinfo", json!([{"currentheight": 900}])), "still syncing"),
    ];
    for (plant, cause) in faults {
        let chain = ChainNode::at(5);
        plant(&chain);
        let sandbox = Sandbox::configured(&autopay_through(&chain));
        let node = sandbox.serve("");
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = ureq::Agent::from(agent.build());
        eventually(cause, || {
            let mut reply = agent.get(format!("{}/readyz", node.url())).call().unwrap();
            reply.status() == 503 && reply.body_mut().read_to_string().unwrap().contains(cause)
        });
    }
}
