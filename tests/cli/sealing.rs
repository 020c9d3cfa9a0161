//! `--seal`, and reading what is sealed.

use sealkv_testkit::sandbox::Sandbox;

/// Gives `to` all records of `from`.
pub fn copy(from: &Sandbox, to: &Sandbox) {
    let _ = to.pipe(from.ok("export"), "import -").ok();
}

#[test]
fn a_sealed_value_is_opened_by_its_signer_and_printed_to_nobody_else() {
    let (owner, other) = (Sandbox::new(), Sandbox::new());
    let key = owner.json("put door 4711 --seal")["key"].as_str().unwrap().to_owned();
    assert_eq!(owner.ok("get door"), "4711");
    let record = owner.json("get door");
    assert_eq!(record["opened"], "NDcxMQ==");
    assert_eq!(record["Value"], owner.json("get door --raw")["Value"]);

    copy(&owner, &other);
    let files = other.files();
    for flags in ["", "--json"] {
        let refused = other.run(&format!("get {key} {flags}"));
        assert!(refused.stdout.is_empty());
        refused.says(1, "sealed for another key");
    }
    assert!(other.files().keys().eq(files.keys()), "a read made a key");
    let raw = other.run(&format!("get {key} --raw")).ok().stdout;
    assert!(raw.starts_with(b"sealed\0") && raw.len() == 110);
}

#[test]
fn sealing_for_another_needs_its_public_key_or_a_record_of_its() {
    let (owner, reader) = (Sandbox::new(), Sandbox::new());
    let (account, pubkey) = (reader.id("account_id"), reader.id("pubkey"));
    owner.run(&format!("put a one --seal-for {account}")).says(1, "`sealkv id` prints");
    assert_eq!(owner.json("usage")["active_records"], 0);
    owner.ok(&format!("put a one --seal-for {pubkey}"));
    reader.ok("put profile hello");
    copy(&reader, &owner);
    let _ = owner.pipe("two", &format!("blob put b - --seal-for {account}")).ok();

    owner.run("get a").says(1, "--reader");
    owner.run("blob get b").says(1, "--reader");
    assert_eq!(owner.ok(&format!("get a --reader {account}")), "one");
    assert_eq!(owner.ok(&format!("blob get b --reader {pubkey}")), "two");
    copy(&owner, &reader);
    let theirs = owner.id("account_id");
    assert_eq!(reader.ok(&format!("get /personal/{theirs}/a")), "one");
    assert_eq!(reader.json(&format!("blob get {theirs}/b"))["opened"], "dHdv");
}

#[test]
fn publishing_a_sealed_value_needs_plain_and_renewing_keeps_it_sealed() {
    for is_served in [false, true] {
        let sandbox = Sandbox::new();
        let _node = is_served.then(|| sandbox.serve(""));
        sandbox.write("file", "secret");
        for (put, get, renew) in [
            ("put a -f file", "get a", "renew a"),
            ("blob put a file", "blob get a", "renew --blob a"),
        ] {
            sandbox.ok(&format!("{put} --seal"));
            sandbox.run(put).says(1, "--plain");
            sandbox.ok(&format!("{renew} --ttl 1h"));
            assert_eq!(sandbox.ok(get), "secret");
            assert_ne!(sandbox.run(&format!("{get} --raw")).ok().stdout, b"secret");
            sandbox.run(&format!("{put} --plain --seal")).says(2, "cannot be used with");
            sandbox.ok(&format!("{put} --plain"));
            assert_eq!(sandbox.ok(&format!("{get} --raw")), "secret");
        }
    }
}

#[test]
fn an_input_that_is_too_large_to_seal_is_told_the_sealed_limit() {
    let sandbox = Sandbox::new();
    let _ = sandbox.pipe([0; 14_336], "put a -f - --seal").ok();
    sandbox.pipe([0; 14_337], "put a -f - --seal").says(1, "14336 bytes for a sealed value");
    sandbox.write("file", vec![0; 1_040_370]);
    sandbox.run("blob put a file --seal").says(1, "1040369 bytes for a sealed blob");
}

#[test]
fn watch_opens_what_it_can() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    let _node = sandbox.serve("");
    let watch = sandbox.spawn("watch");
    assert!(watch.error_line().contains("watching"));
    sandbox.ok("put a mine --seal");
    sandbox.ok(&format!("put b theirs --seal-for {}", other.id("pubkey")));
    assert!(watch.output_line().trim_end().ends_with("/a\tmine"));
    assert!(watch.output_line().trim_end().ends_with("/b\t(sealed)"));
}
