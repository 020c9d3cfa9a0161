//! Checking a long stream of records on all cores, in order and within the queue's budget.

use std::{
    io, mem, thread,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Select, Sender, bounded};

use super::split::Piece;
use crate::{
    Error, Result,
    record::Refusal,
    store::{Announce, Intake, Source, Store},
};

/// The work handed to a core at once.
const CHUNK_BYTES: usize = 96 << 10;
/// How long checked records wait for more before they are committed.
const LINGER: Duration = Duration::from_millis(200);
const STREAM_LINGER: Duration = Duration::from_secs(2);

/// Consecutive pieces of the input.
pub(super) struct Chunk {
    /// The line of each piece, and why it is not in `intake` if it is no record.
    pub lines: Vec<(u64, Option<Box<Refusal>>)>,
    pub intake: Intake,
}

/// Consecutive chunks, to be written together.
pub(super) struct Group {
    pub chunks: Vec<Chunk>,
    /// It is as large as the budget allows, and the next has begun.
    pub has_sequel: bool,
}

/// The reading end of a pipeline.
pub(super) struct Feed {
    pieces: Vec<Piece>,
    bytes: usize,
    work: Sender<(Vec<Piece>, Sender<Result<Chunk>>)>,
    order: Sender<Receiver<Result<Chunk>>>,
}

/// Runs `read` on this thread, the checks on workers, and `write` on one more, with groups as
/// large as the budget allows. What was read before a failure of `read` is still written.
pub(super) fn run<T>(
    store: &Store,
    source: Source,
    read: impl FnOnce(&mut Feed) -> Result<T>,
    mut write: impl FnMut(Group) -> Result<()> + Send,
) -> Result<T> {
    // One group is written while the next is being checked.
    let group_bytes = store.budget().queue / 2;
    let (order, ordered) = bounded((group_bytes / CHUNK_BYTES).max(1));
    let (work, jobs) = bounded::<(_, Sender<_>)>(store.threads().get());
    thread::scope(|scope| {
        for jobs in vec![jobs; store.threads().get()] {
            thread::Builder::new().spawn_scoped(scope, move || {
                for (pieces, reply) in jobs {
                    // Nobody waits for it if the writer has failed.
                    let _ = reply.send(check(store, source, pieces));
                }
            })?;
        }
        let writer = thread::Builder::new().spawn_scoped(scope, move || {
            while let Some(group) = gather(&ordered, group_bytes)? {
                write(group)?;
            }
            Ok(())
        })?;
        let mut feed = Feed { pieces: Vec::new(), bytes: 0, work, order };
        let value = read(&mut feed);
        let flushed = feed.flush();
        drop(feed);
        let written: Result<()> = writer.join().expect("the writer does not panic");
        written.and(flushed).and(value)
    })
}

impl Feed {
    pub fn push(&mut self, piece: Piece) -> Result<()> {
        // A record is three quarters of its base64.
        self.bytes += Intake::ITEM_BYTES + piece.text.as_ref().map_or(0, |text| text.len() / 4 * 3);
        self.pieces.push(piece);
        if self.bytes >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Hands on what has been pushed, as is due before waiting for more input.
    pub fn flush(&mut self) -> Result<()> {
        if self.pieces.is_empty() {
            return Ok(());
        }
        self.bytes = 0;
        let (reply, answer) = bounded(1);
        let is_sent = self.order.send(answer).is_ok()
            && self.work.send((mem::take(&mut self.pieces), reply)).is_ok();
        // The writer's own error takes the place of this one.
        if is_sent { Ok(()) } else { Err(Error::from(io::Error::from(io::ErrorKind::BrokenPipe))) }
    }
}

fn check(store: &Store, source: Source, pieces: Vec<Piece>) -> Result<Chunk> {
    let (mut lines, mut records) = (Vec::with_capacity(pieces.len()), Vec::new());
    for piece in pieces {
        let line = piece.line;
        lines.push((line, piece.into_record().map(|it| records.push(it)).err().map(Box::new)));
    }
    let mut intake = Intake::of(source, Announce::Write, records);
    intake.check(store)?;
    intake.look_up(store)?;
    Ok(Chunk { lines, intake })
}

/// The next chunks, up to `limit` bytes or a pause in the input.
fn gather(ordered: &Receiver<Receiver<Result<Chunk>>>, limit: usize) -> Result<Option<Group>> {
    let Ok(first) = ordered.recv() else { return Ok(None) };
    let (mut group, mut bytes, mut next) = (Vec::new(), 0, Some(first));
    let started = Instant::now();
    while let Some(answer) = next {
        let chunk = answer.recv().expect("checks do not panic")?;
        let refused = chunk.lines.len() - chunk.intake.len();
        bytes += chunk.intake.size_bytes() + refused * Intake::ITEM_BYTES;
        group.push(chunk);
        // Past the linger only what is waiting already joins, so a trickle is committed too.
        // A stream gets longer, or each hiccup of the reader would cut its group short.
        let patience = if bytes >= limit / 8 { STREAM_LINGER } else { LINGER };
        let deadline = (started + patience).min(Instant::now() + LINGER);
        next = (bytes < limit).then(|| ordered.recv_deadline(deadline).ok()).flatten();
    }
    let mut arrival = Select::new();
    arrival.recv(ordered);
    let has_sequel = bytes >= limit && arrival.ready_timeout(LINGER).is_ok() && !ordered.is_empty();
    Ok(Some(Group { chunks: group, has_sequel }))
}
