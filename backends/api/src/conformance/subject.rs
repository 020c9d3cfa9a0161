//! The backend that a check is run on.

use std::{fmt, path::Path};

use tempfile::TempDir;

use crate::{Backend, Result};

type Opener = dyn Fn(&Path) -> Result<Box<dyn Backend>>;

/// The backend under test: a way to open it, and a directory that is removed on drop.
pub struct Subject {
    opener: Box<Opener>,
    directory: TempDir,
}

impl Subject {
    /// Creates the directory that `opener` will be given.
    pub fn new<B: Backend + 'static>(
        opener: impl Fn(&Path) -> Result<B> + 'static,
    ) -> Result<Self> {
        Ok(Self {
            opener: Box::new(move |directory| Ok(Box::new(opener(directory)?))),
            directory: TempDir::new()?,
        })
    }

    pub(super) fn open(&self) -> Result<Box<dyn Backend>> {
        (self.opener)(self.directory.path())
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Subject")
            .field("directory", &self.directory)
            .finish_non_exhaustive()
    }
}
