//! A data directory: its marker, its lock and its keys.

use std::{
    fmt,
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use sealkv_backend::Backend;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::{
    files::{
        create_directory, is_write_protected, read_small, remove, rename, unusable, write_durably,
    },
    keys::{self, OwnKey},
    lock::DirectoryLock,
    own_files::{self, INCOMING, LOCK_FILE, MARKER_FILE, OUTGOING},
};
use crate::{
    BackupProblem, DirectoryProblem, Error, Network, Result,
    db::kind::{Access, BackendKind, BackendLimits, Opener},
    record::Signer,
};

/// The version of everything that a store keeps on disk.
pub(crate) const FORMAT: u32 = 2;
/// The oldest format that is upgraded as it opens.
pub(crate) const OLDEST_FORMAT: u32 = 1;

/// A data directory whose marker agrees with what was asked for.
///
/// It takes no lock, so the keys can be read while a node runs.
#[derive(Clone, Debug)]
pub struct DataDir {
    path: PathBuf,
    marker: Marker,
}

/// What `sealkv.json` says. The backend and the network are `None` until someone names them or
/// the database is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Marker {
    format: u32,
    backend: Option<String>,
    network: Option<Network>,
    /// Whether a database has been written here. If so, an empty one has lost its data.
    #[serde(default)]
    is_filled: bool,
}

impl DataDir {
    /// Checks the directory at `path`, which need not exist, and changes nothing.
    pub fn inspect(
        path: impl AsRef<Path>,
        backend: Option<BackendKind>,
        network: Option<Network>,
    ) -> Result<Self> {
        let backend_name = backend.map(|backend| backend.to_string());
        let marker = Marker { format: FORMAT, backend: backend_name, network, is_filled: false };
        let mut directory = Self { path: path.as_ref().to_owned(), marker };
        // A backend that this build lacks is refused now, or making a key would tie the
        // directory to it.
        if let Some(kind) = backend {
            directory.opener(kind)?;
        }
        own_files::refuse_broken_links(&directory.path)?;
        directory.adopt_marker()?;
        Ok(directory)
    }

    /// Where the directory is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The directory's backend.
    pub fn backend(&self) -> BackendKind {
        self.marker.backend.as_deref().and_then(|name| name.parse().ok()).unwrap_or_default()
    }

    /// The directory's network.
    pub fn network(&self) -> Network {
        self.marker.network.unwrap_or_default()
    }

    /// Whether the directory has sealkv's marker. A mistyped path has none, and neither has the
    /// mount point of a disk that is not mounted.
    pub fn exists(&self) -> bool {
        self.path.join(MARKER_FILE).exists()
    }

    /// The names of what sealkv keeps in a data directory, or looks for there.
    pub fn own_names() -> impl Iterator<Item = String> {
        own_files::names()
    }

    /// Whether it holds a database, and not only keys or a configuration.
    pub fn has_database(&self) -> bool {
        let mut names = BackendKind::VARIANTS.iter().chain([&OUTGOING]);
        names.any(|name| self.database_path(name).exists())
    }

    /// Whether it holds a database that its mount or its permissions keep from being changed.
    pub fn is_read_only(&self) -> bool {
        let paths =
            [self.path.clone(), self.path.join(LOCK_FILE), self.database_path(self.backend())];
        self.has_database() && paths.iter().any(|path| is_write_protected(path))
    }

    /// The key that signs the owner's records. It is made on first use, but not in place of one
    /// that [is lost](DirectoryProblem::KeyLost).
    pub fn writer_key(&self) -> Result<Signer> {
        self.establish()?;
        OwnKey::WRITER.read_or_make(&self.path)
    }

    /// The same key, if it has been made. This changes nothing.
    pub fn existing_writer_key(&self) -> Result<Option<Signer>> {
        OwnKey::WRITER.read(&self.path)
    }

    /// The key that signs a node's sync pages, made like the [writer's](Self::writer_key).
    pub fn node_key(&self) -> Result<Signer> {
        self.establish()?;
        OwnKey::NODE.read_or_make(&self.path)
    }

    /// Reads the secret key in the file at `path`. If there is no such file, it is made with a new
    /// key, readable by its owner alone. For a path that a person has typed, use
    /// [`read_key`](Self::read_key), so that a slip does not make a new identity.
    pub fn key_file(path: impl AsRef<Path>) -> Result<Signer> {
        keys::read_or_make_file(path.as_ref())
    }

    /// Makes a key file, readable by its owner alone, unless there is a file at `path` already.
    pub fn new_key_file(path: impl AsRef<Path>) -> io::Result<Signer> {
        keys::make_file(path.as_ref())
    }

    /// Reads a key file: the secret as 64 hex digits, WIF or `nsec`. The public key may follow on a
    /// second line, and then shows damage that would pass for another secret.
    pub fn read_key(file: impl io::Read) -> io::Result<Signer> {
        keys::parse(file)
    }

    /// What a node's admin routes need, kept in `admin.token` and made on first use.
    pub fn admin_token(&self) -> Result<String> {
        keys::admin_token(&self.path)
    }

    /// Locks the directory and fixes its backend and network.
    pub(crate) fn claim(&mut self) -> Result<DirectoryLock> {
        let lock = self.lock()?;
        self.fix_marker()?;
        keys::record_all(&self.path);
        Ok(lock)
    }

    /// Locks the directory, and clears away what an interrupted operation left.
    pub(crate) fn lock(&mut self) -> Result<DirectoryLock> {
        self.create()?;
        let path = self.path.join(LOCK_FILE);
        let opened = sealkv_backend::owner_only().create(true).append(true).open(&path);
        let file = opened.map_err(|cause| unusable(&path, cause))?;
        let lock = DirectoryLock::take(file).map_err(|refusal| self.not_locked(refusal))?;
        self.adopt_marker()?;
        self.settle_replacement()?;
        own_files::restrict_to_owner(&self.path);
        Ok(lock)
    }

    /// Keeps writers out while the directory is read, and changes nothing. A directory that has
    /// no lock file has no writer either.
    pub(crate) fn lock_for_reading(&mut self) -> Result<Option<DirectoryLock>> {
        self.require_database()?;
        let path = self.path.join(LOCK_FILE);
        let lock = match File::open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(unusable(&path, cause)),
            Ok(file) => Some(DirectoryLock::share(file).map_err(|it| self.not_locked(it))?),
        };
        self.adopt_marker()?;
        Ok(lock)
    }

    fn not_locked(&self, refusal: TryLockError) -> Error {
        match refusal {
            TryLockError::WouldBlock => self.problem(DirectoryProblem::InUse),
            TryLockError::Error(cause) => unusable(&self.path.join(LOCK_FILE), cause),
        }
    }

    /// Records that the database has the present format, and holds data. The latter is for
    /// [`refuse_if_emptied`](Self::refuse_if_emptied).
    pub(crate) fn note_opened(&self) -> Result<()> {
        // Some backends have just made a folder of their own.
        own_files::restrict_to_owner(&self.path);
        if self.marker.is_filled && self.marker.format == FORMAT {
            return Ok(());
        }
        let mut filled = self.clone();
        filled.marker.is_filled = true;
        filled.marker.format = FORMAT;
        filled.write_marker()
    }

    /// Refuses a directory without a database, in which opening would only make an empty one.
    pub(crate) fn require_database(&self) -> Result<()> {
        if self.has_database() { Ok(()) } else { Err(self.problem(DirectoryProblem::Empty)) }
    }

    /// Refuses a directory that has a database, or is meant for another network than a backup's.
    /// One that has no network yet takes the backup's.
    pub(crate) fn check_fit_for_restore(&mut self, found: Network) -> Result<()> {
        if self.has_database() {
            return Err(self.problem(DirectoryProblem::Occupied));
        }
        let wanted = *self.marker.network.get_or_insert(found);
        if found != wanted {
            return Err(BackupProblem::Network { found, wanted }.into());
        }
        Ok(())
    }

    /// Refuses an empty database where there was data. Served as it is, it would empty every
    /// subscriber.
    pub(crate) fn refuse_if_emptied(&self, is_empty: bool) -> Result<()> {
        if !(is_empty && self.marker.is_filled) {
            return Ok(());
        }
        let path = self.database_path(self.backend());
        let advice = format!("restore a backup, or remove it and {MARKER_FILE} to start afresh");
        Err(sealkv_backend::Error::Corrupt(format!("{path:?} is missing or empty; {advice}"))
            .into())
    }

    /// Makes the marker name another backend, durably.
    pub(super) fn set_backend(&mut self, kind: BackendKind) -> Result<()> {
        // The database was opened to be copied, which upgraded it.
        self.marker.format = FORMAT;
        self.marker.backend = Some(kind.to_string());
        self.write_marker()
    }

    /// Decides the backend and the network, if they were still open, and stores them.
    pub(super) fn fix_marker(&mut self) -> Result<()> {
        self.marker.backend = Some(self.backend().to_string());
        self.marker.network = Some(self.network());
        if self.adopt_marker()?.as_ref() != Some(&self.marker) {
            self.write_marker()?;
        }
        Ok(())
    }

    /// The same directory, for opening it again later. Its database must exist by then. Its path
    /// is absolute, because the working directory may change meanwhile.
    pub(crate) fn for_reopening(&self) -> Result<Self> {
        let path = std::path::absolute(&self.path).map_err(|cause| unusable(&self.path, cause))?;
        Ok(Self { path, marker: Marker { is_filled: true, ..self.marker.clone() } })
    }

    /// Opens the directory's own backend.
    pub(crate) fn open_backend(
        &self,
        limits: BackendLimits,
        access: Access,
    ) -> Result<Arc<dyn Backend>> {
        let path = self.current_path();
        match (self.backend(), access) {
            #[cfg(feature = "redb")]
            (BackendKind::Redb, _) => {
                Ok(crate::db::buffer::open_redb(&path, &self.path, limits, access)?)
            }
            (kind, Access::ReadWrite) => self.opener(kind)?(&path, limits.cache_bytes),
            (kind, Access::ReadOnly) => {
                Err(self.problem(DirectoryProblem::NeedsWriting(kind.to_string())))
            }
        }
    }

    /// Where the database is. A crash during a replacement can leave it under the outgoing name,
    /// and a read-only opening cannot rename it back.
    pub(crate) fn current_path(&self) -> PathBuf {
        let (own, outgoing) = (self.database_path(self.backend()), self.database_path(OUTGOING));
        if !own.exists() && outgoing.exists() { outgoing } else { own }
    }

    pub(crate) fn opener(&self, kind: BackendKind) -> Result<Opener> {
        let missing = || self.problem(DirectoryProblem::MissingBackend(kind.to_string()));
        kind.opener().ok_or_else(missing)
    }

    pub(crate) fn database_path(&self, backend: impl fmt::Display) -> PathBuf {
        self.path.join(format!("data.{backend}"))
    }

    /// Undoes a replacement of the database that a crash cut short before its deciding step, and
    /// finishes one that got past it.
    fn settle_replacement(&self) -> Result<()> {
        let current = self.database_path(self.backend());
        let outgoing = self.database_path(OUTGOING);
        if outgoing.exists() && !current.try_exists()? {
            rename(&outgoing, &current)?;
        }
        remove(&outgoing)?;
        remove(&self.database_path(INCOMING))
    }

    fn problem(&self, problem: DirectoryProblem) -> Error {
        Error::Directory { path: self.path.clone(), problem }
    }

    fn marker_problem(&self, problem: DirectoryProblem) -> Error {
        Error::Directory { path: self.path.join(MARKER_FILE), problem }
    }

    /// Makes the directory and its marker, as far as they are missing.
    fn establish(&self) -> Result<()> {
        self.create()?;
        if self.exists() { Ok(()) } else { self.write_marker() }
    }

    fn create(&self) -> Result<()> {
        create_directory(&self.path).map_err(|cause| unusable(&self.path, cause))
    }

    /// Checks the wanted backend and network against the marker on disk, takes from it those that
    /// were not named, and returns it.
    fn adopt_marker(&mut self) -> Result<Option<Marker>> {
        let Some(found) = self.read_marker()? else {
            let has_data = self.has_database();
            return if has_data { Err(self.problem(DirectoryProblem::Foreign)) } else { Ok(None) };
        };
        self.marker.is_filled |= found.is_filled;
        self.marker.format = found.format;
        if let Some(name) = &found.backend {
            let wanted = self.marker.backend.get_or_insert_with(|| name.clone()).clone();
            if name.parse::<BackendKind>().is_err() {
                let name = name.escape_debug().to_string();
                return Err(self.marker_problem(DirectoryProblem::MissingBackend(name)));
            } else if *name != wanted {
                return Err(self.problem(DirectoryProblem::Backend { found: name.clone(), wanted }));
            }
        }
        if let Some(found) = found.network {
            let wanted = *self.marker.network.get_or_insert(found);
            if found != wanted {
                return Err(self.problem(DirectoryProblem::Network { found, wanted }));
            }
        }
        Ok(Some(found))
    }

    fn read_marker(&self) -> Result<Option<Marker>> {
        /// The one member that every later format keeps.
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        let path = self.path.join(MARKER_FILE);
        let text = match read_small(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(|cause| unusable(&path, cause))?,
        };
        let garbled = |cause| unusable(&path, cause);
        match serde_json::from_str(&text).map_err(garbled)? {
            Version { format: OLDEST_FORMAT..=FORMAT } => {
                serde_json::from_str(&text).map_err(garbled)
            }
            Version { format: found } => {
                Err(self.marker_problem(DirectoryProblem::Format { found, supported: FORMAT }))
            }
        }
    }

    fn write_marker(&self) -> Result<()> {
        let path = self.path.join(MARKER_FILE);
        let json = serde_json::to_string(&self.marker).map_err(|cause| unusable(&path, cause))?;
        write_durably(&path, &(json + "\n")).map_err(|cause| unusable(&path, cause))
    }
}
