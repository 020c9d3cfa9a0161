//! The HTTP interface of the real binary, through ureq and through bare sockets.

mod access;
mod client;
mod connections;
mod description;
mod displaced;
mod ready;
mod routes;
