//! The configuration file.

mod node;
mod policy;
mod services;

use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use toml::Spanned;

use crate::{
    failure::{Failure, Result},
    input::read_text,
    units::{BackendName, FeeMode, Memory, NetworkName, Size, Threads},
};

/// The name under which a data directory holds its own configuration.
pub const FILE_NAME: &str = "sealkv.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;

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
    node: node::NodeTable,
    policy: policy::PolicyTable,
    autopay: policy::AutopayTable,
    resolver: services::ResolverTable,
    chain: services::ChainTable,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    text: String,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let text = read_text(path, MAX_FILE_BYTES)
            .map_err(|cause| Failure::Usage(format!("cannot read {}: {cause}", path.display())))?;
        let parsed = toml::from_str(&text);
        let source = Self { path: path.into(), text, ..Self::default() };
        match parsed {
            Ok(config) => Ok(Self { path: source.path, text: source.text, ..config }),
            // The parser's own display quotes the line, which may hold a password.
            Err(error) => Err(source.mistake(error.span().unwrap_or_default(), error.message())),
        }
    }

    /// An error that names the file, and the line on which `span` starts.
    pub fn mistake(&self, span: Range<usize>, cause: impl fmt::Display) -> Failure {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        Failure::Usage(format!("{}, line {line}: {cause}", self.path.display()))
    }

    /// Where a path that the file names lies: a relative one starts at the file's directory.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// Replaces a default with the file's value, if it has one.
fn set<T>(setting: &mut T, value: Option<impl Into<T>>) {
    if let Some(value) = value {
        *setting = value.into();
    }
}
