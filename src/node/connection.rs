//! A socket and the protocol that speaks on it.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    time::Instant,
};

use crossbeam_channel::Sender;
use mio::{event::Event, net::TcpStream};

use super::hub::{Hub, Owner};
use crate::sync::Protocol;

pub(super) struct Connection {
    pub stream: TcpStream,
    pub protocol: Box<dyn Protocol>,
    /// mio reports only changes, so these stay set until the socket would block.
    is_readable: bool,
    is_writable: bool,
    is_shut_down: bool,
    /// Its tasks that are not done yet.
    pub tasks: usize,
    /// When its protocol wants to be polled.
    pub wake: Instant,
    /// Tells a dialer, by being dropped, that the connection has ended.
    _alive: Option<Sender<()>>,
}

impl Connection {
    pub fn new(stream: TcpStream, protocol: Box<dyn Protocol>, alive: Option<Sender<()>>) -> Self {
        let wake = Instant::now();
        Self {
            stream,
            protocol,
            is_readable: false,
            is_writable: false,
            is_shut_down: false,
            tasks: 0,
            wake,
            _alive: alive,
        }
    }

    pub fn handle_event(&mut self, event: &Event) {
        // The next read or write reports what went wrong.
        self.is_readable |= event.is_readable() || event.is_read_closed() || event.is_error();
        self.is_writable |= event.is_writable() || event.is_write_closed() || event.is_error();
    }

    /// Gives the connection one turn, and returns whether it needs another without waiting.
    pub fn drive(&mut self, hub: &Hub, owner: Owner, buffer: &mut [u8]) -> bool {
        let transferred = self.transfer(hub, buffer);
        if let Err(error) = &transferred {
            self.protocol.handle_end(&error.to_string());
        }
        while let Some(task) = self.protocol.poll_task() {
            self.tasks += 1;
            hub.route(Some(task), owner);
        }
        transferred.unwrap_or(false) || (self.is_readable && self.protocol.wants_bytes() > 0)
    }

    /// Reads once, polls and writes. Returns whether anything left, which makes room for more.
    fn transfer(&mut self, hub: &Hub, buffer: &mut [u8]) -> io::Result<bool> {
        let wanted = self.protocol.wants_bytes().min(buffer.len());
        if self.is_readable && wanted > 0 && !(self.tasks > 0 && hub.is_backlogged()) {
            match attempt(self.stream.read(&mut buffer[..wanted]), &mut self.is_readable)? {
                Some(0) => {
                    self.is_readable = false;
                    self.protocol.handle_input_end();
                }
                Some(count) => self.protocol.handle_bytes(&buffer[..count]),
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
