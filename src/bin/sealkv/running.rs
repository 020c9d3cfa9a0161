//! How a running node makes itself known in its data directory, and how commands find it.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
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
/// The limit of `node.json`, which has room for any URL that a node could serve.
const MAX_CONTACT_BYTES: u64 = 32 << 10;

/// The content of `node.json`.
#[derive(Deserialize)]
struct Contact {
    url: String,
    node_id: String,
}

/// The file `node.json`, by which other commands find a running node. Dropping this removes it.
pub struct ContactFile(PathBuf);

impl ContactFile {
    pub fn create(directory: &Path, url: &str, node_id: PublicKey) -> io::Result<Self> {
        let path = directory.join(CONTACT_FILE);
        let mut file = NamedTempFile::new_in(directory)?;
        writeln!(file, "{}", json!({ "url": url, "node_id": node_id }))?;
        file.persist(&path)?;
        Ok(Self(path))
    }
}

impl Drop for ContactFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            log::warn!("{:?} cannot be removed: {error}", self.0);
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
