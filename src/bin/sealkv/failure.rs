//! Why a command failed, and the exit status that says so.

use std::io;

use sealkv::{
    Absence, DirectoryProblem, Error, client,
    record::{Cause, Refusal},
};

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Refused, not found, or done only in part.
    #[error("{0}")]
    Refused(String),
    /// The store lacks a record, and cannot tell whether it exists elsewhere.
    #[error(transparent)]
    Absent(Absence),
    #[error("interrupted before the end")]
    Interrupted,
    /// Wrong arguments or configuration.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Library(#[from] Error),
    /// A node could not be asked, or declined.
    #[error(transparent)]
    Node(client::Error),
    #[error("{0}")]
    NoNode(String),
    /// A sync did not finish in time. The text says what is left.
    #[error("{0}")]
    Unsynced(String),
    #[error("{0}; give the node's own directory as --data, as a user who can read its admin.token")]
    Unauthorized(String),
    #[error(transparent)]
    Ledger(#[from] sealkv::ledger::Error),
}

impl Failure {
    pub fn not_found(what: &str) -> Self {
        Self::Refused(format!("{what} was not found"))
    }

    pub fn is_in_use(&self) -> bool {
        matches!(self, Self::Library(Error::Directory { problem: DirectoryProblem::InUse, .. }))
    }

    pub fn is_broken_pipe(&self) -> bool {
        matches!(self, Self::Library(Error::Io(io)) if io.kind() == io::ErrorKind::BrokenPipe)
    }

    /// What to type instead, where the library's message cannot know that.
    pub fn advice(&self) -> &'static str {
        let cause = if let Self::Library(error) = self { error.cause() } else { None };
        match cause {
            Some(Cause::WouldUnseal) => " (give --seal, --seal-for or --plain)",
            Some(Cause::Sealed) => {
                " (if you sealed it for another, name the --reader; --raw gives the stored bytes)"
            }
            _ => "",
        }
    }

    pub fn exit_status(&self) -> u8 {
        use DirectoryProblem::{Backend, Empty, KeyLost, MissingBackend, Network, Occupied};

        match self {
            Self::Absent(Absence::NotReady) => 3,
            Self::Absent(_) => 1,
            Self::Refused(_) | Self::Interrupted | Self::Library(Error::Refused(_)) => 1,
            Self::Library(
                Error::Backup(_) | Error::Directory { problem: Empty | Occupied, .. },
            ) => 1,
            Self::Usage(_) | Self::Library(Error::Settings(_)) => 2,
            Self::Library(Error::Directory {
                problem: Backend { .. } | KeyLost(_) | MissingBackend(_) | Network { .. },
                ..
            }) => 2,
            Self::Node(_) | Self::NoNode(_) | Self::Unsynced(_) | Self::Unauthorized(_) => 3,
            Self::Library(_) | Self::Ledger(_) => 3,
        }
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Refused(refusal) => refusal.into(),
            client::Error::Io(error) => error.into(),
            client::Error::Settings(mistake) => Self::Usage(mistake),
            client::Error::Declined { cause, message, .. } if cause == "unauthorized" => {
                Self::Unauthorized(message)
            }
            client::Error::Declined { cause, .. } if cause == "not_subscribed" => {
                Self::Absent(Absence::NotSubscribed)
            }
            other => Self::Node(other),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Library(refusal.into())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Library(error.into())
    }
}
