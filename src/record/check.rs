//! The checks that need only the record, the time and the height. Signatures are checked in the
//! module `verify`.

use std::time::Duration;

use super::{
    Cause, Fields, Height, Moment, Record, Refusal, Shape, Timestamp,
    fields::{DELETE_FLAG, VERSION},
};

/// How far two clocks may differ and still count as agreeing.
pub(crate) const MAX_CLOCK_SKEW: Duration = Duration::from_secs(600);

impl Fields<'_> {
    /// The first millisecond at which the time to live has run out.
    ///
    /// If the issue time plus the time to live overflows, the record counts as long expired. Other
    /// implementations let that sum wrap, and nodes must agree.
    pub(crate) fn expiry_time(&self) -> Option<Timestamp> {
        if self.ttl == 0 {
            return None;
        }
        let last_alive = self.issue_time.checked_add(self.ttl).unwrap_or(0);
        last_alive.checked_add(1).map(Timestamp)
    }

    pub(crate) fn is_expired(&self, now: Moment) -> bool {
        let by_height = self.expiry_height != 0 && self.expiry_height <= now.height.0;
        by_height || self.expiry_time().is_some_and(|end| now.time >= end)
    }
}

impl Record {
    /// Whether the record's time or height has passed.
    pub fn is_expired(&self, now: Moment) -> bool {
        self.fields().is_expired(now)
    }

    /// Whether the record ends its key and may keep others out: it is a delete, or has expired.
    pub(crate) fn is_cover(&self, now: Moment) -> bool {
        self.is_delete() || self.is_expired(now)
    }

    /// Whether the record could expire while `other` is still alive.
    pub fn ends_before(&self, other: &Self) -> bool {
        fn sooner<T: Ord>(ours: Option<T>, theirs: Option<T>) -> bool {
            ours.is_some_and(|ours| theirs.is_none_or(|theirs| ours < theirs))
        }
        sooner(self.fields().expiry_time(), other.fields().expiry_time())
            || sooner(self.expiry_height(), other.expiry_height())
    }

    /// The moment at which the record was issued, with no height. Judged by it, the record has
    /// neither run out nor come from the future.
    pub(crate) fn issue_moment(&self) -> Moment {
        Moment { time: self.issue_time(), height: Height(0) }
    }

    /// The checks that come before the signature, in the protocol's order.
    pub(crate) fn check_header(&self, now: Moment, from_peer: bool) -> Result<(), Refusal> {
        let fields = self.fields();
        Cause::InvalidRecord.unless(fields.version == VERSION, "the version is not 1")?;
        self.shape()?;
        Cause::InvalidRecord.unless(fields.flags & !DELETE_FLAG == 0, "unknown flags")?;
        Cause::InvalidRecord.unless(fields.issue_time != 0, "the issue time is 0")?;
        Cause::IssuedInFuture.unless(
            self.issue_time() <= now.time + MAX_CLOCK_SKEW,
            "the issue time is more than ten minutes ahead of this node's clock",
        )?;
        // A peer's delete is accepted even if it has expired. Otherwise a node that was offline
        // would keep the deleted record, and spread it again.
        let exempt = from_peer && self.is_delete();
        Cause::Expired.unless(exempt || !fields.is_expired(now), "its time or height has passed")
    }

    /// Whether the signer may write the key, as far as the key alone decides that.
    pub(crate) fn check_signer(&self) -> Result<(), Refusal> {
        let signer_starts = |id: &str| self.account_id().to_hex().starts_with(id.as_bytes());
        let signer_is = |id: &str| id.len() == 64 && signer_starts(id);
        let (is_allowed, rule) = match self.shape()? {
            Shape::Personal { account, .. } | Shape::Blob { account, .. } => {
                (signer_is(account), "the key belongs to another account")
            }
            Shape::Share { mailbox, .. } => {
                (signer_is(mailbox), "only a mailbox's owner has shares")
            }
            Shape::Message { mailbox, .. } if self.is_delete() => {
                (signer_is(mailbox), "only a mailbox's owner deletes its messages")
            }
            Shape::Message { id, .. } => {
                (sender_of(id).is_none_or(signer_starts), "the message id names another sender")
            }
            Shape::Temporary | Shape::System | Shape::Name { .. } | Shape::Service { .. } => {
                return Ok(());
            }
        };
        Cause::PermissionDenied.unless(is_allowed, rule)
    }

    /// The check that comes after the signature.
    pub(crate) fn check_body(&self) -> Result<(), Refusal> {
        let is_delete_with_value = self.is_delete() && !self.value().is_empty();
        Cause::InvalidRecord.unless(!is_delete_with_value, "a delete command has a value")
    }
}

/// The digits in a message id of the form `s-<32 hex digits>-…`. Only an account whose id begins
/// with them may write that message.
fn sender_of(id: &str) -> Option<&str> {
    let (digits, _) = id.strip_prefix("s-")?.split_once('-')?;
    (digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}
