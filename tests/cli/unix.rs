//! Signals, pipes, terminals and file modes.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{PermissionsExt, symlink},
    process::Stdio,
    thread,
};

use rustix::{
    process::Signal,
    pty::{self, OpenptFlags},
};
use sealkv_testkit::{process::Running, sandbox::Sandbox};

use crate::{RECORDS, expected};

/// What a terminal shows when it is both standard output and standard error.
fn on_terminal(sandbox: &Sandbox, line: &str) -> String {
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&screen).and_then(|()| pty::unlockpt(&screen)).unwrap();
    let name = pty::ptsname(&screen, []).unwrap();
    let open = || File::options().write(true).open(name.to_str().unwrap()).unwrap().into();
    let running = Running::start_with(sandbox.command(line).env("TERM", "xterm"), open(), open());
    let shown = thread::spawn(move || {
        let mut shown = Vec::new();
        // Linux reports the closing of the other end as an error.
        let _ = File::from(screen).read_to_end(&mut shown);
        String::from_utf8(shown).unwrap()
    });
    let _ = running.finish().ok();
    shown.join().unwrap()
}

#[test]
fn key_files_are_readable_by_their_owner_alone() {
    let sandbox = Sandbox::new();
    sandbox.ok("id");
    sandbox.ok("key new named.key");
    for name in ["sealkv-data/writer.key", "sealkv-data/node.key", "named.key"] {
        assert_eq!(fs::metadata(sandbox.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_signal_ends_an_import_from_a_silent_pipe_and_keeps_what_was_read() {
    for signal in [Signal::INT, Signal::TERM] {
        let sandbox = Sandbox::new();
        let mut import = sandbox.spawn("import - --json");
        import.feed(format!("{RECORDS}last whole line\n{{\"Version\":1,"));
        assert!(import.error_line().contains("bad JSON"));
        import.signal(signal);
        let counts = import.wait().says(1, "interrupted").json();
        assert_eq!(counts["read"], RECORDS.lines().count() + 1);
        let root = "active_record_root";
        assert_eq!(sandbox.json("checkpoint")[root], expected("checkpoint")[root]);
    }
}

#[test]
fn a_signal_ends_a_snapshot_import_with_nothing_changed() {
    let sandbox = Sandbox::new();
    let mut import = sandbox.spawn("snapshot import -");
    // More than a pipe holds, so the command is reading by the time that this returns.
    import.feed(format!("{{\"records\":[{}", RECORDS.replace('\n', ",\n").repeat(2)));
    import.signal(Signal::INT);
    import.wait().says(1, "interrupted");
    assert_eq!(sandbox.ok("export"), "");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let sandbox = Sandbox::new();
    sandbox.ok("put a v");
    for line in ["get a", "list", "list --json", "export", "checkpoint", "id"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let running =
            Running::start_with(&mut sandbox.command(line), writer.into(), Stdio::piped());
        assert_eq!(running.finish().ok().stderr, "", "{line}");
    }
}

#[test]
fn a_backup_or_a_snapshot_that_is_cut_short_fails() {
    let sandbox = Sandbox::new();
    sandbox.ok("put a v");
    let try_each = || {
        for line in ["backup -", "backup /dev/stdout", "snapshot export"] {
            let (reader, writer) = io::pipe().unwrap();
            drop(reader);
            let running =
                Running::start_with(&mut sandbox.command(line), writer.into(), Stdio::piped());
            running.finish().says(3, "pipe");
        }
    };
    try_each();
    let _node = sandbox.serve("");
    try_each();
}

#[test]
fn a_link_to_standard_output_gets_the_data_and_no_message() {
    let sandbox = Sandbox::new();
    sandbox.ok("put a v");
    symlink("/dev/stdout", sandbox.path("out")).unwrap();
    assert_eq!(sandbox.ok("export out"), sandbox.ok("export"));
    assert!(sandbox.run("snapshot export out").ok().json()["records"].is_array());
    let saved = File::create(sandbox.path("saved")).unwrap();
    let mut backup = sandbox.command("backup out");
    let _ = Running::start_with(&mut backup, saved.into(), Stdio::piped()).finish().ok();
    sandbox.ok("--data copy restore saved");
    assert_eq!(sandbox.ok("--data copy export"), sandbox.ok("export"));
}

#[test]
fn a_terminal_gets_a_value_with_its_control_characters_escaped() {
    let sandbox = Sandbox::new();
    let _ = sandbox.pipe("red\x1b[31m\nnext", "put a --file -").ok();
    assert_eq!(on_terminal(&sandbox, "get a"), "red\\u{1b}[31m\r\nnext\r\n");
}

#[test]
fn progress_shows_on_a_terminal_only() {
    let sandbox = Sandbox::new();
    sandbox.write("records", RECORDS);
    assert!(on_terminal(&sandbox, "import records").contains("importing"));
    assert_eq!(sandbox.run("import records").ok().stderr, "");
}

#[test]
fn an_output_file_keeps_its_mode_and_a_link_is_written_through() {
    let sandbox = Sandbox::new();
    sandbox.ok("put a v");
    sandbox.write("private", "old");
    fs::set_permissions(sandbox.path("private"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("target", sandbox.path("link")).unwrap();
    for file in ["private", "link"] {
        sandbox.ok(&format!("export {file}"));
    }
    assert_eq!(sandbox.read("private"), sandbox.ok("export").as_bytes());
    assert_eq!(sandbox.read("target"), sandbox.read("private"));
    assert_eq!(fs::metadata(sandbox.path("private")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_output_that_fails_spares_the_file_behind_a_link() {
    let sandbox = Sandbox::new();
    sandbox.write("monday", "good");
    symlink("monday", sandbox.path("latest")).unwrap();
    sandbox.run("--data mistyped backup latest").says(1, "holds no database");
    assert_eq!(sandbox.read("monday"), b"good");

    sandbox.ok("put a v");
    sandbox.ok("backup latest");
    assert!(sandbox.path("latest").is_symlink());
    sandbox.ok("restore --dry-run monday");
}
