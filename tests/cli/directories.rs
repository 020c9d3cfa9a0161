//! The data directory, and the global options that concern it.

use sealkv::Store;
use sealkv_testkit::{process::Running, sandbox::Sandbox};

#[track_caller]
fn assert_refused_untouched(sandbox: &Sandbox, options: &str, status: i32, words: &str) {
    let before = sandbox.files();
    for command in ["put a v", "get a", "import -", "checkpoint", "blob delete a", "renew a"] {
        sandbox.run(&format!("{command} {options}")).says(status, words);
    }
    assert!(sandbox.files() == before, "the directory was changed");
}

#[test]
fn a_directory_in_use_is_left_alone_but_shows_its_id() {
    let sandbox = Sandbox::new();
    let store = Store::open(sandbox.data()).unwrap();
    assert_refused_untouched(&sandbox, "", 3, "is in use by another process");
    let account = sandbox.id("account_id");
    assert_eq!(store.directory().unwrap().writer_key().unwrap().account_id().to_string(), account);
}

#[test]
fn a_directory_remembers_its_backend_and_network_and_refuses_others() {
    let sandbox = Sandbox::new();
    sandbox.ok("--backend sled put a v --network testnet --fees free");
    assert_eq!(sandbox.ok("get a"), "v");
    sandbox.run("put a w").says(1, "fee proof required");
    assert_refused_untouched(&sandbox, "--backend redb", 2, "uses the sled backend, not redb");
    assert_refused_untouched(&sandbox, "--network local", 2, "the testnet network, not local");
}

#[test]
fn a_directory_of_another_format_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.ok("put a v");
    sandbox.write("sealkv-data/sealkv.json", r#"{"format": 99}"#);
    assert_refused_untouched(&sandbox, "", 3, "has format 99");
    std::fs::remove_file(sandbox.path("sealkv-data/sealkv.json")).unwrap();
    assert_refused_untouched(&sandbox, "", 3, "its format is unknown");
}

#[test]
fn impossible_settings_make_no_directory() {
    let sandbox = Sandbox::new();
    if cfg!(not(feature = "rocksdb")) {
        let words = "needs the rocksdb backend, which this build of sealkv lacks";
        assert_refused_untouched(&sandbox, "--backend rocksdb", 2, words);
        sandbox.run("id --backend rocksdb").says(2, words);
        assert!(!sandbox.data().exists());
    }
    assert_refused_untouched(&sandbox, "--network mainnet --fees free", 2, "no free writes");
}

#[test]
fn a_missing_directory_reads_as_empty_and_is_not_made() {
    let sandbox = Sandbox::new();
    for command in ["list", "list notes", "mail list", "blob list"] {
        assert_eq!(sandbox.ok(command), "");
    }
    sandbox.run("get a").says(1, "not found");
    sandbox.run("blob get a").says(1, "not found");
    assert_eq!(sandbox.json("usage a")["active_records"], 0);
    assert_eq!(sandbox.json("checkpoint")["active_record_count"], 0);
    assert!(!sandbox.data().exists());
}

#[test]
fn the_memory_backend_warns_writers_and_keeps_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run("put a v --backend memory --json").says(0, "keeps nothing").json();
    assert_eq!(sandbox.run("get a").stderr, "error: a was not found\n");
}

#[test]
fn the_environment_names_the_directory_unless_a_flag_does() {
    let sandbox = Sandbox::new();
    for line in ["put a environment", "put a flag --data named"] {
        let _ = Running::start(sandbox.command(line).env("SEALKV_DATA", "usual")).finish().ok();
    }
    assert_eq!(sandbox.ok("--data usual get a"), "environment");
    assert_eq!(sandbox.ok("get a --data named"), "flag");
}

#[test]
fn a_key_file_is_read_as_people_save_it_and_a_bad_one_is_named() {
    let (sandbox, secret) = (Sandbox::new(), "ab".repeat(32));
    sandbox.write("plain", &secret);
    sandbox.write("edited", format!("\u{feff} {}\r\n\r\n", secret.to_uppercase()));
    assert_eq!(sandbox.json("id --key plain"), sandbox.json("id --key edited"));
    sandbox.write("short", &secret[1..]);
    let refused = sandbox.run("put a v --key short");
    assert!(!refused.says(2, "\"short\" cannot be used").stderr.contains("abab"));
}
