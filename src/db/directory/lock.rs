//! The lock that keeps a second process or handle out of a data directory.

use std::fs::{File, TryLockError};

#[derive(Debug)]
pub(crate) struct DirectoryLock(File);

impl DirectoryLock {
    pub(super) fn take(file: File) -> Result<Self, TryLockError> {
        file.try_lock()?;
        Ok(Self(file))
    }

    /// Keeps out writers, but not other readers. The file need not be open for writing.
    pub(super) fn share(file: File) -> Result<Self, TryLockError> {
        file.try_lock_shared()?;
        Ok(Self(file))
    }
}

impl Drop for DirectoryLock {
    /// Closing the file is not enough. A child process that another thread is starting shares
    /// the file for a moment, and would keep it locked.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ends_although_a_copy_of_its_file_is_open() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let take = || DirectoryLock::take(file.reopen().unwrap());
        let lock = take().unwrap();
        let _inherited = lock.0.try_clone().unwrap();
        assert!(matches!(take(), Err(TryLockError::WouldBlock)));
        drop(lock);
        take().unwrap();
    }
}
