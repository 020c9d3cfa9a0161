//! Checking a long stream of records on all cores, in order and within the queue's budget.
//!
//! The caller's thread reads, a worker for each core checks, and one more thread writes.

use std::{
    io, mem, thread,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Select, Sender, bounded};

use super::split::Piece;
use crate::{
    Result,
    record::Refusal,
    store::{
        rules::source::Source,
        write::{candidate::Announce, context::Context, intake::Intake},
    },
};

/// The size of the work that one core gets at a time.
const JOB_BYTES: usize = 96 << 10;
/// How long checked records wait for more before they are committed.
const LINGER: Duration = Duration::from_millis(200);
/// How long a group may go on growing once the input has shown itself to be a fast stream. A pause
/// of [`LINGER`] in the input still ends the group.
const STREAM_LINGER: Duration = Duration::from_secs(2);

/// Consecutive pieces of the input, as one core has checked them.
pub struct CheckedPieces {
    /// The line of each piece. A piece that is no record has the reason, and is not in `intake`.
    pub lines: Vec<(u64, Option<Box<Refusal>>)>,
    pub intake: Intake,
}

/// The checked input that is to be written together.
pub struct CheckedGroup {
    pub parts: Vec<CheckedPieces>,
    /// Whether it is as large as the budget allows, and the next group has begun.
    pub has_more: bool,
}

/// Where the writing thread finds the result of one job.
type JobResult = Receiver<Result<CheckedPieces>>;

/// The end of a pipeline into which pieces are pushed.
pub struct Inlet {
    pieces: Vec<Piece>,
    bytes: usize,
    jobs: Sender<(Vec<Piece>, Sender<Result<CheckedPieces>>)>,
    /// Jobs finish in any order. This gives the writing thread the order of the input.
    results: Sender<JobResult>,
}

/// Runs `read` on this thread and `write` on another, with groups as large as the budget allows.
/// What was read before a failure of `read` is still written.
pub fn run<T>(
    context: &Context,
    source: Source,
    read: impl FnOnce(&mut Inlet) -> Result<T>,
    mut write: impl FnMut(CheckedGroup) -> Result<()> + Send,
) -> Result<T> {
    let group_bytes = group_bytes(context);
    let (results, results_in_order) = bounded((group_bytes / JOB_BYTES).max(1));
    let (jobs, job_queue) = bounded::<(_, Sender<_>)>(context.threads.get());
    thread::scope(|scope| {
        for job_queue in vec![job_queue; context.threads.get()] {
            thread::Builder::new().spawn_scoped(scope, move || {
                for (pieces, result) in job_queue {
                    // If the writing thread has failed, nobody waits for the result.
                    let _ = result.send(check(context, source, pieces));
                }
            })?;
        }
        let writer = thread::Builder::new().spawn_scoped(scope, move || -> Result<()> {
            while let Some(group) = next_group(&results_in_order, group_bytes)? {
                write(group)?;
            }
            Ok(())
        })?;
        let mut inlet = Inlet { pieces: Vec::new(), bytes: 0, jobs, results };
        let value = read(&mut inlet);
        let flushed = inlet.flush();
        drop(inlet);
        // The writer's error comes first, since the reader then fails only as a result of it.
        writer.join().expect("the writer does not panic")?;
        flushed?;
        value
    })
}

/// The size of a group. One is written while the next is being checked.
pub fn group_bytes(context: &Context) -> usize {
    context.budget.queue / 2
}

impl Inlet {
    pub fn push(&mut self, piece: Piece) -> Result<()> {
        // A record is about three quarters as long as its JSON, which is mostly base64.
        let record_bytes = piece.text.as_ref().map_or(0, |text| text.len() / 4 * 3);
        self.bytes += Intake::ITEM_BYTES + record_bytes;
        self.pieces.push(piece);
        if self.bytes >= JOB_BYTES { self.flush() } else { Ok(()) }
    }

    /// Hands on what has been pushed. It is due before the reader waits for more input.
    pub fn flush(&mut self) -> Result<()> {
        if self.pieces.is_empty() {
            return Ok(());
        }
        self.bytes = 0;
        let (result, awaited) = bounded(1);
        let is_sent = self.results.send(awaited).is_ok()
            && self.jobs.send((mem::take(&mut self.pieces), result)).is_ok();
        if is_sent { Ok(()) } else { Err(io::Error::from(io::ErrorKind::BrokenPipe).into()) }
    }
}

fn check(context: &Context, source: Source, pieces: Vec<Piece>) -> Result<CheckedPieces> {
    let mut lines = Vec::with_capacity(pieces.len());
    let mut records = Vec::new();
    for piece in pieces {
        let line = piece.line;
        match piece.into_record() {
            Ok(record) => {
                records.push(record);
                lines.push((line, None));
            }
            Err(refusal) => lines.push((line, Some(Box::new(refusal)))),
        }
    }
    let mut intake = Intake::of(source, Announce::Write, records);
    intake.check(context)?;
    intake.look_up(context)?;
    Ok(CheckedPieces { lines, intake })
}

/// Collects results up to `max_bytes`, or until the input pauses. `None` at the end of the input.
fn next_group(results: &Receiver<JobResult>, max_bytes: usize) -> Result<Option<CheckedGroup>> {
    let Ok(mut result) = results.recv() else { return Ok(None) };
    let started = Instant::now();
    let mut parts = Vec::new();
    let mut bytes = 0;
    loop {
        let part = result.recv().expect("checks do not panic")?;
        let refused = part.lines.len() - part.intake.len();
        bytes += part.intake.size_bytes() + refused * Intake::ITEM_BYTES;
        parts.push(part);
        if bytes >= max_bytes {
            return Ok(Some(CheckedGroup { parts, has_more: is_more_coming(results) }));
        }
        // Past the deadline only results that are there already join, so a trickle is committed.
        let linger = if bytes >= max_bytes / 8 { STREAM_LINGER } else { LINGER };
        let deadline = (started + linger).min(Instant::now() + LINGER);
        match results.recv_deadline(deadline) {
            Ok(next) => result = next,
            Err(_) => return Ok(Some(CheckedGroup { parts, has_more: false })),
        }
    }
}

/// Waits briefly for another result, without taking it.
fn is_more_coming(results: &Receiver<JobResult>) -> bool {
    let mut arrival = Select::new();
    arrival.recv(results);
    // A channel whose input has ended is ready too, but it is empty.
    arrival.ready_timeout(LINGER).is_ok() && !results.is_empty()
}
