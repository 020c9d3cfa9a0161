//! `private`.

mod directory;
mod identity;
mod station;
mod values;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use sealkv::private::{Code, Problem};

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
};

const AFTER_HELP: &str = "\
While a node has the data directory open, these commands go through it, with the admin token.

Examples:
  sealkv private init did:web:station.example
  sealkv private add-account did:web:me.example
  sealkv private set ak.client.ui_state '{\"theme\": \"dark\"}'
  sealkv private get ak.client.ui_state";

/// Manage per-account state that is never replicated
#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP)]
pub struct Private {
    /// A device's ids and secrets [default: device.json in the data directory]
    #[arg(long, global = true, value_name = "FILE")]
    identity: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Directory(directory::Command),
    #[command(flatten)]
    Values(values::Command),
}

impl Private {
    pub fn run(self, context: &Context) -> Result {
        let identity = &self
            .identity
            .as_deref()
            .map(crate::paths::expand_home)
            .unwrap_or_else(|| context.directory.path().join(identity::FILE_NAME));
        // Without a Station there is nothing to write, so only `init` makes a data directory.
        let is_init = matches!(self.command, Command::Directory(directory::Command::Init { .. }));
        if is_init && !context.directory.exists() {
            context.with_store(Access::Write, |_| Ok(()))?;
        }
        let access = match self.command {
            Command::Directory(directory::Command::Facts)
            | Command::Values(values::Command::Get { .. } | values::Command::List) => Access::Read,
            _ => Access::Change,
        };
        station::with_client(context, access, |station| match &self.command {
            Command::Directory(command) => command.run(context, station, identity),
            Command::Values(command) => command.run(context, station, identity),
        })
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        match problem.code() {
            Code::InternalError => std::io::Error::other(problem).into(),
            _ => Self::Refused(problem.to_string()),
        }
    }
}
