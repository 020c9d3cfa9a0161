//! How other threads reach a reactor: a queue of commands, and a waker for its poll.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task,
};

use crossbeam_channel::{Receiver, Sender, unbounded};
use mio::{Poll, Token, Waker};

use super::connection::Connection;

/// The token of a reactor's own waker. It is never given to an acceptor or a connection.
pub(super) const WAKER: Token = Token(usize::MAX);

pub(super) enum ReactorCommand {
    /// Drive this new connection.
    Adopt(Box<Connection>),
    /// One of this connection's tasks has finished.
    TaskDone(Token),
    /// Poll this connection.
    Poll(Token),
}

/// The end that other threads hold.
pub(super) struct ReactorHandle {
    commands: Sender<ReactorCommand>,
    has_store_changed: AtomicBool,
    /// Set from a wake until the reactor looks at its commands. Further wakes in that time skip
    /// their system call.
    is_woken: AtomicBool,
    waker: Waker,
}

/// The end that the reactor holds. Dropping it closes the connections that were not yet adopted.
pub(super) struct Inbox {
    pub poll: Poll,
    commands: Receiver<ReactorCommand>,
    handle: Arc<ReactorHandle>,
}

/// Asks a reactor to poll one connection.
struct ConnectionWaker {
    reactor: Arc<ReactorHandle>,
    token: Token,
}

impl ReactorHandle {
    pub fn send(&self, command: ReactorCommand) {
        // Sending fails only when the node is stopping, and then the command does not matter.
        if self.commands.send(command).is_ok() {
            self.wake();
        }
    }

    pub fn note_store_change(&self) {
        self.has_store_changed.store(true, SeqCst);
        self.wake();
    }

    pub fn wake(&self) {
        if self.is_woken.swap(true, SeqCst) {
            return;
        }
        if let Err(error) = self.waker.wake() {
            log::error!("a reactor cannot be woken: {error}");
        }
    }
}

impl Inbox {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let (sender, commands) = unbounded();
        let handle = Arc::new(ReactorHandle {
            commands: sender,
            has_store_changed: AtomicBool::new(false),
            is_woken: AtomicBool::new(false),
            waker: Waker::new(poll.registry(), WAKER)?,
        });
        Ok(Self { poll, commands, handle })
    }

    pub fn handle(&self) -> Arc<ReactorHandle> {
        self.handle.clone()
    }

    /// A waker with which any thread can have one of this reactor's connections polled.
    pub fn waker(&self, token: Token) -> task::Waker {
        Arc::new(ConnectionWaker { reactor: self.handle(), token }).into()
    }

    /// Lets the next command wake the reactor again. Call this before reading the commands, or
    /// one that is sent in between could be missed.
    pub fn rearm(&self) {
        self.handle.is_woken.store(false, SeqCst);
    }

    pub fn next_command(&self) -> Option<ReactorCommand> {
        self.commands.try_recv().ok()
    }

    /// Whether the store has changed since the last call.
    pub fn take_store_change(&self) -> bool {
        self.handle.has_store_changed.swap(false, SeqCst)
    }
}

impl task::Wake for ConnectionWaker {
    fn wake(self: Arc<Self>) {
        self.reactor.send(ReactorCommand::Poll(self.token));
    }
}
