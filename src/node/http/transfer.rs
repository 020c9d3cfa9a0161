//! Transfers: blocking work at the client's pace, each on a thread of its own.

use std::{
    io::{self, Cursor, Read, Write},
    mem,
    net::SocketAddr,
    task::Waker,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use parking_lot::Mutex;

use super::{
    answer::{Handled, Replier, WakeOnDrop},
    failure::Failure,
    response::{AfterPiece, BodyStream, PIECE_BYTES, Response},
};
use crate::{Error, node::workers::join_all};

const MAX_TRANSFERS: usize = 4;
/// How long a connection sleeps while it has no piece. Any long time will do, because the writing
/// thread wakes the connection.
const LONG_WAIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct TransferThreads(Mutex<Vec<JoinHandle<()>>>);

/// A request's body as it arrives. It fails if the body is cut short.
#[derive(Default)]
pub(super) struct BodyReader {
    /// An empty piece marks the end, after which this is `None`.
    pieces: Option<(Receiver<Vec<u8>>, Waker)>,
    piece: Cursor<Vec<u8>>,
}

/// A reply's body, which blocks while the client is behind and fails once it is gone.
pub(super) struct BodyWriter {
    piece: Vec<u8>,
    pieces: Sender<Vec<u8>>,
    /// The reply, held back until there is a piece, so that an early error can take its place.
    unsent: Option<(Replier, Response)>,
    wake: WakeOnDrop,
}

/// The connection's end of a [`BodyWriter`].
struct Piped(Receiver<Vec<u8>>);

impl TransferThreads {
    /// Runs `job` on a new thread, unless too many transfers are under way.
    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) -> Handled<()> {
        let mut threads = self.0.lock();
        threads.retain(|thread| !thread.is_finished());
        if threads.len() >= MAX_TRANSFERS {
            return Err(Failure::overloaded(format!("{MAX_TRANSFERS} transfers are under way")));
        }
        let thread = thread::Builder::new().name("sealkv-transfer".into()).spawn(job);
        threads.push(thread.map_err(Failure::overloaded)?);
        Ok(())
    }

    pub fn join(&self) {
        let threads = mem::take(&mut *self.0.lock());
        join_all(threads);
    }
}

impl BodyReader {
    pub fn new(waker: Waker) -> (Sender<Vec<u8>>, Self) {
        let (sender, pieces) = bounded(1);
        (sender, Self { pieces: Some((pieces, waker)), piece: Cursor::default() })
    }
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_used_up = self.piece.position() == self.piece.get_ref().len() as u64;
        if is_used_up && let Some((pieces, waker)) = &self.pieces {
            let piece = pieces.recv().map_err(|_| cut_short())?;
            waker.wake_by_ref();
            if piece.is_empty() {
                self.pieces = None;
            }
            self.piece = Cursor::new(piece);
        }
        self.piece.read(buffer)
    }
}

impl BodyWriter {
    pub fn new(content_type: &'static str, replier: Replier, waker: Waker) -> Self {
        let (pieces, receiver) = bounded(1);
        let unsent = Some((replier, Response::stream(content_type, Piped(receiver))));
        Self { piece: Vec::new(), pieces, unsent, wake: WakeOnDrop(waker) }
    }

    /// Ends the body if it was `written` without error. Otherwise the client gets the error, or a
    /// cut connection if the reply has already begun.
    pub fn finish(mut self, written: crate::Result<()>, caller: SocketAddr) {
        let Err(error) = written.and_then(|()| Ok(self.end()?)) else { return };
        if let Some((replier, _)) = self.unsent.take() {
            replier.reply(Err(error.into()));
            return;
        }
        let has_client_left =
            matches!(&error, Error::Io(error) if error.kind() == io::ErrorKind::BrokenPipe);
        if !has_client_left {
            log::warn!("client {caller}: a transfer ended: {error}");
        }
    }

    fn send(&mut self) -> io::Result<()> {
        if let Some((replier, response)) = self.unsent.take() {
            replier.reply(Ok(response));
        }
        self.pieces.send(mem::take(&mut self.piece)).map_err(|_| cut_short())?;
        self.wake.0.wake_by_ref();
        Ok(())
    }

    /// An empty piece marks the end.
    fn end(&mut self) -> io::Result<()> {
        self.flush()?;
        self.send()
    }
}

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(PIECE_BYTES - self.piece.len());
        self.piece.reserve_exact(PIECE_BYTES - self.piece.len());
        self.piece.extend(&bytes[..count]);
        if self.piece.len() == PIECE_BYTES {
            self.send()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.piece.is_empty() { Ok(()) } else { self.send() }
    }
}

impl BodyStream for Piped {
    fn fill(&mut self, piece: &mut Vec<u8>, now: Instant) -> crate::Result<AfterPiece> {
        match self.0.try_recv() {
            Ok(next) => *piece = next,
            Err(TryRecvError::Empty) => return Ok(AfterPiece::Wait(now + LONG_WAIT)),
            Err(TryRecvError::Disconnected) => {
                return Err(io::Error::other("its writer failed").into());
            }
        }
        Ok(if piece.is_empty() { AfterPiece::End } else { AfterPiece::More })
    }
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "the connection ended before the body did")
}
