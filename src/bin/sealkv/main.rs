//! The `sealkv` command.

mod backup;
mod blob;
mod check;
mod completions;
mod config;
mod context;
mod delete;
mod destination;
mod diff;
mod displaced;
mod failure;
mod identity;
mod input;
mod ledger;
mod logging;
mod mail;
mod migrate;
mod name;
mod output;
#[cfg(unix)]
mod ownership;
mod paths;
mod peers;
#[cfg(feature = "private")]
mod private;
mod proofs;
mod records;
mod renew;
mod running;
mod sealing;
mod serve;
mod status;
mod stop;
mod sync;
mod transfer;
mod units;
mod upkeep;
mod values;
mod watch;
mod writing;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    context::{Context, GlobalOptions},
    failure::{Failure, Result},
};

const AFTER_HELP: &str = "\
Examples:
  sealkv put notes/today 'buy milk'
  sealkv get notes/today
  sealkv export | sealkv --data copy import -

A KEY without a leading slash lies under your own /personal/<account id>/.

Exit status:
  0  done
  1  refused, not found, some records rejected, damage or differences found, or interrupted
  2  wrong usage or configuration
  3  storage or network failure, a directory in use, or a sync that timed out";

/// Verifies, stores and replicates small signed records.
#[derive(Debug, Parser)]
#[command(name = "sealkv", version, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: GlobalOptions,
}

#[derive(Debug, Subcommand)]
enum Command {
    Id(identity::Id),
    #[command(subcommand)]
    Key(identity::KeyFile),
    Put(values::Put),
    Get(values::Get),
    Delete(delete::Delete),
    List(values::List),
    Watch(watch::Watch),
    #[command(subcommand)]
    Blob(blob::Blob),
    #[command(subcommand)]
    Mail(mail::Mail),
    Renew(renew::Renew),
    Serve(serve::Serve),
    Sync(sync::Sync),
    #[command(subcommand)]
    Peer(peers::Peer),
    /// Make the node copy more records, whether or not it is running
    #[command(after_help = "Example:\n  sealkv subscribe prefix:/svc/relay")]
    Subscribe(peers::Subscription),
    /// End a subscription; the records that it has brought stay
    #[command(after_help = "Example:\n  sealkv unsubscribe prefix:/svc/relay")]
    Unsubscribe(peers::Subscription),
    Diff(diff::Diff),
    Displaced(displaced::Displaced),
    Import(transfer::Import),
    Export(transfer::Export),
    Checkpoint(transfer::ShowCheckpoint),
    Prove(proofs::Prove),
    VerifyProof(proofs::VerifyProof),
    #[command(subcommand)]
    Snapshot(transfer::Snapshot),
    Usage(upkeep::Usage),
    Prune(upkeep::Prune),
    #[command(subcommand)]
    Name(name::Name),
    #[cfg(feature = "private")]
    Private(private::Private),
    #[command(subcommand)]
    Ledger(ledger::Inspect),
    Status(status::Status),
    Check(check::Check),
    Compact(migrate::Compact),
    Migrate(migrate::Migrate),
    Backup(backup::Backup),
    Restore(backup::Restore),
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    // Part of a backup or a snapshot is useless, so for those a closed pipe is a failure.
    let must_be_read_whole = matches!(
        command,
        Command::Backup(_) | Command::Snapshot(transfer::Snapshot::Export { .. })
    );
    match run(command, options) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` closes the pipe once it has all that it wants.
        Err(failure) if failure.is_broken_pipe() && !must_be_read_whole => ExitCode::SUCCESS,
        Err(failure) => {
            output::note(format_args!("error: {failure}{}", failure.advice()));
            ExitCode::from(failure.exit_status())
        }
    }
}

fn run(command: Command, options: GlobalOptions) -> Result {
    let _node_log = if matches!(command, Command::Serve(_)) {
        Some(logging::start_for_node()?)
    } else {
        logging::start();
        None
    };
    let context = Context::new(options)?;
    let result = command.run(&context);
    context.give_files_to_owner();
    result
}

impl Command {
    fn run(self, context: &Context) -> Result {
        let needs_directory = matches!(
            self,
            Self::Serve(_)
                | Self::Ledger(_)
                | Self::Check(_)
                | Self::Compact(_)
                | Self::Migrate(_)
                | Self::Restore(_)
        );
        if needs_directory && context.node_url.is_some() {
            return Err(Failure::Usage(
                "this command works on a data directory, not --node".into(),
            ));
        }
        match self {
            Self::Id(command) => command.run(context),
            Self::Key(command) => command.run(context),
            Self::Put(command) => command.run(context),
            Self::Get(command) => command.run(context),
            Self::Delete(command) => command.run(context),
            Self::List(command) => command.run(context),
            Self::Watch(command) => command.run(context),
            Self::Blob(command) => command.run(context),
            Self::Mail(command) => command.run(context),
            Self::Renew(command) => command.run(context),
            Self::Serve(command) => command.run(context),
            Self::Sync(command) => command.run(context),
            Self::Peer(command) => command.run(context),
            Self::Subscribe(command) => command.run(context, true),
            Self::Unsubscribe(command) => command.run(context, false),
            Self::Diff(command) => command.run(context),
            Self::Displaced(command) => command.run(context),
            Self::Import(command) => command.run(context),
            Self::Export(command) => command.run(context),
            Self::Checkpoint(command) => command.run(context),
            Self::Prove(command) => command.run(context),
            Self::VerifyProof(command) => command.run(context),
            Self::Snapshot(command) => command.run(context),
            Self::Usage(command) => command.run(context),
            Self::Prune(command) => command.run(context),
            Self::Name(command) => command.run(context),
            #[cfg(feature = "private")]
            Self::Private(command) => command.run(context),
            Self::Ledger(command) => command.run(context),
            Self::Status(command) => command.run(context),
            Self::Check(command) => command.run(context),
            Self::Compact(command) => command.run(context),
            Self::Migrate(command) => command.run(context),
            Self::Backup(command) => command.run(context),
            Self::Restore(command) => command.run(context),
            Self::Completions(command) => command.run(Cli::command()),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_arguments_clash() {
        super::Cli::command().debug_assert();
    }
}
