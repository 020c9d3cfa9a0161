//! `id`, `put`, `get`, `delete`, `list`, `usage` and `mail`.

use sealkv::{Network, Record, Signer};
use sealkv_testkit::sandbox::Sandbox;
use serde_json::json;

#[test]
fn id_shows_a_writer_and_a_separate_node_that_stay_the_same() {
    let sandbox = Sandbox::new();
    let id = sandbox.json("id --network testnet");
    let key = |name| {
        let secret = String::from_utf8(sandbox.read(name)).unwrap();
        secret.lines().next().unwrap().parse::<Signer>().unwrap().public_key()
    };
    let (writer, node) = (key("sealkv-data/writer.key"), key("sealkv-data/node.key"));
    assert_ne!(writer, node);
    let (account, address) = (writer.account_id(), writer.address(Network::Testnet));
    assert_eq!(
        id,
        json!({"account_id": account, "pubkey": writer, "address": address, "node_id": node})
    );
    assert_eq!(sandbox.json("id"), id);
    assert!(sandbox.ok("id").contains(&address));
}

#[test]
fn put_raises_the_seq_and_get_finds_the_record_by_key_or_hash() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json("put notes/a one")["seq"], 1);
    let put = sandbox.json("put notes/a -2");
    let key = format!("/personal/{}/notes/a", sandbox.id("account_id"));
    let record: Record = serde_json::from_value(sandbox.json(&format!("get {key}"))).unwrap();
    let hash = record.hash();
    assert_eq!(
        put,
        json!({"key": key, "seq": 2, "hash": hash, "changed": true, "outcome": "stored"})
    );
    assert_eq!(sandbox.ok("get notes/a"), "-2");
    assert_eq!(sandbox.ok(&format!("get --hash {hash}")), "-2");
    assert!(sandbox.run("get notes/b --json").says(1, "notes/b was not found").stdout.is_empty());
}

#[test]
fn a_value_from_a_file_or_standard_input_comes_back_byte_for_byte() {
    let (sandbox, bytes) = (Sandbox::new(), Vec::from_iter(0..=255));
    sandbox.write("value", &bytes);
    sandbox.ok("put a --file value");
    let _ = sandbox.pipe(&bytes, "put b --file -").ok();
    assert_eq!(sandbox.run("get a").ok().stdout, bytes);
    assert_eq!(sandbox.run("get b").ok().stdout, bytes);
}

#[test]
fn an_oversized_value_is_refused_before_its_input_ends() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.spawn("put a --file -");
    running.feed(vec![b'x'; 1 << 20]);
    running.wait().says(1, "over the limit of 16384 bytes");
}

#[test]
fn refusals_exit_with_1_wrong_usage_with_2_and_a_full_disk_with_3() {
    let sandbox = Sandbox::new();
    sandbox.run("put Upper v").says(1, "invalid dkvs key");
    sandbox.run(&format!("put /personal/{:064}/a v", 0)).says(1, "permission denied");
    sandbox.run("put /tmp/a v").says(1, "needs a time to live");
    sandbox.run("put a v --fees closed").says(1, "closed");
    sandbox.run("put a").says(2, "<VALUE>");
    sandbox.run("put a v --file f").says(2, "cannot be used with");
    sandbox.run("put a --file absent").says(2, "cannot read absent");
    sandbox.run("put a v --ttl 60").says(2, "a duration such as");
    sandbox.run("put a v --autopay").says(2, "needs a CONTRACT");
    sandbox.run("put a v --memory 1MiB").says(2, "at least 16MiB");
    sandbox.run("put a v --threads 0").says(2, "from 1 to");
    sandbox.run("put a v --max-disk 1").says(3, "size limit");
    assert_eq!(sandbox.ok("list"), "");
}

#[test]
fn put_says_so_when_nothing_changed() {
    let sandbox = Sandbox::new();
    sandbox.write("key", format!("{:064}", 7));
    let signer: Signer = format!("{:064}", 7).parse().unwrap();
    let key = sealkv::Key::personal(signer.account_id(), "a").unwrap();
    let last = sealkv::Draft::delete(&key);
    let store = sealkv::Store::open(sandbox.data()).unwrap();
    store.put(last.sign(&signer, u64::MAX, store.now().time).unwrap()).unwrap();
    store.close().unwrap();
    assert_eq!(sandbox.json("put a v --key key")["changed"], false);
    assert!(sandbox.ok("put a v --key key").starts_with("nothing changed"));
}

#[test]
fn delete_removes_a_record_and_needs_force_for_an_absent_one() {
    let sandbox = Sandbox::new();
    sandbox.ok("put a v");
    let deleted = sandbox.json("delete a");
    assert_eq!((&deleted["seq"], &deleted["changed"]), (&json!(2), &json!(true)));
    sandbox.run("get a").says(1, "not found");
    sandbox.run("delete b").says(1, "not found");
    sandbox.ok("delete b --force");
    assert_eq!(sandbox.json("put b v")["seq"], 2);
}

#[test]
fn list_pages_through_whole_segments_in_key_order() {
    let sandbox = Sandbox::new();
    for key in ["n/c", "n/a", "no", "n/b"] {
        sandbox.ok(&format!("put {key} value"));
    }
    let own = format!("/personal/{}/", sandbox.id("account_id"));
    let keys = |line: &str| -> Vec<_> {
        let records = sandbox.run(&format!("list --json {line}")).ok().json_lines();
        records.iter().map(|record| record["Key"].as_str().unwrap().replace(&own, "")).collect()
    };
    assert_eq!(keys(""), ["n/a", "n/b", "n/c", "no"]);
    assert_eq!(keys("n/"), ["n/a", "n/b", "n/c"]);
    assert_eq!(keys(&format!("{own}n --after n/a --limit 1")), ["n/b"]);
    assert_eq!(sandbox.ok("list no"), format!("{own}no\t1\t5\n"));
    for command in ["list /", "usage /", "list /tmp"] {
        sandbox.run(command).says(2, "`sealkv export` prints all records");
    }
}

#[test]
fn usage_counts_the_store_or_a_prefix_and_summarises_a_collection() {
    let sandbox = Sandbox::new();
    let _ = sandbox.pipe(crate::RECORDS, "import -").ok();
    let total = sandbox.json("usage");
    assert_eq!(total["active_records"], crate::expected("checkpoint")["active_record_count"]);
    let meta = &crate::expected("path_meta")[0];
    let path = meta["path"].as_str().unwrap();
    let usage = sandbox.json(&format!("usage {path}"));
    assert_eq!(usage["active_total_size"], meta["active_total_size"]);
    assert_eq!(usage["path_meta"]["active_root"], meta["active_root"]);
    assert!(sandbox.ok(&format!("usage {path}")).contains(meta["active_root"].as_str().unwrap()));
    assert_eq!(sandbox.json("usage notes"), json!({"active_records": 0, "active_total_size": 0}));
}

#[test]
fn mail_reaches_its_mailbox_under_new_ids_and_only_its_owner_deletes_it() {
    let sandbox = Sandbox::new();
    let me = sandbox.id("account_id");
    let sender = sandbox.json("key new other")["account_id"].as_str().unwrap().to_owned();
    let key = sandbox.json(&format!("mail send {me} hello --plain --key other"))["key"].take();
    let key = key.as_str().unwrap();
    assert!(key.starts_with(&format!("/mail/{me}/msg/s-{sender:.32}-")));
    assert_eq!(sandbox.json("mail list")["TTL"], 7 * 86_400_000);
    let send = format!("mail send {me} --file - --plain --key other --ttl 1h");
    let _ = sandbox.pipe("two\n\x1b[2Jlines", &send).ok();

    let listing = sandbox.ok(&format!("mail list {me} --key other"));
    assert!(listing.contains(&format!("{key}\t{sender}\thello\t")));
    assert!(listing.contains("two\\n\\u{1b}[2Jlines\t"));
    assert_eq!(sandbox.ok("mail list --key other"), "");
    sandbox.run(&format!("delete {key} --key other")).says(1, "permission denied");
    sandbox.ok(&format!("delete {key}"));
    assert_eq!(sandbox.json("mail list")["TTL"], 3_600_000);
}
