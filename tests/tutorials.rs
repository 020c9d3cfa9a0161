//! The commands of the README and the tutorials, typed into a shell one block at a time.
//!
//! A block of `sh` is run, and one of `url` is opened in Chromium. Each line of a block of `text`
//! must then be printed, with `…` standing for anything. This needs jq, curl, nginx, npm, Python and
//! Chromium, so only `.ci/run` runs it.
#![cfg(unix)]

use std::{
    env, fs,
    net::TcpListener,
    path::Path,
    process::{Command, Stdio},
};

use sealkv_testkit::{process::Running, sandbox::Sandbox};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const END_OF_BLOCK: &str = "the block has ended";

/// Follows the page at `path`, and returns how many outputs it has checked.
fn follow(path: &str, starts_in_checkout: bool) -> usize {
    let sandbox = Sandbox::new();
    let page = with_free_ports(&sandbox, path);
    let mut shell = start_shell(&sandbox, starts_in_checkout);
    let (mut printed, mut checked) = (String::new(), 0);
    let blocks = page.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap());
    for (language, block) in blocks {
        match language {
            // The binary under test stands in for the installed one.
            "sh" if block.starts_with("cargo install") => {}
            "sh" => printed = run(&mut shell, block),
            "url" => printed = run(&mut shell, &browse(&sandbox, block.trim())),
            "text" => {
                for expected in block.lines() {
                    // As a reader would, this waits for what a command in the background prints.
                    while !printed.lines().any(|line| shows(line, expected)) {
                        println!("waiting for {expected:?}");
                        printed += &next_line(&shell);
                    }
                    checked += 1;
                }
            }
            _ => {}
        }
    }
    shell.feed("wait\n");
    let _ = shell.finish().ok();
    checked
}

/// The page's text, with ports that are free in place of the usual ones.
fn with_free_ports(sandbox: &Sandbox, path: &str) -> String {
    let read = |path| fs::read_to_string(Path::new(CHECKOUT).join(path)).unwrap();
    let (mut page, mut site) = (read(path), read("deploy/nginx.conf"));
    page = page.replace(" serve &", " serve --listen 127.0.0.1:7420 --http 127.0.0.1:7421 &");
    site = site.replace("listen 8080", "listen 127.0.0.1:8080");
    let usual = ["7420", "7421", "8000", "8080"];
    let listeners = usual.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    // A free port may have the digits of a usual one in it, so those are marked first.
    for text in [&mut page, &mut site] {
        for port in usual {
            *text = text.replace(port, &format!("<{port}>"));
        }
        for (port, free) in usual.iter().zip(&listeners) {
            *text =
                text.replace(&format!("<{port}>"), &free.local_addr().unwrap().port().to_string());
        }
    }
    sandbox.write("site.conf", site);
    page.replace("$checkout/deploy/nginx.conf", sandbox.path("site.conf").to_str().unwrap())
}

fn start_shell(sandbox: &Sandbox, starts_in_checkout: bool) -> Running {
    let binaries = Path::new(env!("CARGO_BIN_EXE_sealkv")).parent().unwrap();
    let mut bash = Command::new("bash");
    bash.current_dir(if starts_in_checkout { CHECKOUT.into() } else { sandbox.path("") });
    bash.env("PATH", format!("{}:{}", binaries.display(), env::var("PATH").unwrap()));
    bash.env("TMPDIR", sandbox.path("")).env("no_proxy", "127.0.0.1").env_remove("SEALKV_DATA");
    // Cargo rebuilds what it finds built under other values of the variables that it sets for a test.
    for (name, _) in env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_")) {
        bash.env_remove(name);
    }
    bash.env_remove("CARGO_MANIFEST_DIR");
    let mut shell = Running::start_with(&mut bash, Stdio::piped(), Stdio::inherit());
    shell.feed("exec 2>&1; set -eo pipefail; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n");
    shell
}

/// Runs the commands, any failure of which ends the shell, and returns what they have printed.
fn run(shell: &mut Running, commands: &str) -> String {
    // Without an input of their own, commands would read those that follow them.
    shell.feed(format!("{{\n{commands}\n}} </dev/null\necho; echo {END_OF_BLOCK}\n"));
    let lines = std::iter::repeat_with(|| next_line(shell));
    lines.take_while(|line| !line.contains(END_OF_BLOCK)).collect()
}

fn next_line(shell: &Running) -> String {
    let line = shell.output_line();
    print!("{line}");
    line
}

/// A command that prints the page at `url` once its scripts have run.
fn browse(sandbox: &Sandbox, url: &str) -> String {
    // Chromium's own sandbox does not start for root.
    let for_root = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
    format!(
        "chromium --headless {for_root} --disable-gpu --disable-quic --no-first-run --disable-sync \
         --disable-background-networking --disable-component-update --virtual-time-budget=20000 \
         --user-data-dir={:?} --dump-dom {url}",
        sandbox.path("profile")
    )
}

/// Whether the parts of `expected` between its ellipses are in `line`, in their order.
fn shows(line: &str, expected: &str) -> bool {
    expected.split('…').try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

#[test]
fn the_readme() {
    assert!(follow("README.md", false) > 0);
}

#[test]
fn the_sensor() {
    assert!(follow("docs/tutorials/sensor.md", true) > 0);
}

#[test]
fn the_core() {
    assert!(follow("docs/tutorials/core.md", true) > 0);
}

#[test]
fn the_web_page() {
    assert!(follow("docs/tutorials/web-page.md", true) > 0);
}
