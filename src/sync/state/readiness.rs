//! Whether a node is fresh, stale, or still waiting for its first Mirror.

use super::{
    baseline::{self, Baseline},
    profile::Profile,
    subscriptions,
};
use crate::{
    Result,
    db::Rows,
    host::TimeReading,
    record::MAX_CLOCK_SKEW,
    store::{Policy, Standing},
};

/// The stored facts that, together with the time, tell whether a node is Ready or stale.
#[derive(Clone, Copy, Debug)]
pub struct Readiness {
    pub profile: Option<Profile>,
    /// `None` also if the stored baseline covers too little: only subscriptions on a node that
    /// stores everything, or nothing on a node that has subscribed since.
    baseline: Option<Baseline>,
}

impl Readiness {
    pub fn read(rows: &Rows) -> Result<Self> {
        let profile = Profile::get(rows)?;
        let stores_all = profile.is_none_or(|profile| profile.role.stores_all());
        let baseline = match baseline::get(rows)? {
            Some(baseline) if stores_all && !baseline.is_whole => None,
            Some(baseline) if baseline.is_empty && !subscriptions::get(rows)?.is_empty() => None,
            baseline => baseline,
        };
        Ok(Self { profile, baseline })
    }

    /// Whether the node may serve its peers.
    pub fn is_ready(&self, time: TimeReading, policy: &Policy) -> bool {
        !self.needs_baseline() || self.is_fresh(time, policy)
    }

    pub fn is_stale(&self, time: TimeReading, policy: &Policy) -> bool {
        self.has_trust() && !self.is_fresh(time, policy)
    }

    pub fn awaits_first_mirror(&self) -> bool {
        self.needs_baseline() && self.baseline.is_none()
    }

    pub fn standing(&self, time: TimeReading, policy: &Policy) -> Standing {
        if self.profile.is_none_or(|profile| profile.role.is_authority()) {
            Standing::Authority
        } else if self.is_fresh(time, policy) {
            Standing::Fresh
        } else {
            Standing::Stale
        }
    }

    fn is_fresh(&self, time: TimeReading, policy: &Policy) -> bool {
        // A baseline lapses before the delete window ends (by a day, with the default window), so
        // a fresh node cannot have missed a delete that has left its source's pages.
        let lifetime = policy.delete_window - policy.delete_margin();
        let is_recent =
            |Baseline { at, .. }| (at - MAX_CLOCK_SKEW..at + lifetime).contains(&time.now);
        self.baseline.is_some_and(is_recent) && !(self.has_trust() && time.doubt.is_some())
    }

    pub fn has_trust(&self) -> bool {
        self.profile.is_some_and(|profile| profile.has_trust)
    }

    fn needs_baseline(&self) -> bool {
        self.profile.is_some_and(|profile| profile.needs_baseline())
    }
}
