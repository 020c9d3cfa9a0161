use sealkv::{
    host::{Chain, ChainProblem, ContractState, Contracts, Unreachable},
    record::Height,
    remote::{ChainRpc, Limits},
};
use sealkv_testkit::{
    chain_node::ChainNode,
    http_server::{Answer, Server},
};
use serde_json::{Value, json};

const AUTHORIZATION: &str = "Basic dXNlcjpzZXNhbWU=";

fn result(result: Value) -> Answer {
    Answer::ok(json!({"result": result, "error": null, "id": 1}))
}

fn client(server: &Server) -> ChainRpc {
    ChainRpc::new(&server.url(), Limits::default()).unwrap()
}

#[test]
fn contract_state_is_read_with_a_login() {
    let server = Server::start([result(json!({"code": 0, "data": {"state": {
        "templateName": "autopay.tc", "status": "active", "closed": false, "serviceName": "dkvs",
        "recipient": "tb1pnode", "feeAssetName": "brc20:f:sgas", "minAmountPerBlock": "1",
        "delegates": {"tb1ppayer": {"amountPerBlock": "10", "balance": "100", "status": "active"}},
    }}}))]);
    let mut expected = ContractState::autopay().paid_by("tb1ppayer", 10.into(), 100.into());
    expected.service_name = "dkvs".into();
    expected.recipient = "tb1pnode".into();
    expected.fee_asset_name = "brc20:f:sgas".into();
    expected.min_amount_per_block = Some(1.into());
    assert_eq!(client(&server).with_login("user", "sesame").state("tc1pool"), Ok(Some(expected)));

    let request = server.requests().remove(0);
    assert_eq!(request.line, "POST /");
    assert_eq!(request.authorization.as_deref(), Some(AUTHORIZATION));
    assert_eq!(request.body["method"], "getcontractstate");
    assert_eq!(request.body["params"], json!(["tc1pool"]));
}

#[test]
fn only_the_node_can_say_that_a_contract_does_not_exist() {
    let missing = result(json!({"details": {"exists": false}}));
    let server = Server::start([missing, Answer::status(404, ""), result(Value::Null)]);
    let chain = client(&server);
    assert_eq!(chain.state("tc1pool"), Ok(None));
    assert!(chain.state("tc1pool").unwrap_err().to_string().contains("404"));
    assert!(chain.state("tc1pool").is_err());
}

#[test]
fn the_height_moves_only_on_a_good_refresh() {
    let bad = [json!(-1), json!("8"), json!(1.5), json!(u64::MAX), Value::Null];
    let node = ChainNode::at(7);
    let chain = client(&node.server);
    assert_eq!(chain.height(), None);
    assert_eq!(chain.refresh(), Ok(Height(7)));
    assert_eq!(chain.height(), Some(Height(7)));

    let requests = node.server.requests();
    assert_eq!(requests[0].body["method"], "getblockcount");
    assert_eq!(requests[0].authorization, None);

    assert_eq!(chain.refresh(), Ok(Height(7)));
    assert_eq!(node.server.requests().len(), 1, "an unchanged height needs no further question");

    for count in bad {
        node.set("getblockcount", count.clone());
        assert!(chain.refresh().is_err(), "{count}");
        assert_eq!(chain.height(), Some(Height(7)));
    }
}

#[test]
fn a_calls_error_is_reported_under_any_status() {
    for status in [200, 500] {
        let body = json!({"result": 7, "error": {"code": -28, "message": "warming up"}});
        let error = client(&Server::start([Answer::status(status, body)])).refresh().unwrap_err();
        assert_eq!(error.to_string(), "getblockcount failed with \"warming up\"");
    }
}

#[test]
fn the_password_shows_neither_in_debug_nor_in_errors() {
    let echo = format!("bad login user:sesame in {AUTHORIZATION}");
    let json_echo = json!({"error": {"message": echo}});
    let server = Server::start([Answer::status(401, &echo), Answer::status(401, json_echo)]);
    let chain = client(&server).with_login("user", "sesame");
    let in_url = ChainRpc::new(&server.url().replace("//", "//user:sesame@"), Limits::default());
    let shown = format!("{chain:?} {:?} {:?} {in_url:?}", chain.refresh(), chain.refresh());
    for expected in ["401", "bad login", "must not hold"] {
        assert!(shown.contains(expected), "{shown}");
    }
    assert!(!shown.contains("sesame") && !shown.contains(&AUTHORIZATION[6..]), "{shown}");
}

fn contract() -> Value {
    json!({"templateName": "autopay.tc", "status": "active"})
}

#[test]
fn a_chain_node_that_is_syncing_gives_neither_height_nor_state() {
    let peers =
        |heights: &[u64]| Value::from_iter(heights.iter().map(|it| json!({"currentheight": it})));
    for (method, behind, level) in [
        (
            "getblockchaininfo",
            json!({"initialblockdownload": true}),
            json!({"initialblockdownload": false}),
        ),
        ("getblockchaininfo", json!({"headers": 107}), json!({"headers": 106})),
        ("getpeerinfo", peers(&[900, 900, 100]), peers(&[900, 100, 100])),
    ] {
        let node = ChainNode::at(100);
        node.set("getcontractstate", contract());
        node.set(method, behind);
        let chain = client(&node.server);
        assert!(chain.refresh().unwrap_err().to_string().contains("still syncing"));
        assert_eq!((chain.height(), chain.problem()), (None, Some(ChainProblem::Syncing)));
        assert!(chain.state("pool").unwrap_err().to_string().contains("still syncing"));
        node.answer(method, Answer::status(502, ""));
        assert!(chain.refresh().is_err() && chain.state("pool").is_err());

        node.set(method, level);
        assert_eq!((chain.refresh(), chain.problem()), (Ok(Height(100)), None));
        assert_eq!(chain.state("pool"), Ok(Some(ContractState::autopay())));
    }
}

#[test]
fn a_height_that_falls_is_not_believed_until_it_is_back() {
    let node = ChainNode::at(100);
    node.set("getcontractstate", contract());
    let chain = client(&node.server);
    chain.refresh().unwrap();
    node.set("getblockcount", json!(3));
    assert!(chain.refresh().unwrap_err().to_string().contains("from 100 to 3"));
    node.answer("getblockcount", Answer::status(500, ""));
    chain.refresh().unwrap_err();
    assert_eq!(
        (chain.height(), chain.problem()),
        (Some(Height(100)), Some(ChainProblem::HeightFell))
    );
    assert!(chain.state("pool").is_err());

    node.set("getblockcount", json!(100));
    assert_eq!(chain.refresh(), Ok(Height(100)));
    assert!(chain.state("pool").is_ok());
}

#[test]
fn a_limited_user_gets_the_height_and_is_told_why_it_gets_no_state() {
    let node = ChainNode::at(7);
    ["getblockchaininfo", "getpeerinfo", "getcontractstate"]
        .into_iter()
        .for_each(|it| node.deny(it));
    let chain = client(&node.server);
    assert_eq!(chain.refresh(), Ok(Height(7)));
    assert!(chain.state("pool").unwrap_err().to_string().contains("rpclimituser"));
    assert_eq!(chain.lasting_problem(), Some(ChainProblem::LacksRights));
    node.set("getcontractstate", contract());
    assert!(chain.state("pool").is_ok() && chain.lasting_problem().is_none());
}

#[test]
fn payers_do_not_count_towards_the_limit_of_a_reply_but_all_else_does() {
    let payer = json!({"amountPerBlock": "1", "balance": "9", "status": "active"});
    let mut state = contract();
    state["delegates"] =
        Value::from_iter((0..5000).map(|n| (format!("tb1p{n:058}"), payer.clone())));
    let node = ChainNode::at(7);
    let mut limits = Limits::default();
    limits.max_reply_bytes = 32 << 10;
    let chain = ChainRpc::new(&node.url(), limits).unwrap();
    node.set("getcontractstate", json!({"code": 0, "data": state}));
    assert_eq!(chain.state("pool"), ContractState::from_rpc_result(&state));

    // Only one list of payers earns room, or the members between several could fill any memory.
    node.set("getcontractstate", json!({"data": state, "state": state}));
    let anew = ChainRpc::new(&node.url(), limits).unwrap();
    assert_eq!(anew.state("pool").unwrap_err().to_string(), "the reply is over 32768 bytes");

    state["recipient"] = "x".repeat(40 << 10).into();
    node.set("getcontractstate", state);
    assert_eq!(chain.state("pool").unwrap_err().to_string(), "the reply is over 32768 bytes");
}

#[test]
fn a_streamed_state_is_the_one_that_is_read_whole() {
    let node = ChainNode::at(7);
    let chain = client(&node.server);
    for delegates in [json!(null), json!([1]), json!("x"), json!(1), json!(true), json!({"a": 1})] {
        let state = json!({"templateName": "autopay.tc", "more": [{}], "delegates": delegates});
        for result in [json!({"data": {"state": state}}), json!({"code": 3, "state": state}), state]
        {
            node.set("getcontractstate", result.clone());
            assert_eq!(chain.state("pool"), ContractState::from_rpc_result(&result), "{result}");
        }
    }
    node.set("getcontractstate", json!({"delegates": {"a": {}}, "state": contract()}));
    assert!(chain.state("pool").unwrap_err().to_string().contains("outside the state"));
}

#[test]
fn a_long_reading_that_fails_is_not_repeated_at_once() {
    let node = ChainNode::at(7);
    let delegates = Value::from_iter((0..10_001).map(|n| (format!("{n:05}"), json!({}))));
    node.set("getcontractstate", json!({"delegates": delegates}));
    let chain = client(&node.server);
    let mut on_payer = |address: &str, _| {
        if address == "10000" { Err(Unreachable::new("too many")) } else { Ok(()) }
    };
    for _ in 0..3 {
        assert_eq!(chain.stream_state("pool", &mut on_payer), Err(Unreachable::new("too many")));
    }
    assert_eq!(node.calls("getcontractstate"), 1);
}
