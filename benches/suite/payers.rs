//! Paid writes under a contract with very many payers.

use std::{fs, time::Instant};

use sealkv::{Draft, Key, Network, record::FeeProof};
use sealkv_testkit::{chain_node::ChainNode, records::sign, signers::signer};
use serde_json::{Value, json};

use crate::{
    data::DIVISOR,
    node::{Node, eventually},
    report::Report,
    scratch::scratch,
};

const PAYERS: usize = 200_000 / DIVISOR;
const HEIGHTS: u64 = 4;

pub fn run(report: &mut Report) {
    let me = signer("payer");
    let payment = |number: usize| json!({"amountPerBlock": (10 + number).to_string(), "balance": "1000000.5", "status": "active"});
    let addresses = (1..PAYERS).map(|number| format!("bcrt1p{number:058}"));
    let addresses = addresses.chain([me.public_key().address(Network::Local)]);
    let delegates = Value::from_iter(addresses.zip((0..).map(payment)));
    let chain = ChainNode::at(1);
    let state = json!({"templateName": "autopay.tc", "status": "active", "delegates": delegates});
    chain.set("getcontractstate", state);

    let data = scratch();
    let settings = format!(
        "fees = 'autopay'\nautopay = {{ contract = 'pool', full_record_fee_per_block = '1' }}\nchain.url = '{}'",
        chain.url()
    );
    fs::write(data.path().join("sealkv.toml"), settings).unwrap();
    let node = Node::start(data.path(), &["--memory", "24MiB"]);
    let first_write_at = |height: u64| {
        chain.set("getblockcount", json!(height));
        eventually("the node has the height", || node.status()["height"] == height);
        let key = Key::personal(me.account_id(), &height.to_string()).unwrap();
        let draft =
            Draft::new(&key, "v").fee_proof(&FeeProof::Autopay { pool_contract: "pool".into() });
        let line = serde_json::to_string(&sign(&me, &draft, 1)).unwrap();
        let started = Instant::now();
        node.client().write(&line);
        started.elapsed()
    };
    let longest = (2..2 + HEIGHTS).map(first_write_at).max().unwrap();
    report.seconds("the first write at a new height: the longest", longest);
    report.mebibytes("peak memory", node.stop().peak_bytes).at_most(24.0);
}
