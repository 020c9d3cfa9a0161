//! A disk in memory for the write buffer's journal and inner backend, on which the program can crash.

use std::{
    fs::File,
    io,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use sealkv::backend::{Backend, Batch, Durability, Result, Snapshot};
use sealkv_buffered::{Files, JOURNAL_NAMES};
use sealkv_memory::Memory;

use crate::Input;

/// The most that a disk writes whole or not at all.
const SECTOR_BYTES: usize = 512;

/// It is both the [`Files`] and the inner [`Backend`] of a buffer. Clones share it.
#[derive(Clone, Debug)]
pub struct Disk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    files: [JournalFile; 2],
    rows: Memory,
    /// Every commit to the inner backend, from which a crash builds `rows` anew.
    commits: Vec<Batch>,
    synced_commits: usize,
    /// How many more calls change the disk before the program stops, if it is to stop.
    calls_left: Option<usize>,
    free_bytes: u64,
}

#[derive(Debug, Default)]
struct JournalFile {
    /// What a read sees.
    bytes: Vec<u8>,
    synced_bytes: Vec<u8>,
    unsynced: Vec<Change>,
}

#[derive(Debug)]
enum Change {
    /// Bytes within one sector.
    Write {
        offset: usize,
        bytes: Vec<u8>,
    },
    SetLength(usize),
}

impl Disk {
    pub fn new(free_bytes: u64) -> Self {
        Self(Arc::new(Mutex::new(State { free_bytes, ..State::default() })))
    }

    /// Lets so many more calls change the disk. Later ones fail and do nothing, as if the program
    /// had stopped there.
    pub fn stop_after(&self, calls: usize) {
        self.state().calls_left = Some(calls);
    }

    pub fn has_stopped(&self) -> bool {
        self.state().calls_left == Some(0)
    }

    /// Leaves what a crash may leave, as `input` chooses, and takes calls again.
    ///
    /// The inner backend loses its unsynced commits from some point on. After a kill the journal
    /// has all its writes, though they are still not synced. A power cut keeps only some of them.
    pub fn recover(&self, input: &mut Input<'_>) {
        let state = &mut *self.state();
        state.commits.truncate(state.synced_commits + usize::from(input.below(3)));
        state.synced_commits = state.commits.len();
        state.rows = Memory::new();
        for batch in &state.commits {
            state.rows.commit(batch.clone(), Durability::Synced).unwrap();
        }
        let is_power_cut = input.flag();
        if is_power_cut {
            state.files.iter_mut().for_each(|file| file.cut_power(input.byte()));
        }
        state.calls_left = None;
    }

    /// Cuts a file of the journal short, which is damage that no crash does.
    pub fn cut_short(&self, file: usize, length: usize) {
        let file = &mut self.state().files[file];
        file.change(Change::SetLength(length.min(file.bytes.len())));
        file.sync();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Counts a call that changes the disk, and fails if the program has stopped.
    fn state_to_change(&self) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if let Some(left) = &mut state.calls_left {
            *left = left.checked_sub(1).ok_or(io::Error::other("the program has stopped"))?;
        }
        Ok(state)
    }
}

impl JournalFile {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.bytes);
        self.unsynced.push(change);
    }

    fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.synced_bytes));
    }

    /// The bits of `kept` say in turn whether an unsynced change has reached the disk.
    fn cut_power(&mut self, kept: u8) {
        let mut bits = (0..8).cycle().map(|bit| kept >> bit & 1 == 1);
        self.unsynced.retain(|_| bits.next().expect("the bits repeat for ever"));
        self.sync();
        self.bytes.clone_from(&self.synced_bytes);
    }
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write { offset, bytes } => {
                let end = offset + bytes.len();
                file.resize(end.max(file.len()), 0);
                file[*offset..end].copy_from_slice(bytes);
            }
            Self::SetLength(length) => file.resize(*length, 0),
        }
    }
}

impl Files for Disk {
    fn create(&mut self) -> Result<()> {
        (0..2).try_for_each(|file| self.shorten(file, 0))
    }

    fn len(&mut self, file: usize) -> Result<u64> {
        Ok(self.state().files[file].bytes.len() as u64)
    }

    fn read(&mut self, file: usize, offset: u64, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(&self.state().files[file].bytes[offset as usize..][..out.len()]);
        Ok(())
    }

    fn write(&mut self, file: usize, offset: u64, mut bytes: &[u8]) -> Result<()> {
        let (mut state, mut offset) = (self.state_to_change()?, offset as usize);
        while !bytes.is_empty() {
            let (piece, rest) =
                bytes.split_at(bytes.len().min(SECTOR_BYTES - offset % SECTOR_BYTES));
            state.files[file].change(Change::Write { offset, bytes: piece.into() });
            (offset, bytes) = (offset + piece.len(), rest);
        }
        Ok(())
    }

    fn shorten(&mut self, file: usize, len: u64) -> Result<()> {
        self.state_to_change()?.files[file].change(Change::SetLength(len as usize));
        Ok(())
    }

    fn sync(&mut self, file: usize) -> Result<()> {
        self.state_to_change()?.files[file].sync();
        Ok(())
    }

    fn path(&self, file: usize) -> PathBuf {
        JOURNAL_NAMES[file].into()
    }

    fn free_bytes(&self) -> u64 {
        self.state().free_bytes
    }

    fn temporary(&self) -> Result<File> {
        Ok(tempfile::tempfile()?)
    }
}

impl Backend for Disk {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.state().rows.snapshot()
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        {
            let mut state = self.state_to_change()?;
            state.commits.push(batch.clone());
            state.rows.commit(batch, durability)?;
        }
        if durability == Durability::Synced { self.flush() } else { Ok(()) }
    }

    fn flush(&self) -> Result<()> {
        let mut state = self.state_to_change()?;
        state.synced_commits = state.commits.len();
        Ok(())
    }

    fn compact(&self) -> Result<()> {
        Ok(())
    }

    fn close(&self) -> Result<()> {
        self.flush()
    }

    fn size_bytes(&self) -> Result<u64> {
        self.state().rows.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        true
    }
}
