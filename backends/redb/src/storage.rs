//! Where redb's writes go: to its file, until one fails or if the file is read-only.

use std::{
    fmt,
    sync::{PoisonError, RwLock},
};

use redb::{BackendError, StorageBackend};

use crate::overlay::Overlay;

type Result<T> = std::result::Result<T, BackendError>;

/// A file whose writes can be diverted to an [`Overlay`].
pub(crate) struct Storage {
    file: Box<dyn StorageBackend>,
    overlay: RwLock<Option<Overlay>>,
    max_overlay_bytes: usize,
}

impl Storage {
    pub(crate) fn new(file: Box<dyn StorageBackend>, max_overlay_bytes: usize) -> Self {
        Self { file, overlay: RwLock::new(None), max_overlay_bytes }
    }

    /// Keeps every write from now on in memory, and leaves the file as it is.
    pub(crate) fn divert_writes(&self) -> Result<()> {
        let mut overlay = self.overlay.write().unwrap_or_else(PoisonError::into_inner);
        if overlay.is_none() {
            *overlay = Some(Overlay::new(self.file.len()?, self.max_overlay_bytes));
        }
        Ok(())
    }

    fn change(
        &self,
        on_file: impl FnOnce() -> Result<()>,
        in_memory: impl FnOnce(&mut Overlay) -> Result<()>,
    ) -> Result<()> {
        if self.overlay.read().unwrap_or_else(PoisonError::into_inner).is_none() {
            return on_file();
        }
        let mut overlay = self.overlay.write().unwrap_or_else(PoisonError::into_inner);
        in_memory(overlay.as_mut().expect("an overlay is never taken away"))
    }
}

impl StorageBackend for Storage {
    fn len(&self) -> Result<u64> {
        match &*self.overlay.read().unwrap_or_else(PoisonError::into_inner) {
            Some(overlay) => Ok(overlay.len()),
            None => self.file.len(),
        }
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        match &*self.overlay.read().unwrap_or_else(PoisonError::into_inner) {
            Some(overlay) => overlay.read(&*self.file, offset, out),
            None => self.file.read(offset, out),
        }
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let file = &*self.file;
        self.change(|| file.write(offset, data), |overlay| overlay.write(file, offset, data))
    }

    fn set_len(&self, len: u64) -> Result<()> {
        let in_memory = |overlay: &mut Overlay| {
            overlay.set_len(len);
            Ok(())
        };
        self.change(|| self.file.set_len(len), in_memory)
    }

    fn sync_data(&self) -> Result<()> {
        self.change(|| self.file.sync_data(), |_| Ok(()))
    }

    fn close(&self) -> Result<()> {
        self.file.close()
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(formatter)
    }
}
