//! Files and standard input, read so that a signal ends the wait.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    mem,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use bytesize::ByteSize;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{
    failure::{Failure, Result},
    paths::{expand_home, is_standard_input},
    stop::Stop,
};

const BLOCK_BYTES: usize = 64 << 10;
const SIGNAL_POLL: Duration = Duration::from_millis(50);

/// A stream that a signal ends early, after the last whole line that has arrived.
///
/// A blocked read cannot be cancelled, so a thread does the reading and is left behind.
pub struct Input {
    blocks: Receiver<io::Result<Vec<u8>>>,
    block: Cursor<Vec<u8>>,
    stop: Stop,
    /// The size, if this is a regular file.
    pub size_bytes: Option<u64>,
}

impl Input {
    /// Opens the file at `path`, or standard input for `-`.
    pub fn open(path: &Path, stop: &Stop) -> Result<Self> {
        let (source, size_bytes) = open_blocking(path)?;
        Self::of(source, size_bytes, stop)
    }

    /// Starts reading `source` on a thread of its own.
    pub fn of(
        source: impl Read + Send + 'static,
        size_bytes: Option<u64>,
        stop: &Stop,
    ) -> Result<Self> {
        let (sender, blocks) = bounded(2);
        let reader_stop = stop.clone();
        thread::Builder::new().name("sealkv-input".into()).spawn(move || {
            if let Err(error) = send_whole_lines(source, &sender, &reader_stop) {
                // Sending fails only if the command has ended, and no longer needs the error.
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Self { blocks, block: Cursor::default(), stop: stop.clone(), size_bytes })
    }

    /// Reads all of the file at `path`, and refuses one over `limit` bytes without reading on.
    /// `subject` says what the limit is for.
    pub fn read_whole(path: &Path, limit: usize, subject: &str, stop: &Stop) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Self::open(path, stop)?.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
        stop.check()?;
        if bytes.len() > limit {
            return Err(Failure::Refused(format!(
                "the input is over the limit of {limit} bytes for {subject}"
            )));
        }
        Ok(bytes)
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 {
            match self.blocks.recv_timeout(SIGNAL_POLL) {
                Ok(block) => self.block = Cursor::new(block?),
                Err(RecvTimeoutError::Timeout) if !self.stop.is_requested() => {}
                Err(_) => break,
            }
        }
        self.block.read(buffer)
    }
}

/// The file at `path` or standard input, and its size if it is a regular file.
fn open_blocking(path: &Path) -> Result<(Box<dyn Read + Send>, Option<u64>)> {
    static IS_STANDARD_INPUT_TAKEN: AtomicBool = AtomicBool::new(false);
    // A second reader would find it empty, or take a secret key for a value.
    if is_standard_input(path) && IS_STANDARD_INPUT_TAKEN.swap(true, Relaxed) {
        return Err(Failure::Usage("standard input can give the key or the data, not both".into()));
    }
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin()), None));
    }
    let cannot = |cause| Failure::Usage(format!("cannot read {}: {cause}", path.display()));
    let file = File::open(expand_home(path)).map_err(cannot)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(cannot(io::ErrorKind::IsADirectory.into()));
    }
    Ok((Box::new(file), metadata.is_file().then_some(metadata.len())))
}

/// Reads a small file as [`text`], and refuses one over `limit` bytes without reading on.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is over the limit of {:.0}", ByteSize(limit))));
    }
    io::read_to_string(text(&bytes))
}

/// Reads `bytes` as UTF-8, converting them first if a byte-order mark names another encoding.
pub fn text(bytes: &[u8]) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Sends `source` on in blocks that end at a line's end, unless a line is longer than a block. A
/// signal then cannot cut a record in two, which would be reported as a bad record.
fn send_whole_lines(
    mut source: impl Read,
    blocks: &Sender<io::Result<Vec<u8>>>,
    stop: &Stop,
) -> io::Result<()> {
    let mut buffer = vec![0; BLOCK_BYTES];
    let mut unsent = Vec::new();
    while !stop.is_requested() {
        let count = match source.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            count => count?,
        };
        unsent.extend(&buffer[..count]);
        let end = match unsent.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => newline + 1,
            None if count == 0 || unsent.len() >= BLOCK_BYTES => unsent.len(),
            None => continue,
        };
        let rest = unsent.split_off(end);
        let block = mem::replace(&mut unsent, rest);
        if blocks.send(Ok(block)).is_err() || count == 0 {
            break;
        }
    }
    Ok(())
}
