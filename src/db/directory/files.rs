//! Reading and changing a directory's files so that a crash leaves the old state or the new.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use sealkv_backend::sync_parent;
use tempfile::NamedTempFile;

use crate::{DirectoryProblem, Error, Result};

const MAX_SMALL_FILE_BYTES: u64 = 4096;

/// Replaces the file at `path` with `text`.
pub(super) fn write_durably(path: &Path, text: &str) -> io::Result<()> {
    prepare_file(path, text)?.persist(path)?;
    sync_parent(path)
}

/// Makes a file with `text` at `path`, and fails if there is one.
pub(super) fn create_durably(path: &Path, text: &str) -> io::Result<()> {
    prepare_file(path, text)?.persist_noclobber(path)?;
    sync_parent(path)
}

/// Whether the mount or the permissions forbid changing `path`, which need not exist.
#[cfg(unix)]
pub(super) fn is_write_protected(path: &Path) -> bool {
    use rustix::{fs::Access, io::Errno};
    let refusal = rustix::fs::access(path, Access::WRITE_OK).err();
    matches!(refusal, Some(Errno::ROFS | Errno::ACCESS | Errno::PERM))
}

#[cfg(not(unix))]
pub(super) fn is_write_protected(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().readonly())
}

/// Makes the directory at `path` and those above it, as far as they are missing. Only its owner
/// can enter it.
pub(super) fn create_directory(path: &Path) -> io::Result<()> {
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
    let missing = Vec::from_iter(path.ancestors().take_while(is_missing));
    fs::create_dir_all(parent(path))?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)?;
    missing.into_iter().try_for_each(sync_parent)
}

pub(super) fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|cause| unusable(to, cause))?;
    sync_parent(to).map_err(|cause| unusable(to, cause))
}

/// Removes a file or a directory, if it is there.
pub(super) fn remove(path: &Path) -> Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(unusable(path, cause)),
        _ => Ok(()),
    }
}

/// Reads a short text file, without its byte-order mark and outer white space.
pub(super) fn read_small(path: &Path) -> io::Result<String> {
    read_small_from(File::open(path)?)
}

pub(super) fn read_small_from(file: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_SMALL_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_SMALL_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is over the limit of {MAX_SMALL_FILE_BYTES} bytes"
        )));
    }
    let text =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&bytes[..]);
    Ok(io::read_to_string(text)?.trim().to_owned())
}

/// Writes `text` durably beside `path`, in a file that only its owner can read.
fn prepare_file(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(parent(path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn unusable(path: &Path, cause: impl ToString) -> Error {
    let problem = DirectoryProblem::Unusable(cause.to_string());
    Error::Directory { path: path.to_owned(), problem }
}
