//! The configuration file.

use sealkv_testkit::{process::Running, sandbox::Sandbox};

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    let chain = "[chain]\nurl = 'http://127.0.0.1:1'";
    for (mistake, words) in [
        ("\n\nthread = 2", "unknown field `thread`"),
        ("\n\nmemory = 'lots'", "a size such as 64MiB"),
        ("\n\nmemory = 64", "at least 16MiB"),
        ("\n\nbackend = 'rocks'", "redb, sled, memory or rocksdb"),
        ("\n\nbackend = redb", "quoted"),
        ("\n\ndata = 'elsewhere'", "--config"),
        ("json = true\n\njson = false", "duplicate key"),
        ("network = 'mainnet'\n\nfees = 'free'", "no free writes"),
        ("[policy]\n\ndelete_window = 7", "a duration such as"),
        ("[policy]\n\nabsent_deletes = -1", "invalid value"),
        ("[policy]\n\nallowed_signers = ['me']", "hex"),
        ("[policy.messages]\n\nttl = '1d'", "unknown field `ttl`"),
        ("fees = 'autopay'\n[autopay]\ncontract = 'c'", "above zero"),
        ("[autopay]\n\nmin_amount_per_block = 0.5", "in quotes"),
        ("[[resolver.names]]\nname = 'a'\nsigning_keys = ['02']", "public key"),
        ("[resolver]\n\nurl = 'nowhere'", "URL"),
        ("[resolver]\nnames = [{ name = 'a' }]\nurl = 'http://127.0.0.1:1'", "not both"),
        (&format!("{chain}\nlimits.deadline = '2h'"), "at most an hour"),
        (&format!("{chain}\npassword = 'hunter2'"), "needs a user"),
        (&format!("{chain}\npasword = 'hunter2'"), "unknown field"),
        (&format!("{chain}\npassword_file = 'absent'\nuser = 'u'"), "cannot read"),
    ] {
        let sandbox = Sandbox::configured(&format!("\u{feff}{}", mistake.replace('\n', "\r\n")));
        let refused = sandbox.run("put a v");
        refused.says(2, words).says(2, "sealkv.toml, line 3: ");
        assert!(!refused.stderr.contains("hunter2"));
        assert_eq!(sandbox.files().len(), 1);
    }
}

#[test]
fn a_file_that_is_missing_or_too_large_is_refused() {
    let sandbox = Sandbox::configured(&"#".repeat(1 << 20));
    sandbox.ok("id");
    sandbox.run("id --config absent").says(2, "cannot read absent");
    sandbox.configure(&"#".repeat((1 << 20) + 1));
    sandbox.run("id").says(2, "limit of 1 MiB");
}

#[test]
fn flags_win_over_the_file() {
    let sandbox = Sandbox::configured("fees = 'closed'\nmax_disk = '1 KiB'\njson = true");
    sandbox.run("put a v --max-disk 1GiB").says(1, "closed");
    sandbox.run("put a v --fees free").says(3, "size limit");
    assert_eq!(sandbox.run("put a v --fees free --max-disk 1GiB").ok().json()["seq"], 1);
}

#[test]
fn paths_in_the_file_start_at_its_directory() {
    let sandbox = Sandbox::new();
    sandbox.write("etc/node.toml", "data = 'store'\nkey = 'my.key'\nbackend = 'Sled'");
    sandbox.ok("key new etc/my.key");
    sandbox.ok("put a v --config etc/node.toml");
    assert_eq!(sandbox.ok("get a --data etc/store --key etc/my.key --backend sled"), "v");
}

#[test]
fn the_policy_table_sets_the_rules() {
    let sandbox = Sandbox::new();
    let (account, pubkey) = (sandbox.id("account_id"), sandbox.id("pubkey"));
    sandbox.run("put /sys/params v").says(1, "not a system key");
    sandbox.configure(&format!(
        "[policy]
         system_keys = ['{pubkey}']
         allowed_signers = ['{account}']
         tmp_max_ttl = '10m'
         messages = {{ count = 1, max_ttl = '1h' }}"
    ));
    sandbox.ok("put /sys/params v");
    sandbox.ok("key new other");
    sandbox.run("put a v --key other").says(1, "not on this node's list");
    sandbox.run("put /tmp/a v --ttl 11m").says(1, "600 s");
    sandbox.ok(&format!("mail send {account} one"));
    sandbox.run(&format!("mail send {account} two")).says(1, "mailbox full");
}

#[test]
fn the_manuals_examples_of_defaults_and_limits_are_accepted() {
    let manual = include_str!("../../docs/configuration.md");
    let mut examples =
        manual.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap());
    for table in ["[policy]", "[node]", "[policy.blobs]"] {
        let example = examples.next().unwrap();
        assert!(example.contains(table));
        assert_eq!(Sandbox::configured(example).json("put a v")["changed"], true);
    }
}

#[test]
fn the_environment_chooses_the_verifier_and_status_names_it() {
    let sandbox = Sandbox::new();
    let run = |value: &str, line: &str| {
        Running::start(sandbox.command(line).env("SEALKV_VERIFIER", value)).finish()
    };
    run("fast", "put a v").says(2, "SEALKV_VERIFIER is \"fast\": use portable or plain");
    assert!(sandbox.files().is_empty());
    run("plain", "put a v").says(0, "");
    let fastest = sealkv::verify::Lanes::fastest().name();
    for (value, name) in [("", fastest), (" Portable\r", "portable"), ("PLAIN", "plain")] {
        assert_eq!(run(value, "status --json").json()["verifier"], name);
        assert!(run(value, "status").text().contains(&format!("verifier   {name}")));
    }
}
