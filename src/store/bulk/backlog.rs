//! The checked records of a long import, kept on disk so that they can be written in key order.
//!
//! A group in random order dirties about a page for each record. When many groups are merged by
//! key first, each page is visited once.

use std::{io, slice};

use sealkv_backend::Backend;

use super::{pipeline::group_bytes, report::InputPlace};
use crate::{
    Result,
    db::{Decoded, Row, Sorter},
    record::{
        Hash, MAX_KEY_BYTES, Record,
        codec::{Put, Reader},
    },
    store::{
        rules::{
            quota::lacks_room,
            source::{Outcome, Source},
        },
        schema::slot::{read_record, write_record},
        write::{
            admit::Admitted,
            candidate::Announce,
            commit::{Committer, sort_key},
            context::Context,
            intake::Intake,
        },
    },
};

/// The backlog is written after this many groups, which bounds the disk that it takes.
const MAX_GROUPS: usize = 96;
/// It never takes more than the database's room divided by this. Its file is on the disk
/// until its records are stored, and stored they take two or three times as much.
const ROOM_DIVISOR: u64 = 8;

pub struct Backlog {
    sorter: Sorter,
    groups: usize,
    bytes: u64,
    /// Whether the database is on a disk, and had room for a backlog when this one began.
    is_open: bool,
}

impl Backlog {
    pub fn new(context: &Context) -> Result<Self> {
        let is_open = context.database.is_persistent() && has_room_for_group(context, 0)?;
        Ok(Self { sorter: context.sorter(), groups: 0, bytes: 0, is_open })
    }

    /// Whether records may be added. The answer never changes for one backlog, so that no record
    /// is stored before an earlier one that waits here.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn is_empty(&self) -> bool {
        self.groups == 0
    }

    pub fn is_full(&self, context: &Context) -> Result<bool> {
        Ok(self.groups >= MAX_GROUPS || !has_room_for_group(context, self.bytes)?)
    }

    pub fn add(&mut self, mut group: Vec<(InputPlace, Admitted)>) -> io::Result<()> {
        if group.is_empty() {
            return Ok(());
        }
        group.sort_unstable_by(|(a_place, a), (b_place, b)| {
            (sort_key(&a.record), a_place.position).cmp(&(sort_key(&b.record), b_place.position))
        });
        self.groups += 1;
        self.bytes += group.iter().map(|(_, admitted)| admitted.record.size()).sum::<u64>();
        self.sorter.push_sorted(group.into_iter().map(|(place, admitted)| {
            let (key, mut value) = begin_row(place, &admitted.record);
            admitted.set_aside(&mut value);
            (key, value)
        }))
    }

    /// Stores all of the records durably, in the order of [`sort_key`].
    pub fn commit(
        self,
        committer: &Committer,
        mut on_verdict: impl FnMut(InputPlace, &Record, Result<Outcome>) -> io::Result<()>,
    ) -> Result<()> {
        let context = &*committer.context;
        // Sorting may have put a record before the delete that makes room for it. So one that
        // finds no room is tried again after all the others.
        let mut without_room = context.sorter();
        let push_admitted = |intake: &mut Intake, key: &[u8], row: Reader<'_>| {
            intake.push_admitted(Admitted::read_back(key, row)?, Announce::Write);
            Ok(())
        };
        commit_rows(committer, self.sorter, push_admitted, |place, record, verdict| {
            if !verdict.as_ref().is_err_and(lacks_room) {
                return on_verdict(place, record, verdict);
            }
            let (key, mut value) = begin_row(place, record);
            write_record(&mut value, record);
            without_room.push(&key, &value)
        })?;

        let push_again = |intake: &mut Intake, key: &[u8], mut row: Reader<'_>| {
            intake.push(read_record(key, &mut row)?, Announce::Write);
            Ok(())
        };
        commit_rows(committer, without_room, push_again, on_verdict)
    }
}

/// Takes the records of `sorter` to their verdicts, half a group at a time. `push` adds a
/// record to an intake, given its key and what follows the [beginning](begin_row) of its row.
fn commit_rows(
    committer: &Committer,
    sorter: Sorter,
    push: impl Fn(&mut Intake, &[u8], Reader<'_>) -> Decoded<()>,
    mut on_verdict: impl FnMut(InputPlace, &Record, Result<Outcome>) -> io::Result<()>,
) -> Result<()> {
    let context = &*committer.context;
    let mut rows = sorter.into_sorted().peekable();
    while rows.peek().is_some() {
        let mut places = Vec::new();
        let mut intake = Intake::new(Source::Import);
        while intake.size_bytes() < group_bytes(context) / 2
            && let Some(row) = rows.next()
        {
            let (mut key, value) = row?;
            let mut value = Reader(&value);
            let place = read_beginning(&mut key, &mut value).map_err(io::Error::other)?;
            push(&mut intake, &key, value).map_err(io::Error::other)?;
            places.push(place);
        }
        intake.check(context)?;
        committer.finish(slice::from_mut(&mut intake))?;
        for (place, (record, verdict)) in places.into_iter().zip(intake.into_verdicts()) {
            on_verdict(place, &record, verdict)?;
        }
    }
    Ok(())
}

/// Whether a backlog of `bytes` can take another group. No group is larger than the queue's share
/// of the memory budget.
fn has_room_for_group(context: &Context, bytes: u64) -> Result<bool> {
    Ok(bytes + context.budget.queue as u64 <= context.database.room_to_grow()? / ROOM_DIVISOR)
}

/// Begins a record's row. The row's key is the [`sort_key`], and its value starts with the record's
/// place and the rest of the record's key.
fn begin_row(place: InputPlace, record: &Record) -> Row {
    let (key, rest_of_key) = record.key_bytes().split_at(sort_key(record).len());
    let mut value = Vec::with_capacity(size_of::<(InputPlace, Hash)>() + record.as_bytes().len());
    value.put_u64(place.line).put_u64(place.position).put_varbytes(rest_of_key);
    (key.to_vec(), value)
}

/// Reads what [`begin_row`] wrote, and completes `key`.
fn read_beginning(key: &mut Vec<u8>, value: &mut Reader<'_>) -> Decoded<InputPlace> {
    let place = InputPlace { line: value.u64()?, position: value.u64()? };
    key.extend(value.varbytes(MAX_KEY_BYTES)?);
    Ok(place)
}
