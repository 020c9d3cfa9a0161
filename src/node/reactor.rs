//! One core's event loop: it moves bytes, polls protocols and checks signatures, and never waits
//! for anything but its sockets.

use std::{
    collections::{BTreeSet, HashMap},
    io, mem,
    sync::atomic::Ordering::SeqCst,
    time::{Duration, Instant},
};

use mio::{Events, Interest, Token};

use super::{
    connection::Connection,
    hub::{Hub, Mail, Owner, ReactorParts},
    listener::Listener,
};
use crate::sync::Lane;

const READ_BUFFER_BYTES: usize = 128 << 10;
/// Enough to answer a request, see it gone, and find that no other follows, with no poll between.
const TURNS: usize = 3;
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub(super) struct Reactor {
    parts: ReactorParts,
    /// Their tokens are their places here.
    listeners: Vec<Listener>,
    connections: HashMap<Token, Box<Connection>>,
    /// Tokens are not reused, so a task's word never reaches a later connection.
    next_token: usize,
    /// The connections to drive in the next turn.
    due: BTreeSet<Token>,
    /// No connection wants a poll before this.
    next_wake: Instant,
}

impl Reactor {
    pub fn new(parts: ReactorParts, mut listeners: Vec<Listener>) -> io::Result<Self> {
        for (index, listener) in listeners.iter_mut().enumerate() {
            parts.poll.registry().register(
                &mut listener.socket,
                Token(index),
                Interest::READABLE,
            )?;
        }
        Ok(Self {
            parts,
            next_token: listeners.len(),
            listeners,
            connections: HashMap::new(),
            due: BTreeSet::new(),
            next_wake: Instant::now(),
        })
    }

    pub fn run(mut self, hub: &Hub) {
        let (mut events, mut buffer) = (Events::with_capacity(256), vec![0; READ_BUFFER_BYTES]);
        while !hub.is_stopped() {
            let timeout = self.timeout(hub);
            match self.parts.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    return log::error!("a reactor has stopped: {error}");
                }
                _ => {}
            }
            let now = Instant::now();
            self.handle_events(&events, now);
            self.handle_mail(hub);
            self.handle_time(hub, now);
            for token in mem::take(&mut self.due) {
                self.drive(hub, token, &mut buffer);
            }
            hub.run_check();
        }
    }

    fn timeout(&self, hub: &Hub) -> Duration {
        if !self.due.is_empty() || !hub.queue(Lane::Check).is_empty() {
            return Duration::ZERO;
        }
        let accepts = self.listeners.iter().filter_map(|listener| listener.due);
        accepts.fold(self.next_wake, Instant::min).saturating_duration_since(Instant::now())
    }

    fn handle_events(&mut self, events: &Events, now: Instant) {
        for event in events {
            if let Some(connection) = self.connections.get_mut(&event.token()) {
                connection.handle_event(event);
                self.due.insert(event.token());
            } else if let Some(listener) = self.listeners.get_mut(event.token().0) {
                listener.due.get_or_insert(now);
            }
        }
    }

    fn handle_mail(&mut self, hub: &Hub) {
        self.parts.is_woken.store(false, SeqCst);
        while let Ok(mail) = self.parts.mail.try_recv() {
            match mail {
                Mail::Adopt(connection) => self.adopt(hub, connection),
                Mail::Poll(token) => _ = self.due.insert(token),
                Mail::TaskDone(token) => {
                    self.connections.entry(token).and_modify(|connection| connection.tasks -= 1);
                    self.due.insert(token);
                }
            }
        }
        if self.parts.store_changed.swap(false, SeqCst) {
            let followers = self.connections.iter().filter(|(_, it)| it.protocol.follows_store());
            self.due.extend(followers.map(|(token, _)| token));
        }
    }

    fn handle_time(&mut self, hub: &Hub, now: Instant) {
        for listener in &mut self.listeners {
            if listener.due.is_some_and(|due| due <= now) {
                listener.accept(hub, now);
            }
        }
        if self.next_wake <= now {
            self.next_wake = now + LONGEST_SLEEP;
            for (token, connection) in &self.connections {
                if connection.wake <= now {
                    self.due.insert(*token);
                } else {
                    self.next_wake = self.next_wake.min(connection.wake);
                }
            }
        }
    }

    fn adopt(&mut self, hub: &Hub, mut connection: Box<Connection>) {
        let token = Token(self.next_token);
        self.next_token += 1;
        let interest = Interest::READABLE | Interest::WRITABLE;
        // Messages are batched already, and a delay would stall each request for a page.
        let registered = (connection.stream.set_nodelay(true)).and_then(|()| {
            self.parts.poll.registry().register(&mut connection.stream, token, interest)
        });
        if let Err(error) = registered {
            return connection.protocol.handle_end(&error.to_string());
        }
        connection.protocol.set_waker(hub.waker(Owner { reactor: self.parts.index, token }));
        self.connections.insert(token, connection);
        self.due.insert(token);
    }

    fn drive(&mut self, hub: &Hub, token: Token, buffer: &mut [u8]) {
        let Some(connection) = self.connections.get_mut(&token) else { return };
        let owner = Owner { reactor: self.parts.index, token };
        let is_busy = (0..TURNS)
            .all(|_| connection.drive(hub, owner, buffer) && !connection.protocol.is_closed());
        if connection.protocol.is_closed() {
            // Closing the socket follows at once, which ends the registration in any case.
            let _ = self.parts.poll.registry().deregister(&mut connection.stream);
            self.connections.remove(&token);
        } else if is_busy || connection.wake <= Instant::now() {
            self.due.insert(token);
        } else {
            self.next_wake = self.next_wake.min(connection.wake);
        }
    }
}
