//! The name service and chain clients, against a scripted server on loopback.

mod chain;
mod faults;
mod names;
