//! Dealing more bytes into buckets than fit in memory.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    mem,
    path::PathBuf,
};

/// Each bucket keeps its bytes in order: the earlier ones in an unnamed file, the rest in memory.
#[derive(Debug)]
pub struct Buckets {
    buckets: Vec<Bucket>,
    buffer_bytes: usize,
    directory: PathBuf,
    file: Option<File>,
}

#[derive(Clone, Debug, Default)]
struct Bucket {
    /// Offsets and lengths in the file.
    spilled: Vec<(u64, usize)>,
    buffer: Vec<u8>,
}

impl Buckets {
    pub fn new(count: usize, memory_bytes: usize, directory: PathBuf) -> Self {
        // A buffer's capacity can be twice its length.
        let buffer_bytes = memory_bytes / 2 / count;
        Self { buckets: vec![Bucket::default(); count], buffer_bytes, directory, file: None }
    }

    /// Lets `write` append one item to a bucket.
    pub fn push(&mut self, index: usize, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let Bucket { spilled, buffer } = &mut self.buckets[index];
        write(buffer);
        if buffer.len() >= self.buffer_bytes {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(&self.directory)?),
            };
            spilled.push((file.seek(SeekFrom::End(0))?, buffer.len()));
            file.write_all(buffer)?;
            buffer.clear();
        }
        Ok(())
    }

    /// Empties a bucket, in pieces that hold whole items.
    pub fn take(&mut self, index: usize) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        let Bucket { spilled, buffer } = mem::take(&mut self.buckets[index]);
        let read = |(offset, length)| {
            let (mut file, mut piece) = (self.file.as_ref().expect("it spilled"), vec![0; length]);
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut piece).map(|()| piece)
        };
        spilled.into_iter().map(read).chain([Ok(buffer)])
    }
}

#[cfg(test)]
mod tests {
    use super::Buckets;

    #[test]
    fn each_bucket_gives_back_its_own_items_whole_and_in_order() {
        for memory_bytes in [0, 100, 1 << 20] {
            let mut buckets = Buckets::new(3, memory_bytes, std::env::temp_dir());
            for item in 0..1000_u32 {
                buckets.push(item as usize % 3, |bytes| bytes.extend(item.to_be_bytes())).unwrap();
            }
            for index in 0..3 {
                let pieces: Vec<_> = buckets.take(index).map(Result::unwrap).collect();
                assert!(pieces.iter().all(|piece| piece.len() % 4 == 0));
                let items = (index as u32..1000).step_by(3).flat_map(u32::to_be_bytes);
                assert_eq!(pieces.concat(), Vec::from_iter(items));
            }
        }
    }
}
