//! One core's event loop: it moves bytes, polls protocols and checks signatures, and never waits
//! for anything but its sockets.

use std::{
    collections::{BTreeSet, HashMap},
    io, mem,
    time::{Duration, Instant},
};

use mio::{Events, Interest, Token};

use super::{
    acceptor::Acceptor,
    checker::{Checker, LONE_RECORDS},
    connection::Connection,
    hub::{Hub, Job, Owner},
    inbox::{Inbox, ReactorCommand, WAKER},
};

const READ_BUFFER_BYTES: usize = 128 << 10;
/// How many turns in a row a connection gets. Three are enough to answer a request, to see the
/// reply sent, and to find that no other request follows, without a system call to poll between.
const TURNS: usize = 3;
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub(super) struct Reactor {
    /// This reactor's place among the hub's.
    index: usize,
    inbox: Inbox,
    /// The token of each is its index here.
    acceptors: Vec<Acceptor>,
    connections: HashMap<Token, Box<Connection>>,
    /// Tokens are given out in turn, so a late command cannot reach the wrong connection.
    last_token: Token,
    /// The connections to drive in the next turn.
    due: BTreeSet<Token>,
    /// The connections to drive whenever the store changes.
    followers: BTreeSet<Token>,
    /// Whether the subscribers have yet to be woken for some changes.
    has_unrouted_changes: bool,
    /// No connection wants a poll before this.
    next_wake: Instant,
    checker: Checker,
}

impl Reactor {
    pub fn new(index: usize, inbox: Inbox, mut acceptors: Vec<Acceptor>) -> io::Result<Self> {
        for (place, acceptor) in acceptors.iter_mut().enumerate() {
            inbox.poll.registry().register(
                &mut acceptor.socket,
                Token(place),
                Interest::READABLE,
            )?;
        }
        Ok(Self {
            index,
            inbox,
            last_token: Token(0),
            acceptors,
            connections: HashMap::new(),
            due: BTreeSet::new(),
            followers: BTreeSet::new(),
            has_unrouted_changes: false,
            next_wake: Instant::now(),
            checker: Checker::default(),
        })
    }

    pub fn run(mut self, hub: &Hub) {
        let mut events = Events::with_capacity(256);
        let mut buffer = vec![0; READ_BUFFER_BYTES];
        while !hub.is_stopped() {
            let timeout = self.timeout(hub);
            if let Err(error) = self.inbox.poll.poll(&mut events, Some(timeout))
                && error.kind() != io::ErrorKind::Interrupted
            {
                log::error!("a reactor has stopped: {error}");
                return;
            }
            let now = Instant::now();
            self.handle_events(&events, now);
            self.handle_commands(hub);
            self.handle_time(hub, now);
            for token in mem::take(&mut self.due) {
                self.drive(hub, token, &mut buffer);
            }
            self.checker.take_turn(hub);
        }
    }

    fn timeout(&self, hub: &Hub) -> Duration {
        if !self.due.is_empty() || self.has_unrouted_changes || self.checker.has_work(hub) {
            return Duration::ZERO;
        }
        let accepts = self.acceptors.iter().filter_map(|acceptor| acceptor.due);
        accepts.fold(self.next_wake, Instant::min).saturating_duration_since(Instant::now())
    }

    fn handle_events(&mut self, events: &Events, now: Instant) {
        for event in events {
            if let Some(connection) = self.connections.get_mut(&event.token()) {
                connection.handle_event(event);
                self.due.insert(event.token());
            } else if let Some(acceptor) = self.acceptors.get_mut(event.token().0) {
                acceptor.due.get_or_insert(now);
            }
        }
    }

    fn handle_commands(&mut self, hub: &Hub) {
        self.inbox.rearm();
        if self.inbox.take_store_change() {
            self.due.extend(&self.followers);
            self.has_unrouted_changes = true;
        }
        if self.has_unrouted_changes {
            // After an error all subscribers are woken, and each reports it.
            self.has_unrouted_changes = hub.replica.route_changes().unwrap_or(false);
        }
        while let Some(command) = self.inbox.next_command() {
            match command {
                ReactorCommand::Adopt(connection) => self.adopt(connection),
                ReactorCommand::Poll(token) => {
                    self.due.insert(token);
                }
                ReactorCommand::TaskDone(token) => {
                    if let Some(connection) = self.connections.get_mut(&token) {
                        connection.tasks -= 1;
                        self.due.insert(token);
                    }
                }
            }
        }
    }

    fn handle_time(&mut self, hub: &Hub, now: Instant) {
        for acceptor in &mut self.acceptors {
            if acceptor.due.is_some_and(|due| due <= now) {
                acceptor.accept(hub, now);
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

    /// The next free token. The count wraps, because on a 32-bit processor a busy node uses up all
    /// tokens within years.
    fn next_token(&mut self) -> Token {
        loop {
            let token = Token(self.last_token.0.wrapping_add(1));
            self.last_token = token;
            let is_reserved = token == WAKER || token.0 < self.acceptors.len();
            if !is_reserved && !self.connections.contains_key(&token) {
                return token;
            }
        }
    }

    fn adopt(&mut self, mut connection: Box<Connection>) {
        let token = self.next_token();
        let interest = Interest::READABLE | Interest::WRITABLE;
        // Messages are batched already, and a delay would stall each request for a page.
        let registered = (connection.stream.set_nodelay(true)).and_then(|()| {
            self.inbox.poll.registry().register(&mut connection.stream, token, interest)
        });
        if let Err(error) = registered {
            connection.protocol.handle_end(&error.to_string());
            return;
        }
        connection.protocol.set_waker(self.inbox.waker(token));
        self.connections.insert(token, connection);
        self.due.insert(token);
    }

    fn drive(&mut self, hub: &Hub, token: Token, buffer: &mut [u8]) {
        let Some(connection) = self.connections.get_mut(&token) else { return };
        let mut is_busy = false;
        for _ in 0..TURNS {
            // While the cores are behind, a connection that already has tasks may not add more.
            let may_read = connection.tasks == 0 || !hub.are_checks_behind();
            is_busy = connection.drive(may_read, buffer);
            while let Some(task) = connection.protocol.poll_task() {
                let is_lone = connection.tasks == 0 && task.record_count() <= LONE_RECORDS;
                connection.tasks += 1;
                let owner = Owner { reactor: self.index, token, is_lone };
                self.checker.route(Job { task, owner }, hub);
            }
            if !is_busy || connection.protocol.is_closed() {
                break;
            }
        }
        if connection.protocol.follows_store() && !connection.protocol.is_closed() {
            self.followers.insert(token);
        } else {
            self.followers.remove(&token);
        }
        if connection.protocol.is_closed() {
            // Closing the socket follows at once, which ends the registration in any case.
            let _ = self.inbox.poll.registry().deregister(&mut connection.stream);
            self.connections.remove(&token);
        } else if is_busy || connection.wake <= Instant::now() {
            self.due.insert(token);
        } else {
            self.next_wake = self.next_wake.min(connection.wake);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_start_again_and_pass_over_those_that_are_taken() {
        let address = "127.0.0.1:0".parse().unwrap();
        let acceptor = Acceptor::bind(address, |_| unreachable!("nobody dials it")).unwrap();
        let mut reactor = Reactor::new(0, Inbox::new().unwrap(), vec![acceptor]).unwrap();
        reactor.last_token = Token(usize::MAX - 2);
        let tokens = [(); 3].map(|()| reactor.next_token().0);
        assert_eq!(tokens, [usize::MAX - 1, 1, 2]);
    }
}
