//! Account data, read and written as a device.

use std::path::Path;

use clap::Subcommand;
use sealkv::private::{
    Code, Entry, Name, Result as Answer,
    http::{PREFIX, account_data_path},
    json,
    payload::AccountData,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    identity::Identity,
    link::{Link, now},
};
use crate::{
    context::Context,
    failure::{Failure, Result},
    output::Escaped,
};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Encrypt a JSON value, sign it and store it under a key of the identity's account
    Set {
        key: Name,
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// Leave the value readable by the Station, if the key allows that
        #[arg(long)]
        plain: bool,
        /// Write only if the key is at this revision [default: whichever it is at]
        #[arg(long, value_name = "N")]
        revision: Option<u64>,
    },
    /// Print a value of the identity's account
    Get { key: Name },
    /// Delete a value of the identity's account
    Delete { key: Name },
    /// Print the values of the identity's account
    List,
}

struct Session<'a> {
    context: &'a Context,
    link: &'a Link,
    identity: Identity,
}

impl Command {
    pub fn run(&self, context: &Context, link: &Link, identity: &Path) -> Result {
        let session = Session { context, link, identity: Identity::load(identity)? };
        match self {
            Self::Set { key, value, plain, revision } => {
                let value = json::parse(value.as_bytes()).map_err(|problem| {
                    let hint = "text needs double quotes, as in '\"dark\"'";
                    Failure::Usage(format!(
                        "VALUE is not usable JSON ({hint}): {}",
                        problem.detail()
                    ))
                })?;
                let revision = revision.map_or_else(|| session.revision(key), Ok)?;
                if *plain {
                    return session.write(AccountData::plain(key.clone(), revision, value));
                }
                let (secret, account) =
                    (session.identity.account_secret(), &session.identity.account_id);
                let sealed = secret.encrypt(account, key.as_str(), &value)?;
                session.write(AccountData::encrypted(key.clone(), revision, sealed))
            }
            Self::Get { key } => {
                let entry = session.open(session.entry(key)?)?;
                context.output.print(&entry, Escaped(entry.content.to_string().as_bytes()))
            }
            Self::Delete { key } => {
                session.write(AccountData::delete(key.clone(), session.entry(key)?.revision))
            }
            Self::List => session.list(),
        }
    }
}

impl Session<'_> {
    fn read<T: serde::de::DeserializeOwned>(&self, path: &str) -> Answer<T> {
        let body = self.link.call(&self.identity.author(), "GET", path, &[])?;
        T::deserialize(body).map_err(|cause| Code::InternalError.because(cause))
    }

    fn entry(&self, key: &Name) -> Answer<Entry> {
        self.read(&account_data_path(key.as_str()))
    }

    /// A deleted key has one too.
    fn revision(&self, key: &Name) -> Answer<u64> {
        self.entry(key).map(|entry| entry.revision).or_else(|problem| {
            problem.extension("current_revision").and_then(Value::as_u64).ok_or(problem)
        })
    }

    fn open(&self, mut entry: Entry) -> Answer<Entry> {
        if entry.content["schema"] == "ak.schema.account_data_encrypted_value.v1" {
            let (secret, account) = (self.identity.account_secret(), &self.identity.account_id);
            entry.content = secret.decrypt(account, &entry.account_data_key, &entry.content)?;
        }
        Ok(entry)
    }

    fn write(&self, data: AccountData) -> Result {
        let (author, key) = (self.identity.author(), data.key.clone());
        let event = author.sign(&self.identity.control_realm_id, data, now())?;
        let (method, path) = event.operation().route();
        let revision = &self.link.call(&author, method, &path, &event.request_body())?["revision"];
        self.context.output.print(
            &json!({ "account_data_key": key, "revision": revision }),
            format_args!("{} is at revision {revision}", Escaped(key.as_str().as_bytes())),
        )
    }

    fn list(&self) -> Result {
        #[derive(Deserialize)]
        struct Page {
            account_data_entries: Vec<Entry>,
            next: Option<String>,
        }
        let mut after = Some(String::new());
        while let Some(start) = after {
            let page: Page = self.read(&format!("{PREFIX}account_data?after={start}"))?;
            for entry in page.account_data_entries {
                let entry = self.open(entry)?;
                let line = format!("{}  {}", entry.account_data_key, entry.content);
                self.context.output.print(&entry, Escaped(line.as_bytes()))?;
            }
            after = page.next;
        }
        Ok(())
    }
}
