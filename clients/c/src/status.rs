//! Error codes, and the library's errors as such.

use std::io;

use sealkv::{Absence, Error, record::Refusal};

/// What became of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[expect(clippy::enum_variant_names, reason = "C has one namespace for all constants")]
pub enum Status {
    /// It worked.
    SealkvOk = 0,
    /// There is no such record, or a list has no further one.
    SealkvNotFound = 1,
    /// The record is not here, but the store has not had its first sync and so cannot tell.
    SealkvNotReady = 2,
    /// The record is not here, and the node does not copy that key.
    SealkvNotSubscribed = 3,
    /// The time ran out. Nothing is lost, and you can wait again.
    SealkvTimeout = 4,
    /// An argument is NULL, too large or malformed, or the options contradict each other.
    SealkvBadArgument = 5,
    /// A record or a key broke a rule. The same call will fail again.
    SealkvRefused = 6,
    /// Nothing was done, and the same call may work later.
    SealkvUnavailable = 7,
    /// The data directory cannot be used, as when another process has it open.
    SealkvDirectory = 8,
    /// The database has failed, is damaged or is closed.
    SealkvStorage = 9,
    /// A file or a socket has failed.
    SealkvIo = 10,
    /// A bug in sealkv. Close the store and open it again.
    SealkvInternal = 11,
}

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    /// The name by which REST and the docs know the reason, or nothing.
    pub cause: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(status: Status, message: impl ToString) -> Self {
        Self { status, cause: "", message: message.to_string() }
    }

    pub fn bad_argument(message: impl ToString) -> Self {
        Self::new(Status::SealkvBadArgument, message)
    }

    pub fn timeout(awaited: &str) -> Self {
        Self::new(Status::SealkvTimeout, format!("the time ran out before {awaited}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (status, cause) = match &error {
            Error::Refused(refusal) => (Status::SealkvRefused, refusal.cause().into()),
            Error::Unavailable(reason) => (Status::SealkvUnavailable, reason.into()),
            Error::Settings(_) => (Status::SealkvBadArgument, ""),
            Error::Directory { .. } => (Status::SealkvDirectory, ""),
            Error::Io(_) => (Status::SealkvIo, ""),
            _ => (Status::SealkvStorage, ""),
        };
        Self { status, cause, message: error.to_string() }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Error::from(refusal).into()
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<Absence> for Failure {
    fn from(absence: Absence) -> Self {
        let status = match absence {
            Absence::NotReady => Status::SealkvNotReady,
            Absence::NotSubscribed => Status::SealkvNotSubscribed,
            _ => Status::SealkvNotFound,
        };
        Self::new(status, absence)
    }
}
