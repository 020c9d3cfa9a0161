//! One HTTP connection: its requests in turn, its buffers and its deadlines.

use std::{
    mem,
    net::SocketAddr,
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use ureq_proto::{
    http::{StatusCode, Version, header},
    server::{RecvRequestResult, Reply},
};

use super::{
    answer::Handled,
    api::Api,
    exchange::{Buffers, Exchange, MAX_HEAD_BYTES, malformed},
    failure::Failure,
    limits::ConnectionSlot,
    request::Request,
    response::{Body, PIECE_BYTES, Response},
    transfer::BodyReader,
    transmit::Transmission,
};
use crate::{
    node::pools::Lease,
    sync::{Protocol, Task},
};

/// A request or reply up to this size is served however short memory is.
const SMALL_BYTES: usize = 4 << 10;
/// Takes the place of `request_timeout` while over half of the memory for buffers is in use.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long input is read and discarded before a connection is closed. Closing with bytes unread
/// would reset the connection, and the client could lose the last reply.
const LINGER: Duration = Duration::from_secs(2);
/// How long a connection over the limits may take to show which form of refusal it understands.
const REFUSAL_WAIT: Duration = Duration::from_millis(500);
/// How often to look for room in a pool.
const MEMORY_RETRY: Duration = Duration::from_millis(20);
const SHORT_OF_MEMORY: &str = "the node is short of memory for connections";

/// The protocol of one connection from an HTTP client.
pub(super) struct HttpProtocol {
    api: Arc<Api>,
    caller: SocketAddr,
    slot: ConnectionSlot,
    waker: Waker,
    phase: Phase,
    buffers: Buffers,
    /// Covers the buffers and a body that is being gathered.
    lease: Option<Lease>,
    has_input_ended: bool,
    /// Since when the present output has waited to be read.
    sending_since: Option<Instant>,
    now: Instant,
    wake: Instant,
}

enum Phase {
    Idle { since: Instant },
    Head { since: Instant },
    Exchanging(Box<Exchange>),
    Responding(Transmission),
    Lingering { until: Instant },
    Closed,
}

/// Whether the next phase can begin at once.
enum Step {
    Go(Phase),
    Stay(Phase),
}

impl HttpProtocol {
    pub fn new(api: Arc<Api>, caller: SocketAddr, slot: ConnectionSlot, now: Instant) -> Self {
        Self {
            api,
            caller,
            slot,
            waker: Waker::noop().clone(),
            phase: Phase::Idle { since: now },
            buffers: Buffers::default(),
            lease: None,
            has_input_ended: false,
            sending_since: None,
            now,
            wake: now,
        }
    }

    fn step(&mut self, phase: Phase) -> Step {
        match phase {
            Phase::Idle { since } => self.await_request(since),
            Phase::Head { since } => match self.read_head(since) {
                Ok(Some((request, arrival))) => {
                    Step::Go(Phase::Exchanging(Box::new(Exchange::new(request, arrival, since))))
                }
                Ok(None) => Step::Stay(phase),
                Err(failure) => self.refuse(failure),
            },
            Phase::Exchanging(exchange) => self.exchange(exchange),
            // Nothing is added to the output until it is empty, so a slow reader costs one piece.
            Phase::Responding(_) if !self.buffers.output.is_empty() => Step::Stay(phase),
            Phase::Responding(transmission) => self.transmit(transmission),
            Phase::Lingering { until } => {
                self.buffers.input.clear();
                let is_over = self.has_input_ended || self.is_past(until);
                Step::Stay(if is_over { Phase::Closed } else { phase })
            }
            Phase::Closed => Step::Stay(phase),
        }
    }

    fn await_request(&mut self, since: Instant) -> Step {
        if let Some(reason) = self.slot.refusal {
            self.turn_away(Failure::overloaded(reason), since)
        } else if !self.buffers.input.is_empty() {
            Step::Go(Phase::Head { since: self.now })
        } else if self.has_input_ended || self.is_past(since + self.api.options.idle_timeout) {
            Step::Stay(Phase::Closed)
        } else {
            Step::Stay(Phase::Idle { since })
        }
    }

    /// Refuses a connection that is over the limits.
    fn turn_away(&mut self, failure: Failure, since: Instant) -> Step {
        match self.read_head(since) {
            Ok(None) if !self.is_past(since + REFUSAL_WAIT) => Step::Stay(Phase::Idle { since }),
            Ok(Some((request, _))) if request.is_from_event_source() => {
                self.note("", Some(&failure));
                self.close_with(failure.for_event_source().readable_by(request.allowed_origin()))
            }
            _ => self.refuse(failure),
        }
    }

    fn read_head(&mut self, since: Instant) -> Handled<Option<(Request, RecvRequestResult)>> {
        let too_large = |what: &str| {
            let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
            Failure::of_server(status, "too_large", format!("the request's head has over {what}"))
        };
        let mut wire = Reply::new().map_err(malformed)?;
        let input = &mut self.buffers.input;
        // Without this, the body of a GET or a DELETE would be taken for the next request.
        wire.force_recv_body();
        let (used, head) = match wire.try_request(&input[..input.len().min(MAX_HEAD_BYTES)]) {
            Ok((used, Some(head))) => (used, head),
            Ok(_) if input.len() >= MAX_HEAD_BYTES => {
                return Err(too_large(&format!("{} KiB", MAX_HEAD_BYTES >> 10)));
            }
            Ok(_) => {
                self.check_arrival(since, 0)?;
                return Ok(None);
            }
            Err(ureq_proto::Error::HttpParseTooManyHeaders) => {
                return Err(too_large("128 headers"));
            }
            Err(error) => return Err(malformed(error)),
        };
        input.drain(..used);
        let hosts = head.headers().get_all(header::HOST).iter().count();
        if hosts > 1 || (hosts == 0 && head.version() != Version::HTTP_10) {
            return Err(malformed("the request needs one Host header"));
        }
        let request = Request {
            api: self.api.clone(),
            caller: self.caller,
            head,
            body: Vec::new(),
            stream: BodyReader::default(),
            waker: self.waker.clone(),
        };
        Ok(wire.proceed().map(|arrival| (request, arrival)))
    }

    fn exchange(&mut self, mut exchange: Box<Exchange>) -> Step {
        let mut outcome = match exchange.advance(&mut self.buffers, self.now) {
            Some(outcome) => outcome,
            None => match self.check_exchange(&exchange) {
                Ok(()) => return Step::Stay(Phase::Exchanging(exchange)),
                Err(failure) => Err(failure),
            },
        };
        let is_large = |response: &Response| match &response.body {
            Body::Whole(bytes) => bytes.len() > SMALL_BYTES,
            Body::Stream(_) => true,
        };
        if exchange.only_reads && outcome.as_ref().is_ok_and(is_large) && !self.has_room_to_reply()
        {
            outcome = Err(Failure::overloaded(SHORT_OF_MEMORY));
        }
        self.note(exchange.path(), outcome.as_ref().err());
        let response = exchange.render(outcome);
        let transmission = exchange.respond(response, &mut self.buffers.output);
        Step::Go(transmission.map_or(Phase::Closed, Phase::Responding))
    }

    fn check_exchange(&mut self, exchange: &Exchange) -> Handled<()> {
        if let Some(since) = exchange.awaits_client() {
            self.check_arrival(since, exchange.held_bytes())?;
        } else if let Some(since) = exchange.awaits_room() {
            self.wake_at(self.now + MEMORY_RETRY);
            if self.is_overdue(since) {
                return Err(Failure::overloaded("the queue of writes is full"));
            }
        }
        Ok(())
    }

    /// Fails if the rest of a request is no longer worth waiting for.
    fn check_arrival(&mut self, since: Instant, body_bytes: usize) -> Handled<()> {
        if self.has_input_ended {
            Err(malformed("the request is cut short"))
        } else if self.is_overdue(since) {
            let message = "the request took too long to arrive";
            Err(Failure::of_server(StatusCode::REQUEST_TIMEOUT, "timeout", message))
        } else if self.buffers.input.len() + body_bytes > SMALL_BYTES && !self.has_room() {
            Err(Failure::overloaded(SHORT_OF_MEMORY))
        } else {
            Ok(())
        }
    }

    fn transmit(&mut self, transmission: Transmission) -> Step {
        match &transmission {
            Transmission::Done { closes: false } => Step::Go(Phase::Idle { since: self.now }),
            Transmission::Done { .. } => Step::Go(Phase::Lingering { until: self.now + LINGER }),
            Transmission::Streaming { source, .. }
                if source.follows_store() && self.has_input_ended =>
            {
                Step::Stay(Phase::Closed)
            }
            Transmission::Streaming { .. } if !self.has_room_to_reply() => {
                self.wake_at(self.now + MEMORY_RETRY);
                Step::Stay(Phase::Responding(transmission))
            }
            Transmission::Streaming { .. } => {
                let advanced = transmission.advance(&mut self.buffers.output, self.now);
                Step::Stay(match advanced {
                    Ok((rest, wake)) => {
                        self.wake_at(wake);
                        Phase::Responding(rest)
                    }
                    Err(error) => {
                        log::warn!("client {}: a reply was cut short: {error}", self.caller);
                        Phase::Closed
                    }
                })
            }
        }
    }

    fn refuse(&mut self, failure: Failure) -> Step {
        self.note("", Some(&failure));
        self.close_with(failure.into_response(None))
    }

    fn close_with(&mut self, response: Response) -> Step {
        self.buffers.input.clear();
        let refusal = Transmission::refuse(response, &mut self.buffers.output);
        Step::Go(refusal.map_or(Phase::Closed, Phase::Responding))
    }

    fn note(&self, route: &'static str, failure: Option<&Failure>) {
        let outcome = failure.map_or("ok", |failure| failure.cause);
        self.api.hub.metrics.count_request(route, outcome);
        log::debug!("client {}: {route} {outcome}", self.caller);
    }

    fn check_reader(&mut self) {
        let since = *self.sending_since.get_or_insert(self.now);
        if self.is_overdue(since) {
            self.handle_end("it stopped reading");
        }
    }

    /// Shrinks the buffers and leases what is left, so that an idle connection holds no memory.
    fn settle_memory(&mut self) {
        let Buffers { input, output, .. } = &mut self.buffers;
        input.shrink_to_fit();
        let body = if let Phase::Exchanging(it) = &self.phase { it.held_bytes() } else { 0 };
        let held = input.len() + output.capacity() + body;
        self.lease = (held > 0).then(|| self.api.pools().buffers.take(held));
    }

    /// Whether more of a request may be buffered. With a small budget a body can be larger than
    /// the whole pool, so it may outgrow the pool while others use little of it.
    fn has_room(&self) -> bool {
        let pool = &self.api.pools().buffers;
        pool.has_room(false) || self.lease.as_ref().is_some_and(|own| pool.is_left_to(own))
    }

    /// Loopback is favoured, so that the operator can still see what is going on.
    fn has_room_to_reply(&self) -> bool {
        self.api.pools().buffers.has_room(self.caller.ip().to_canonical().is_loopback())
    }

    /// Whether the client has been too slow. It has less time while memory is short, so that slow
    /// clients cannot keep the memory from others.
    fn is_overdue(&mut self, since: Instant) -> bool {
        let is_short = self.api.pools().buffers.used() > self.api.pools().buffers.limit() / 2;
        self.wake_at(self.now + SHORT_TIMEOUT / 2);
        self.is_past(since + self.api.options.request_timeout)
            || (is_short && self.is_past(since + SHORT_TIMEOUT))
    }

    /// Whether `deadline` has passed. If not, the next poll comes no later.
    fn is_past(&mut self, deadline: Instant) -> bool {
        if self.now < deadline {
            self.wake_at(deadline);
        }
        self.now >= deadline
    }

    fn wake_at(&mut self, time: Instant) {
        self.wake = self.wake.min(time);
    }
}

impl Protocol for HttpProtocol {
    fn wants_bytes(&self) -> usize {
        match &self.phase {
            _ if self.has_input_ended => 0,
            Phase::Idle { .. } | Phase::Head { .. } => SMALL_BYTES,
            Phase::Exchanging(exchange) if exchange.awaits_client().is_some() => PIECE_BYTES,
            Phase::Lingering { .. } => PIECE_BYTES,
            // A feed's connection is read only to notice when its client leaves.
            _ if self.follows_store() => SMALL_BYTES.saturating_sub(self.buffers.input.len()),
            Phase::Exchanging(_) | Phase::Responding(_) | Phase::Closed => 0,
        }
    }

    fn handle_bytes(&mut self, bytes: &[u8]) {
        self.buffers.input.extend(bytes);
    }

    fn handle_input_end(&mut self) {
        self.has_input_ended = true;
    }

    fn handle_end(&mut self, cause: &str) {
        log::debug!("client {}: closed: {cause}", self.caller);
        self.phase = Phase::Closed;
    }

    fn handle_sent(&mut self, count: usize) {
        let buffers = &mut self.buffers;
        buffers.sent += count;
        if buffers.sent == buffers.output.len() {
            buffers.output = Vec::new();
            buffers.sent = 0;
            self.sending_since = None;
            self.settle_memory();
        }
    }

    fn poll(&mut self, now: Instant) -> Instant {
        self.now = now;
        self.wake = now + self.api.options.idle_timeout;
        let mut phase = mem::replace(&mut self.phase, Phase::Closed);
        self.phase = loop {
            match self.step(phase) {
                Step::Go(next) => phase = next,
                Step::Stay(next) => break next,
            }
        };
        if !self.buffers.output.is_empty() {
            self.check_reader();
        }
        self.settle_memory();
        self.wake
    }

    fn poll_task(&mut self) -> Option<Task> {
        if let Phase::Exchanging(exchange) = &mut self.phase { exchange.take_task() } else { None }
    }

    fn output(&self) -> &[u8] {
        &self.buffers.output[self.buffers.sent..]
    }

    fn follows_store(&self) -> bool {
        matches!(
            &self.phase,
            Phase::Responding(Transmission::Streaming { source, .. }) if source.follows_store()
        )
    }

    fn has_output_ended(&self) -> bool {
        matches!(self.phase, Phase::Lingering { .. })
    }

    fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    fn set_waker(&mut self, waker: Waker) {
        self.waker = waker;
    }
}
