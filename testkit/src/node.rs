//! A running `sealkv serve`, and a peer that talks to it by hand.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use sealkv::{
    Network, Record,
    wire::{Header, Message, Version, services},
};
use serde_json::Value;

use crate::{
    process::Running,
    sandbox::Sandbox,
    wait::{NODE_DEADLINE, eventually},
};

/// A running `sealkv serve`. Dropping it is `kill -9`.
pub struct Served {
    pub process: Running,
    /// The line that it printed once listening.
    pub greeting: Value,
}

impl Sandbox {
    /// The admin token of its node.
    pub fn admin_token(&self) -> String {
        String::from_utf8(self.read("sealkv-data/admin.token")).unwrap().trim().into()
    }

    /// The value of `Authorization` that carries the admin token of its node.
    pub fn bearer(&self) -> String {
        format!("Bearer {}", self.admin_token())
    }

    /// Starts a node on free ports, with the further arguments in `line`.
    pub fn serve(&self, line: &str) -> Served {
        Served::once_listening(Running::start(&mut self.serve_command(line)))
    }

    /// The command that [`serve`](Self::serve) runs.
    pub fn serve_command(&self, line: &str) -> Command {
        self.command(&format!("--json serve --listen 127.0.0.1:0 --http 127.0.0.1:0 {line}"))
    }
}

impl Served {
    /// Waits until `process`, which runs a [`Sandbox::serve_command`], listens.
    pub fn once_listening(process: Running) -> Self {
        Self { greeting: serde_json::from_str(&process.output_line()).unwrap(), process }
    }

    /// The address on which it listens for peers.
    pub fn p2p(&self) -> &str {
        self.greeting["p2p"].as_str().unwrap()
    }

    /// What goes before a route's path.
    pub fn url(&self) -> &str {
        self.greeting["url"].as_str().unwrap()
    }

    /// The address on which it listens for HTTP.
    pub fn http(&self) -> &str {
        self.greeting["http"].as_str().unwrap()
    }

    pub fn node_id(&self) -> &str {
        self.greeting["node_id"].as_str().unwrap()
    }

    /// The flags with which another node dials and trusts this one.
    pub fn as_source(&self) -> String {
        format!("--peer {} --trust {}", self.p2p(), self.node_id())
    }

    /// Stops it as a service manager would, and returns its log.
    #[cfg(unix)]
    pub fn stop(self) -> String {
        self.process.signal(rustix::process::Signal::TERM);
        self.process.wait().ok().stderr
    }
}

/// A miner that speaks only the protocol's own messages, and never answers a sync request.
pub struct TcpPeer(pub TcpStream);

impl TcpPeer {
    /// Connects to a node, and completes the handshake.
    pub fn connect(address: &str) -> Self {
        let mut wire = Self(TcpStream::connect(address).unwrap());
        wire.0.set_read_timeout(Some(NODE_DEADLINE)).unwrap();
        wire.0.set_nodelay(true).unwrap();
        wire.send(&Message::Version(Box::new(Version {
            protocol: Version::PROTOCOL,
            services: services::MINER,
            nonce: 1,
            validator_id: b"a test".into(),
            ..Version::default()
        })));
        wire.expect(|message| (message == Message::Verack).then_some(()));
        wire.send(&Message::Verack);
        wire.ping();
        wire
    }

    pub fn send(&mut self, message: &Message) {
        let mut frame = Vec::new();
        message.write_frame(Network::Local.magic(), &mut frame);
        self.0.write_all(&frame).unwrap();
    }

    /// Sends `record` as news.
    pub fn notify(&mut self, record: &Record) {
        let event = if record.is_delete() { 3 } else { 1 };
        self.send(&Message::Notify { event, data: record.as_bytes().into() });
    }

    /// The next message, or `None` once the node has hung up.
    pub fn receive(&mut self) -> Option<Message> {
        let mut header = [0; Header::BYTES];
        match self.0.read_exact(&mut header) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("no answer"),
            read => read.ok()?,
        }
        let header = Header::parse(&header, Network::Local.magic()).unwrap();
        let mut payload = vec![0; header.length];
        self.0.read_exact(&mut payload).ok()?;
        header.decode(&payload).unwrap()
    }

    /// Skips messages until `pick` takes one.
    #[track_caller]
    pub fn expect<T>(&mut self, pick: impl FnMut(Message) -> Option<T>) -> T {
        std::iter::from_fn(|| self.receive()).find_map(pick).expect("the node hung up")
    }

    /// Returns once the node has read all that was sent before.
    pub fn ping(&mut self) {
        self.send(&Message::Ping(7));
        self.expect(|message| (message == Message::Pong(7)).then_some(()));
    }

    /// Waits until the node is Ready and offers `record` for its key.
    #[track_caller]
    pub fn await_record(&mut self, record: &Record) {
        eventually(&format!("the node has {record:?}"), || {
            let keys = vec![record.key().as_bytes().into()];
            self.send(&Message::Get { keys, hashes: Vec::new() });
            // A node that is not Ready ignores a get, and an answer may come a round late.
            self.send(&Message::Ping(8));
            self.expect(|message| match message {
                Message::Data { records, .. } if records.contains(record) => Some(true),
                Message::Pong(8) => Some(false),
                _ => None,
            })
        });
    }
}
