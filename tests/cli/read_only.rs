//! A data directory that cannot be written.

use sealkv_testkit::sandbox::Sandbox;

/// A directory as a crash left it, with one record that was never closed away.
fn crashed() -> Sandbox {
    let sandbox = Sandbox::new();
    let node = sandbox.serve("");
    sandbox.ok("put setting mine");
    drop(node);
    sandbox
}

#[track_caller]
fn assert_reads_and_refuses(sandbox: &Sandbox, flags: &str) {
    let before = sandbox.files();
    assert_eq!(sandbox.ok(&format!("{flags} get setting")), "mine");
    assert_eq!(sandbox.ok(&format!("{flags} export")).lines().count(), 1);
    for command in ["list", "status", "usage", "checkpoint", "prove setting", "check"] {
        sandbox.ok(&format!("{flags} {command}"));
    }
    let backup = sandbox.run(&format!("{flags} backup -")).ok().stdout;
    for command in ["put setting other", "prune", "compact", "migrate --to sled", "serve"] {
        sandbox.run(&format!("{flags} {command}")).says(3, "read-only");
    }
    assert!(sandbox.files() == before, "the directory was changed");

    let restored = Sandbox::new();
    let _ = restored.pipe(backup, "restore -").ok();
    assert_eq!(restored.ok("export"), sandbox.ok(&format!("{flags} export")));
}

#[test]
fn it_is_read_checked_and_backed_up_after_a_crash_without_a_change() {
    assert_reads_and_refuses(&crashed(), "--read-only");
}

/// Permissions do not bind root, who can still ask for it with the flag.
#[cfg(unix)]
#[test]
fn a_directory_without_write_permission_needs_no_flag() {
    use std::{fs, os::unix::fs::PermissionsExt};

    let sandbox = crashed();
    let set_mode = |mode| fs::set_permissions(sandbox.data(), PermissionsExt::from_mode(mode));
    set_mode(0o555).unwrap();
    let is_root = rustix::process::geteuid().is_root();
    let directory = sealkv::store::DataDir::inspect(sandbox.data(), None, None).unwrap();
    assert_eq!(directory.is_read_only(), !is_root);
    assert_reads_and_refuses(&sandbox, if is_root { "--read-only" } else { "" });
    set_mode(0o755).unwrap();
}

#[test]
fn a_backend_that_writes_as_it_reads_says_so() {
    let sandbox = Sandbox::new();
    sandbox.ok("--backend sled put setting mine");
    let before = sandbox.files();
    sandbox.run("--read-only get setting").says(3, "cannot be read without writing");
    assert!(sandbox.files() == before, "the directory was changed");
}

#[test]
fn no_write_goes_through_a_running_node() {
    let sandbox = Sandbox::new();
    sandbox.ok("private init did:web:station.example");
    sandbox.ok("private add-account did:web:me.example");
    let _node = sandbox.serve("");
    for line in ["put a v", "private set ak.client.ui_state {}", "private allow-keys app."] {
        sandbox.run(&format!("--read-only {line}")).says(3, "in use");
    }
    assert_eq!(sandbox.ok("--read-only private list"), "");
}
