//! How a running node makes itself known in its data directory, and how commands find it.

use std::{
    fs::{self, File},
    io::{self, Write},
    iter,
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use sealkv::{
    client::{Client, ClientOptions},
    record::PublicKey,
    store::DataDir,
};
use serde::Deserialize;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{failure::Result, input::read_text};

const CONTACT_FILE: &str = "node.json";
/// How long a transfer may take. The backup of a large store takes hours, and the user can always
/// stop it with Ctrl-C.
const TRANSFER_DEADLINE: Duration = Duration::from_secs(86_400);
/// How often a full disk is tried again for `node.json`.
const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// The limit of `node.json`, which has room for any URL that a node could serve.
const MAX_CONTACT_BYTES: u64 = 32 << 10;

/// The content of `node.json`.
#[derive(Deserialize)]
struct Contact {
    url: String,
}

/// The file `node.json`, by which other commands find a running node. Dropping this removes it.
pub struct ContactFile {
    path: PathBuf,
    /// While this is open, [`is_held`] is true of the file.
    _file: Option<File>,
    /// The thread that writes it once a full disk has room. Dropping the sender ends it.
    retry: Option<(Sender<()>, JoinHandle<Option<File>>)>,
}

impl ContactFile {
    /// Writes the file. On a full disk it is written later, so that the node can still start.
    pub fn create(directory: &Path, url: &str, node_id: PublicKey) -> io::Result<Self> {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};

        let (path, directory) = (directory.join(CONTACT_FILE), directory.to_owned());
        let contact = json!({ "url": url, "node_id": node_id });
        let write = move || -> io::Result<File> {
            let mut file = NamedTempFile::new_in(&directory)?;
            writeln!(file, "{contact}")?;
            #[cfg(unix)]
            file.as_file().lock()?;
            Ok(file.persist(directory.join(CONTACT_FILE))?)
        };
        match write() {
            Err(cause) if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) => {
                log::warn!("commands need --node until {path:?} can be written: {cause}");
            }
            written => return written.map(|file| Self { path, _file: Some(file), retry: None }),
        }
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("sealkv-contact".into()).spawn(move || {
            let is_due = || stopped.recv_timeout(RETRY_PERIOD) == Err(RecvTimeoutError::Timeout);
            // The file stays open, and so held, until the thread is joined.
            iter::from_fn(|| is_due().then(&write)).find_map(Result::ok)
        })?;
        Ok(Self { path, _file: None, retry: Some((stop, thread)) })
    }
}

impl Drop for ContactFile {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.retry.take() {
            drop(stop);
            // A panic has been reported by its own thread.
            let _ = thread.join();
        }
        if let Err(error) = fs::remove_file(&self.path)
            && error.kind() != io::ErrorKind::NotFound
        {
            log::warn!("{:?} cannot be removed: {error}", self.path);
        }
    }
}

/// A client of the node at `url`, or without one of the node that is running on `directory`.
///
/// The directory's admin token goes only to the directory's own node.
pub fn find_node(directory: &DataDir, url: Option<&str>) -> Result<Option<Client>> {
    let named = url.map(|url| client(url, None)).transpose()?;
    let is_own = |own: &String| {
        named.as_ref().is_none_or(|it| comparable_url(it.url()) == comparable_url(own))
    };
    let Some(own_url) = running_node_url(directory).filter(is_own) else { return Ok(named) };
    let can_read_token = File::open(directory.path().join("admin.token")).is_ok();
    let admin_token = if can_read_token { Some(directory.admin_token()?) } else { None };
    client(&own_url, admin_token).map(Some)
}

/// A URL in a form for comparing. People type `localhost` where a node gives `127.0.0.1`.
fn comparable_url(url: &str) -> String {
    url.to_ascii_lowercase().replacen("://localhost:", "://127.0.0.1:", 1)
}

/// The URL in `node.json`, as long as its node holds that file. A crash leaves the file behind, and
/// another program may have the port by now.
fn running_node_url(directory: &DataDir) -> Option<String> {
    let path = directory.path().join(CONTACT_FILE);
    if !is_held(&path) {
        return None;
    }
    let contact: Contact = serde_json::from_str(&read_text(&path, MAX_CONTACT_BYTES).ok()?).ok()?;
    Some(contact.url)
}

#[cfg(unix)]
fn is_held(path: &Path) -> bool {
    let locked = File::open(path).map(|file| file.try_lock_shared());
    matches!(locked, Ok(Err(fs::TryLockError::WouldBlock)))
}

/// On Windows a lock would keep commands from reading the file. So this asks whether anyone has it
/// open for writing, by opening it in a way that tolerates no writer.
#[cfg(windows)]
fn is_held(path: &Path) -> bool {
    use std::os::windows::fs::OpenOptionsExt;

    const FILE_SHARE_READ: u32 = 1;
    const FILE_SHARE_DELETE: u32 = 4;
    const ERROR_SHARING_VIOLATION: i32 = 32;

    let tolerated = FILE_SHARE_READ | FILE_SHARE_DELETE;
    let opened = File::options().read(true).share_mode(tolerated).open(path);
    opened.is_err_and(|cause| cause.raw_os_error() == Some(ERROR_SHARING_VIOLATION))
}

fn client(url: &str, admin_token: Option<String>) -> Result<Client> {
    let mut options = ClientOptions::default();
    options.admin_token = admin_token;
    options.transfer_deadline = TRANSFER_DEADLINE;
    Ok(Client::with_options(url, options)?)
}
