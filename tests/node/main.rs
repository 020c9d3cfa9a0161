//! Nodes on loopback, in this process and as processes of the real binary, and their clients.

#[cfg(unix)]
mod client;
mod embedded;
mod health;
mod histories;
#[cfg(unix)]
mod keeping;
mod limits;
mod merkle;
mod processes;
mod rest;
mod scans;
