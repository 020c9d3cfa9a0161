//! Following a node's server-sent events.

use std::{
    fmt,
    io::{BufRead, BufReader, Read},
    time::Instant,
};

use super::{Client, Error, Result, connection::from_json};
use crate::{
    Prefix,
    store::{ChangeKind, Cursor, Update},
};

/// Three times the largest event.
const MAX_LINE_BYTES: usize = 64 << 10;

/// A node's changes. As an iterator it waits for each and never ends: after an error, the next
/// call connects again and resumes.
///
/// A connection that has died looks like a quiet one, so each lasts only for the client's deadline.
pub struct Feed {
    client: Client,
    prefix: Option<Prefix>,
    cursor: Cursor,
    stream: Option<Stream>,
}

struct Stream {
    lines: BufReader<Box<dyn Read + Send>>,
    ends: Instant,
}

/// What the fields before a blank line said.
#[derive(Default)]
struct Event {
    id: Option<Cursor>,
    /// Empty unless it is an update.
    data: Vec<u8>,
}

impl Feed {
    pub(super) fn open(
        client: &Client,
        prefix: Option<&Prefix>,
        cursor: Option<Cursor>,
    ) -> Result<Self> {
        let (stream, cursor) = Stream::open(client, prefix, cursor)?;
        Ok(Self { client: client.clone(), prefix: prefix.cloned(), cursor, stream: Some(stream) })
    }

    /// The place after all that has been returned.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    fn receive(&mut self) -> Result<Update> {
        loop {
            let mut stream = match self.stream.take() {
                Some(stream) => stream,
                None => Stream::open(&self.client, self.prefix.as_ref(), Some(self.cursor))?.0,
            };
            let Event { id, data } = match stream.event() {
                Err(Error::Unreachable(_)) if Instant::now() >= stream.ends => continue,
                event => event?,
            };
            let update = if data.is_empty() { None } else { Some(self.check(from_json(&data)?)?) };
            self.cursor = update.as_ref().map(Update::cursor).or(id).unwrap_or(self.cursor);
            self.stream = Some(stream);
            if let Some(update) = update {
                return Ok(update);
            }
        }
    }

    fn check(&self, update: Update) -> Result<Update> {
        let Update::Change(mut change) = update else { return Ok(update) };
        let is_key = crate::Key::new(&change.key).is_ok();
        if !is_key || self.prefix.as_ref().is_some_and(|prefix| !prefix.matches(&change.key)) {
            return Err(Error::not_asked_for(&change.key));
        }
        if let Some(record) = &change.record {
            let kind = match change.kind {
                // The write that lost a conflict may be a record or a delete.
                ChangeKind::Conflict => ChangeKind::Conflict,
                _ if record.is_delete() => ChangeKind::Delete,
                _ => ChangeKind::Put,
            };
            let claimed = (change.kind, change.key.as_bytes(), change.hash);
            self.client.check(record, (kind, record.key_bytes(), record.hash()) == claimed)?;
        }
        change.record = change.record.filter(|record| !record.is_expired(self.client.now()));
        Ok(Update::Change(change))
    }
}

impl Iterator for Feed {
    type Item = Result<Update>;

    fn next(&mut self) -> Option<Result<Update>> {
        Some(self.receive())
    }
}

impl Stream {
    /// Also returns the place at which the node starts.
    fn open(
        client: &Client,
        prefix: Option<&Prefix>,
        at: Option<Cursor>,
    ) -> Result<(Self, Cursor)> {
        let prefix = prefix.map_or("", Prefix::as_str);
        let cursor = at.map(|at| at.to_string()).unwrap_or_default();
        let route = format!("/v3/dkvs/watch?prefix={prefix}&cursor={cursor}");
        let ends = Instant::now() + client.options.deadline;
        let body: Box<dyn Read + Send> = Box::new(client.stream(&route, client.options.deadline)?);
        let mut stream = Self { lines: BufReader::new(body), ends };
        let start = stream.event()?.id.filter(|&start| at.is_none_or(|at| at == start));
        Ok((stream, start.ok_or_else(|| Error::untrusted("the feed starts at the wrong place"))?))
    }

    fn event(&mut self) -> Result<Event> {
        let mut event = Event::default();
        // Updates have no event name. The data of a named event, such as `ready`, is dropped.
        let mut is_named = false;
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut limited = self.lines.by_ref().take(MAX_LINE_BYTES as u64);
            limited.read_until(b'\n', &mut line).map_err(Error::unreachable)?;
            match line.trim_ascii_end() {
                _ if line.len() == MAX_LINE_BYTES => {
                    return Err(Error::untrusted("an event is over 64 KiB"));
                }
                _ if !line.ends_with(b"\n") => return Err(Error::unreachable("the feed ended")),
                [] if is_named => return Ok(Event { data: Vec::new(), ..event }),
                [] => return Ok(event),
                [b'i', b'd', b':', id @ ..] => {
                    event.id = Some(String::from_utf8_lossy(id).parse().map_err(Error::untrusted)?);
                }
                [b'd', b'a', b't', b'a', b':', data @ ..] => event.data = data.into(),
                other => is_named |= other.starts_with(b"event:"),
            }
        }
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("cursor", &self.cursor).finish_non_exhaustive()
    }
}
