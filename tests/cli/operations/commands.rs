//! The operations as the binary offers them.

use std::fs;

use sealkv_testkit::{sandbox::Sandbox, wait::eventually};

use super::site::set;

fn stocked() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("put note milk");
    sandbox
}

#[test]
fn check_names_damage_says_what_it_did_and_exits_with_1() {
    let sandbox = stocked();
    assert!(sandbox.ok("check").contains("damage   none"));
    set(&sandbox.data(), "dkvs.counters", b"a", Some(b"junk"));
    set(&sandbox.data(), "dkvs.records", b"/tmp/\x1b[2J", Some(b"junk"));
    sandbox.run("check --dry-run").says(1, "dkvs.counters a: it disagrees").says(1, "nothing was");

    let repaired = sandbox.run("check");
    repaired.says(1, r"dkvs.records /tmp/\x1b[2J: ").says(1, "--drop-damaged");
    assert!(repaired.text().contains("rebuilt  dkvs.counters"));
    let report = sandbox.run("check --drop-damaged --json").says(1, "is repaired").json();
    assert_eq!(
        (&report["dropped"], &report["faults"][0]["column"]),
        (&1.into(), &"dkvs.records".into())
    );
    assert_eq!(sandbox.json("check")["records"], 1);
    assert_eq!(sandbox.ok("get note"), "milk");
}

#[test]
fn check_exits_with_3_if_the_database_cannot_be_read() {
    let sandbox = stocked();
    let whole = sandbox.read("sealkv-data/data.redb");
    let mut scribbled = whole.clone();
    scribbled[4096..].fill(0xa5);
    for file in [&b"not a database"[..], &whole[..whole.len() / 2], &scribbled] {
        sandbox.write("sealkv-data/data.redb", file);
        sandbox.run("check").says(3, "error: ");
    }
}

#[test]
fn operations_on_a_directory_with_no_database_make_none() {
    let sandbox = Sandbox::new();
    for line in ["check", "compact", "migrate --to sled", "backup file"] {
        sandbox.run(line).says(1, "holds no database");
    }
    assert!(sandbox.files().is_empty());
}

#[test]
fn a_store_is_backed_up_compacted_moved_and_restored() {
    let sandbox = stocked();
    let (checkpoint, saved) = (sandbox.json("checkpoint"), sandbox.json("backup saved"));
    let sizes = sandbox.json("compact");
    assert!(sizes["bytes_after"].as_u64().unwrap() < sizes["bytes_before"].as_u64().unwrap());
    sandbox.run("migrate --to memory").says(2, "memory backend has no files");
    assert!(sandbox.ok("migrate --to sled").contains("from redb to sled"));
    assert_eq!(sandbox.json("--backend sled checkpoint"), checkpoint);

    sandbox.run("restore saved").says(1, "already holds a database");
    assert_eq!(sandbox.json("restore --dry-run saved"), saved);
    assert_eq!(sandbox.json("--data copy restore saved"), saved);
    assert_eq!(sandbox.json("--data copy checkpoint"), checkpoint);
    assert!(!sandbox.path("copy/writer.key").exists());

    let piped = sandbox.run("backup -").ok().stdout;
    sandbox.pipe(&piped[..100], "--data piped restore -").says(1, "the backup is truncated");
    let other = "--data piped --network testnet --fees closed restore -";
    sandbox.pipe(&piped, other).says(1, "the local network, not testnet");
    sandbox.pipe(&piped, "--data piped --backend sled restore -").says(0, "");
    assert_eq!(sandbox.json("--data piped checkpoint"), checkpoint);
}

#[test]
fn a_restore_that_is_killed_leaves_room_for_the_next() {
    let sandbox = stocked();
    sandbox.write("large", vec![b'\n'; 300_000]);
    sandbox.ok("blob put large large");
    let backup = sandbox.run("backup -").ok().stdout;
    let mut restore = sandbox.spawn("--data copy restore -");
    restore.feed(&backup[..200_000]);
    eventually("the restore has begun", || sandbox.path("copy/data.new").exists());
    drop(restore);
    sandbox.run("--data copy check").says(1, "holds no database");
    sandbox.pipe(&backup, "--data copy restore -").says(0, "");
    assert_eq!(sandbox.json("--data copy checkpoint"), sandbox.json("checkpoint"));
}

#[cfg(unix)]
#[test]
fn a_backup_is_readable_by_its_owner_alone_even_in_place_of_an_open_file() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let sandbox = stocked();
    for name in ["old", "linked"] {
        sandbox.write(name, "open to all");
        fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(0o644)).unwrap();
    }
    symlink("linked", sandbox.path("link")).unwrap();
    for name in ["new", "old", "link"] {
        sandbox.ok(&format!("backup {name}"));
        assert_eq!(fs::metadata(sandbox.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn completions_know_the_commands_and_their_options() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = sandbox.ok(&format!("completions {shell}"));
        assert!(script.contains("migrate") && script.contains("drop-damaged"));
    }
    sandbox.run("completions csh").says(2, "possible values");
}
