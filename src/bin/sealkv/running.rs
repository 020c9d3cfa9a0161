//! How a running node makes itself known in its data directory, and how commands find it.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use sealkv::{
    client::{Client, ClientOptions, Error},
    record::PublicKey,
    store::DataDir,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{failure::Result, input::read_text};

const CONTACT_FILE: &str = "node.json";
/// How long to wait for a node's status. A node that is starting or stopping accepts connections
/// without answering them.
const PROBE_DEADLINE: Duration = Duration::from_secs(10);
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
    node_id: String,
}

/// The file `node.json`, by which other commands find a running node. Dropping this removes it.
pub struct ContactFile {
    path: PathBuf,
    /// The thread that writes it once a full disk has room. Dropping the sender ends it.
    retry: Option<(Sender<()>, JoinHandle<()>)>,
}

impl ContactFile {
    /// A full disk does not keep the node from starting. The file is then written later.
    pub fn create(directory: &Path, url: &str, node_id: PublicKey) -> io::Result<Self> {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};

        let (path, directory) = (directory.join(CONTACT_FILE), directory.to_owned());
        let contact = json!({ "url": url, "node_id": node_id });
        let write = move || -> io::Result<()> {
            let mut file = NamedTempFile::new_in(&directory)?;
            writeln!(file, "{contact}")?;
            file.persist(directory.join(CONTACT_FILE))?;
            Ok(())
        };
        match write() {
            Err(cause) if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) => {
                log::warn!("commands need --node until {path:?} can be written: {cause}");
            }
            written => return written.map(|()| Self { path, retry: None }),
        }
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("sealkv-contact".into()).spawn(move || {
            let is_due = || stopped.recv_timeout(RETRY_PERIOD) == Err(RecvTimeoutError::Timeout);
            while is_due() && write().is_err() {}
        })?;
        Ok(Self { path, retry: Some((stop, thread)) })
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
    if let Some(contact) = read_contact(directory)
        && named.as_ref().is_none_or(|named| named.url() == contact.url)
        && let Some(own) = own_node(directory, &contact)?
    {
        return Ok(Some(own));
    }
    Ok(named)
}

fn read_contact(directory: &DataDir) -> Option<Contact> {
    let text = read_text(&directory.path().join(CONTACT_FILE), MAX_CONTACT_BYTES).ok()?;
    serde_json::from_str(&text).ok()
}

/// A client with the admin token, if the node that `contact` names is still running there.
///
/// A crash leaves `node.json` behind, and another program may have the port by now. So the token is
/// sent only if the directory is locked. The lock is tested only after something has answered,
/// because testing it can make a node that is just starting fail to take it.
fn own_node(directory: &DataDir, contact: &Contact) -> Result<Option<Client>> {
    let mut reply = ask_status(&contact.url, None);
    let has_answered = matches!(reply, Ok(_) | Err(Error::Declined { .. }));
    if !has_answered || !is_locked(directory) {
        return Ok(None);
    }
    let can_read_token = File::open(directory.path().join("admin.token")).is_ok();
    let admin_token = if can_read_token { Some(directory.admin_token()?) } else { None };
    if reply.is_err() {
        reply = ask_status(&contact.url, admin_token.clone());
    }
    if reply?["data"]["node_id"] != *contact.node_id {
        return Ok(None);
    }
    client(&contact.url, admin_token).map(Some)
}

fn ask_status(url: &str, admin_token: Option<String>) -> Result<Value, Error> {
    let mut options = ClientOptions::default();
    options.admin_token = admin_token;
    options.transfer_deadline = PROBE_DEADLINE;
    Client::with_options(url, options)?.get_json("/status")
}

fn is_locked(directory: &DataDir) -> bool {
    let lock = File::open(directory.path().join("lock"));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn client(url: &str, admin_token: Option<String>) -> Result<Client> {
    let mut options = ClientOptions::default();
    options.admin_token = admin_token;
    options.transfer_deadline = TRANSFER_DEADLINE;
    Ok(Client::with_options(url, options)?)
}
