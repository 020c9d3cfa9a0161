//! Sorting more fixed-size items than fit in memory.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::PathBuf,
};

/// Sorts in memory, and past its capacity merges sorted runs from an unnamed file.
#[derive(Debug)]
pub struct Sorter<const N: usize> {
    items: Vec<[u8; N]>,
    run_items: usize,
    directory: PathBuf,
    /// The file, and how many runs of `run_items` it holds.
    spilled: Option<(File, usize)>,
}

/// The unread part of a sorted run.
struct Run<'a, const N: usize> {
    buffered: std::vec::IntoIter<[u8; N]>,
    buffer_items: usize,
    file: &'a File,
    on_disk: std::ops::Range<usize>,
}

impl<const N: usize> Sorter<N> {
    pub fn new(memory_bytes: usize, directory: PathBuf) -> Self {
        // Half is for the last run, which stays in memory, and half for reading the others.
        let run_items = (memory_bytes / 2 / N).max(1);
        Self { items: Vec::new(), run_items, directory, spilled: None }
    }

    pub fn push(&mut self, item: [u8; N]) -> io::Result<()> {
        if self.items.len() == self.run_items {
            self.items.sort_unstable();
            let (file, runs) = match &mut self.spilled {
                Some(spilled) => spilled,
                none => none.insert((tempfile::tempfile_in(&self.directory)?, 0)),
            };
            file.write_all(self.items.as_flattened())?;
            *runs += 1;
            self.items.clear();
        }
        self.items.push(item);
        Ok(())
    }

    /// Visits every item in ascending order.
    pub fn drain(mut self, mut visit: impl FnMut([u8; N])) -> io::Result<()> {
        self.items.sort_unstable();
        let Some((file, count)) = &self.spilled else {
            self.items.into_iter().for_each(visit);
            return Ok(());
        };
        let (run_items, buffer_items) = (self.run_items, self.run_items.div_ceil(*count));
        let run = |buffered: Vec<_>, on_disk| Run {
            buffered: buffered.into_iter(),
            buffer_items,
            file,
            on_disk,
        };
        let spilled = (0..*count).map(|at| run(Vec::new(), at * run_items..(at + 1) * run_items));
        let runs = spilled.chain([run(self.items, 0..0)]);
        super::merge(runs, |a, b| a < b).try_for_each(|item| item.map(&mut visit))
    }
}

impl<const N: usize> Run<'_, N> {
    fn refill(&mut self) -> io::Result<()> {
        let mut items = vec![[0; N]; self.buffer_items.min(self.on_disk.len())];
        self.file.seek(SeekFrom::Start(self.on_disk.start as u64 * N as u64))?;
        self.file.read_exact(items.as_flattened_mut())?;
        self.on_disk.start += items.len();
        self.buffered = items.into_iter();
        Ok(())
    }
}

impl<const N: usize> Iterator for Run<'_, N> {
    type Item = io::Result<[u8; N]>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.buffered.len() == 0
            && !self.on_disk.is_empty()
            && let Err(error) = self.refill()
        {
            return Some(Err(error));
        }
        self.buffered.next().map(Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::Sorter;

    #[test]
    fn any_number_of_runs_comes_out_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 9, 10, 11, 20, 21, 999] {
            let mut items: Vec<_> = (0..count).map(|_| random.u16(..).to_be_bytes()).collect();
            let mut sorter = Sorter::new(40, std::env::temp_dir());
            items.iter().for_each(|&item| sorter.push(item).unwrap());
            let mut sorted = Vec::new();
            sorter.drain(|item| sorted.push(item)).unwrap();
            items.sort_unstable();
            assert_eq!(sorted, items);
        }
    }
}
