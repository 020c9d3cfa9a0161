//! `prove` and `verify-proof`, and the routes of a running node.

use sealkv::{Key, Network, client::Client};
use sealkv_testkit::{node::Served, sandbox::Sandbox, wait::eventually};

fn store() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    ["a", "b", "c"].iter().for_each(|name| drop(sandbox.ok(&format!("put {name} value"))));
    let root = sandbox.json("checkpoint")["merkle_root"].as_str().unwrap().into();
    (sandbox, root)
}

#[test]
fn a_proof_is_checked_where_there_is_no_store() {
    let ((sandbox, root), client) = (store(), Sandbox::new());
    for (name, present) in [("b", true), ("d", false)] {
        // As an editor on Windows would save it.
        let pretty =
            serde_json::to_string_pretty(&sandbox.json(&format!("prove {name} --sign"))).unwrap();
        client.write("proof.json", format!("\u{feff}{}", pretty.replace('\n', "\r\n")));
        for trust in [format!("--root {root}"), format!("--signed-by {}", sandbox.id("node_id"))] {
            let result = client.json(&format!("verify-proof proof.json {trust}"));
            assert_eq!(result["key"], format!("/personal/{}/{name}", sandbox.id("account_id")));
            assert_eq!(result["present"], present);
        }
    }
    assert!(!client.data().exists());
}

#[test]
fn another_root_or_signer_or_an_edited_file_is_refused() {
    let (sandbox, root) = store();
    let proof = sandbox.ok("prove b --sign");
    let verify = |proof: &str, trust: &str| sandbox.pipe(proof, &format!("verify-proof - {trust}"));
    verify(&proof, &format!("--root {}", "0".repeat(64))).says(1, "does not lead to this root");
    verify(&proof, &format!("--signed-by {}", sandbox.id("pubkey"))).says(1, "not signed by");
    for (from, to) in [
        ("/b\"", "/a\""),
        (":true", ":false"),
        ("\"Seq\":1", "\"Seq\":2"),
        ("local", "testnet"),
        ("{", ""),
    ] {
        assert!(proof.contains(from));
        verify(&proof.replacen(from, to, 1), &format!("--root {root}")).says(1, "proves nothing");
    }
    verify(&proof, "").says(2, "--root");
}

#[test]
fn a_client_that_trusts_one_node_reads_through_another() {
    let ((trusted_box, _), other_box) = (store(), Sandbox::new());
    let _ = other_box.pipe(trusted_box.ok("export"), "import -").ok();
    let (trusted, other) = (trusted_box.serve(""), other_box.serve(""));
    let url = |node: &Served| node.greeting["url"].as_str().unwrap().to_owned();
    let signed = Client::new(&url(&trusted)).unwrap().signed_root().unwrap();
    let root = signed.verify(&trusted.node_id().parse().unwrap(), Network::Local).unwrap();
    let key = Key::new(format!("/personal/{}/c", trusted_box.id("account_id"))).unwrap();
    let (proof, _) = Client::new(&url(&other)).unwrap().prove(&key).unwrap();
    assert_eq!(proof.verify(&key, root).unwrap().unwrap().value(), b"value");

    let through_its_node = trusted_box.ok("prove c");
    let _ = other_box.pipe(through_its_node, &format!("verify-proof - --root {root}")).ok();
}

#[test]
fn a_node_that_holds_only_some_records_signs_no_root() {
    let ((source_box, _), sandbox) = (store(), Sandbox::new());
    let (source, account) = (source_box.serve(""), source_box.id("account_id"));
    let (peer, id) = (source.p2p(), source.node_id());
    let node =
        sandbox.serve(&format!("--peer {peer} --trust {id} --subscribe key:/personal/{account}/a"));
    let prove = format!("prove /personal/{account}/b");
    eventually("it is Ready", || sandbox.run(&prove).status == Some(0));
    assert!(sandbox.json(&prove).get("signed_root").is_none());
    let refusal =
        Client::new(node.greeting["url"].as_str().unwrap()).unwrap().signed_root().unwrap_err();
    assert!(refusal.to_string().contains("signs no root"), "{refusal}");
    assert!(sandbox.ok("status").contains(&format!("key:/personal/{account}/a")));
}

#[test]
fn the_reply_of_the_rest_route_is_checked_as_it_is() {
    let (sandbox, root) = store();
    let reply = serde_json::json!({ "code": 0, "msg": "ok", "data": sandbox.json("prove a"), "signed_root": null });
    let _ = sandbox.pipe(reply.to_string(), &format!("verify-proof - --root {root}")).ok();
}
