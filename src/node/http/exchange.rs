//! One request, from its head until there is a response to it.

use std::{mem, time::Instant};

use crossbeam_channel::{Sender, TryRecvError};
use ureq_proto::{
    http::{HeaderValue, Method, StatusCode},
    server::{
        RecvRequestResult, Reply,
        state::{ProvideResponse, RecvBody, Send100},
    },
};

use super::{
    access::Access,
    answer::{Answer, Handled},
    failure::Failure,
    request::Request,
    response::{PIECE_BYTES, Response},
    routes::{self, Route},
    transfer::BodyReader,
    transmit::Transmission,
};
use crate::{Record, sync::Task};

/// The limit of a request's head. It also bounds a chunk's size line and a trailer.
pub(super) const MAX_HEAD_BYTES: usize = 16 << 10;

/// The bytes of one connection that are not yet parsed, and those not yet sent.
#[derive(Default)]
pub(super) struct Buffers {
    pub input: Vec<u8>,
    pub output: Vec<u8>,
    /// How much of `output` has been sent.
    pub sent: usize,
}

pub(super) struct Exchange {
    /// `None` only while it moves from one stage to the next.
    arrival: Option<Arrival>,
    route: Option<&'static Route>,
    /// The request, while it waits for its body or for room in the queue of writes.
    request: Option<Request>,
    /// Takes the pieces of a streamed body. It is `None` once the body's end is sent.
    pieces: Option<Sender<Vec<u8>>>,
    answer: Option<Handled>,
    received: usize,
    allowed_origin: Option<HeaderValue>,
    is_from_event_source: bool,
    /// Whether the reply must say that the node is stale.
    is_stale: bool,
    /// Whether the request changes nothing, so that it may be refused even after its handler ran.
    pub only_reads: bool,
    /// Since when the client has been sending the request, or the present piece of its stream.
    since: Instant,
    /// Since when the handler has been behind in reading the stream. This time is not counted
    /// against the client.
    held_up_since: Option<Instant>,
}

/// How much of the request's body has come.
enum Arrival {
    /// The client sent `Expect: 100-continue`, and waits for our word before it sends the body.
    AwaitingContinue(Reply<Send100>),
    UnderWay(Reply<RecvBody>),
    Complete(Reply<ProvideResponse>),
}

impl Exchange {
    pub fn new(request: Request, arrival: RecvRequestResult, since: Instant) -> Self {
        let mut exchange = Self {
            arrival: Some(match arrival {
                RecvRequestResult::Send100(wire) => Arrival::AwaitingContinue(wire),
                RecvRequestResult::RecvBody(wire) => Arrival::UnderWay(wire),
                RecvRequestResult::ProvideResponse(wire) => Arrival::Complete(wire),
            }),
            route: None,
            request: None,
            pieces: None,
            answer: None,
            received: 0,
            is_stale: false,
            allowed_origin: request.allowed_origin(),
            is_from_event_source: request.is_from_event_source(),
            only_reads: request.head.method() == Method::GET,
            since,
            held_up_since: None,
        };
        exchange.answer = exchange.admit(request).transpose();
        exchange
    }

    /// Finds the route and makes its checks. Returns `None` if the handler must wait for the body.
    fn admit(&mut self, mut request: Request) -> Handled<Option<Answer>> {
        let route = match routes::find(&request) {
            Ok(route) => *self.route.insert(route),
            Err(response) => return Ok(Some(Answer::Now(response))),
        };
        if route.access != Access::Public {
            self.allowed_origin = None;
        }
        request.check_access(route.access)?;
        let length = request.header("content-length").and_then(|length| length.parse().ok());
        check_size(route, length.unwrap_or(0))?;
        if route.is_of_records {
            let replica = request.api.replica();
            if !replica.knows_height() {
                return Err(Failure::without_height(request.store()));
            }
            self.is_stale = replica.is_stale();
        }
        if route.streams_body {
            let (pieces, stream) = BodyReader::new(request.waker.clone());
            self.pieces = Some(pieces);
            request.stream = stream;
            return (route.handler)(request).map(Some);
        }
        self.request = Some(request);
        Ok(None)
    }

    /// Takes what has arrived, and returns the outcome once there is one.
    pub fn advance(&mut self, buffers: &mut Buffers, now: Instant) -> Option<Handled<Response>> {
        let is_answered = matches!(self.answer, Some(Err(_) | Ok(Answer::Now(_))));
        if !is_answered && let Err(failure) = self.receive(buffers, now) {
            return Some(Err(failure));
        }
        let is_complete = matches!(self.arrival, Some(Arrival::Complete(_)));
        let may_start = |request: &mut Request| {
            // The last of the room is kept for single writes, so that large ones cannot shut them out.
            let is_single = request.body.len() <= 2 * Record::MAX_BYTES;
            is_complete
                && (request.body.is_empty() || request.api.pools().queue.has_room(is_single))
        };
        if let Some(route) = self.route
            && let Some(request) = self.request.take_if(may_start)
        {
            self.answer = Some((route.handler)(request));
        }
        match self.answer.take()? {
            Err(failure) => Some(Err(failure)),
            Ok(Answer::Now(response)) => Some(Ok(response)),
            Ok(Answer::Later(task, conclusion)) => match conclusion.try_recv() {
                Ok(conclude) => Some(conclude()),
                Err(TryRecvError::Disconnected) => {
                    Some(Err(Failure::internal("its work was lost")))
                }
                Err(TryRecvError::Empty) => {
                    self.answer = Some(Ok(Answer::Later(task, conclusion)));
                    None
                }
            },
        }
    }

    pub fn take_task(&mut self) -> Option<Task> {
        if let Some(Ok(Answer::Later(task, _))) = &mut self.answer { task.take() } else { None }
    }

    /// If more of the body must come from the client, the time from which its timeout runs.
    pub fn awaits_client(&self) -> Option<Instant> {
        let is_held_up = self.held_up_since.is_some();
        (matches!(self.arrival, Some(Arrival::UnderWay(_))) && !is_held_up).then_some(self.since)
    }

    /// If the request waits for room in the queue of writes, the time when it began to arrive.
    pub fn awaits_room(&self) -> Option<Instant> {
        let is_complete = matches!(self.arrival, Some(Arrival::Complete(_)));
        (is_complete && self.request.is_some()).then_some(self.since)
    }

    pub fn held_bytes(&self) -> usize {
        self.request.as_ref().map_or(0, |request| request.body.capacity())
    }

    /// The route's path, or nothing if the request had no route.
    pub fn path(&self) -> &'static str {
        self.route.map_or("", |route| route.path)
    }

    pub fn render(&self, outcome: Handled<Response>) -> Response {
        let fixed_status = self.route.and_then(|route| route.error_status);
        let mut response = match outcome {
            Ok(response) => response,
            Err(failure) if self.is_from_event_source => failure.for_event_source(),
            Err(failure) => failure.into_response(fixed_status),
        };
        if self.is_stale {
            response = response.marked_stale();
        }
        response.readable_by(self.allowed_origin.clone())
    }

    /// Starts to send `response`. If the request's body was not read to its end, the connection
    /// closes afterwards, since the next request could not be found.
    pub fn respond(self, response: Response, output: &mut Vec<u8>) -> Option<Transmission> {
        let (wire, closes) = match self.arrival? {
            Arrival::AwaitingContinue(wire) => (wire.reject(), true),
            Arrival::UnderWay(wire) => (wire.abandon(), true),
            Arrival::Complete(wire) => (wire, false),
        };
        Transmission::start(wire, response, closes, output)
    }

    fn receive(&mut self, buffers: &mut Buffers, now: Instant) -> Handled<()> {
        self.arrival = match self.arrival.take() {
            Some(Arrival::AwaitingContinue(wire)) => {
                let mut line = [0; 64];
                let (length, wire) = wire.accept(&mut line).expect("the line fits");
                buffers.output.extend(&line[..length]);
                Some(Arrival::UnderWay(wire))
            }
            other => other,
        };
        if let Some(held_up_since) = self.held_up_since.take() {
            self.since += now - held_up_since;
        }
        if self.pieces.as_ref().is_some_and(Sender::is_full) {
            self.held_up_since = Some(now);
            return Ok(());
        }
        let piece = self.decode(&mut buffers.input, now)?;
        self.arrival = match self.arrival.take() {
            Some(Arrival::UnderWay(wire)) if wire.is_ended() => {
                wire.proceed().ok().map(Arrival::Complete)
            }
            other => other,
        };
        if let Some(request) = &mut self.request {
            request.body.reserve_exact(piece.len());
            request.body.extend(piece);
        } else if !piece.is_empty()
            && let Some(pieces) = &self.pieces
        {
            // The reader may have stopped early, and then its answer is on the way.
            let _ = pieces.try_send(piece);
            self.held_up_since = Some(now);
        } else if matches!(self.arrival, Some(Arrival::Complete(_)))
            && let Some(pieces) = self.pieces.take()
        {
            // An empty piece marks the end.
            let _ = pieces.try_send(Vec::new());
        }
        Ok(())
    }

    /// Takes the body's bytes out of `input`.
    fn decode(&mut self, input: &mut Vec<u8>, now: Instant) -> Handled<Vec<u8>> {
        let (Some(Arrival::UnderWay(wire)), Some(route)) = (&mut self.arrival, self.route) else {
            return Ok(Vec::new());
        };
        let mut piece = vec![0; input.len()];
        let (used, length) = wire.read(input, &mut piece).map_err(malformed)?;
        piece.truncate(length);
        input.drain(..used);
        if !wire.is_ended() && input.len() >= MAX_HEAD_BYTES {
            return Err(malformed("a chunk's size or a trailer is too long"));
        }
        let total = self.received + length;
        let before = mem::replace(&mut self.received, total);
        if route.streams_body && total / PIECE_BYTES > before / PIECE_BYTES {
            self.since = now;
        }
        check_size(route, total as u64)?;
        Ok(piece)
    }
}

fn check_size(route: &Route, bytes: u64) -> Handled<()> {
    if bytes <= route.max_body_bytes {
        return Ok(());
    }
    let message = format!("the body is over this route's limit of {} bytes", route.max_body_bytes);
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
        .with("limit", route.max_body_bytes.into()))
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Failure {
    Failure::of_server(StatusCode::BAD_REQUEST, "bad_request", format!("bad HTTP: {cause}"))
}
