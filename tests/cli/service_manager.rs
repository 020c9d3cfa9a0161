//! A node under a service manager, with a user and a log reader of its own.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::{
        fs::{MetadataExt, chown, symlink},
        net::UnixDatagram,
    },
    process::Stdio,
};

use rustix::process::{Signal, geteuid};
use sealkv_testkit::{node::Served, process::Running, sandbox::Sandbox, wait::NODE_DEADLINE};

const SERVE: &str = "--json serve --listen 127.0.0.1:0 --http 127.0.0.1:0";

/// A node whose log goes to a pipe that nobody reads, after more lines than the pipe holds.
fn node_with_a_stalled_log(sandbox: &Sandbox) -> (Served, io::PipeReader) {
    let (unread, log) = io::pipe().unwrap();
    let mut command = sandbox.command(SERVE);
    command.env("SEALKV_LOG", "sealkv=debug");
    let process = Running::start_with(&mut command, Stdio::piped(), log.into());
    let node = Served { greeting: serde_json::from_str(&process.output_line()).unwrap(), process };

    let mut socket = TcpStream::connect(node.http()).unwrap();
    socket.set_read_timeout(Some(NODE_DEADLINE)).unwrap();
    for _ in 0..4000 {
        socket.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
        let mut reply = [0; 512];
        let length = socket.read(&mut reply).unwrap();
        assert!(reply[..length].starts_with(b"HTTP/1.1 200"));
    }
    (node, unread)
}

#[test]
fn a_log_that_is_not_read_loses_lines_and_says_how_many() {
    let sandbox = Sandbox::new();
    let (node, log) = node_with_a_stalled_log(&sandbox);
    node.process.signal(Signal::TERM);
    let lines = Vec::from_iter(BufReader::new(log).lines().map(Result::unwrap));
    let written = lines.iter().filter(|line| line.contains("/healthz")).count();
    let warning = lines.iter().find(|line| line.contains("lines were dropped")).unwrap();
    let dropped: usize = warning.split(' ').nth(1).unwrap().parse().unwrap();
    assert!(written < 4000 && written + dropped >= 4000, "{written} and {dropped}");
}

#[test]
fn a_log_that_is_never_read_does_not_keep_the_node_from_stopping() {
    let sandbox = Sandbox::new();
    let (node, _log) = node_with_a_stalled_log(&sandbox);
    node.stop();
}

#[test]
fn systemd_is_told_once_the_node_answers() {
    let sandbox = Sandbox::new();
    let systemd = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    systemd.set_read_timeout(Some(NODE_DEADLINE)).unwrap();
    let node = Running::start(sandbox.command(SERVE).env("NOTIFY_SOCKET", sandbox.path("notify")));
    let mut message = [0; 64];
    let length = systemd.recv(&mut message).unwrap();
    assert_eq!(&message[..length], b"READY=1\n");
    assert_eq!(sandbox.json("status")["running"], true);
    node.signal(Signal::TERM);
    let _ = node.wait().ok();
}

#[test]
fn root_leaves_the_services_files_to_the_service_and_keeps_its_own() {
    const SERVICE: u32 = 65534;
    if !geteuid().is_root() {
        // Unlike `eprintln!`, this is shown when the test passes.
        return writeln!(io::stderr(), "NOT CHECKED: only root can give files away").unwrap();
    }
    let sandbox = Sandbox::configured("");
    chown(sandbox.data(), Some(SERVICE), Some(SERVICE)).unwrap();
    sandbox.write("roots/secret", "");
    sandbox.write("roots/other", "");
    symlink(sandbox.path("roots"), sandbox.data().join("journal.link")).unwrap();
    fs::hard_link(sandbox.path("roots/secret"), sandbox.data().join("journal.hard")).unwrap();

    let assert_given = |after: &str| {
        for path in sandbox.files().into_keys() {
            let is_roots = ["sealkv.toml", "journal.hard", "secret", "other"]
                .iter()
                .any(|name| path.ends_with(name));
            let owner = fs::metadata(&path).unwrap().uid();
            assert_eq!(owner, if is_roots { 0 } else { SERVICE }, "{path:?} after {after}");
        }
    };
    for line in ["id", "put a v", "compact", "migrate --to sled", "migrate --to redb"] {
        sandbox.ok(line);
        assert_given(line);
    }
    drop(sandbox.serve(""));
    assert_given("a node was killed");
}
