//! Keeping deletes and expired revisions after their time, within a limit of size.

use std::{cmp::Reverse, collections::BinaryHeap};

use sealkv_backend::Durability;

use super::writer::Writer;
use crate::{
    Result,
    db::RowWalk,
    record::Record,
    store::{
        rules::cover::{keeps_retired, reaches_further, supersedes},
        schema::{
            column,
            counters::{self, Counter},
            retired::{self, Account, FOUND_NOTHING_ACCOUNT, Retired},
        },
    },
};

/// A key has several entries only if it was made anew from a lower seq, or has several signers.
const MAX_ENTRIES_PER_KEY: usize = 4;
/// The deletes that found nothing may take the limit divided by this.
const FOUND_NOTHING_DIVISOR: u64 = 8;
/// An eviction frees the limit divided by this, on top of the excess. Finding the largest accounts
/// takes a scan, which is thus shared by many entries.
const SLACK_DIVISOR: u64 = 256;
/// How many of the largest accounts one scan finds.
const RIVAL_ACCOUNTS: usize = 4096;

/// Remembers a delete command or an expired revision, unless an entry of its key says as much.
pub fn retire(writer: &mut Writer<'_>, record: &Record, found_nothing: bool) -> Result<()> {
    retire_beside(writer, record, None, found_nothing)
}

/// The same for a record that has lost its key to `holder`.
pub fn retire_beside(
    writer: &mut Writer<'_>,
    record: &Record,
    holder: Option<&Record>,
    found_nothing: bool,
) -> Result<()> {
    if !keeps_retired(record.shape()?) && !holder.is_some_and(|it| reaches_further(record, it)) {
        return Ok(());
    }
    let key = record.key_bytes();
    let mut entries = Retired::of_key(writer.rows(), key)?;
    if let Some(better) = entries.iter_mut().find(|it| supersedes(&it.record, record)) {
        if found_nothing || !better.found_nothing {
            return Ok(());
        }
        better.found_nothing = false;
        return writer.set_retired(key, &entries);
    }

    let mut new = Retired { record: record.clone(), retired_at: writer.now.time, found_nothing };
    for needless in entries.extract_if(.., |it| supersedes(record, &it.record)) {
        new.found_nothing &= needless.found_nothing;
    }
    entries.push(new);
    if entries.len() > MAX_ENTRIES_PER_KEY {
        entries.remove(entries.iter().position(|it| it.found_nothing).unwrap_or(0));
    }
    writer.set_retired(key, &entries)
}

/// Brings the retired entries within their limit. The oldest of the signer who has most go first,
/// so nobody can push out the deletes of a signer who has fewer.
pub fn evict_excess(writer: &mut Writer<'_>) -> Result<()> {
    let limit = writer.context.policy.retired_limit();
    let size_of = |writer: &Writer<'_>, account: &[u8]| -> Result<u64> {
        Ok(Counter::retired_of(account).get(writer.rows())?.bytes)
    };
    let total = |writer: &Writer<'_>| size_of(writer, &[]);
    let share = limit / FOUND_NOTHING_DIVISOR;
    if total(writer)? <= share {
        return Ok(());
    }
    let mut evictor = Evictor::new(FOUND_NOTHING_ACCOUNT);
    while size_of(writer, &FOUND_NOTHING_ACCOUNT)? > share && evictor.evict_oldest(writer)? {}

    while total(writer)? > limit {
        // The scan sees only what is committed.
        writer.commit(Durability::Deferred)?;
        let (mut largest, floor) = largest_accounts(writer)?;
        let before = total(writer)?;
        while total(writer)? > limit - limit / SLACK_DIVISOR
            && let Some((bytes, account)) = largest.pop()
            && bytes >= floor
        {
            let next = largest.peek().map_or(floor, |(bytes, _)| *bytes);
            let mut evictor = Evictor::new(account);
            while evictor.evict_oldest(writer)? {
                let left = size_of(writer, &account)?;
                if left < next || total(writer)? <= limit - limit / SLACK_DIVISOR {
                    largest.push((left, account));
                    break;
                }
            }
        }
        // Only a damaged counter can claim entries that are not there.
        if total(writer)? == before {
            break;
        }
    }
    Ok(())
}

/// The accounts with the most bytes, and a size that no other account exceeds.
fn largest_accounts(writer: &Writer<'_>) -> Result<(BinaryHeap<(u64, Account)>, u64)> {
    let mut kept = BinaryHeap::new();
    let mut floor = 0;
    for account in counters::retired_accounts(writer.rows()) {
        kept.push(Reverse(account?));
        if kept.len() > RIVAL_ACCOUNTS
            && let Some(Reverse((bytes, _))) = kept.pop()
        {
            floor = floor.max(bytes);
        }
    }
    Ok((kept.into_iter().map(|Reverse(account)| account).collect(), floor))
}

/// Walks one account's entries from the oldest on.
struct Evictor {
    by_age: RowWalk,
}

impl Evictor {
    fn new(account: Account) -> Self {
        Self { by_age: RowWalk::new(column::DEADLINES, retired::by_age(&account)) }
    }

    /// Returns false if the account has no entry left.
    fn evict_oldest(&mut self, writer: &mut Writer<'_>) -> Result<bool> {
        let Some((age_key, _)) = self.by_age.next(writer.rows())? else { return Ok(false) };
        let key = retired::subject(&age_key);
        let mut entries = Retired::of_key(writer.rows(), key)?;
        entries.retain(|entry| entry.age_key() != age_key);
        writer.set_retired(key, &entries)?;
        writer.step()?;
        Ok(true)
    }
}
