//! Vesting schedules in exact integers.

use serde::{Deserialize, Serialize};

use super::{
    error::{Invalid, Result},
    layout::Address,
    value::{Value, exactly, record_value},
};

/// An amount that becomes an account's own over time. Times are Unix seconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VestingSchedule {
    /// The account that claims pay.
    pub address: Vec<u8>,
    /// Its key, unique in the ledger.
    pub schedule_id: u64,
    /// What it pays in all.
    pub amount: u128,
    /// Nothing is vested before this.
    pub start_time: u64,
    /// The seconds from the start to the end, the cliff included.
    pub duration: u64,
    /// The seconds from the start in which nothing vests, unless the type is linear.
    pub cliff: u64,
    /// The shape of the curve.
    pub vesting_type: VestingType,
    /// What was vested at the last claim. Nothing is computed from it.
    pub vested_amount: u128,
    /// What claims have paid.
    pub released_amount: u128,
}

/// How an amount vests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VestingType {
    /// Evenly from the start to the end, with no cliff.
    Linear,
    /// Evenly from the cliff to the end.
    Cliff,
    /// Nothing before the cliff, and from then on as much as `Linear`.
    Staged,
}

record_value!(VestingSchedule {
    fn validate(&self) -> Result<(), Invalid> {
        if self.amount == 0 {
            return Err(Invalid::Rule("a schedule's amount must be above zero"));
        }
        if self.released_amount > self.amount {
            return Err(Invalid::Rule("a schedule cannot have released more than its amount"));
        }
        if self.vested_amount > 0 && self.vested_amount < self.released_amount {
            return Err(Invalid::Rule("a schedule cannot have released more than has vested"));
        }
        Ok(())
    }
});

impl VestingSchedule {
    /// What has vested by `now`, claimed or not.
    pub fn vested(&self, now: u64) -> u128 {
        let Some(elapsed) = now.checked_sub(self.start_time) else { return 0 };
        match self.vesting_type {
            VestingType::Cliff | VestingType::Staged if elapsed < self.cliff => 0,
            VestingType::Linear | VestingType::Staged => self.share(elapsed, self.duration),
            VestingType::Cliff => {
                self.share(elapsed - self.cliff, self.duration.saturating_sub(self.cliff))
            }
        }
    }

    /// What a claim at `now` would pay.
    pub fn releasable(&self, now: u64) -> u128 {
        self.vested(now).saturating_sub(self.released_amount)
    }

    /// What has not vested by `now`.
    pub fn locked(&self, now: u64) -> u128 {
        self.amount - self.vested(now)
    }

    /// Whether all of the amount has vested and been paid.
    pub fn is_completed(&self, now: u64) -> bool {
        self.locked(now) == 0 && self.released_amount >= self.amount
    }

    /// `amount * part / whole` to the nearest unit, split so that no product passes 128 bits.
    fn share(&self, part: u64, whole: u64) -> u128 {
        if part >= whole {
            return self.amount;
        }
        let (part, whole) = (u128::from(part), u128::from(whole));
        self.amount / whole * part + (self.amount % whole * part + whole / 2) / whole
    }

    /// Checks that the schedule is valid, and returns the account that it pays.
    pub(super) fn payee(&self) -> Result<Address, Invalid> {
        self.validate()?;
        exactly("an address", &self.address)
    }
}
