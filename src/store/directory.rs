//! A data directory: its marker, its lock and its keys.

mod lock;
mod replace;

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};
use strum::VariantNames;
use tempfile::NamedTempFile;

pub(super) use lock::Lock;

pub(super) use replace::Incoming;

use super::{BackendKind, options::Opener};
use crate::{DirectoryProblem, Error, Network, Result, record::Signer};

/// The version of everything that a store keeps on disk.
pub(super) const FORMAT: u32 = 1;
const MARKER_FILE: &str = "sealkv.json";
const MAX_SMALL_FILE_BYTES: u64 = 4096;

/// A data directory whose marker agrees with what was asked for.
///
/// It takes no lock, so the keys can be read while a node runs.
#[derive(Clone, Debug)]
pub struct DataDir {
    path: PathBuf,
    marker: Marker,
}

/// The backend and the network stay open until they are named or the database is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Marker {
    format: u32,
    backend: Option<String>,
    network: Option<Network>,
    /// A database has been written here, so an empty one has lost its data.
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
        // Otherwise making a key would tie the directory to a backend that cannot be opened.
        if let Some(missing) = backend.filter(|kind| kind.opener().is_none()) {
            return Err(directory.problem(DirectoryProblem::MissingBackend(missing.to_string())));
        }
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

    /// Whether it holds a database, and not only keys or a configuration.
    pub fn has_database(&self) -> bool {
        let mut names = BackendKind::VARIANTS.iter().chain([&replace::OUTGOING]);
        names.any(|name| self.database_path(name).exists())
    }

    /// The key that signs the owner's records, made on first use.
    pub fn writer_key(&self) -> Result<Signer> {
        self.key("writer.key")
    }

    /// The key that signs a node's sync pages, made on first use.
    pub fn node_key(&self) -> Result<Signer> {
        self.key("node.key")
    }

    /// Reads the secret key in the file at `path`, which holds 64 hex digits. The public key may
    /// follow on a second line, and then shows damage that would pass for another secret.
    ///
    /// If there is no such file, it is made with a new key, readable by its owner alone.
    pub fn key_file(path: impl AsRef<Path>) -> Result<Signer> {
        let path = path.as_ref();
        let spell = |key: Signer| format!("{}\n{}\n", hex::encode(key.secret()), key.public_key());
        let text = read_or_make_secret(path, spell).map_err(|cause| unusable(path, cause))?;
        let (secret, public) = text.split_once('\n').unwrap_or((&text, ""));
        let key: Signer = secret.trim().parse().map_err(|cause| unusable(path, cause))?;
        if public.is_empty() || public.trim().parse().ok() == Some(key.public_key()) {
            return Ok(key);
        }
        Err(unusable(path, "it is damaged: its second line is not the public key of its first"))
    }

    /// What a node's admin routes need, kept in `admin.token` and made on first use.
    pub fn admin_token(&self) -> Result<String> {
        let path = self.path.join("admin.token");
        read_or_make_secret(&path, |key| hex::encode(key.secret()) + "\n")
            .map_err(|cause| unusable(&path, cause))
    }

    /// Locks the directory and fixes its backend and network.
    pub(super) fn claim(&mut self) -> Result<Lock> {
        let lock = self.lock()?;
        self.fix_marker()?;
        Ok(lock)
    }

    /// Locks the directory, and clears away what an interrupted operation left.
    pub(super) fn lock(&mut self) -> Result<Lock> {
        self.create()?;
        let path = self.path.join("lock");
        let opened = File::options().create(true).append(true).open(&path);
        let file = opened.map_err(|cause| unusable(&path, cause))?;
        let lock = match Lock::take(file) {
            Ok(lock) => lock,
            Err(TryLockError::WouldBlock) => return Err(self.problem(DirectoryProblem::InUse)),
            Err(TryLockError::Error(cause)) => return Err(unusable(&path, cause)),
        };
        self.adopt_marker()?;
        self.tidy()?;
        Ok(lock)
    }

    pub(super) fn note_filled(&self) -> Result<()> {
        let filled =
            Self { marker: Marker { is_filled: true, ..self.marker.clone() }, ..self.clone() };
        if self.marker.is_filled { Ok(()) } else { filled.write_marker() }
    }

    /// Refuses an empty database where there was data. Served as it is, it would empty every
    /// subscriber.
    pub(super) fn refuse_if_emptied(&self, is_empty: bool) -> Result<()> {
        if !(is_empty && self.marker.is_filled) {
            return Ok(());
        }
        let path = self.database_path(self.backend());
        let advice = format!("restore a backup, or remove it and {MARKER_FILE} to start afresh");
        Err(sealkv_backend::Error::Corrupt(format!("{path:?} is missing or empty; {advice}"))
            .into())
    }

    fn fix_marker(&mut self) -> Result<()> {
        self.marker.backend = Some(self.backend().to_string());
        self.marker.network = Some(self.network());
        if self.adopt_marker()?.as_ref() != Some(&self.marker) {
            self.write_marker()?;
        }
        Ok(())
    }

    pub(super) fn opener(&self, kind: BackendKind) -> Result<Opener> {
        let missing = || self.problem(DirectoryProblem::MissingBackend(kind.to_string()));
        kind.opener().ok_or_else(missing)
    }

    pub(super) fn database_path(&self, backend: impl std::fmt::Display) -> PathBuf {
        self.path.join(format!("data.{backend}"))
    }

    pub(super) fn problem(&self, problem: DirectoryProblem) -> Error {
        Error::Directory { path: self.path.clone(), problem }
    }

    fn marker_problem(&self, problem: DirectoryProblem) -> Error {
        Error::Directory { path: self.path.join(MARKER_FILE), problem }
    }

    fn key(&self, name: &str) -> Result<Signer> {
        self.create()?;
        if !self.path.join(MARKER_FILE).exists() {
            self.write_marker()?;
        }
        Self::key_file(self.path.join(name))
    }

    fn create(&self) -> Result<()> {
        fs::create_dir_all(&self.path).map_err(|cause| unusable(&self.path, cause))
    }

    /// Fills in what was left open from the marker on disk, which it returns.
    fn adopt_marker(&mut self) -> Result<Option<Marker>> {
        let Some(found) = self.read_marker()? else {
            let has_data = self.has_database();
            return if has_data { Err(self.problem(DirectoryProblem::Foreign)) } else { Ok(None) };
        };
        self.marker.is_filled |= found.is_filled;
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
            Version { format: FORMAT } => serde_json::from_str(&text).map_err(garbled),
            Version { format: found } => {
                Err(self.marker_problem(DirectoryProblem::Format { found, supported: FORMAT }))
            }
        }
    }

    fn write_marker(&self) -> Result<()> {
        let path = self.path.join(MARKER_FILE);
        let write = || {
            prepare_file(&path, &(serde_json::to_string(&self.marker)? + "\n"))?.persist(&path)?;
            sync_parent(&path)
        };
        write().map_err(|cause| unusable(&path, cause))
    }
}

fn read_or_make_secret(path: &Path, spell: fn(Signer) -> String) -> io::Result<String> {
    if !path.try_exists()? {
        let secret = spell(Signer::generate()?);
        // Whoever loses a race for the name reads the winner's secret.
        match prepare_file(path, &secret)?.persist_noclobber(path) {
            Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(failed.error);
            }
            _ => sync_parent(path)?,
        }
    }
    read_small(path)
}

fn read_small(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SMALL_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_SMALL_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is over the limit of {MAX_SMALL_FILE_BYTES} bytes"
        )));
    }
    let text =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&bytes[..]);
    Ok(io::read_to_string(text)?.trim().to_owned())
}

/// Writes `text` durably beside `path`, in a file that only its owner can read.
fn prepare_file(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(parent(path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Makes a new name durable. Only Unix can, or needs to, sync a directory.
fn sync_parent(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(parent(path))?.sync_all() } else { Ok(()) }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unusable(path: &Path, cause: impl ToString) -> Error {
    let problem = DirectoryProblem::Unusable(cause.to_string());
    Error::Directory { path: path.to_owned(), problem }
}
