//! Cutting a stream of JSON into records without parsing them.
//!
//! `serde_json` parses each record afterwards, on any core. It cannot do the cutting too: it can
//! neither skip a value that is too long, nor go on after a bad one.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::record::{Cause, Record, Refusal};

/// The most JSON for one record: five times what the largest needs.
const MAX_TEXT_BYTES: usize = 128 << 10;
const BUFFER_BYTES: usize = 64 << 10;
/// How our other files begin, without their white space, and what to do with them instead.
const OTHER_FILES: [(&str, &str); 4] = [
    (r#"{"checkpoint":{"#, SNAPSHOT_HINT),
    (r#"{"records":["#, SNAPSHOT_HINT),
    (r#"{"code":0,"msg":"ok","data":{"checkpoint":{"#, SNAPSHOT_HINT),
    ("sealkvbackup", "this is a backup, which `sealkv restore` reads"),
];
const SNAPSHOT_HINT: &str = "this is a snapshot, which `sealkv snapshot import` reads";

/// The text of one value, and the line on which it starts.
#[derive(Debug)]
pub(crate) struct Piece {
    pub line: u64,
    pub text: Result<Vec<u8>, Refusal>,
}

pub(crate) struct Splitter<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    line: u64,
}

impl<R: Read> Splitter<R> {
    pub fn new(input: R) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Self { input: BufReader::with_capacity(BUFFER_BYTES, text), line: 1 }
    }

    /// Skips white space and returns the next byte, or `None` at the end.
    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.input.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => {
                    self.line += u64::from(byte == b'\n');
                    self.input.consume(1);
                }
                next => return Ok(next),
            }
        }
    }

    /// Takes `byte` if it comes next.
    pub fn eat(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.peek()? == Some(byte);
        self.input.consume(usize::from(is_next));
        Ok(is_next)
    }

    /// The line of the next byte, counted from 1.
    pub fn line_number(&self) -> u64 {
        self.line
    }

    /// Whether another line can be read without waiting for the input.
    fn has_line(&self) -> bool {
        self.input.buffer().trim_ascii_start().contains(&b'\n')
    }

    /// The rest of the line.
    #[cfg(feature = "remote")]
    pub fn line(&mut self) -> io::Result<Piece> {
        Ok(Piece::new(self.line, self.line_text()?))
    }

    /// Reads the rest of the line. Of one that is too long, only enough is kept to show that.
    fn line_text(&mut self) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        self.input.by_ref().take(MAX_TEXT_BYTES as u64 + 1).read_until(b'\n', &mut text)?;
        if text.ends_with(b"\n") {
            text.pop();
        } else if text.len() > MAX_TEXT_BYTES {
            self.input.skip_until(b'\n')?;
        }
        self.line += 1;
        Ok(text)
    }

    /// Reads the rest of the line. A lone `{` begins a pretty-printed record, which is read whole.
    fn record_text(&mut self) -> io::Result<Vec<u8>> {
        let mut text = self.line_text()?;
        let mut is_open = text.trim_ascii_end() == b"{";
        // A brace in the first column ends the record. Counting brackets instead would let a record
        // that is cut short swallow the next one.
        while is_open && self.input.fill_buf()?.first().is_some_and(|&byte| byte != b'{') {
            let more = self.line_text()?;
            is_open = !more.starts_with(b"}");
            if text.len() <= MAX_TEXT_BYTES {
                text.push(b'\n');
                text.extend(more);
            }
        }
        Ok(text)
    }

    /// Everything up to the next `,`, `:`, `]` or `}` outside strings and brackets.
    pub fn value(&mut self) -> io::Result<Piece> {
        self.peek()?;
        let line = self.line;
        let mut text = Vec::new();
        let mut depth = 0_u64;
        let mut in_string = false;
        let mut is_escaped = false;
        loop {
            let buffer = self.input.fill_buf()?;
            let end = buffer.iter().position(|&byte| {
                self.line += u64::from(byte == b'\n');
                match byte {
                    _ if is_escaped => is_escaped = false,
                    b'\\' if in_string => is_escaped = true,
                    b'"' => in_string = !in_string,
                    _ if in_string => {}
                    b',' | b':' | b']' | b'}' if depth == 0 => return true,
                    b'[' | b'{' => depth += 1,
                    b']' | b'}' => depth -= 1,
                    _ => {}
                }
                false
            });
            let taken = end.unwrap_or(buffer.len());
            if text.len() <= MAX_TEXT_BYTES {
                text.extend(&buffer[..taken]);
            }
            self.input.consume(taken);
            if end.is_some() || taken == 0 {
                return Ok(Piece::new(line, text));
            }
        }
    }

    /// Visits the elements of an array whose `[` has been taken. One that does not end properly
    /// gives a last piece that says so.
    pub fn elements<E: From<io::Error>>(
        &mut self,
        mut visit: impl FnMut(Piece) -> Result<(), E>,
    ) -> Result<(), E> {
        while !self.eat(b']')? {
            if matches!(self.peek()?, None | Some(b':' | b'}')) {
                return visit(self.mistake("the array is not closed"));
            }
            visit(self.value()?)?;
            self.eat(b',')?;
        }
        Ok(())
    }

    /// Visits JSON Lines or one array's elements. `visit` is also told whether reading the next one
    /// may have to wait for the input, so that it can hand on what it has first.
    pub fn records<E: From<io::Error>>(
        mut self,
        mut visit: impl FnMut(Piece, bool) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.eat(b'[')? {
            self.elements(|piece| visit(piece, false))?;
            if self.peek()?.is_some() {
                visit(self.mistake("more text follows the array"), false)?;
            }
            return Ok(());
        }
        let mut is_first = true;
        while self.peek()?.is_some() {
            let line = self.line;
            let text = self.record_text()?;
            if is_first && let Some(hint) = other_file(&text) {
                return visit(Piece { line, ..self.mistake(hint) }, false);
            }
            is_first = false;
            visit(Piece::new(line, text), !self.has_line())?;
        }
        Ok(())
    }

    /// A piece that reports a fault at the present position.
    fn mistake(&self, detail: &'static str) -> Piece {
        Piece { line: self.line, text: Err(Cause::InvalidRecord.because(detail)) }
    }
}

impl Piece {
    pub fn into_record(self) -> Result<Record, Refusal> {
        let text = self.text?;
        // Files that were joined have a byte-order mark at each seam.
        let json = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        Record::from_json_explaining(json, |error| explain(&error, self.line))
    }

    fn new(line: u64, text: Vec<u8>) -> Self {
        if text.len() > MAX_TEXT_BYTES {
            return Self { line, text: Err(Cause::TooLarge.because("its JSON is over 128 KiB")) };
        }
        Self { line, text: Ok(text) }
    }
}

/// Says what is wrong in a piece that starts on `line`. The parser's own line numbers count from
/// the start of the piece, and would mislead.
pub(super) fn explain(error: &serde_json::Error, line: u64) -> String {
    let text = error.to_string();
    let lines = error.line() as u64;
    let bytes = error.column();
    let cause = text.strip_suffix(&format!(" at line {lines} column {bytes}")).unwrap_or(&text);
    match lines {
        _ if error.is_eof() => "it is missing or cut short".into(),
        1 if cause == "trailing characters" => {
            format!("more text follows it at its byte {bytes}, where a line feed should")
        }
        2.. => format!("{cause}, on line {}", line + lines - 1),
        _ => format!("{cause}, at its byte {}", bytes.max(1)),
    }
}

/// The hint to give if `opening` is the start of another kind of file of ours.
fn other_file(opening: &[u8]) -> Option<&'static str> {
    let dense = Vec::from_iter(opening.iter().copied().filter(|byte| !byte.is_ascii_whitespace()));
    OTHER_FILES.iter().find(|(start, _)| dense.starts_with(start.as_bytes())).map(|(_, hint)| *hint)
}
