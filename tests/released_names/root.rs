//! `sealkv`

use std::{
    error::Error as StdError,
    fmt::{Debug, Display},
    io,
    path::PathBuf,
    result::Result as StdResult,
    sync::Arc,
};

use sealkv::{
    BackupProblem, DirectoryProblem, Draft, Error, Key, Network, Options, Outcome, Prefix, Record,
    Result, Signer, Store, Unavailable, backend,
    host::Unreachable,
    record::{Cause, Refusal},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::is;

fn backup_problem(it: BackupProblem) {
    implements!(BackupProblem: Send + Sync + Clone + Eq + StdError);
    match it {
        BackupProblem::Truncated(value) => is::<u64>(value),
        BackupProblem::Damaged { offset, fault } => is::<(u64, &'static str)>((offset, fault)),
        BackupProblem::Format { part, found, supported } => {
            is::<(&'static str, u32, u32)>((part, found, supported))
        }
        BackupProblem::Network { found, wanted } => is::<(Network, Network)>((found, wanted)),
        BackupProblem::Foreign => {}
        _ => {}
    }
}

fn directory_problem(it: DirectoryProblem) {
    implements!(DirectoryProblem: Send + Sync + Clone + Eq + StdError);
    match it {
        DirectoryProblem::Format { found, supported } => is::<(u32, u32)>((found, supported)),
        DirectoryProblem::Backend { found, wanted } => is::<(String, String)>((found, wanted)),
        DirectoryProblem::MissingBackend(value) => is::<String>(value),
        DirectoryProblem::Network { found, wanted } => is::<(Network, Network)>((found, wanted)),
        DirectoryProblem::Unusable(value) => is::<String>(value),
        DirectoryProblem::InUse
        | DirectoryProblem::Foreign
        | DirectoryProblem::Occupied
        | DirectoryProblem::Empty => {}
        _ => {}
    }
}

fn error(it: Error) {
    implements!(Error: Send + Sync + Clone + StdError + From<Refusal> + From<Unavailable>);
    implements!(Error: From<sealkv_backend::Error> + From<BackupProblem> + From<io::Error>);
    match it {
        Error::Refused(value) => is::<Refusal>(value),
        Error::Unavailable(value) => is::<Unavailable>(value),
        Error::Storage(value) => is::<sealkv_backend::Error>(value),
        Error::Directory { path, problem } => is::<(PathBuf, DirectoryProblem)>((path, problem)),
        Error::Backup(value) => is::<BackupProblem>(value),
        Error::Settings(value) => is::<String>(value),
        Error::Io(value) => is::<Arc<io::Error>>(value),
        _ => {}
    }
    let _: fn(&Error) -> Option<Cause> = Error::cause;
    let _: fn(&Error) -> bool = Error::is_retryable;
}

fn network(it: Network) {
    implements!(Network: Send + Sync + Display + Copy + Debug + Default + Eq + Serialize);
    implements!(Network: DeserializeOwned);
    match it {
        Network::Local | Network::Testnet | Network::Mainnet => {}
        _ => {}
    }
    let _: fn(Network) -> u32 = Network::magic;
}

fn result<T, E>(it: Result<T, E>) {
    let _: StdResult<T, E> = it;
}

fn unavailable(it: Unavailable) {
    implements!(Unavailable: Send + Sync + Clone + Eq + StdError);
    implements!(&'static str: From<Unavailable>);
    implements!(&'static str: From<&'static Unavailable>);
    match it {
        Unavailable::Resolver(value) => is::<Unreachable>(value),
        Unavailable::Contract(value) => is::<Unreachable>(value),
        Unavailable::Height
        | Unavailable::Contended
        | Unavailable::DiskFull
        | Unavailable::PendingFull
        | Unavailable::DeletesFull
        | Unavailable::Busy
        | Unavailable::NotReady => {}
        _ => {}
    }
}

/// `sealkv::backend` is the crate `sealkv_backend`.
fn backend(it: backend::Batch) {
    let _: sealkv_backend::Batch = it;
}
