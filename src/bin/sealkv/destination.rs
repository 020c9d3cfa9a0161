//! Where a command's bytes go: standard output, or a file that is not one of sealkv's own.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
};

use indicatif::ProgressBar;
use sealkv::store::DataDir;

use crate::{
    context::Context,
    failure::{Failure, Result},
    input::read_text,
    output::{Extent, progress},
    paths::expand_home,
    stop::Stop,
};

/// How many links in a row are followed, which is as many as Linux does.
const MAX_LINKS: usize = 40;
/// The most that is read of a key file or of a device's identity.
pub const MAX_SECRET_FILE_BYTES: u64 = 16 << 10;

/// The file that an optional argument names, unless it stands for standard output.
///
/// A key, a database or a configuration is refused, by whatever path it is named.
pub fn named_file(context: &Context, path: Option<&Path>) -> Result<Option<PathBuf>> {
    let Some(path) = path.filter(|path| *path != Path::new("-")).map(expand_home) else {
        return Ok(None);
    };
    refuse_own_name(context, &path, &[])?;
    let is_own = file_id(&path)
        .is_some_and(|id| context.own_files().any(|own| file_id(&own).as_ref() == Some(&id)));
    if is_own || holds_secret_key(&path) {
        return Err(own_file_refusal(&path));
    }
    Ok(Some(path).filter(|path| !leads_to_standard_output(path)))
}

/// Refuses a path that a data directory has another use for, unless it leads to one of the
/// `allowed` names.
pub fn refuse_own_name(context: &Context, path: &Path, allowed: &[&str]) -> Result {
    let target = resolve(path);
    if lies_in_own_file(context, &target) && !allowed.iter().any(|name| target.ends_with(name)) {
        return Err(own_file_refusal(path));
    }
    Ok(())
}

fn own_file_refusal(path: &Path) -> Failure {
    Failure::Usage(format!("{} is one of sealkv's own files; name another", path.display()))
}

/// Whether `path` is a key file or a device's identity, wherever it lies.
fn holds_secret_key(path: &Path) -> bool {
    // Reading a pipe or a device could wait for ever.
    let text = path.is_file().then(|| read_text(path, MAX_SECRET_FILE_BYTES).ok()).flatten();
    text.is_some_and(|text| {
        // A line of 64 hex digits alone may as well be a checksum.
        let looks_like_key =
            text.trim().contains('\n') || path.extension().is_some_and(|it| it == "key");
        let json = serde_json::from_str::<serde_json::Value>(&text);
        (looks_like_key && DataDir::read_key(text.as_bytes()).is_ok())
            || json.is_ok_and(|json| json.get("signing_secret").is_some())
    })
}

/// Whether `path` is, or lies in, something that this or any other data directory keeps.
fn lies_in_own_file(context: &Context, path: &Path) -> bool {
    let ours = resolve(context.directory.path());
    let is_data_directory = |folder: &Path| {
        folder == ours || DataDir::inspect(folder, None, None).is_ok_and(|found| found.exists())
    };
    path.ancestors().any(|part| {
        // Some file systems ignore the case of names.
        let is_own_name =
            |name: &std::ffi::OsStr| DataDir::own_names().any(|own| name.eq_ignore_ascii_case(own));
        part.file_name().is_some_and(is_own_name) && part.parent().is_some_and(is_data_directory)
    })
}

/// Where a write to `path` would land, although there may be no file yet.
fn resolve(path: &Path) -> PathBuf {
    let mut path = Path::new(".").join(path);
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path = path.with_file_name("").join(target);
    }
    let by_parent = || Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
    fs::canonicalize(&path).ok().or_else(by_parent).unwrap_or(path)
}

/// What all names of one regular file have in common, hard links included.
#[cfg(unix)]
fn file_id(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    let file = path.metadata().ok().filter(fs::Metadata::is_file)?;
    Some((file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn file_id(path: &Path) -> Option<PathBuf> {
    fs::canonicalize(path).ok()
}

/// Whether `path` is another name of standard output, as `/dev/stdout` is. A command must not
/// print its summary then, because that would end up inside the file.
#[cfg(unix)]
fn leads_to_standard_output(path: &Path) -> bool {
    use rustix::fs::{fstat, stat};
    let (Ok(named), Ok(output)) = (stat(path), fstat(io::stdout())) else { return false };
    (named.st_dev, named.st_ino) == (output.st_dev, output.st_ino)
}

#[cfg(not(unix))]
fn leads_to_standard_output(_: &Path) -> bool {
    false
}

/// Streams to `file` or to standard output, with a progress bar, until a signal comes.
pub fn stream<T, E: Into<Failure>>(
    file: Option<&Path>,
    stop: &Stop,
    write: impl FnOnce(&mut dyn Write) -> Result<T, E>,
) -> Result<T> {
    let shares_terminal = file.is_none() && io::stdout().is_terminal();
    let bar = if shares_terminal {
        ProgressBar::hidden()
    } else {
        progress("writing", Extent::Bytes(None))
    };
    let write = |to: &mut dyn Write| {
        write(&mut bar.wrap_write(Stoppable { to, stop })).map_err(|error| stop.explain(error))
    };
    match file {
        Some(path) => save(Readers::AsBefore, path, write),
        None => write(&mut io::stdout().lock()),
    }
}

/// Who may read a saved file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    /// Those of the file that it replaces, or else of any new file.
    AsBefore,
    OwnerAlone,
}

/// Writes a file that appears, or replaces an older one, only when it is whole. A link, a pipe or
/// a device is written to directly instead.
pub fn save<T>(
    readers: Readers,
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let cannot = |cause| Failure::Usage(format!("cannot write {}: {cause}", path.display()));
    let old = fs::metadata(path).ok();
    // A link stays, and the file that it leads to is replaced.
    let target = resolve(path);
    // A pipe or a device cannot be replaced, and neither can an open file that has no name.
    if old.as_ref().is_some_and(|old| !old.is_file() || file_id(&target) != file_id(path)) {
        let mut file = File::create(path).map_err(cannot)?;
        #[cfg(unix)]
        if readers == Readers::OwnerAlone && file.metadata()?.is_file() {
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        }
        let value = write(&mut file)?;
        if file.metadata()?.is_file() {
            file.sync_all()?;
        }
        return Ok(value);
    }
    let beside = target.parent().unwrap_or(Path::new(""));
    let temporary = match readers {
        Readers::AsBefore => {
            tempfile::Builder::new().make_in(beside, |path| File::create_new(path))
        }
        Readers::OwnerAlone => tempfile::NamedTempFile::new_in(beside),
    };
    let mut temporary = temporary.map_err(cannot)?;
    if let Some(old) = old
        && readers == Readers::AsBefore
    {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    let value = write(&mut temporary)?;
    temporary.as_file().sync_all()?;
    temporary.persist(&target).map_err(|failed| cannot(failed.error))?;
    sealkv::backend::sync_parent(&target)?;
    Ok(value)
}

/// A writer that fails once a signal has come.
pub struct Stoppable<'a> {
    pub to: &'a mut dyn Write,
    pub stop: &'a Stop,
}

impl Write for Stoppable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stop.check().map_err(io::Error::other)?;
        self.to.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}
