//! Backups: every column of one snapshot, as a stream that any backend can be filled from.
//!
//! `docs/operations.md` gives the layout.

mod frames;

use std::{
    io::{self, Read, Write},
    path::Path,
};

use super::{
    Budget, DataDir, FeePolicy, Options, Store,
    copy::{self, Contents, Loader},
    directory::FORMAT,
};
use crate::{BackupProblem, Network, Result};
use frames::{FrameReader, FrameWriter};

/// The longest key or value. A row is held whole, so one this long is outside the budget.
const MAX_FIELD_BYTES: usize = 256 << 20;
const MAX_COLUMN_NAME_BYTES: usize = 64;

/// What a stream is made of: each item is this tag and then two fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
enum Item {
    /// The storage format and the network, first and once.
    Label = b'l',
    /// The name of the column of the rows that follow, and nothing.
    Column = b'c',
    /// A key and a value.
    Row = b'r',
    /// Nothing, twice.
    End = b'e',
}

/// A backup whose label has been read.
struct Opened<R> {
    frames: FrameReader<R>,
    fields: [Vec<u8>; 2],
    network: Network,
}

impl Store {
    /// Writes all columns as of one instant, those of the ledger and private events too. Writes
    /// go on meanwhile. The directory's keys are not part of it.
    pub fn backup(&self, to: impl Write) -> Result<Contents> {
        let rows = self.0.database.read()?;
        let mut frames = FrameWriter::begin(to)?;
        let mut write = |item, fields: [&[u8]; 2]| write_item(&mut frames, item, fields);
        write(Item::Label, [&FORMAT.to_le_bytes(), self.network().to_string().as_bytes()])?;
        let mut current = String::new();
        let contents = copy::each_row(rows.snapshot(), &mut |_| Ok(()), |column, key, value| {
            if current != column {
                current = column.into();
                write(Item::Column, [column.as_bytes(), &[]])?;
            }
            write(Item::Row, [key, value])
        })?;
        write(Item::End, [&[], &[]])?;
        frames.finish().map(|()| contents)
    }
}

impl Options {
    /// Fills the directory at `path`, which must have no database, from a backup.
    ///
    /// The database appears whole or not at all. With no network set here or in the directory,
    /// it takes the backup's. Watchers of the original get a gap.
    pub fn restore(mut self, path: impl AsRef<Path>, backup: impl Read) -> Result<Contents> {
        let budget = Budget::divide(self.memory_bytes)?;
        let mut directory = DataDir::inspect(path, self.backend, self.network)?;
        directory.backend().require_files()?;
        let backup = Opened::begin(backup)?;
        // Once to refuse without a trace, and once more when nothing can change.
        directory.make_way_for(backup.network)?;
        let _lock = directory.lock()?;
        directory.make_way_for(backup.network)?;

        let incoming = directory.incoming();
        let backend = directory.opener(directory.backend())?(&incoming.path, budget.cache)?;
        let mut loader = Loader::new(&*backend, budget);
        let contents = backup.each_row(|column, key, row| loader.write(column, key, Some(row)))?;
        loader.sync()?;

        // No record is admitted, and every network allows this policy.
        self.policy.fees = Some(FeePolicy::Closed);
        self.network = Some(directory.network());
        let store = self.open_backend(backend)?;
        store.restart_feed()?;
        store.close()?;
        directory.adopt(incoming).map(|()| contents)
    }
}

/// Reads a backup to its end, and refuses one that is truncated, damaged or of a newer format.
pub fn verify_backup(backup: impl Read) -> Result<Contents> {
    Opened::begin(backup)?.each_row(|_, _, _| Ok(()))
}

fn write_item(to: &mut FrameWriter<impl Write>, item: Item, fields: [&[u8]; 2]) -> Result<()> {
    to.write(&[item as u8])?;
    fields.into_iter().try_for_each(|field| {
        if field.len() > MAX_FIELD_BYTES {
            return Err(io::Error::other("a row is over the 256 MiB that a backup takes").into());
        }
        to.write(&(field.len() as u32).to_le_bytes())?;
        to.write(field)
    })
}

impl<R: Read> Opened<R> {
    fn begin(from: R) -> Result<Self> {
        let frames = FrameReader::begin(from)?;
        let mut backup = Self { frames, fields: Default::default(), network: Network::default() };
        let is_label = backup.next_item()? == Item::Label;
        let [format, network] = &backup.fields;
        let format = format[..].try_into().ok().filter(|_| is_label).map(u32::from_le_bytes);
        let found = format.ok_or_else(|| backup.frames.damaged("it has no label"))?;
        if found != FORMAT {
            return Err(BackupProblem::Format { part: "storage", found, supported: FORMAT }.into());
        }
        let network = String::from_utf8_lossy(network).parse();
        backup.network = network.map_err(|_| backup.frames.damaged("its network is unknown"))?;
        Ok(backup)
    }

    fn each_row(
        mut self,
        mut visit: impl FnMut(&str, &[u8], &[u8]) -> Result<()>,
    ) -> Result<Contents> {
        let (mut contents, mut column) = (Contents::default(), String::new());
        loop {
            let item = self.next_item()?;
            let [first, second] = &self.fields;
            match item {
                Item::Column if is_column_name(first) => {
                    column = String::from_utf8_lossy(first).into();
                    contents.columns += 1;
                }
                Item::Row if !column.is_empty() => {
                    contents.add_row(first, second);
                    visit(&column, first, second)?;
                }
                Item::End => return self.frames.finish().map(|()| contents),
                _ => return Err(self.frames.damaged("an item is malformed or out of place")),
            }
        }
    }

    /// Reads an item's fields into `fields`.
    fn next_item(&mut self) -> Result<Item> {
        let Self { frames, fields, .. } = self;
        frames.read(1, &mut fields[0])?;
        let item = Item::from_repr(fields[0][0]).ok_or_else(|| frames.damaged("unknown item"))?;
        for field in fields {
            frames.read(size_of::<u32>(), field)?;
            let length = u32::from_le_bytes(field[..].try_into().expect("four bytes were read"));
            if length as usize > MAX_FIELD_BYTES {
                return Err(frames.damaged("a row is over 256 MiB"));
            }
            frames.read(length as usize, field)?;
        }
        Ok(item)
    }
}

fn is_column_name(name: &[u8]) -> bool {
    (1..=MAX_COLUMN_NAME_BYTES).contains(&name.len())
        && name.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.'))
}
