//! The text of a configuration file, for messages that point into it.

use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
};

use crate::{
    failure::{Failure, Result},
    input::read_text,
    paths::expand_home,
};

pub const MAX_FILE_BYTES: u64 = 1 << 20;

/// A configuration file's path and text. Both are empty if there is no file.
#[derive(Default)]
pub struct ConfigFile {
    path: PathBuf,
    text: String,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path, MAX_FILE_BYTES)
            .map_err(|cause| Failure::Usage(format!("cannot read {}: {cause}", path.display())))?;
        Ok(Self { path: path.into(), text })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        // Only the error's message is shown. Its `Display` quotes the line, which may hold a
        // password.
        toml::from_str(&self.text)
            .map_err(|error| self.mistake(error.span().unwrap_or_default(), error.message()))
    }

    /// An error that names the file, and the line on which `span` starts.
    pub fn mistake(&self, span: Range<usize>, cause: impl fmt::Display) -> Failure {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        Failure::Usage(format!("{}, line {line}: {cause}", self.path.display()))
    }

    /// Resolves a path that the file names. A relative one starts at the file's directory, and
    /// `~` is the home directory.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(expand_home(path))
    }
}

/// Replaces a default with the file's value, if it has one.
pub fn set<T>(setting: &mut T, value: Option<impl Into<T>>) {
    if let Some(value) = value {
        *setting = value.into();
    }
}
