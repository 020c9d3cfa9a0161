//! Where a key comes from, and when one is made.

use std::fs;

use sealkv_testkit::sandbox::Sandbox;

/// The public key of the secret 1.
const GENERATOR: &str = "0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798";
const WIF: &str = "KwDiBf89QgGbjEhKnhXJuH7LrciVrZi3qYjgd9M7rFU73sVHnoWn";

#[test]
fn a_named_key_is_made_only_by_key_new() {
    let sandbox = Sandbox::new();
    sandbox.write("c.toml", "key = 'me.key'");
    for line in ["--key me.key put a v", "--key me.key id", "--config c.toml get a"] {
        sandbox.run(line).says(2, "`sealkv key new FILE`");
        assert!(!sandbox.path("me.key").exists());
    }
    let made = sandbox.json("--config c.toml key new me.key");
    sandbox.run("key new me.key").says(2, "exists");
    assert_eq!(sandbox.json("--config c.toml id")["pubkey"], made["pubkey"]);
    assert!(!sandbox.data().join("writer.key").exists());
}

#[test]
fn a_key_that_has_vanished_is_not_replaced() {
    for (name, line) in [
        ("writer", "put a v"),
        ("writer", "get a"),
        ("node", "serve --listen 0 --http 0"),
        ("node", "id"),
    ] {
        let sandbox = Sandbox::new();
        let (before, file) = (sandbox.json("id"), sandbox.data().join(format!("{name}.key")));
        fs::rename(&file, sandbox.path("saved")).unwrap();
        sandbox.run(line).says(2, &format!("remove {name}.pub"));
        fs::rename(sandbox.path("saved"), &file).unwrap();
        assert_eq!(sandbox.json("id"), before);

        fs::remove_file(&file).unwrap();
        fs::remove_file(file.with_extension("pub")).unwrap();
        assert_ne!(sandbox.json("id"), before);
    }
}

#[test]
fn a_key_that_was_put_there_by_hand_is_recorded_when_the_store_opens() {
    let sandbox = Sandbox::new();
    sandbox.write("sealkv-data/writer.key", WIF);
    sandbox.ok("import -");
    fs::remove_file(sandbox.data().join("writer.key")).unwrap();
    sandbox.run("put a v").says(2, "is missing");
}

#[test]
fn a_key_is_read_as_other_tools_print_it() {
    let sandbox = Sandbox::new();
    let nsec = "nsec1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqsmhltgl";
    for text in [
        &format!("0x{:064x}", 1),
        &format!("\u{feff}\r\n 0X{:064X} \r\n\r\n{GENERATOR}\r\n", 1),
        WIF,
        "5HpHagT65TZzG1PH3CSu63k8DbpvD8s5ip4nEB3kEsreAnchuDf",
        "cMahea7zqjxrtgAbB7LSGbcQUr1uX1ojuat9jZodMN87JcbXMTcA",
        nsec,
        &nsec.to_uppercase(),
    ] {
        sandbox.write("me.key", text);
        assert_eq!(sandbox.json("--key me.key id")["pubkey"], GENERATOR, "{text}");
    }
    let npub = "npub10xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqpkge6d";
    for wrong in [&WIF.replace("oWn", "oWm"), &nsec.replace("tgl", "tgq"), npub, GENERATOR, ""] {
        sandbox.write("me.key", wrong);
        let refused = sandbox.run("--key me.key id");
        assert!(wrong.is_empty() || !refused.stderr.contains(wrong), "a secret was printed");
        refused.says(2, "64 hex digits, WIF or nsec");
    }
}

#[test]
fn a_key_from_a_pipe_is_read_once_and_never_taken_for_the_value() {
    let sandbox = Sandbox::new();
    sandbox.write("me.key", WIF);
    for name in ["-"].into_iter().chain(cfg!(unix).then_some("/dev/stdin")) {
        let _ = sandbox.pipe(WIF, &format!("--key {name} put a mine --seal")).ok();
        assert_eq!(sandbox.pipe(WIF, &format!("--key {name} get a")).ok().text(), "mine");
        assert_eq!(sandbox.ok("--key me.key get a"), "mine");
        sandbox.pipe(WIF, &format!("--key {name} put b --file -")).says(2, "not both");
    }
    assert_eq!(sandbox.json("usage")["active_records"], 1);
}

#[test]
fn a_key_that_was_swapped_is_remarked_on_and_a_secret_given_as_the_path_is_not_printed() {
    let sandbox = Sandbox::new();
    let old = sandbox.id("pubkey");
    sandbox.write("sealkv-data/writer.key", WIF);
    assert!(sandbox.run("put a v").ok().stderr.contains(&old));
    assert!(!sandbox.run(&format!("--key {WIF} id")).says(2, "takes a file").stderr.contains(WIF));
}
