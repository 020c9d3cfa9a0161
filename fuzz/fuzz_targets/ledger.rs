//! Any bytes, read as each type of value that the ledger stores.

#![no_main]

use sealkv::ledger::{Account, Ledger, Value, VestingSchedule, records::*};
use sealkv_fuzz::{Input, backend_of};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    macro_rules! each {
        ($($type:ty),+) => { $(has_one_encoding::<$type>(bytes);)+ };
    }
    each!(Block, Transaction, Receipt, ContractInfo, Proposal, OracleData, TreasuryState);
    each!(VestingSchedule, RewardBalance, FeeMetrics, NodeActivity, Monolith, PouScore);
    each!(u32, u64, u128, [u8; 32], [u8; 64]);

    // The legacy form has no nonce.
    let stored = [16, 24].contains(&bytes.len()).then(|| Input(bytes).array::<24>().to_vec());
    assert_eq!(Account::decode(bytes).ok().map(|account| account.encode().unwrap()), stored);

    if let Ok(schedule) = VestingSchedule::decode(bytes) {
        let mut rest = Input(&bytes[schedule.encode().unwrap().len()..]);
        check_vesting(&schedule, u64::from_le_bytes(rest.array()));
    }
});

/// The format ignores what follows a value, but needs every byte of it.
fn has_one_encoding<T: Value>(bytes: &[u8]) {
    let Ok(value) = T::decode(bytes) else { return };
    let written = value.encode().unwrap();
    assert!(bytes.starts_with(&written), "{}", std::any::type_name::<T>());
    assert!(T::decode(&written[..written.len() - 1]).is_err());
}

fn check_vesting(schedule: &VestingSchedule, delay: u64) {
    let VestingSchedule { start_time, cliff, duration, amount, schedule_id, .. } = *schedule;
    let marks =
        [0, delay, cliff, duration / 2, duration].map(|span| start_time.saturating_add(span));
    let mut times = marks.map(|time| [time.saturating_sub(1), time]).concat();
    times.sort_unstable();

    let vested = Vec::from_iter(times.iter().map(|&time| schedule.vested(time)));
    assert!(vested.is_sorted() && vested.iter().all(|&vested| vested <= amount));
    if let Some(end) = start_time.checked_add(duration.max(cliff)) {
        assert_eq!(schedule.vested(end), amount);
    }

    let ledger = Ledger::open(backend_of(&[])).unwrap();
    let is_fit = schedule.validate().is_ok() && schedule.address.len() == 32;
    assert_eq!(ledger.create_vesting(schedule).is_ok(), is_fit);
    if is_fit {
        let paid: u128 = times.iter().map(|&time| ledger.claim(schedule_id, time).unwrap()).sum();
        assert_eq!(paid, vested[vested.len() - 1].saturating_sub(schedule.released_amount));
        assert_eq!(ledger.account(schedule.address[..].try_into().unwrap()).unwrap().balance, paid);
    }
}
