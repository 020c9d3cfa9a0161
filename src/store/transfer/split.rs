//! Cutting a stream of JSON into records without parsing them.
//!
//! A parser could neither skip a value that is too long nor go on after a bad one, and it would
//! keep the work on one core.

use std::{
    io::{self, BufRead, BufReader, Read},
    mem,
};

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

    /// Whether another line can be read without waiting for the input.
    pub fn has_line(&self) -> bool {
        self.input.buffer().trim_ascii_start().contains(&b'\n')
    }

    /// The rest of the line.
    #[cfg(feature = "remote")]
    pub fn line(&mut self) -> io::Result<Piece> {
        Ok(Piece::new(self.line, self.line_text()?))
    }

    /// Of a line that is too long, one byte more than fits.
    fn line_text(&mut self) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        self.input.by_ref().take(MAX_TEXT_BYTES as u64 + 1).read_until(b'\n', &mut text)?;
        if text.pop_if(|last| *last == b'\n').is_none() && text.len() > MAX_TEXT_BYTES {
            self.input.skip_until(b'\n')?;
        }
        self.line += 1;
        Ok(text)
    }

    /// The rest of the line, or if that is a lone `{`, of the object that is pretty-printed there.
    fn record_text(&mut self) -> io::Result<Vec<u8>> {
        let mut text = self.line_text()?;
        let mut is_open = text.trim_ascii_end() == b"{";
        // Going by the margin, not by brackets, a record that is cut short spares the next one.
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
        let (line, mut text) = (self.line, Vec::new());
        let (mut depth, mut in_string, mut is_escaped) = (0_u64, false, false);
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

    /// Visits JSON Lines or one array's elements, saying of each whether a wait may follow it.
    pub fn records<E: From<io::Error>>(
        mut self,
        mut visit: impl FnMut(Piece, bool) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.eat(b'[')? {
            self.elements(|piece| visit(piece, false))?;
            let trailing = self.peek()?.map(|_| self.mistake("more text follows the array"));
            return trailing.map_or(Ok(()), |mistake| visit(mistake, false));
        }
        let mut is_first = true;
        while self.peek()?.is_some() {
            let (line, text) = (self.line, self.record_text()?);
            if let Some(hint) = mem::take(&mut is_first).then(|| other_file(&text)).flatten() {
                return visit(Piece { line, ..self.mistake(hint) }, false);
            }
            visit(Piece::new(line, text), !self.has_line())?;
        }
        Ok(())
    }

    /// A piece that reports a fault at the present position.
    pub fn mistake(&self, detail: &'static str) -> Piece {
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
        let fits = text.len() <= MAX_TEXT_BYTES;
        Self { line, text: Cause::TooLarge.unless(fits, "its JSON is over 128 KiB").map(|()| text) }
    }
}

/// What is wrong in a piece that starts on `line`. The parser counts from the piece's start.
pub(super) fn explain(error: &serde_json::Error, line: u64) -> String {
    let (text, lines, bytes) = (error.to_string(), error.line() as u64, error.column());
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

fn other_file(opening: &[u8]) -> Option<&'static str> {
    let dense = Vec::from_iter(opening.iter().copied().filter(|byte| !byte.is_ascii_whitespace()));
    OTHER_FILES.iter().find(|(start, _)| dense.starts_with(start.as_bytes())).map(|(_, hint)| *hint)
}
