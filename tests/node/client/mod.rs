//! The client, the feed and the everyday commands, against running nodes and lying servers.

mod commands;
mod honest;
mod lies;
mod updates;
