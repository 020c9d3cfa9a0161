//! A disk for redb and the journal that notes every call, and the files that a power cut could
//! leave of them.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use fastrand::Rng;
use redb::{BackendError, StorageBackend};
use sealkv::backend::{self, Error};
use sealkv_buffered::{Buffered, Files, JOURNAL_NAMES, Sizes};
use sealkv_redb::Redb;

use crate::{count, scenarios::Outcome};

/// The number of redb's file. The journal's files are 0 and 1.
pub const DATABASE: usize = 2;
/// The most that a disk writes all or nothing.
const SECTOR_BYTES: usize = 512;
/// So small that pages reach the file long before their commit does.
const CACHE_BYTES: usize = 128 << 10;

/// The bytes of each file.
type Image = [Vec<u8>; 3];

#[derive(Clone, Debug)]
pub struct Call {
    pub file: usize,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Write(usize, Arc<[u8]>),
    SetLen(usize),
    Sync,
    /// Stands where a test has taken out a sync.
    Nothing,
}

/// The files, in memory. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    state: Arc<Mutex<State>>,
    /// The call of the journal that fails, counted from now and from 1.
    pub countdown: Arc<AtomicUsize>,
}

#[derive(Debug, Default)]
pub struct State {
    image: Image,
    /// The calls to all files, in the order in which they were made.
    pub calls: Vec<Call>,
}

/// The disk under the files, as calls reach it. A sync covers only its own file.
#[derive(Default)]
pub struct Platter<'a> {
    synced: Image,
    unsynced: [Vec<&'a Call>; 3],
}

/// What a power cut does to the calls since each file's last sync.
#[derive(Clone, Copy, Debug)]
pub enum Cut {
    DropsAll,
    /// As a kill does.
    KeepsAll,
    /// It keeps the calls to this file alone.
    KeepsFile(usize),
    /// It keeps all writes, but no file of the journal is longer than at its last sync.
    DropsGrowth,
    /// Each is kept, dropped or torn into sectors, as this seed decides.
    Mixed(u64),
}

impl Storage {
    /// The files as a kill after these calls leaves them: what was not synced still is not.
    pub fn after(calls: &[Call]) -> Self {
        let storage = Self::default();
        calls.iter().for_each(|call| storage.note(call.file, call.action.clone()));
        storage
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn calls_made(&self) -> usize {
        self.state().calls.len()
    }

    pub fn open_redb(&self) -> backend::Result<Redb> {
        Redb::open_on(self.clone(), Path::new("data.redb"), CACHE_BYTES)
    }

    pub fn open_buffered(&self, sizes: Sizes) -> backend::Result<Buffered> {
        Buffered::open_on(self.open_redb()?, self.clone(), sizes)
    }

    fn note(&self, file: usize, action: Action) {
        let (mut state, call) = (self.state(), Call { file, action });
        call.apply(&mut state.image[file], || true);
        state.calls.push(call);
    }

    fn read_from(&self, file: usize, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let state = self.state();
        let bytes = state.image[file].get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// Counts a call of the journal, and fails if it is the chosen one.
    fn count_down(&self) -> backend::Result<()> {
        let left = self.countdown.load(SeqCst);
        self.countdown.store(left.saturating_sub(1), SeqCst);
        if left == 1 { Err(Error::failed(io::Error::other("planted fault"))) } else { Ok(()) }
    }
}

impl StorageBackend for Storage {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.state().image[DATABASE].len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.read_from(DATABASE, offset, out)?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.note(DATABASE, Action::Write(offset as usize, data.into()));
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.note(DATABASE, Action::SetLen(len as usize));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.note(DATABASE, Action::Sync);
        Ok(())
    }
}

impl Files for Storage {
    fn create(&mut self) -> backend::Result<()> {
        (0..2).for_each(|file| self.note(file, Action::SetLen(0)));
        self.count_down()
    }

    fn len(&mut self, file: usize) -> backend::Result<u64> {
        self.count_down()?;
        Ok(self.state().image[file].len() as u64)
    }

    fn read(&mut self, file: usize, offset: u64, out: &mut [u8]) -> backend::Result<()> {
        self.count_down()?;
        Ok(self.read_from(file, offset, out)?)
    }

    /// A write that fails has written its first half.
    fn write(&mut self, file: usize, offset: u64, bytes: &[u8]) -> backend::Result<()> {
        let result = self.count_down();
        let written = if result.is_ok() { bytes } else { &bytes[..bytes.len() / 2] };
        self.note(file, Action::Write(offset as usize, written.into()));
        result
    }

    fn shorten(&mut self, file: usize, len: u64) -> backend::Result<()> {
        self.count_down()?;
        self.note(file, Action::SetLen(len as usize));
        Ok(())
    }

    /// A sync that fails has reached the disk all the same, so what it wrote can come back.
    fn sync(&mut self, file: usize) -> backend::Result<()> {
        self.note(file, Action::Sync);
        self.count_down()
    }

    fn path(&self, file: usize) -> PathBuf {
        JOURNAL_NAMES[file].into()
    }

    fn free_bytes(&self) -> u64 {
        u64::MAX
    }

    fn temporary(&self) -> backend::Result<File> {
        self.count_down()?;
        Ok(tempfile::tempfile()?)
    }
}

impl Call {
    pub fn is_sync(&self) -> bool {
        self.action == Action::Sync
    }

    fn apply(&self, file: &mut Vec<u8>, mut keeps_sector: impl FnMut() -> bool) {
        match &self.action {
            Action::Write(offset, data) => {
                let (mut at, end) = (*offset, offset + data.len());
                while at < end {
                    let sector = at..end.min((at + 1).next_multiple_of(SECTOR_BYTES));
                    at = sector.end;
                    // redb sets the length first, so its write is lost if that call was.
                    if (sector.end <= file.len() || self.file != DATABASE) && keeps_sector() {
                        grow(file, sector.end);
                        file[sector.clone()]
                            .copy_from_slice(&data[sector.start - offset..][..sector.len()]);
                    }
                }
            }
            Action::SetLen(len) => {
                file.truncate(*len);
                grow(file, *len);
            }
            Action::Sync | Action::Nothing => {}
        }
    }
}

/// Unoptimised, `resize` would write the zeros one by one.
fn grow(file: &mut Vec<u8>, len: usize) {
    if len > file.len() {
        file.append(&mut vec![0; len - file.len()]);
    }
}

impl<'a> Platter<'a> {
    pub fn take(&mut self, call: &'a Call) {
        let (synced, unsynced) = (&mut self.synced[call.file], &mut self.unsynced[call.file]);
        unsynced.push(call);
        if call.is_sync() {
            unsynced.drain(..).for_each(|call| call.apply(synced, || true));
        }
    }

    /// The cuts that can differ at this instant, with a mixed one for each seed.
    pub fn cuts(&self, seeds: impl Iterator<Item = u64>) -> Vec<Cut> {
        let mut cuts = vec![Cut::DropsAll];
        let changed = Vec::from_iter((0..3).filter(|&file| !self.unsynced[file].is_empty()));
        if !changed.is_empty() {
            cuts.push(Cut::KeepsAll);
            cuts.extend(seeds.map(Cut::Mixed));
        }
        if changed.len() > 1 {
            cuts.extend(changed.into_iter().map(Cut::KeepsFile));
        }
        let grows = |call: &&Call| match &call.action {
            Action::Write(offset, data) => offset + data.len() > self.synced[call.file].len(),
            _ => false,
        };
        if self.unsynced[..DATABASE].iter().flatten().any(grows) {
            cuts.push(Cut::DropsGrowth);
        }
        cuts
    }

    /// The files after a power cut at this instant.
    pub fn after(&self, cut: Cut) -> Storage {
        let mut image = self.synced.clone();
        for (number, (file, calls)) in image.iter_mut().zip(&self.unsynced).enumerate() {
            match cut {
                Cut::DropsAll => {}
                Cut::KeepsFile(kept) if kept != number => {}
                Cut::KeepsAll | Cut::KeepsFile(_) | Cut::DropsGrowth => {
                    calls.iter().for_each(|call| call.apply(file, || true));
                }
                Cut::Mixed(seed) => mix(file, calls, Rng::with_seed(seed * 3 + number as u64)),
            }
            if matches!(cut, Cut::DropsGrowth) && number != DATABASE {
                file.truncate(self.synced[number].len());
            }
        }
        let state = Mutex::new(State { image, calls: Vec::new() });
        Storage { state: state.into(), countdown: Arc::default() }
    }
}

fn mix(file: &mut Vec<u8>, calls: &[&Call], mut rng: Rng) {
    // With few losses, a commit lacks just one of its pages.
    let one_in = rng.usize(2..=calls.len() + 2);
    for call in calls {
        let is_whole = rng.usize(..one_in) > 0;
        if is_whole || rng.bool() {
            call.apply(file, || is_whole || rng.bool());
        }
    }
}

/// Cuts the power in every way after each number of calls that `is_chosen`, has `judge` look at
/// what is left, and returns how many cuts that were.
pub fn cut_power(
    calls: &[Call],
    is_chosen: impl Fn(usize) -> bool,
    mut judge: impl FnMut(Storage, usize) -> Outcome,
) -> Result<usize, String> {
    let (mut platter, mut cuts) = (Platter::default(), 0);
    let seeds = count("SEALKV_CUT_SEEDS", 1);
    for (made, call) in (1..).zip(calls) {
        platter.take(call);
        if !is_chosen(made) {
            continue;
        }
        for cut in platter.cuts((0..seeds).map(|seed| seed << 32 | made as u64)) {
            let verdict = judge(platter.after(cut), made);
            verdict.map_err(|fault| format!("{cut:?} after call {made}: {fault}"))?;
            cuts += 1;
        }
    }
    Ok(cuts)
}
