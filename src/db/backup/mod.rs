//! Backups: every column of one snapshot, as a stream that any backend can be filled from.
//!
//! `docs/operations.md` gives the layout.

mod frames;

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use sealkv_backend::Backend;

use super::{
    budget::Budget,
    copy::{self, Contents, Loader},
    database::Database,
    directory::{DataDir, FORMAT, OLDEST_FORMAT, Replacement},
};
use crate::{BackupProblem, Network, Result};
use frames::{FrameReader, FrameWriter};

/// The longest key or value. A row is held whole, so one this long is outside the budget.
const MAX_FIELD_BYTES: usize = 256 << 20;
const MAX_COLUMN_NAME_BYTES: usize = 64;

/// What a stream is made of: each item is this tag and then two fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
enum BackupItem {
    /// The storage format and the network, first and once.
    Label = b'l',
    /// The name of the column of the rows that follow, and an empty field.
    Column = b'c',
    /// A key and a value.
    Row = b'r',
    /// Two empty fields.
    End = b'e',
}

/// A backup whose label has been read.
struct BackupReader<R> {
    frames: FrameReader<R>,
    fields: [Vec<u8>; 2],
    network: Network,
}

/// Writes every column, with all that was acknowledged before the call.
pub(crate) fn write(database: &Database, network: Network, to: impl Write) -> Result<Contents> {
    let snapshot = database.snapshot()?;
    let mut frames = FrameWriter::begin(to)?;
    write_item(
        &mut frames,
        BackupItem::Label,
        [&FORMAT.to_le_bytes(), network.to_string().as_bytes()],
    )?;
    let mut current_column = String::new();
    let contents = copy::each_row(&*snapshot, &mut |_| Ok(()), |column, key, value| {
        if current_column != column {
            current_column = column.into();
            write_item(&mut frames, BackupItem::Column, [column.as_bytes(), &[]])?;
        }
        write_item(&mut frames, BackupItem::Row, [key, value])
    })?;
    write_item(&mut frames, BackupItem::End, [&[], &[]])?;
    frames.finish()?;
    Ok(contents)
}

/// Fills `directory`, which must have no database, from a backup.
///
/// `finish` gets the filled backend and its network before the directory adopts it, and must
/// close it.
pub(crate) fn restore(
    mut directory: DataDir,
    backup: impl Read,
    budget: Budget,
    finish: impl FnOnce(Arc<dyn Backend>, Network) -> Result<()>,
) -> Result<Contents> {
    directory.backend().require_files()?;
    let backup = BackupReader::begin(backup)?;
    // The first check refuses without leaving a lock file. Only the second is safe from a race.
    directory.check_fit_for_restore(backup.network)?;
    let _lock = directory.lock()?;
    directory.check_fit_for_restore(backup.network)?;

    let replacement = Replacement::begin(&directory);
    let open = directory.opener(directory.backend())?;
    let backend = open(replacement.path(), budget.cache)?;
    let mut loader = Loader::new(&*backend, budget);
    let contents = backup.each_row(|column, key, row| loader.write(column, key, Some(row)))?;
    loader.sync()?;
    finish(backend, directory.network())?;
    replacement.become_first_database(&mut directory)?;
    Ok(contents)
}

/// Reads a backup to its end, and refuses one that is truncated, damaged or of a newer format.
pub fn verify_backup(backup: impl Read) -> Result<Contents> {
    BackupReader::begin(backup)?.each_row(|_, _, _| Ok(()))
}

fn write_item(
    to: &mut FrameWriter<impl Write>,
    item: BackupItem,
    fields: [&[u8]; 2],
) -> Result<()> {
    to.write(&[item as u8])?;
    for field in fields {
        if field.len() > MAX_FIELD_BYTES {
            return Err(io::Error::other("a row is over the 256 MiB that a backup takes").into());
        }
        to.write(&(field.len() as u32).to_le_bytes())?;
        to.write(field)?;
    }
    Ok(())
}

impl<R: Read> BackupReader<R> {
    fn begin(from: R) -> Result<Self> {
        let frames = FrameReader::begin(from)?;
        let mut backup = Self { frames, fields: Default::default(), network: Network::default() };
        let is_label = backup.next_item()? == BackupItem::Label;
        let [format, network] = &backup.fields;
        let found = match format[..].try_into() {
            Ok(bytes) if is_label => u32::from_le_bytes(bytes),
            _ => return Err(backup.frames.damaged("it has no label")),
        };
        if !(OLDEST_FORMAT..=FORMAT).contains(&found) {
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
        let mut contents = Contents::default();
        let mut column = String::new();
        loop {
            let item = self.next_item()?;
            let [first, second] = &self.fields;
            match item {
                BackupItem::Column if is_column_name(first) => {
                    column = String::from_utf8_lossy(first).into();
                    contents.columns += 1;
                }
                BackupItem::Row if !column.is_empty() => {
                    contents.add_row(first, second);
                    visit(&column, first, second)?;
                }
                BackupItem::End => {
                    self.frames.finish()?;
                    return Ok(contents);
                }
                _ => return Err(self.frames.damaged("an item is malformed or out of place")),
            }
        }
    }

    /// Reads an item's fields into `fields`.
    fn next_item(&mut self) -> Result<BackupItem> {
        let Self { frames, fields, .. } = self;
        frames.read(1, &mut fields[0])?;
        let item =
            BackupItem::from_repr(fields[0][0]).ok_or_else(|| frames.damaged("unknown item"))?;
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
