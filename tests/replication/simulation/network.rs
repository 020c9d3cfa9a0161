//! Virtual connections, driven as a node's reactor drives real ones: a peer is polled only when
//! something is due, so a missed wake-up shows.

use std::{collections::VecDeque, hash::Hash, net::SocketAddr, time::Duration};

use sealkv::{
    Network,
    sync::{Peer, Protocol},
    wire::{Command, Header, Message},
};

use super::{
    trace,
    world::{Event, World},
};

const REDIAL: Duration = Duration::from_secs(2);
/// How soon bytes that met a partition try again.
const RETRANSMIT: Duration = Duration::from_secs(1);
const TURN: Duration = Duration::from_micros(100);
/// A slow node sends at most so many bytes at once, and then pauses.
const TRICKLE: (usize, Duration) = (300, Duration::from_millis(100));

/// A connection that one node keeps making to another.
pub struct Route {
    from: usize,
    to: usize,
}

/// One end of a connection.
pub struct Socket {
    pub node: usize,
    /// `None` once closed.
    peer: Option<Peer>,
    /// The route to dial again when this end closes.
    route: Option<usize>,
    /// The peer's output as it goes on the wire.
    outgoing: VecDeque<u8>,
    /// Bytes on their way here, of which the first `readable` have arrived.
    incoming: VecDeque<u8>,
    readable: usize,
    capacity: usize,
    is_hung_up: bool,
    /// It closes when `outgoing` has left.
    is_doomed: bool,
    /// Until then it neither reads nor writes, though its timers and tasks run.
    stalled_until: Duration,
    poll_at: Option<Duration>,
}

/// A message that a node has put out.
#[derive(Clone, Debug)]
pub struct Sent {
    pub from: usize,
    pub to: usize,
    pub message: Message,
}

impl Socket {
    /// Follows the world's events when those are all moved to a later time.
    pub fn delay(&mut self, span: Duration) {
        self.poll_at = self.poll_at.map(|at| at + span);
    }
}

impl World {
    pub fn keep_dialling(&mut self, from: usize, to: usize) {
        self.routes.push(Route { from, to });
        self.redial(self.routes.len() - 1);
    }

    /// The open sockets of a node.
    pub fn sockets_of(&self, node: usize) -> Vec<usize> {
        let is_its = |socket: &Socket| socket.node == node && socket.peer.is_some();
        (0..self.sockets.len()).filter(|&socket| is_its(&self.sockets[socket])).collect()
    }

    /// Resets a connection, so that what is on its way is lost.
    pub fn cut(&mut self, socket: usize) {
        let other = &mut self.sockets[socket ^ 1];
        other.incoming.truncate(other.readable);
        self.close(socket);
    }

    /// Makes one end stop for a while, perhaps in the middle of a frame.
    pub fn stall(&mut self, socket: usize, span: Duration) {
        self.sockets[socket].stalled_until = self.now + span;
        self.wake(socket);
    }

    /// Ends every stall, and lets every node send at full speed.
    pub fn speed_up(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.is_slow = false);
        (0..self.sockets.len()).for_each(|socket| self.stall(socket, Duration::ZERO));
    }

    pub fn close(&mut self, socket: usize) {
        self.enter(self.sockets[socket].node);
        let Some(mut peer) = self.sockets[socket].peer.take() else { return };
        peer.handle_end("the connection has ended");
        while let Some(task) = peer.poll_task() {
            self.route(Some(task), socket);
        }
        let at = self.soon(self.latency);
        self.schedule(at, Event::HangUp { socket: socket ^ 1 });
        self.sockets[socket].route.inspect(|&route| self.redial(route));
    }

    pub fn dial(&mut self, route: usize) {
        let Route { from, to } = self.routes[route];
        if !self.is_up(from) || !self.is_up(to) || self.nodes[from].side != self.nodes[to].side {
            return self.redial(route);
        }
        let open = |node: usize, other: usize| {
            // Only a label: these addresses are reserved for examples, and nothing is sent to them.
            let address = SocketAddr::from(([192, 0, 2, other as u8], 7420));
            self.nodes[node].roster().connect(address, node == from, self.base + self.now)
        };
        let (Ok(dialler), Ok(listener)) = (open(from, to), open(to, from)) else {
            return self.redial(route);
        };
        for (node, peer, route) in [(from, dialler, Some(route)), (to, listener, None)] {
            self.sockets.push(Socket {
                node,
                peer: Some(peer),
                route,
                outgoing: VecDeque::new(),
                incoming: VecDeque::new(),
                readable: 0,
                capacity: 1 << self.rng.u32(11..=17),
                is_hung_up: false,
                is_doomed: false,
                stalled_until: Duration::ZERO,
                poll_at: None,
            });
            self.wake(self.sockets.len() - 1);
        }
    }

    pub fn arrive(&mut self, socket: usize, bytes: usize) {
        if self.is_partitioned(socket) {
            return self.schedule(self.now + RETRANSMIT, Event::Arrive { socket, bytes });
        }
        let end = &mut self.sockets[socket];
        end.readable = (end.readable + bytes).min(end.incoming.len());
        self.wake(socket);
    }

    pub fn hang_up(&mut self, socket: usize) {
        if self.is_partitioned(socket) {
            return self.schedule(self.now + RETRANSMIT, Event::HangUp { socket });
        }
        self.sockets[socket].is_hung_up = true;
        self.wake(socket);
    }

    pub fn wake(&mut self, socket: usize) {
        let at = self.soon(TURN);
        self.poll_by(socket, at);
    }

    /// Gives a connection one turn: a read, a poll and a write.
    pub fn drive(&mut self, socket: usize) {
        let end = &mut self.sockets[socket];
        if end.poll_at.take_if(|at| *at == self.now).is_none() {
            return;
        }
        let Some(mut peer) = end.peer.take() else { return };
        self.enter(self.sockets[socket].node);

        let is_stalled = self.now < self.sockets[socket].stalled_until;
        if !is_stalled {
            self.read(socket, &mut peer);
        }
        let deadline = peer.poll(self.base + self.now) - self.base;
        while let Some(task) = peer.poll_task() {
            self.route(Some(task), socket);
        }
        self.take_frames(socket, peer.output());
        let has_written = !is_stalled && self.write(socket, &mut peer);

        let end = &mut self.sockets[socket];
        let is_over = peer.is_closed() || (end.is_doomed && end.outgoing.is_empty());
        let is_readable = end.readable > 0 || (end.is_hung_up && end.incoming.is_empty());
        let is_busy = has_written || (is_readable && peer.wants_bytes() > 0);
        let stalled_until = end.stalled_until;
        end.peer = Some(peer);
        if is_over {
            self.close(socket);
        } else if is_stalled && deadline > self.now {
            self.poll_by(socket, deadline.min(stalled_until));
        } else if is_busy || deadline <= self.now {
            self.wake(socket);
        } else {
            self.poll_by(socket, deadline);
        }
    }

    fn read(&mut self, socket: usize, peer: &mut Peer) {
        let end = &mut self.sockets[socket];
        let most = peer.wants_bytes().min(end.readable);
        if most > 0 {
            let count = some_of(&mut self.rng, most);
            let was_full = end.incoming.len() == end.capacity;
            peer.handle_bytes(&end.incoming.make_contiguous()[..count]);
            end.incoming.drain(..count);
            end.readable -= count;
            if was_full {
                self.wake(socket ^ 1);
            }
        } else if peer.wants_bytes() > 0 && end.is_hung_up && end.incoming.is_empty() {
            peer.handle_end("the other side hung up");
        }
    }

    fn write(&mut self, socket: usize, peer: &mut Peer) -> bool {
        let [end, other] = self.sockets.get_disjoint_mut([socket, socket ^ 1]).unwrap();
        let most = end.outgoing.len().min(other.capacity - other.incoming.len());
        if most == 0 {
            return false;
        }
        let mut bytes = some_of(&mut self.rng, most);
        if self.nodes[end.node].is_slow {
            bytes = bytes.min(TRICKLE.0);
            end.stalled_until = self.now + TRICKLE.1;
        }
        other.incoming.extend(&end.outgoing.make_contiguous()[..bytes]);
        end.outgoing.drain(..bytes);
        peer.handle_sent(bytes);
        let at = self.soon(self.latency);
        self.schedule(at, Event::Arrive { socket: socket ^ 1, bytes });
        true
    }

    /// Takes the frames that are new in a peer's output, as its node's settings alter them.
    fn take_frames(&mut self, socket: usize, output: &[u8]) {
        let (from, to) = (self.sockets[socket].node, self.sockets[socket ^ 1].node);
        let magic = Network::default().magic();
        while !self.sockets[socket].is_doomed
            && let rest = &output[self.sockets[socket].outgoing.len()..]
            && let Some(header) = rest.first_chunk()
        {
            let header = Header::parse(header, magic).unwrap();
            let mut frame = rest[..Header::BYTES + header.length].to_vec();
            (self.now, socket, &frame).hash(&mut self.digest);
            let is_watched = self.transcript.is_some() || self.last_message.is_some();
            let may_change =
                matches!(header.command, Some(Command::Version | Command::SyncRequest));
            if is_watched || may_change || log::log_enabled!(log::Level::Trace) {
                let mut message = Message::from_frame(&frame, magic).unwrap().unwrap();
                self.alter(from, &mut message);
                frame.clear();
                message.write_frame(magic, &mut frame);
                log::trace!("to {to}: {}", trace::describe(&message));
                let sent = Sent { from, to, message };
                if self.dropped.is_some_and(|is_dropped| is_dropped(&sent)) {
                    // The command's name follows the four bytes of the magic number.
                    frame[4] = b'x';
                }
                self.sockets[socket].is_doomed =
                    self.last_message.take_if(|is_last| is_last(&sent)).is_some();
                self.transcript.iter_mut().for_each(|transcript| transcript.push(sent.clone()));
            }
            self.sockets[socket].outgoing.extend(frame);
        }
    }

    /// Neither field is signed, and neither change alters a frame's length.
    fn alter(&self, from: usize, message: &mut Message) {
        let spec = &self.nodes[from].spec;
        match message {
            Message::Version(version) => version.services &= !spec.hidden_services,
            Message::SyncRequest(request) => {
                request.limit = spec.page_records.unwrap_or(request.limit);
            }
            _ => {}
        }
    }

    fn poll_by(&mut self, socket: usize, at: Duration) {
        let end = &mut self.sockets[socket];
        if end.poll_at.is_none_or(|planned| at < planned) {
            end.poll_at = Some(at);
            self.schedule(at, Event::Poll { socket });
        }
    }

    fn redial(&mut self, route: usize) {
        let at = self.now + REDIAL.mul_f64(self.rng.f64());
        self.schedule(at, Event::Dial { route });
    }

    fn is_partitioned(&self, socket: usize) -> bool {
        let [here, there] = [socket, socket ^ 1].map(|end| self.nodes[self.sockets[end].node].side);
        here != there
    }
}

/// All of `most` bytes, or now and then only a part.
fn some_of(rng: &mut fastrand::Rng, most: usize) -> usize {
    if rng.u8(..8) == 0 { rng.usize(1..=most) } else { most }
}
