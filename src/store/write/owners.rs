//! Asking the resolver who owns a name, and acting on its answer.
//!
//! The resolver may be slow, so it is asked outside the writer's turn. The commit then checks that
//! nothing has happened to the name meanwhile.

use sealkv_backend::Durability;
use serde::{Deserialize, Serialize};

use super::{context::Context, displace, transaction::transact, writer::Writer};
use crate::{
    Result, Unavailable,
    db::{RowWalk, Rows},
    host::{Identity, NameQuery},
    record::{Cause, Moment, Namespace, Prefix, PublicKey, Record, Shape, Timestamp, name_id},
    store::{
        read::{Active, Scope},
        rules::owners::{NOT_THE_OWNER, OwnedPath},
        schema::{
            changes::Notice, column, displaced::DisplacedReason, names::NameRow, retired::Retired,
            slot::Slot,
        },
    },
};

/// A resolver's answer, with the counts of the name's row from before it was asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resolution {
    pub identity: Identity,
    asked_at: Timestamp,
    marks: u64,
    answers: u64,
}

/// Marks each name durably, then resolves it. Returns how many records lapsed as a result.
pub fn names_transferred(context: &Context, names: &[&str]) -> Result<u64> {
    let mut paths = Vec::new();
    for name in names.iter().map(|name| name.trim().to_lowercase()) {
        if !name.is_empty() {
            let id = name_id(&name);
            paths.extend([format!("/name/{id}"), format!("/svc/{id}")]);
        }
    }
    transact(context, Durability::Synced, |writer| {
        for path in &paths {
            let mut row = NameRow::get(writer.rows(), path)?.unwrap_or_default();
            row.is_marked = true;
            row.marks = row.marks.wrapping_add(1);
            row.put(writer.rows_mut(), path);
            writer.step()?;
        }
        Ok(())
    })?;
    paths.iter().map(|path| resolve_again(context, path)).sum()
}

fn resolve_again(context: &Context, path: &str) -> Result<u64> {
    let rows = context.rows()?;
    // Nothing has expired at the earliest moment, so this also finds the records that the clock
    // hides. They could come back under the new owner otherwise.
    let active = Active { rows: &rows, now: Moment::default(), policy: &context.policy };
    let first_record = active.records(&Scope::from(&Prefix::new(path)?)).next();
    let Some(record) = first_record.transpose()? else { return Ok(0) };
    let resolution = match resolve(context, &rows, path, &record) {
        Err(error) if error.cause() == Some(Cause::Unresolved) => return Ok(0),
        resolution => resolution?,
    };
    transact(context, Durability::Synced, |writer| store_answer(writer, path, &resolution, false))
}

pub(super) fn owned<'a>(context: &Context, path: &'a str) -> OwnedPath<'a> {
    OwnedPath { path, network: context.network }
}

/// Whether what is stored shows that `record` may be written under `path`.
pub(super) fn needs_no_look_up(
    context: &Context,
    rows: &Rows,
    path: &str,
    record: &Record,
) -> Result<bool> {
    let Some(known) = NameRow::get(rows, path)? else { return Ok(false) };
    let slot = Slot::get(rows, record.key_bytes())?;
    let now = context.timekeeper.now();
    Ok(owned(context, path).needs_no_look_up(record, &slot, &known, &context.policy, now))
}

/// Asks the resolver about `path`, on behalf of the signer of `record`. It may block.
pub(super) fn resolve(
    context: &Context,
    rows: &Rows,
    path: &str,
    record: &Record,
) -> Result<Resolution> {
    let Some(resolver) = &context.host.resolver else {
        return Err(Cause::Unresolved.because("this node has no name resolver").into());
    };
    let NameRow { identity: last_owner, marks, answers, .. } =
        NameRow::get(rows, path)?.unwrap_or_default();
    let asked_at = context.timekeeper.now();
    let name = owned(context, path);
    let namespace = if path.starts_with("/name/") { Namespace::Name } else { Namespace::Svc };
    let address = PublicKey::from_sec1(record.pubkey()).map(|key| key.address(context.network));
    let address = address.unwrap_or_default();
    // A wrong answer about another name may have been stored, and must not be asked for again.
    let known_name = last_owner.as_ref().map(|owner| owner.name.as_str());
    let known_name = known_name.filter(|known| name_id(known) == name.id());
    let query = NameQuery { known_name, ..NameQuery::new(namespace, name.id(), &address) };
    let identity = resolver.resolve(&query).map_err(Unavailable::Resolver)?;
    let identity = identity.ok_or_else(|| Cause::Unresolved.because("no such name is known"))?;
    Ok(Resolution { identity, asked_at, marks, answers })
}

/// Repeats admission's check of the owner against what is stored now, and stores the resolver's
/// answer if admission needed one. [`Unavailable::Contended`] asks for a new look-up.
pub(super) fn recheck(
    writer: &mut Writer<'_>,
    record: &Record,
    resolution: Option<&Resolution>,
) -> Result<()> {
    let Some(path) = record.shape()?.owned_path() else { return Ok(()) };
    let Some(resolution) = resolution else {
        let still_holds = needs_no_look_up(writer.context, writer.rows(), path, record)?;
        return if still_holds { Ok(()) } else { Err(Unavailable::Contended.into()) };
    };
    let is_allowed = owned(writer.context, path).allows(&resolution.identity, record);
    store_answer(writer, path, resolution, is_allowed)?;
    Ok(Cause::PermissionDenied.unless(is_allowed, NOT_THE_OWNER)?)
}

/// Whether the signer of a record or delete command may no longer write its key.
pub(super) fn has_lost_permission(writer: &Writer<'_>, record: &Record) -> Result<bool> {
    let context = writer.context;
    let shape = record.shape()?;
    let Some(path) = shape.owned_path() else {
        return Ok(shape == Shape::System && !context.policy.is_system_key(record.pubkey()));
    };
    let owner = NameRow::get(writer.rows(), path)?.and_then(|row| row.identity);
    Ok(owner.is_some_and(|owner| !owned(context, path).allows(&owner, record)))
}

/// The retired entries of `key` that bear on the admitted `record`: those whose signer may still
/// write the key.
pub(super) fn valid_retired(
    writer: &Writer<'_>,
    key: &[u8],
    record: &Record,
) -> Result<Vec<Retired>> {
    let mut valid = Vec::new();
    for entry in Retired::of_key(writer.rows(), key)? {
        if !has_other_lost_permission(writer, &entry.record, record)? {
            valid.push(entry);
        }
    }
    Ok(valid)
}

/// Whether the signer of `other` may no longer write the key of the admitted `record`.
pub(super) fn has_other_lost_permission(
    writer: &Writer<'_>,
    other: &Record,
    record: &Record,
) -> Result<bool> {
    // The signer of `record` has just been checked, so only another one can have lost the key.
    Ok(other.pubkey() != record.pubkey() && has_lost_permission(writer, other)?)
}

/// Stores an answer, unless a transfer or another answer has come since it was asked for. Returns
/// how many records lapsed because it rules out their signer.
fn store_answer(
    writer: &mut Writer<'_>,
    path: &str,
    resolution: &Resolution,
    clears_mark: bool,
) -> Result<u64> {
    let mut row = NameRow::get(writer.rows(), path)?.unwrap_or_default();
    let is_new_owner = row.identity.as_ref() != Some(&resolution.identity);
    if row.marks != resolution.marks || (is_new_owner && row.answers != resolution.answers) {
        return Err(Unavailable::Contended.into());
    }
    let mut lapsed = 0;
    if is_new_owner {
        lapsed = lapse_former_owners(writer, path, &resolution.identity)?;
        row.identity = Some(resolution.identity.clone());
        row.answers = row.answers.wrapping_add(1);
    }
    row.resolved_at = resolution.asked_at;
    if clears_mark {
        row.is_marked = false;
    }
    row.put(writer.rows_mut(), path);
    Ok(lapsed)
}

fn lapse_former_owners(writer: &mut Writer<'_>, path: &str, owner: &Identity) -> Result<u64> {
    let name = owned(writer.context, path);
    let mut lapsed = 0;
    // Checking a signer derives its address, which is slow. A service's records have few signers,
    // so the last verdict is remembered.
    let mut last_signer = Vec::new();
    let mut is_allowed = false;
    for range in Scope::from(&Prefix::new(path)?).ranges() {
        let mut records = RowWalk::new(column::RECORDS, range);
        while let Some((key, _)) = records.next(writer.rows())? {
            let old = writer.slot(&key)?;
            let Some(record) = old.unlapsed() else { continue };
            if last_signer != record.pubkey() {
                last_signer = record.pubkey().to_vec();
                is_allowed = name.allows(owner, record);
            }
            if !is_allowed {
                // The name service can be wrong, and a lapsed record is soon pruned.
                if displace::is_own(writer, &old)? {
                    displace::keep_copy(writer, &old, DisplacedReason::Transferred)?;
                }
                writer.set(&old, &Slot::Lapsed(record.clone()), Notice::default())?;
                lapsed += 1;
            }
            writer.step()?;
        }
    }
    Ok(lapsed)
}
