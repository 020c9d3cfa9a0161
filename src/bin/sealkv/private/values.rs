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
    identity::DeviceIdentity,
    station::{StationClient, now},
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
    Delete {
        key: Name,
        /// Delete only if the key is at this revision [default: whichever it is at]
        #[arg(long, value_name = "N")]
        revision: Option<u64>,
    },
    /// Print the values of the identity's account
    List,
}

/// Reads and writes an account's data as one of its devices.
struct DeviceClient<'a> {
    context: &'a Context,
    station: &'a StationClient,
    identity: DeviceIdentity,
}

impl Command {
    pub fn run(&self, context: &Context, station: &StationClient, identity: &Path) -> Result {
        let device = DeviceClient { context, station, identity: DeviceIdentity::load(identity)? };
        match self {
            Self::Set { key, value, plain, revision } => {
                let value = json::parse(value.as_bytes()).map_err(|problem| {
                    let hint = "text needs double quotes, as in '\"dark\"'";
                    Failure::Usage(format!(
                        "VALUE is not usable JSON ({hint}): {}",
                        problem.detail()
                    ))
                })?;
                let revision = match revision {
                    Some(revision) => *revision,
                    None => device.revision(key)?,
                };
                if *plain {
                    return device.write(AccountData::plain(key.clone(), revision, value));
                }
                let secret = device.identity.account_secret();
                let account = &device.identity.account_id;
                let sealed = secret.encrypt(account, key.as_str(), &value)?;
                device.write(AccountData::encrypted(key.clone(), revision, sealed))
            }
            Self::Get { key } => {
                let entry = device.open(device.entry(key)?)?;
                context.output.print(&entry, Escaped(entry.content.to_string().as_bytes()))
            }
            Self::Delete { key, revision } => {
                let revision = match revision {
                    Some(revision) => *revision,
                    None => device.entry(key)?.revision,
                };
                device.write(AccountData::delete(key.clone(), revision))
            }
            Self::List => device.list(),
        }
    }
}

impl DeviceClient<'_> {
    fn read<T: serde::de::DeserializeOwned>(&self, path: &str) -> Answer<T> {
        let body = self.station.call(&self.identity.author(), "GET", path, &[])?;
        T::deserialize(body).map_err(|cause| Code::InternalError.because(cause))
    }

    fn entry(&self, key: &Name) -> Answer<Entry> {
        self.read(&account_data_path(key.as_str()))
    }

    /// The key's current revision. For a key without a value, the refusal carries it.
    fn revision(&self, key: &Name) -> Answer<u64> {
        match self.entry(key) {
            Ok(entry) => Ok(entry.revision),
            Err(problem) => {
                problem.extension("current_revision").and_then(Value::as_u64).ok_or(problem)
            }
        }
    }

    /// Decrypts the entry's content, if it is encrypted.
    fn open(&self, mut entry: Entry) -> Answer<Entry> {
        if entry.content["schema"] == "ak.schema.account_data_encrypted_value.v1" {
            let secret = self.identity.account_secret();
            let account = &self.identity.account_id;
            entry.content = secret.decrypt(account, &entry.account_data_key, &entry.content)?;
        }
        Ok(entry)
    }

    fn write(&self, data: AccountData) -> Result {
        let author = self.identity.author();
        let key = data.key.clone();
        let event = author.sign(&self.identity.control_realm_id, data, now())?;
        let (method, path) = event.operation().route();
        let revision =
            &self.station.call(&author, method, &path, &event.request_body())?["revision"];
        self.context.output.print(
            &json!({ "account_data_key": key, "revision": revision }),
            format_args!("{} is at revision {revision}", Escaped(key.as_str().as_bytes())),
        )
    }

    fn list(&self) -> Result {
        #[derive(Deserialize)]
        struct EntryList {
            account_data_entries: Vec<Entry>,
            next: Option<String>,
        }
        let mut after = Some(String::new());
        while let Some(start) = after {
            let list: EntryList = self.read(&format!("{PREFIX}account_data?after={start}"))?;
            for entry in list.account_data_entries {
                let entry = self.open(entry)?;
                let line = format!("{}  {}", entry.account_data_key, entry.content);
                self.context.output.print(&entry, Escaped(line.as_bytes()))?;
            }
            after = list.next;
        }
        Ok(())
    }
}
