//! Finding the node that a command should ask.

use std::{
    fs::{File, TryLockError},
    time::Duration,
};

use sealkv::client::{Client, ClientOptions, Error};
use serde::Deserialize;
use serde_json::Value;

use crate::{context::Context, failure::Result, input::read_text};

/// A node that is starting or stopping accepts connections and does not answer.
const PROBE_DEADLINE: Duration = Duration::from_secs(10);
/// The backup of a large store takes hours, and Ctrl-C ends a wait sooner.
const TRANSFER_DEADLINE: Duration = Duration::from_secs(86_400);
/// Room for any URL that fits a request's head.
const MAX_NOTICE_BYTES: u64 = 32 << 10;

/// What a running node keeps in `node.json`.
#[derive(Deserialize)]
struct Contact {
    url: String,
    node_id: String,
}

impl Context {
    /// The node of `--node`, or else the one that is running on the data directory, if any.
    ///
    /// The directory's admin token goes only to the directory's own node.
    pub fn node(&self) -> Result<Option<Client>> {
        let notice = read_text(&self.directory.path().join("node.json"), MAX_NOTICE_BYTES).ok();
        let contact = notice.and_then(|json| serde_json::from_str::<Contact>(&json).ok());
        let named = self.node_url.as_deref().map(|url| self.client(url, None)).transpose()?;
        let is_wanted = |own: &Contact| named.as_ref().is_none_or(|named| named.url() == own.url);
        let own = contact.filter(is_wanted).map(|own| self.own_node(&own)).transpose()?;
        Ok(own.flatten().or(named))
    }

    fn own_node(&self, contact: &Contact) -> Result<Option<Client>> {
        let mut options = ClientOptions::default();
        options.transfer_deadline = PROBE_DEADLINE;
        let status = |options| Client::with_options(&contact.url, options)?.get_json("/status");
        // A crash leaves the file behind. Even a glance at the lock could turn a starting node
        // away, so it comes only after an answer, and the token only after the lock.
        let mut reply: Result<Value, Error> = status(options.clone());
        if !matches!(reply, Ok(_) | Err(Error::Declined { .. })) || !self.is_locked() {
            return Ok(None);
        }
        let has_token = File::open(self.directory.path().join("admin.token")).is_ok();
        options.admin_token = has_token.then(|| self.directory.admin_token()).transpose()?;
        if reply.is_err() {
            reply = status(options.clone());
        }
        let is_ours = reply?["data"]["node_id"] == *contact.node_id;
        is_ours.then(|| self.client(&contact.url, options.admin_token)).transpose()
    }

    fn is_locked(&self) -> bool {
        let lock = File::open(self.directory.path().join("lock"));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn client(&self, url: &str, admin_token: Option<String>) -> Result<Client> {
        let mut options = ClientOptions::default();
        (options.admin_token, options.transfer_deadline) = (admin_token, TRANSFER_DEADLINE);
        Ok(Client::with_options(url, options)?)
    }
}
