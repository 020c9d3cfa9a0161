//! Results on standard output or in files; remarks and progress on standard error.

use std::{
    fmt::{self, Write as _},
    fs::{self, File},
    io::{self, IsTerminal, Write},
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sealkv::record::Timestamp;
use serde::Serialize;

use crate::{
    failure::{Failure, Result},
    stop::Stop,
};

/// Standard output, for people or as JSON.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// Prints one result, in the form that was asked for.
    pub fn print(self, json: &impl Serialize, text: impl fmt::Display) -> Result {
        self.write(&mut io::stdout().lock(), json, text)
    }

    pub fn write(
        self,
        to: &mut impl Write,
        json: &impl Serialize,
        text: impl fmt::Display,
    ) -> Result {
        if self.is_json {
            serde_json::to_writer(&mut *to, json).map_err(io::Error::from)?;
            Ok(writeln!(to)?)
        } else {
            Ok(writeln!(to, "{text}")?)
        }
    }
}

/// Prints stored bytes: exactly on a pipe, and as harmless text on a terminal.
pub fn print_value(value: &[u8]) -> Result {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        for line in value.strip_suffix(b"\n").unwrap_or(value).split(|&byte| byte == b'\n') {
            writeln!(stdout, "{}", Escaped(line))?;
        }
    } else {
        stdout.write_all(value)?;
    }
    Ok(stdout.flush()?)
}

/// Prints one line on standard error.
pub fn note(message: impl fmt::Display) {
    let line = format!("{}\n", Escaped(message.to_string().trim_end().as_bytes()));
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Shows bytes as one line of text, with everything escaped that a terminal would act on.
pub struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                let changes_direction =
                    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
                if character.is_control() || changes_direction {
                    write!(f, "{}", character.escape_default())?;
                } else {
                    f.write_char(character)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// How much of a long task's progress can be known.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Unknown,
    /// Bytes done, and their total if there is one.
    Bytes(Option<u64>),
}

/// A progress bar that clears itself when dropped, and is drawn only on a terminal.
pub fn progress(task: &'static str, extent: Extent) -> ProgressBar {
    if !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let (total, template) = match extent {
        Extent::Unknown => (0, "{spinner} {msg} {elapsed}"),
        Extent::Bytes(None) => (0, "{spinner} {msg} {bytes} {bytes_per_sec}"),
        Extent::Bytes(Some(total)) => (total, "{msg} {wide_bar} {bytes}/{total_bytes} {eta}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    let bar = ProgressBar::new(total).with_style(style).with_message(task);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar.with_finish(ProgressFinish::AndClear)
}

/// A progress callback for the library. It advances `bar`, and fails once a signal has come, which
/// ends the work.
pub fn advance(bar: &ProgressBar, stop: &Stop) -> impl FnMut(u64) -> sealkv::Result<()> {
    |bytes| {
        bar.inc(bytes);
        Ok(stop.check().map_err(io::Error::other)?)
    }
}

/// The file that an optional argument names, unless it stands for standard output.
pub fn named_file(path: Option<&Path>) -> Option<&Path> {
    path.filter(|path| *path != Path::new("-") && !leads_to_standard_output(path))
}

/// `/dev/stdout` does, for one. A message that we printed would end up inside such a file.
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
        Some(path) => save(path, write),
        None => write(&mut io::stdout().lock()),
    }
}

/// Writes a file that appears, or replaces an older one, only when it is whole.
pub fn save<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    save_for(Readers::AsBefore, path, write)
}

/// Who may read a saved file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    /// Those of the file that it replaces, or else of any new file.
    AsBefore,
    OwnerAlone,
}

/// Like [`save`], but chooses who may read the file.
pub fn save_for<T>(
    readers: Readers,
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let cannot = |cause| Failure::Usage(format!("cannot write {}: {cause}", path.display()));
    let old = fs::symlink_metadata(path).ok();
    // A rename would replace a link, a pipe or a device instead of writing to it.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        let mut file = File::create(path).map_err(cannot)?;
        #[cfg(unix)]
        if readers == Readers::OwnerAlone && file.metadata()?.is_file() {
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        }
        let value = write(&mut file)?;
        if file.metadata()?.is_file() {
            file.sync_all()?;
            // The link may have led to a file that did not exist, or to one that has no name.
            if let Ok(target) = fs::canonicalize(path) {
                sealkv::backend::sync_parent(&target)?;
            }
        }
        return Ok(value);
    }
    let beside = path.parent().unwrap_or(Path::new(""));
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
    temporary.persist(path).map_err(|failed| cannot(failed.error))?;
    sealkv::backend::sync_parent(path)?;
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

/// A time as people read it, to the second.
pub fn utc(time: Timestamp) -> impl fmt::Display {
    // The formatter fails on a year with more than four digits.
    const LAST_SECOND: u64 = 253_402_300_799;
    let since_epoch = Duration::from_secs((time.0 / 1000).min(LAST_SECOND));
    humantime::format_rfc3339_seconds(UNIX_EPOCH + since_epoch)
}

#[cfg(test)]
mod tests {
    use super::Escaped;

    #[test]
    fn controls_and_stray_bytes_are_spelled_out_and_text_is_kept() {
        let bytes = ["zoë \"a\"\x1b[2J\r\n\u{9b}\u{202e}".as_bytes(), b"\xff"].concat();
        assert_eq!(Escaped(&bytes).to_string(), r#"zoë "a"\u{1b}[2J\r\n\u{9b}\u{202e}\xff"#);
    }
}
