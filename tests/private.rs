//! Private events beyond their vectors: races, faults, retention, the channel, HTTP and the host.

#[path = "private/faults.rs"]
mod faults;
#[path = "private/support.rs"]
mod support;

#[path = "private/channel.rs"]
mod channel;
#[path = "private/commits.rs"]
mod commits;
#[path = "private/directory.rs"]
mod directory;
#[path = "private/format.rs"]
mod format;
#[path = "private/http.rs"]
mod http;
#[path = "private/retention.rs"]
mod retention;
