//! Storage for redb that notes every call, and the files that a power cut could leave of them.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard},
};

use fastrand::Rng;
use redb::{BackendError, StorageBackend};

/// The most that a disk writes all or nothing.
const SECTOR_BYTES: usize = 512;

#[derive(Clone, Debug)]
pub enum Call {
    Write(usize, Vec<u8>),
    SetLen(usize),
    Sync,
}

/// A file in memory. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Storage(Arc<Mutex<State>>);

#[derive(Debug, Default)]
pub struct State {
    bytes: Vec<u8>,
    pub calls: Vec<Call>,
}

/// The disk under a file, as calls reach it.
#[derive(Default)]
pub struct Platter<'a> {
    synced: Vec<u8>,
    unsynced: Vec<&'a Call>,
}

/// What a power cut does to the calls since the last sync.
#[derive(Clone, Copy, Debug)]
pub enum Cut {
    DropsAll,
    /// As a kill does.
    KeepsAll,
    /// Each is kept, dropped or torn into sectors, as this seed decides.
    Mixed(u64),
}

impl Storage {
    pub fn holding(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Mutex::new(State { bytes, calls: Vec::new() })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn note(&self, call: Call) -> Result<(), BackendError> {
        let mut state = self.state();
        call.apply(&mut state.bytes, || true);
        state.calls.push(call);
        Ok(())
    }
}

impl StorageBackend for Storage {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.state().bytes.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let state = self.state();
        let bytes = state.bytes.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.note(Call::Write(offset as usize, data.into()))
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.note(Call::SetLen(len as usize))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.note(Call::Sync)
    }
}

impl Call {
    /// A write past the end is lost, as when the length that it relied on was.
    fn apply(&self, file: &mut Vec<u8>, mut keeps_sector: impl FnMut() -> bool) {
        match self {
            Self::Write(offset, data) => {
                for (at, sector) in (*offset..).step_by(SECTOR_BYTES).zip(data.chunks(SECTOR_BYTES))
                {
                    if let Some(place) = file.get_mut(at..at + sector.len())
                        && keeps_sector()
                    {
                        place.copy_from_slice(sector);
                    }
                }
            }
            // Unoptimised, `resize` would write the zeros one by one.
            Self::SetLen(len) if *len > file.len() => file.append(&mut vec![0; len - file.len()]),
            Self::SetLen(len) => file.truncate(*len),
            Self::Sync => {}
        }
    }
}

impl<'a> Platter<'a> {
    pub fn take(&mut self, call: &'a Call) {
        self.unsynced.push(call);
        if let Call::Sync = call {
            self.unsynced.drain(..).for_each(|call| call.apply(&mut self.synced, || true));
        }
    }

    /// The file after a power cut at this instant.
    pub fn after(&self, cut: Cut) -> Vec<u8> {
        let mut file = self.synced.clone();
        match cut {
            Cut::DropsAll => {}
            Cut::KeepsAll => self.unsynced.iter().for_each(|call| call.apply(&mut file, || true)),
            Cut::Mixed(seed) => {
                let mut rng = Rng::with_seed(seed);
                // With few losses, a commit lacks just one of its pages.
                let one_in = rng.usize(2..=self.unsynced.len() + 2);
                for call in &self.unsynced {
                    let is_whole = rng.usize(..one_in) > 0;
                    if is_whole || rng.bool() {
                        call.apply(&mut file, || is_whole || rng.bool());
                    }
                }
            }
        }
        file
    }
}
