//! Checking, compacting, migrating, backing up and restoring, in the library and the binary.

mod backup;
mod check;
mod commands;
mod migrate;
mod running;
mod site;
