//! The commands with which a user sees that no write is lost, with and without a running node.

mod clocks;
mod displaced;
mod roles;
mod sync;

use sealkv_testkit::sandbox::Sandbox;

/// The text of the line of `status` that has this name.
#[track_caller]
fn status_line(sandbox: &Sandbox, name: &str) -> String {
    let status = sandbox.ok("status --no-roots");
    let text = status.lines().find_map(|line| line.strip_prefix(&format!("{name:<11}")));
    text.unwrap_or_else(|| panic!("no {name} in {status}")).into()
}
