//! Private events beyond their vectors: races, faults, retention, the channel, HTTP and the host.

mod channel;
mod commits;
mod directory;
mod format;
mod http;
mod retention;
