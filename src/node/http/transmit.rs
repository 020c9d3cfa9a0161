//! A response on its way into the output.

use std::time::{Instant, SystemTime};

use ureq_proto::{
    http::{self, HeaderValue, header},
    server::{
        RecvRequestResult, Reply, SendResponseResult,
        state::{ProvideResponse, SendBody},
    },
};

use super::response::{AfterPiece, Body, BodyStream, Response};

/// The room that is given to a head, or to the framing of a piece. A longer head is written in
/// several steps.
const STEP_BYTES: usize = 256;

pub(super) enum Transmission {
    Streaming { wire: Box<Reply<SendBody>>, source: Box<dyn BodyStream> },
    Done { closes: bool },
}

impl Transmission {
    /// Writes the head, and the body unless it is a stream. `None` means a bug, and is logged.
    pub fn start(
        wire: Reply<ProvideResponse>,
        response: Response,
        closes: bool,
        output: &mut Vec<u8>,
    ) -> Option<Self> {
        match Self::try_start(wire, response, closes, output) {
            Ok(transmission) => Some(transmission),
            Err(error) => {
                log::error!("an HTTP response cannot be written: {error}");
                None
            }
        }
    }

    /// Answers something that never became a request, and closes.
    pub fn refuse(response: Response, output: &mut Vec<u8>) -> Option<Self> {
        // ureq-proto writes a response only after it has read a request, so it is given a dummy.
        let mut wire = Reply::new().ok()?;
        wire.try_request(b"GET / HTTP/1.1\r\n\r\n").ok()?;
        let RecvRequestResult::ProvideResponse(wire) = wire.proceed()? else { return None };
        Self::start(wire, response, true, output)
    }

    /// Writes a stream's next piece. Returns what is left, and when to go on.
    pub fn advance(self, output: &mut Vec<u8>, now: Instant) -> crate::Result<(Self, Instant)> {
        let Self::Streaming { mut wire, mut source } = self else { return Ok((self, now)) };
        let mut piece = Vec::new();
        let after = source.fill(&mut piece, now)?;
        write_body(&mut wire, &piece, after == AfterPiece::End, output)
            .map_err(std::io::Error::other)?;
        Ok(match after {
            AfterPiece::More => (Self::Streaming { wire, source }, now),
            AfterPiece::Wait(until) => (Self::Streaming { wire, source }, until),
            AfterPiece::End => (Self::Done { closes: wire.proceed().must_close_connection() }, now),
        })
    }

    fn try_start(
        wire: Reply<ProvideResponse>,
        Response { status, headers, body }: Response,
        closes: bool,
        output: &mut Vec<u8>,
    ) -> Result<Self, ureq_proto::Error> {
        let (framing, length) = match &body {
            Body::Whole(bytes) => ((header::CONTENT_LENGTH, bytes.len().into()), bytes.len()),
            Body::Stream(_) => {
                ((header::TRANSFER_ENCODING, HeaderValue::from_static("chunked")), 0)
            }
        };
        let closing = closes.then(|| (header::CONNECTION, HeaderValue::from_static("close")));
        let mut head = http::Response::new(());
        *head.status_mut() = status;
        head.headers_mut().extend(headers.into_iter().chain([framing]).chain(closing));
        head.headers_mut().extend(date().map(|date| (header::DATE, date)));

        let longest = head.headers().values().map(HeaderValue::len).max().unwrap_or(0);
        output.reserve_exact(2 * STEP_BYTES + length);
        let mut wire = wire.provide(head)?;
        while !wire.is_finished() {
            append(output, STEP_BYTES + longest, |space| wire.write(space))?;
        }
        let done = match (wire.proceed(), body) {
            (SendResponseResult::Cleanup(done), _) => done,
            (SendResponseResult::SendBody(wire), Body::Stream(source)) => {
                return Ok(Self::Streaming { wire: Box::new(wire), source });
            }
            (SendResponseResult::SendBody(mut wire), Body::Whole(bytes)) => {
                write_body(&mut wire, &bytes, true, output)?;
                wire.proceed()
            }
        };
        Ok(Self::Done { closes: done.must_close_connection() })
    }
}

/// The value of the `Date` header, unless the clock shows a time that the header cannot.
fn date() -> Option<HeaderValue> {
    const YEAR_9999: u64 = 253_370_764_800;
    let now = SystemTime::now();
    if now.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs() >= YEAR_9999 {
        return None;
    }
    httpdate::fmt_http_date(now).try_into().ok()
}

fn write_body(
    wire: &mut Reply<SendBody>,
    mut bytes: &[u8],
    is_last: bool,
    output: &mut Vec<u8>,
) -> Result<(), ureq_proto::Error> {
    // ureq-proto takes a write of no bytes as the end of the body.
    while !bytes.is_empty() || (is_last && !wire.is_finished()) {
        append(output, bytes.len() + STEP_BYTES, |space| {
            let (used, written) = wire.write(bytes, space)?;
            bytes = &bytes[used..];
            Ok(written)
        })?;
    }
    Ok(())
}

/// Lets `write` fill up to `room` more bytes of `output`.
fn append(
    output: &mut Vec<u8>,
    room: usize,
    write: impl FnOnce(&mut [u8]) -> Result<usize, ureq_proto::Error>,
) -> Result<(), ureq_proto::Error> {
    let start = output.len();
    output.reserve_exact(room);
    output.resize(start + room, 0);
    let written = write(&mut output[start..]);
    output.truncate(start + written.as_ref().unwrap_or(&0));
    written?;
    Ok(())
}
