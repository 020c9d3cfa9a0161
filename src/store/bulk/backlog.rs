//! The checked records of a long import, kept on disk so that they can be written in key order.
//!
//! A group in random order dirties about a page for each record. When many groups are merged by
//! key first, each page is visited once.

use std::io;

use sealkv_backend::{Backend, Durability};

use super::report::InputPlace;
use crate::{
    Result,
    db::{Decoded, Sorter, copy::ROWS_PER_SYNC},
    record::{
        Record,
        codec::{Put, Reader},
    },
    store::{
        rules::{
            fees::FeePolicy,
            source::{Outcome, Source},
        },
        schema::slot::{read_record, write_record},
        write::{
            apply::apply,
            candidate::{Announce, Candidate},
            context::Context,
            transaction::transact,
        },
    },
};

/// The backlog is written after this many groups, which bounds the disk that it takes.
const MAX_GROUPS: usize = 96;
/// It never takes more than the database's room divided by this. Its file is on the disk
/// until its records are stored, and stored they take two or three times as much.
const ROOM_DIVISOR: u64 = 8;
const BYTES_PER_SYNC: u64 = 16 << 20;

pub struct Backlog {
    sorter: Sorter,
    groups: usize,
    bytes: u64,
    /// Whether the database had room for a backlog when this one began.
    has_room: bool,
}

impl Backlog {
    pub fn new(context: &Context) -> Result<Self> {
        let has_room = has_room_for_group(context, 0)?;
        Ok(Self { sorter: context.sorter(), groups: 0, bytes: 0, has_room })
    }

    /// Whether `record` can be put off. Its fate must not depend on what other keys hold, which
    /// rules out quotas, owners and blobs.
    pub fn takes(&self, context: &Context, record: &Record) -> bool {
        self.has_room
            && matches!(context.fees.policy(), FeePolicy::Free)
            && context.database.is_persistent()
            && record.key_bytes().starts_with(b"/personal/")
    }

    pub fn is_empty(&self) -> bool {
        self.groups == 0
    }

    pub fn is_full(&self, context: &Context) -> Result<bool> {
        Ok(self.groups >= MAX_GROUPS || !has_room_for_group(context, self.bytes)?)
    }

    pub fn add(&mut self, mut group: Vec<(InputPlace, Record)>) -> io::Result<()> {
        if group.is_empty() {
            return Ok(());
        }
        group.sort_unstable_by(|(a_place, a), (b_place, b)| {
            (a.key_bytes(), a_place.position).cmp(&(b.key_bytes(), b_place.position))
        });
        self.groups += 1;
        self.bytes += group.iter().map(|(_, record)| record.size()).sum::<u64>();
        self.sorter.push_sorted(group.into_iter().map(|(place, record)| {
            let mut value = Vec::new();
            value.put_u64(place.line).put_u64(place.position);
            write_record(&mut value, &record);
            (record.key_bytes().to_vec(), value)
        }))
    }

    /// Stores all of the records durably. The revisions of one key keep their order.
    pub fn commit(
        self,
        context: &Context,
        mut on_verdict: impl FnMut(InputPlace, Result<Outcome>),
    ) -> Result<()> {
        let mut rows = self.sorter.into_sorted().peekable();
        while rows.peek().is_some() {
            // Verdicts are held back, since `on_verdict` must not run during the writer's turn.
            let mut outcomes = Vec::new();
            let mut refusals = Vec::new();
            transact(context, Durability::Synced, |writer| {
                let mut bytes = 0;
                for row in rows.by_ref().take(ROWS_PER_SYNC as usize) {
                    let (key, value) = row?;
                    let (place, record) = decode(&key, &value).map_err(io::Error::other)?;
                    let candidate = Candidate {
                        record: &record,
                        capacity: None,
                        source: Source::Import,
                        announce: Announce::Write,
                    };
                    match apply(writer, candidate) {
                        Ok(applied) => outcomes.push((place, applied.outcome)),
                        Err(error) if error.is_verdict() => refusals.push((place, error)),
                        Err(error) => return Err(error),
                    }
                    writer.step()?;
                    bytes += record.size();
                    if bytes >= BYTES_PER_SYNC {
                        break;
                    }
                }
                Ok(())
            })?;
            for (place, outcome) in outcomes {
                on_verdict(place, Ok(outcome));
            }
            for (place, error) in refusals {
                on_verdict(place, Err(error));
            }
        }
        Ok(())
    }
}

/// Whether a backlog of so many bytes can take another group, which the queue's share bounds.
fn has_room_for_group(context: &Context, bytes: u64) -> Result<bool> {
    Ok(bytes + context.budget.queue as u64 <= context.database.room_to_grow()? / ROOM_DIVISOR)
}

fn decode(key: &[u8], value: &[u8]) -> Decoded<(InputPlace, Record)> {
    let mut value = Reader(value);
    let place = InputPlace { line: value.u64()?, position: value.u64()? };
    Ok((place, read_record(key, &mut value)?))
}
