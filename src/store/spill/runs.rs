//! Sorting more rows than fit in memory, and adding up those that share a key.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write as _},
    iter, mem,
    path::PathBuf,
};

use integer_encoding::{VarIntReader, VarIntWriter};
use itertools::Itertools;
use sealkv_backend::{Batch, Write};

use crate::Result;

/// So many runs of one size are merged into one, which bounds open files and their buffers.
const FAN_IN: usize = 16;

/// Writes in key order, one to a key.
pub type Sorted<'a> = Box<dyn Iterator<Item = Result<Write>> + 'a>;
/// Makes one value of an earlier and a later one.
pub type Combine = fn(&[u8], &[u8]) -> Vec<u8>;

/// Takes writes in any order, and spills them to unnamed files as sorted runs.
pub struct Runs {
    latest: Batch,
    /// Oldest first, each with the number of merges that made it.
    spilled: Vec<(u32, File)>,
    combine: Combine,
    memory_bytes: usize,
    directory: PathBuf,
}

impl Runs {
    pub fn new(combine: Combine, memory_bytes: usize, directory: PathBuf) -> Self {
        Self { latest: Batch::new(), spilled: Vec::new(), combine, memory_bytes, directory }
    }

    pub fn write(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) -> Result<()> {
        match combined(self.combine, self.latest.get("", &key).flatten(), value) {
            Some(value) => self.latest.put("", key, value),
            None => self.latest.delete("", key),
        }
        if self.latest.size_bytes() < self.memory_bytes {
            return Ok(());
        }
        let mut run = (0, spill(in_order(mem::take(&mut self.latest)), &self.directory)?);
        loop {
            let level = run.0;
            self.spilled.push(run);
            let first = self.spilled.partition_point(|run| run.0 > level);
            if self.spilled.len() - first < FAN_IN {
                return Ok(());
            }
            let runs = self.spilled.drain(first..).map(|(_, file)| read_back(file));
            run = (level + 1, spill(merge(runs.collect(), self.combine), &self.directory)?);
        }
    }

    /// All that was written, on top of `earlier`.
    pub fn sorted<'a>(self, earlier: Option<Sorted<'a>>) -> Sorted<'a> {
        let mut runs = Vec::from_iter(earlier);
        for (_, file) in self.spilled {
            runs.push(read_back(file));
        }
        runs.push(in_order(self.latest));
        merge(runs, self.combine)
    }
}

fn combined(combine: Combine, earlier: Option<&[u8]>, later: Option<Vec<u8>>) -> Option<Vec<u8>> {
    match (earlier, later) {
        (Some(earlier), Some(later)) => Some(combine(earlier, &later)),
        (_, later) => later,
    }
}

fn in_order(batch: Batch) -> Sorted<'static> {
    Box::new(batch.into_columns().flat_map(|(_, writes)| writes).map(Ok))
}

#[expect(clippy::result_large_err, reason = "`coalesce` hands both items back in one")]
fn merge(runs: Vec<Sorted<'_>>, combine: Combine) -> Sorted<'_> {
    let numbered = runs.into_iter().zip(0..).map(|(run, age)| run.map_ok(move |it| (it, age)));
    let merged = super::merge(numbered, |((a, _), a_age), ((b, _), b_age)| (a, a_age) < (b, b_age));
    Box::new(merged.map_ok(|(write, _)| write).coalesce(move |a, b| match (a, b) {
        (Ok((key, earlier)), Ok((next, later))) if key == next => {
            Ok(Ok((key, combined(combine, earlier.as_deref(), later))))
        }
        apart => Err(apart),
    }))
}

/// Each key and value is stored after its length plus one, or as a 0 if there is none.
fn spill(writes: Sorted<'_>, directory: &std::path::Path) -> Result<File> {
    let mut file = BufWriter::new(tempfile::tempfile_in(directory)?);
    for write in writes {
        let (key, value) = write?;
        for field in [Some(key), value] {
            file.write_varint(field.as_ref().map_or(0, |bytes| bytes.len() + 1))?;
            file.write_all(&field.unwrap_or_default())?;
        }
    }
    let mut file = file.into_inner().map_err(io::Error::from)?;
    file.rewind()?;
    Ok(file)
}

fn read_back(file: File) -> Sorted<'static> {
    fn field(file: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
        let Some(length) = file.read_varint::<usize>()?.checked_sub(1) else { return Ok(None) };
        let mut bytes = vec![0; length];
        file.read_exact(&mut bytes).map(|()| Some(bytes))
    }
    let mut file = BufReader::new(file);
    let mut next = move || {
        if file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        Ok(Some((field(&mut file)?.unwrap_or_default(), field(&mut file)?)))
    };
    Box::new(iter::from_fn(move || next().transpose()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::Runs;

    #[test]
    fn writes_are_combined_in_their_order_through_every_level_of_merging() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut runs = Runs::new(|a, b| [a, b].concat(), 300, std::env::temp_dir());
        let mut model = BTreeMap::<_, Vec<u8>>::new();
        for _ in 0..2000 {
            let (key, byte) = (vec![7; random.usize(..200)], random.u8(..));
            model.entry(key.clone()).or_default().push(byte);
            runs.write(key, Some(vec![byte])).unwrap();
        }
        assert!(runs.spilled[0].0 >= 2 && runs.spilled.len() < 3 * super::FAN_IN);
        let sorted: Vec<_> = runs.sorted(None).map(Result::unwrap).collect();
        assert_eq!(sorted, Vec::from_iter(model.into_iter().map(|(key, all)| (key, Some(all)))));
    }
}
