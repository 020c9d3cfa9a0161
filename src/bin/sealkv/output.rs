//! Results on standard output; remarks and progress on standard error.

use std::{
    fmt::{self, Write as _},
    io::{self, IsTerminal, Write},
    time::{Duration, UNIX_EPOCH},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sealkv::record::Timestamp;
use serde::Serialize;

use crate::{failure::Result, stop::Stop};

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
