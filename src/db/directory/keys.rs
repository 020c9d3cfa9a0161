//! Key files, and the admin token.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use super::files::{create_durably, read_small, read_small_from, unusable, write_durably};
use crate::{DirectoryProblem, Error, Result, record::Signer};

pub(super) const TOKEN_FILE: &str = "admin.token";

/// One of a directory's own keys.
///
/// Its public key is kept in a second file, so that a key which has vanished is not taken for one
/// that was never made.
#[derive(Clone, Copy)]
pub(super) struct OwnKey {
    pub secret_file: &'static str,
    pub public_file: &'static str,
}

impl OwnKey {
    pub const WRITER: Self = Self { secret_file: "writer.key", public_file: "writer.pub" };
    pub const NODE: Self = Self { secret_file: "node.key", public_file: "node.pub" };
    pub const ALL: [Self; 2] = [Self::WRITER, Self::NODE];

    /// `None` if the directory has never had this key.
    pub fn read(self, directory: &Path) -> Result<Option<Signer>> {
        // The public file is made second, so it is looked at first. Another process may be making both.
        let had_key = directory.join(self.public_file).exists();
        let path = directory.join(self.secret_file);
        match File::open(&path).and_then(parse) {
            Ok(key) => Ok(Some(key)),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(unusable(&path, cause)),
            Err(_) if had_key => {
                let problem = DirectoryProblem::KeyLost(self.public_file.into());
                Err(Error::Directory { path, problem })
            }
            Err(_) => Ok(None),
        }
    }

    pub fn read_or_make(self, directory: &Path) -> Result<Signer> {
        let key = match self.read(directory)? {
            Some(key) => key,
            None => read_or_make_file(&directory.join(self.secret_file))?,
        };
        self.record(directory, &key);
        Ok(key)
    }

    /// A directory that is full or read-only can still use its key, so a failure is only logged.
    fn record(self, directory: &Path, key: &Signer) {
        let (path, public) = (directory.join(self.public_file), key.public_key().to_string());
        match read_small(&path) {
            Ok(recorded) if recorded == public => return,
            Ok(old) => {
                log::warn!("{} has been replaced; its public key was {old:?}", self.secret_file)
            }
            Err(_) => {}
        }
        if let Err(cause) = write_durably(&path, &(public + "\n")) {
            log::debug!("{path:?} cannot be written: {cause}");
        }
    }
}

/// Records the keys that were put into `directory` by hand, or by an earlier release.
pub(super) fn record_all(directory: &Path) {
    for own in OwnKey::ALL {
        if !directory.join(own.public_file).exists()
            && let Ok(Some(key)) = own.read(directory)
        {
            own.record(directory, &key);
        }
    }
}

pub(super) fn parse(file: impl Read) -> io::Result<Signer> {
    let text = read_small_from(file)?;
    let (secret, public) = text.split_once(['\r', '\n']).unwrap_or((&text, ""));
    let key: Signer = secret.parse().map_err(io::Error::other)?;
    if public.is_empty() || public.parse().ok() == Some(key.public_key()) {
        return Ok(key);
    }
    Err(io::Error::other("it is damaged: its second line is not the public key of its first"))
}

pub(super) fn make_file(path: &Path) -> io::Result<Signer> {
    let key = Signer::generate()?;
    create_durably(path, &format!("{}\n{}\n", hex::encode(key.secret()), key.public_key()))?;
    Ok(key)
}

pub(super) fn read_or_make_file(path: &Path) -> Result<Signer> {
    make_if_missing(path, || make_file(path).map(drop))
        .and_then(|()| parse(File::open(path)?))
        .map_err(|cause| unusable(path, cause))
}

pub(super) fn admin_token(directory: &Path) -> Result<String> {
    let path = directory.join(TOKEN_FILE);
    let make = || create_durably(&path, &(hex::encode(Signer::generate()?.secret()) + "\n"));
    make_if_missing(&path, make)
        .and_then(|()| read_small(&path))
        .map_err(|cause| unusable(&path, cause))
}

/// If another process makes the file first, its secret is the one that counts.
fn make_if_missing(path: &Path, make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    match make() {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            sealkv_backend::sync_parent(path)
        }
        made => made,
    }
}
