//! A socket and the protocol that speaks on it.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    sync::Weak,
    time::Instant,
};

use mio::{event::Event, net::TcpStream};

use crate::sync::Protocol;

pub(super) struct Connection {
    pub stream: TcpStream,
    pub protocol: Box<dyn Protocol>,
    /// mio reports only changes, so these stay set until the socket would block.
    is_readable: bool,
    is_writable: bool,
    /// Whether an event has told of the input's end, or of an error. No further event may come.
    is_input_ending: bool,
    is_shut_down: bool,
    /// How many of its tasks are not done yet.
    pub tasks: usize,
    /// When its protocol wants to be polled.
    pub wake: Instant,
    /// If this node dialled the peer, this is alive for as long as the peer is wanted.
    dialer: Option<Weak<()>>,
}

impl Connection {
    pub fn new(stream: TcpStream, protocol: Box<dyn Protocol>, dialer: Option<Weak<()>>) -> Self {
        let wake = Instant::now();
        Self {
            stream,
            protocol,
            is_readable: false,
            is_writable: false,
            is_input_ending: false,
            is_shut_down: false,
            tasks: 0,
            wake,
            dialer,
        }
    }

    pub fn handle_event(&mut self, event: &Event) {
        // The next read or write reports what went wrong.
        self.is_input_ending |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || event.is_read_closed() || event.is_error();
        self.is_writable |= event.is_writable() || event.is_write_closed() || event.is_error();
    }

    /// Gives the connection one turn, and returns whether it needs another without waiting.
    /// Unless `may_read` is set, the socket is left unread in this turn.
    pub fn drive(&mut self, may_read: bool, buffer: &mut [u8]) -> bool {
        if self.dialer.as_ref().is_some_and(|dialer| dialer.strong_count() == 0) {
            self.protocol.handle_end("it is no longer among the peers");
        }
        let has_written = match self.transfer(may_read, buffer) {
            Ok(has_written) => has_written,
            Err(error) => {
                self.protocol.handle_end(&error.to_string());
                false
            }
        };
        // After a write, the protocol may have room to produce more.
        has_written || (self.is_readable && self.protocol.wants_bytes() > 0)
    }

    /// Reads once, polls the protocol, and writes once. Returns whether the socket took output.
    fn transfer(&mut self, may_read: bool, buffer: &mut [u8]) -> io::Result<bool> {
        let wanted = self.protocol.wants_bytes().min(buffer.len());
        if may_read && self.is_readable && wanted > 0 {
            match attempt(self.stream.read(&mut buffer[..wanted]), &mut self.is_readable)? {
                Some(0) => {
                    self.is_readable = false;
                    self.protocol.handle_input_end();
                }
                Some(count) => {
                    // On Linux a short read has emptied the socket, and more bytes bring a new
                    // event. That spares each request a system call that would find nothing.
                    if cfg!(target_os = "linux") && count < wanted && !self.is_input_ending {
                        self.is_readable = false;
                    }
                    self.protocol.handle_bytes(&buffer[..count]);
                }
                None => {}
            }
        }
        self.wake = self.protocol.poll(Instant::now());

        if !self.is_shut_down && self.protocol.has_output_ended() {
            self.is_shut_down = true;
            self.stream.shutdown(Shutdown::Write)?;
        }
        if !self.is_writable || self.protocol.output().is_empty() {
            return Ok(false);
        }
        if let Some(count) =
            attempt(self.stream.write(self.protocol.output()), &mut self.is_writable)?
        {
            self.protocol.handle_sent(count);
        }
        Ok(self.is_writable)
    }
}

/// `None` if nothing was transferred. `is_ready` is cleared if the socket would block.
fn attempt(result: io::Result<usize>, is_ready: &mut bool) -> io::Result<Option<usize>> {
    match result {
        Ok(count) => return Ok(Some(count)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => *is_ready = false,
        Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
        Err(error) => return Err(error),
    }
    Ok(None)
}
