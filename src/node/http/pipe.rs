//! Transfers: blocking work at the client's pace, each on a thread of its own.

use std::{
    io::{self, Cursor, Read, Write},
    mem,
    task::Waker,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use parking_lot::Mutex;

use super::{
    Failure, Flow, Handled, PIECE_BYTES, Request, Response, Source,
    answer::{Replier, WakeOnDrop},
};
use crate::Error;

const MAX_TRANSFERS: usize = 4;
/// The writing thread wakes the connection, so this only has to be some time.
const LONG_WAIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Threads(Mutex<Vec<JoinHandle<()>>>);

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

impl Request {
    /// Runs `job` on a thread of its own, where it may read [`stream`](Self::stream).
    pub fn on_thread(
        self,
        job: impl FnOnce(Self) -> Handled<Response> + Send + 'static,
    ) -> Handled {
        self.spawn(|request, replier| replier.reply(job(request)))
    }

    /// Answers with what `write` writes, on a thread of its own.
    pub fn pipe(
        self,
        content_type: &'static str,
        write: impl FnOnce(Self, &mut BodyWriter) -> crate::Result<()> + Send + 'static,
    ) -> Handled {
        self.spawn(move |request, replier| {
            let (pieces, receiver) = bounded(1);
            let unsent = Some((replier, Response::stream(content_type, Piped(receiver))));
            let (caller, wake) = (request.caller, WakeOnDrop(request.waker.clone()));
            let mut writer = BodyWriter { piece: Vec::new(), pieces, unsent, wake };
            match (write(request, &mut writer).and_then(|()| Ok(writer.end()?)), writer.unsent) {
                (Ok(()), _) => {}
                (Err(error), Some((replier, _))) => replier.reply(Err(error.into())),
                (Err(Error::Io(error)), None) if error.kind() == io::ErrorKind::BrokenPipe => {}
                (Err(error), None) => log::warn!("client {caller}: a transfer ended: {error}"),
            }
        })
    }

    fn spawn(self, job: impl FnOnce(Self, Replier) + Send + 'static) -> Handled {
        let api = self.api.clone();
        let mut threads = api.threads.0.lock();
        threads.retain(|thread| !thread.is_finished());
        if threads.len() >= MAX_TRANSFERS {
            return Err(Failure::overloaded(format!("{MAX_TRANSFERS} transfers are under way")));
        }
        let lease = api.replica().buffers.take(2 * PIECE_BYTES);
        self.defer(|request, replier| {
            let thread = thread::Builder::new().name("sealkv-transfer".into()).spawn(move || {
                job(request, replier);
                drop(lease);
            });
            threads.push(thread.map_err(Failure::overloaded)?);
            Ok(None)
        })
    }
}

impl Threads {
    pub fn join(&self) {
        let threads = mem::take(&mut *self.0.lock());
        // A panic has been reported by its own thread.
        threads.into_iter().for_each(|thread| drop(thread.join()));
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
        if let Some((pieces, waker)) = self.pieces.as_ref().filter(|_| is_used_up) {
            let piece = pieces.recv().map_err(|_| cut_short())?;
            waker.wake_by_ref();
            self.pieces.take_if(|_| piece.is_empty());
            self.piece = Cursor::new(piece);
        }
        self.piece.read(buffer)
    }
}

impl BodyWriter {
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
        self.flush().and_then(|()| self.send())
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

impl Source for Piped {
    fn fill(&mut self, piece: &mut Vec<u8>, now: Instant) -> crate::Result<Flow> {
        match self.0.try_recv() {
            Ok(next) => *piece = next,
            Err(TryRecvError::Empty) => return Ok(Flow::Wait(now + LONG_WAIT)),
            Err(TryRecvError::Disconnected) => Err(io::Error::other("its writer failed"))?,
        }
        Ok(if piece.is_empty() { Flow::End } else { Flow::More })
    }
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "the connection ended before the body did")
}
