//! One real peer against a scripted other side: in memory, on a virtual clock, with tasks inline.

mod bad_sources;
mod connection;
mod fleet;
mod gossip;
mod limits;
mod serving;
