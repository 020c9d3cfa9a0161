//! One real peer against a scripted other side: in memory, on a virtual clock, with tasks inline.

#[path = "protocol/harness.rs"]
mod harness;

#[path = "protocol/bad_sources.rs"]
mod bad_sources;
#[path = "protocol/connection.rs"]
mod connection;
#[path = "protocol/gossip.rs"]
mod gossip;
#[path = "protocol/limits.rs"]
mod limits;
#[path = "protocol/serving.rs"]
mod serving;
