//! Driving the peer protocol as a reactor would, with no socket.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use sealkv::{
    Store,
    node::Roster,
    record::Hash,
    sync::{Peer, Protocol},
    wire::{Header, Message},
};

/// The local network's.
pub const MAGIC: u32 = 0x4c41_4553;

pub fn frame_of(message: &Message) -> Vec<u8> {
    let mut frame = Vec::new();
    message.write_frame(MAGIC, &mut frame);
    frame
}

/// The frame with a true magic, length and checksum, which a fuzzer would seldom find.
pub fn mended(frame: &[u8]) -> Vec<u8> {
    let Some((header, payload)) = frame.split_at_checked(Header::BYTES) else {
        return frame.into();
    };
    let (length, checksum) = ((payload.len() as u32).to_le_bytes(), Hash::double(payload));
    [&MAGIC.to_le_bytes(), &header[4..16], &length, &checksum.as_bytes()[..4], payload].concat()
}

/// One end of a connection.
pub struct End {
    pub peer: Peer,
    /// What it has sent, until someone takes it.
    pub sent: VecDeque<Message>,
    unread: VecDeque<u8>,
    store: Store,
}

impl End {
    pub fn new(
        roster: &Arc<Roster>,
        store: &Store,
        is_dialled: bool,
        now: Instant,
    ) -> Option<Self> {
        // The address is only a value: nothing is sent to it.
        let peer = roster.connect("192.0.2.1:7420".parse().unwrap(), is_dialled, now).ok()?;
        let mut end =
            Self { peer, sent: VecDeque::new(), unread: VecDeque::new(), store: store.clone() };
        end.receive(&[], now);
        Some(end)
    }

    /// Takes `bytes` and does all that can be done at this instant. All that it sends must parse.
    pub fn receive(&mut self, bytes: &[u8], now: Instant) {
        self.unread.extend(bytes);
        for _ in 0..10_000 {
            let count = self.peer.wants_bytes().min(self.unread.len());
            self.peer.handle_bytes(&self.unread.make_contiguous()[..count]);
            self.unread.drain(..count);

            let mut is_busy = self.peer.poll(now) <= now && !self.peer.is_closed();
            while let Some(mut task) = self.peer.poll_task() {
                while let Some(rest) = task.run(&self.store) {
                    task = rest;
                }
                is_busy = true;
            }
            while let Some((header, rest)) = self.peer.output().split_first_chunk() {
                let header = Header::parse(header, MAGIC).unwrap();
                self.sent.push_back(header.decode(&rest[..header.length]).unwrap().unwrap());
                self.peer.handle_sent(Header::BYTES + header.length);
                is_busy = true;
            }
            if !is_busy && (self.unread.is_empty() || self.peer.wants_bytes() == 0) {
                return;
            }
        }
        panic!("the peer never comes to rest");
    }

    pub fn hang_up(&mut self, now: Instant) {
        self.peer.handle_end("the script ended it");
        self.receive(&[], now);
    }
}
