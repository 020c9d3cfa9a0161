//! Which records a delete, or a revision that has expired, keeps out.
//!
//! These rules have no clock and no setting in them, so every node gives the same answer at any
//! time.

use std::time::Duration;

use crate::record::{MAX_CLOCK_SKEW, Record, Shape, Timestamp};

/// A delete covers records that were issued up to this long after it. So it beats a writer who had
/// not heard of it yet, but a replay of it spares a key that was made anew much later.
const DELETE_REACH: Duration = Duration::from_secs(7 * 86_400);

/// Whether `cover`, which is a delete command or an expired revision, keeps `record` out.
pub fn covers(cover: &Record, record: &Record) -> bool {
    if cover.is_delete() {
        // Under a name, another signer may be a new owner, who may start from a low seq at once.
        let is_made_anew =
            record.issue_time() > cover.issue_time() && are_rival_signers(cover, record);
        return record.seq() <= cover.seq()
            && record.issue_time() < cover.issue_time() + DELETE_REACH
            && !is_made_anew;
    }
    record.pubkey() == cover.pubkey()
        && record.rank() < cover.rank()
        && record.issue_time() <= cover.issue_time()
}

/// Whether `cover` keeps out all that `other` does, so that `other` need not be remembered.
pub fn supersedes(cover: &Record, other: &Record) -> bool {
    // Under a name, what a delete covers also depends on who signed it.
    if are_rival_signers(cover, other) {
        return false;
    }
    match (cover.is_delete(), other.is_delete()) {
        (true, true) => other.seq() <= cover.seq() && other.issue_time() <= cover.issue_time(),
        (false, true) => false,
        (_, false) => cover.hash() == other.hash() || covers(cover, other),
    }
}

/// Whether two records of one key lie under a name, and were signed by different keys.
pub fn are_rival_signers(first: &Record, second: &Record) -> bool {
    first.pubkey() != second.pubkey() && first.is_under_name()
}

/// Whether a key of this shape remembers its deletes and expired revisions. Records under `/tmp`
/// expire long before a delete's window ends.
pub fn keeps_retired(shape: Shape<'_>) -> bool {
    shape != Shape::Temporary
}

/// Whether both are deletes, and `loser` covers later records than `holder` does. `loser` is then
/// retired even under `/tmp`, where seqs start again and an old delete can outrank a new one.
pub fn reaches_further(loser: &Record, holder: &Record) -> bool {
    loser.is_delete() && holder.is_delete() && loser.issue_time() > holder.issue_time()
}

/// The issue time for a revision that replaces the same signer's `old` record.
///
/// A revision covers only what was issued no later, so it takes the date of a record that a clock
/// slightly ahead has signed. It does not follow a date so far ahead that peers would refuse it.
pub fn date_revision(old: &Record, now: Timestamp) -> Timestamp {
    if old.issue_time() <= now + MAX_CLOCK_SKEW { now.max(old.issue_time()) } else { now }
}

/// The issue time for a new delete of `target`.
///
/// If the target is dated ahead, the delete takes that date, so that it covers the target. But
/// peers refuse a date that is far ahead, so it stays near `now` unless our clock is in doubt.
pub fn date_delete(
    target: &Record,
    is_own: bool,
    now: Timestamp,
    is_clock_in_doubt: bool,
) -> Timestamp {
    // Under a name, another signer's record of the very same time could count as made anew after
    // the delete. So the delete is dated a millisecond later.
    let is_rival = !is_own && target.is_under_name();
    let wanted = now.max(target.issue_time() + Duration::from_millis(is_rival.into()));
    if is_clock_in_doubt { wanted } else { wanted.min(now + MAX_CLOCK_SKEW) }
}
