//! A device's clock, which the test can set wrong while the device's node runs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicI64, Ordering::SeqCst},
};

use sealkv::{
    host::{Clock, SystemClock},
    record::Timestamp,
};

/// The node reads it through the `faketime` library, and the node's clients as a [`Clock`].
#[derive(Debug)]
pub struct DeviceClock {
    /// The library reads the offset from this file whenever it is asked for the time.
    file: PathBuf,
    offset_seconds: AtomicI64,
}

impl DeviceClock {
    /// A clock that is right.
    pub fn new(file: PathBuf) -> Self {
        let clock = Self { file, offset_seconds: 0.into() };
        clock.set_offset(0);
        clock
    }

    /// Sets how many seconds the clock is ahead of the true time.
    pub fn set_offset(&self, seconds: i64) {
        // The rename keeps the library from reading half of the file.
        let new_file = self.file.with_extension("new");
        fs::write(&new_file, format!("{seconds:+}")).unwrap();
        fs::rename(new_file, &self.file).unwrap();
        self.offset_seconds.store(seconds, SeqCst);
    }

    /// Makes `command` take the time of day from this clock. Its running time stays true.
    pub fn apply_to(&self, command: &mut Command) {
        command.env("LD_PRELOAD", library()).env("FAKETIME_TIMESTAMP_FILE", &self.file).envs([
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
            ("NO_FAKE_STAT", "1"),
        ]);
    }
}

impl Clock for DeviceClock {
    fn now(&self) -> Timestamp {
        let offset_millis = 1000 * self.offset_seconds.load(SeqCst);
        Timestamp(SystemClock.now().0.saturating_add_signed(offset_millis))
    }
}

/// Removes the shared memory that the library has made for a process, which a kill leaves behind.
pub fn remove_shared_memory(process_id: u32) {
    for name in ["faketime_shm", "sem.faketime_sem"] {
        // Not every version of the library makes these.
        let _ = fs::remove_file(format!("/dev/shm/{name}_{process_id}"));
    }
}

/// Debian keeps the library in a folder that is named for the architecture.
fn library() -> PathBuf {
    let folders = Path::new("/usr/lib").read_dir().unwrap();
    folders
        .map(|folder| folder.unwrap().path().join("faketime/libfaketimeMT.so.1"))
        .find(|library| library.exists())
        .expect(
            "the soak needs /usr/lib/*/faketime/libfaketimeMT.so.1: install Debian's `faketime`",
        )
}
