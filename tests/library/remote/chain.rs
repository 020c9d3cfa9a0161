use sealkv::{
    host::{Chain, ContractState, Contracts},
    record::Height,
    remote::{ChainRpc, Limits},
};
use sealkv_testkit::http_server::{Answer, Server};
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
    let server = Server::start([json!(7)].into_iter().chain(bad.clone()).map(result));
    let chain = client(&server);
    assert_eq!(chain.height(), None);
    assert_eq!(chain.refresh(), Ok(Height(7)));
    assert_eq!(chain.height(), Some(Height(7)));

    let requests = server.requests();
    assert_eq!(requests.len(), 1);
    assert_eq!(requests[0].body["method"], "getblockcount");
    assert_eq!(requests[0].authorization, None);

    for count in bad {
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
