//! Checking, compacting, migrating, backing up and restoring, in the library and the binary.

#[path = "operations/backup.rs"]
mod backup;
#[path = "operations/check.rs"]
mod check;
#[path = "operations/commands.rs"]
mod commands;
#[path = "operations/migrate.rs"]
mod migrate;
#[path = "operations/running.rs"]
mod running;
#[path = "operations/site.rs"]
mod site;
mod support;
