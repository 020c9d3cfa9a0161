//! The outbox: the keys about which this node has something to settle with a source.
//!
//! A row's value is the time at which the errand began, and the errand unless it is `Confirm`. A
//! blob has one row, under its manifest's key.
//!
//! Until a node with a source runs on the store, there are no rows: all that the store holds counts
//! as unconfirmed. So an import into a new store pays nothing for the outbox.

use sealkv_backend::KeyRange;

use super::{baseline, key_walk::KeyWalk};
use crate::{
    Result,
    db::{Decoded, RowWalk, Rows},
    record::{
        BlobPart, DecodeError, Shape, Timestamp,
        codec::{Put, Reader},
    },
    store::{
        Errand, Scope, View, Writer,
        schema::{
            column::{self, META},
            counters::Counter,
        },
    },
};

const COLUMN: &str = "dkvs.outbox";
const IS_KEPT_KEY: &str = "keeps_outbox";
/// How many rows have the errand `Confirm`.
const UNCONFIRMED_KEY: &str = "unconfirmed";
/// A key below which there is no row. The write buffer keeps a mark for each removed row, and a scan
/// from the very start would pass all of them while a large outbox is worked off.
const LOWER_BOUND_KEY: &str = "outbox_lower_bound";
/// The most rows that are searched for the oldest unconfirmed write.
const SEARCHED_ROWS: usize = 4096;

/// Starts to keep an outbox, with a row for all that no trusted source has seen.
pub fn start_keeping(writer: &mut Writer<'_>) -> Result<()> {
    // On a node that has had a trusted sync, the records of others have been to a source.
    let takes_all = baseline::get(writer.rows())?.is_none();
    let now = writer.now.time;
    for column in [column::RECORDS, column::DELETES] {
        let mut walk = RowWalk::new(column, KeyRange::all());
        while let Some((key, _)) = walk.next(writer.rows())? {
            if !is_chunk_key(&key) && (takes_all || writer.slot(&key)?.notes().own_change.is_some())
            {
                set_errand(writer.rows_mut(), &key, Some(Errand::Confirm), now)?;
                writer.step_or_sync(1)?;
            }
        }
    }
    set_kept(writer.rows_mut(), true);
    Ok(())
}

/// Empties the outbox of a node that no longer has a source.
pub fn stop_keeping(writer: &mut Writer<'_>) -> Result<()> {
    set_kept(writer.rows_mut(), false);
    let now = writer.now.time;
    let mut walk = RowWalk::new(COLUMN, KeyRange::all());
    while let Some((key, _)) = walk.next(writer.rows())? {
        set_errand(writer.rows_mut(), &key, None, now)?;
        writer.step_or_sync(1)?;
    }
    Ok(())
}

/// The keys in `scope` that have an errand.
pub fn keys(scope: &Scope) -> KeyWalk {
    KeyWalk::new(&[COLUMN], scope)
}

/// Ends the errand of `key` if it still holds what it did in `agreed`, a view whose root a source has
/// signed.
pub fn confirm_under_root(writer: &mut Writer<'_>, agreed: &View, key: &[u8]) -> Result<()> {
    if let Some(record) = agreed.active().get(key)?
        && writer.slot(key)?.holds(&record)
    {
        writer.set_errand(key, None)?;
    }
    Ok(())
}

/// Streams the keys after `key` with their errands.
pub fn errands_after<'a>(
    rows: &'a Rows,
    key: &[u8],
) -> impl Iterator<Item = Result<(Vec<u8>, Errand)>> + use<'a> {
    rows.scan(COLUMN, vec![KeyRange::all().after(key)], |key, row| {
        Ok(Some((key.to_vec(), read(row)?.0)))
    })
}

/// How many own writes are unconfirmed.
pub fn unconfirmed(rows: &Rows) -> Result<u64> {
    if is_kept(rows)? {
        let count = counted(rows)?;
        // A repair may have dropped rows without counting them off.
        return Ok(if count > 0 && first_key(rows)?.is_some() { count } else { 0 });
    }
    let count = |column, range, is_counted: fn(&[u8]) -> bool| -> Result<u64> {
        rows.scan(column, vec![range], |key, _| Ok(is_counted(key).then_some(1))).sum()
    };
    let chunks = count(column::RECORDS, KeyRange::prefix(b"/blob/"), is_chunk_key)?;
    let deletes = count(column::DELETES, KeyRange::all(), |_| true)?;
    Ok(Counter::active().get(rows)?.count.saturating_sub(chunks) + deletes)
}

/// A time since which some write has been unconfirmed. It is the earliest unless there are many.
pub fn unconfirmed_since(rows: &Rows) -> Result<Option<Timestamp>> {
    if is_kept(rows)? && counted(rows)? == 0 {
        return Ok(None);
    }
    let mut earliest = None;
    for row in rows
        .scan(COLUMN, vec![from_lower_bound(rows)?], |_, row| read(row).map(Some))
        .take(SEARCHED_ROWS)
    {
        if let (Errand::Confirm, since) = row? {
            earliest = Some(earliest.map_or(since, |earliest: Timestamp| earliest.min(since)));
        }
    }
    Ok(earliest)
}

/// Moves the lower bound up to the first row, after many errands have ended.
pub fn raise_lower_bound(rows: &mut Rows) -> Result<()> {
    if let Some(first) = first_key(rows)? {
        rows.put_json(META, LOWER_BOUND_KEY, &String::from_utf8_lossy(&first));
    }
    Ok(())
}

pub fn is_kept(rows: &Rows) -> Result<bool> {
    Ok(rows.get_json(META, IS_KEPT_KEY)?.unwrap_or(false))
}

pub fn errand(rows: &Rows, key: &[u8]) -> Result<Option<Errand>> {
    Ok(rows.get(COLUMN, key, read)?.map(|(errand, _)| errand))
}

pub(super) fn set_kept(rows: &mut Rows, is_kept: bool) {
    rows.put_json(META, IS_KEPT_KEY, &is_kept);
}

/// An errand that the key has already keeps its time.
pub(super) fn set_errand(
    rows: &mut Rows,
    key: &[u8],
    new: Option<Errand>,
    now: Timestamp,
) -> Result<()> {
    let old = errand(rows, key)?;
    if old == new {
        return Ok(());
    }
    match new {
        Some(errand) => {
            let mut row = Vec::new();
            row.put_u64(now.0);
            row.extend((errand != Errand::Confirm).then_some(errand as u8));
            rows.writes.put(COLUMN, key, row);
            if key < lower_bound(rows)?.as_bytes() {
                rows.put_json(META, LOWER_BOUND_KEY, &String::from_utf8_lossy(key));
            }
        }
        None => rows.writes.delete(COLUMN, key),
    }
    let [was, is] = [old, new].map(|errand| u64::from(errand == Some(Errand::Confirm)));
    if was != is {
        let count = counted(rows)?.saturating_add(is).saturating_sub(was);
        rows.put_json(META, UNCONFIRMED_KEY, &count);
    }
    Ok(())
}

/// Counts the rows of format 1, all of which are unconfirmed writes.
pub(super) fn recount(rows: &mut Rows) -> Result<()> {
    let count: Result<u64> = rows.scan(COLUMN, vec![KeyRange::all()], |_, _| Ok(Some(1))).sum();
    rows.put_json(META, UNCONFIRMED_KEY, &count?);
    Ok(())
}

pub(super) fn check_row(column: &str, row: &[u8]) -> Decoded<()> {
    if column == COLUMN {
        read(&mut Reader(row))?;
    }
    Ok(())
}

fn lower_bound(rows: &Rows) -> Result<String> {
    Ok(rows.get_json(META, LOWER_BOUND_KEY)?.unwrap_or_default())
}

fn from_lower_bound(rows: &Rows) -> Result<KeyRange> {
    Ok(KeyRange::all().from(lower_bound(rows)?.as_bytes()))
}

fn first_key(rows: &Rows) -> Result<Option<Vec<u8>>> {
    rows.first_key(COLUMN, &from_lower_bound(rows)?)
}

fn counted(rows: &Rows) -> Result<u64> {
    Ok(rows.get_json(META, UNCONFIRMED_KEY)?.unwrap_or(0))
}

fn read(row: &mut Reader<'_>) -> Decoded<(Errand, Timestamp)> {
    let since = Timestamp(row.u64()?);
    let errand = if row.is_empty() { Some(Errand::Confirm) } else { Errand::from_repr(row.u8()?) };
    Ok((errand.ok_or(DecodeError::Invalid("unknown errand"))?, since))
}

fn is_chunk_key(key: &[u8]) -> bool {
    key.starts_with(b"/blob/")
        && matches!(Shape::parse(key), Ok(Shape::Blob { part: BlobPart::Chunk(_), .. }))
}
