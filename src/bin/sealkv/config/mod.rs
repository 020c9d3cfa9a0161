//! The configuration file.

mod file;
mod node;
mod policy;
mod services;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use sealkv::{Network, store::FeePolicy};
use serde::Deserialize;
use toml::Spanned;

use self::file::ConfigFile;
use crate::{
    failure::Result,
    units::{BackendName, FeeMode, Memory, NetworkName, Size, Threads},
};

/// The name under which a data directory holds its own configuration.
pub const FILE_NAME: &str = "sealkv.toml";

/// The settings that a running node takes from a reload.
const RELOADED: [&str; 3] = ["node.peers", "node.trust", "node.subscribe"];

/// What a configuration file says. Flags win over it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub data: Option<Spanned<PathBuf>>,
    pub backend: Option<BackendName>,
    pub network: Option<NetworkName>,
    pub fees: Option<Spanned<FeeMode>>,
    pub threads: Option<Threads>,
    pub memory: Option<Memory>,
    pub max_disk: Option<Size>,
    pub key: Option<PathBuf>,
    pub json: bool,
    pub ledger: services::LedgerTable,
    pub node: node::NodeTable,
    pub policy: policy::PolicyTable,
    autopay: policy::AutopayTable,
    pub resolver: services::ResolverTable,
    pub chain: services::ChainTable,
    #[serde(skip)]
    pub file: ConfigFile,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let file = ConfigFile::read(path)?;
        let config = file.parse()?;
        Ok(Self { file, ..config })
    }

    /// The names of the settings that differ from those in `running`, and that no reload applies.
    pub fn changes_that_need_a_restart(&self, running: &Self) -> BTreeSet<String> {
        let (old, new) = (running.settings(), self.settings());
        let names = old.keys().chain(new.keys()).filter(|name| !RELOADED.contains(&name.as_str()));
        names.filter(|name| old.get(*name) != new.get(*name)).cloned().collect()
    }

    /// Each setting of the file, under a name such as `memory` or `node.listen`.
    fn settings(&self) -> BTreeMap<String, toml::Value> {
        let mut settings = BTreeMap::new();
        // The file has been parsed once already, so this cannot fail.
        for (name, value) in self.file.parse::<toml::Table>().unwrap_or_default() {
            match value {
                toml::Value::Table(table) => {
                    settings
                        .extend(table.into_iter().map(|(key, it)| (format!("{name}.{key}"), it)));
                }
                value => drop(settings.insert(name, value)),
            }
        }
        settings
    }

    /// The fee policy that `flag` names, else the file's, else the network's.
    pub fn fee_policy(&self, flag: Option<FeeMode>, network: Network) -> Result<FeePolicy> {
        let mode = match flag {
            Some(mode) => Some(mode),
            None => self.fee_mode(network)?,
        };
        Ok(match (mode, FeePolicy::default_for(network)) {
            (Some(FeeMode::Free), _) => FeePolicy::Free,
            (Some(FeeMode::Closed), _) => FeePolicy::Closed,
            (Some(FeeMode::Autopay), _) | (None, FeePolicy::Autopay(_)) => {
                FeePolicy::Autopay(self.autopay.terms(network, &self.file)?)
            }
            (None, default) => default,
        })
    }

    fn fee_mode(&self, network: Network) -> Result<Option<FeeMode>> {
        let Some(fees) = &self.fees else { return Ok(None) };
        let mode = *fees.get_ref();
        if mode == FeeMode::Free {
            let is_allowed = FeePolicy::Free.check_network(network);
            is_allowed.map_err(|error| self.file.mistake(fees.span(), error))?;
        }
        Ok(Some(mode))
    }
}
