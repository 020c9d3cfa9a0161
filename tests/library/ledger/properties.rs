//! What holds under seeded random and concurrent use.

use std::{sync::atomic::Ordering::SeqCst, thread};

use fastrand::Rng;
use sealkv::ledger::{column::*, *};

use super::{fresh, probed};

fn on_threads(work: impl Fn(u8, &mut Rng) + Sync) {
    let work = &work;
    thread::scope(|scope| {
        (0..4).for_each(|n| _ = scope.spawn(move || work(n, &mut Rng::with_seed(n.into()))))
    });
}

fn write(ledger: &Ledger, address: &Address, kind: u8, n: u8) -> bool {
    let mut batch = ledger.batch();
    batch.put(SLOTS, &(*address, 0), &[n; 32]);
    match kind {
        0 => return ledger.debit(address, n.into()).is_ok(),
        1 => batch.put(ACCOUNTS, address, &Account { balance: n.into(), nonce: 0 }),
        2 => batch.put_cf(CF_ACCOUNTS, address, &[n; 16]),
        3 => batch.delete_cf(CF_ACCOUNTS, address),
        4 => batch.put_cf("nowhere", b"", b""),
        _ => return false,
    }
    batch.commit().is_ok()
}

fn read(ledger: &Ledger, address: &Address) -> (Account, [u8; 32]) {
    (ledger.account(address).unwrap(), ledger.slot(address, 0).unwrap())
}

#[test]
fn cached_and_uncached_ledgers_agree_under_concurrent_writes_and_failed_commits() {
    let [(cached, cached_disk), (plain, plain_disk)] = [3, 0].map(|entries| {
        probed(|options| {
            (options.account_cache_entries, options.slot_cache_entries) = (entries, entries)
        })
    });
    // Each thread writes one address, while the others race to fill the cache with it.
    on_threads(|own, rng| {
        for _ in 0..500 {
            let (kind, n) = (rng.u8(..6), rng.u8(..4));
            assert_eq!(write(&cached, &[own; 32], kind, n), write(&plain, &[own; 32], kind, n));
            read(&cached, &[rng.u8(..4); 32]);
            assert_eq!(read(&cached, &[own; 32]), read(&plain, &[own; 32]));
        }
    });
    assert!(cached.stats().accounts.hits > 0);

    for (ledger, disk) in [(&cached, cached_disk), (&plain, plain_disk)] {
        read(ledger, &[0; 32]);
        disk.is_failing.store(true, SeqCst);
        assert!(!write(ledger, &[0; 32], 1, 99));
        disk.is_failing.store(false, SeqCst);
        assert!(!write(ledger, &[0; 32], 1, 98), "writing ends with a failed commit");
    }
    assert_eq!(read(&cached, &[0; 32]), read(&plain, &[0; 32]));
}

#[test]
fn concurrent_transfers_keep_the_total() {
    let ledger = probed(|options| options.account_cache_entries = 3).0;
    ledger.credit(&[0; 32], 1000).unwrap();
    on_threads(|_, rng| {
        for _ in 0..300 {
            let moved = ledger.transfer(&[rng.u8(..5); 32], &[rng.u8(..5); 32], rng.u128(..300));
            assert!(matches!(moved, Ok(()) | Err(Error::InsufficientFunds { .. })));
            let view = ledger.view().unwrap();
            let balances = (0..5).map(|n| view.get(ACCOUNTS, &[n; 32]).unwrap().balance);
            assert_eq!(balances.sum::<u128>(), 1000);
        }
    });
    assert!(ledger.stats().batches > 100);
}

#[test]
fn any_sequence_of_claims_pays_exactly_the_amount() {
    let mut rng = Rng::with_seed(7);
    for id in 0..90 {
        let (ledger, span) = (fresh(), u64::MAX >> rng.u32(2..64));
        let schedule = VestingSchedule {
            address: vec![1; 32],
            schedule_id: id,
            amount: (rng.u128(..) >> rng.u32(..128)).max(1),
            start_time: rng.u64(..=span),
            duration: rng.u64(..=span),
            cliff: rng.u64(..=span),
            vesting_type: [VestingType::Linear, VestingType::Cliff, VestingType::Staged]
                [id as usize % 3],
            vested_amount: 0,
            released_amount: 0,
        };
        ledger.create_vesting(&schedule).unwrap();
        on_threads(|_, rng| {
            (0..5).for_each(|_| _ = ledger.claim(id, rng.u64(..=2 * span)).unwrap())
        });
        ledger.claim(id, u64::MAX).unwrap();
        assert_eq!(ledger.account(&[1; 32]).unwrap().balance, schedule.amount);
        assert!(matches!(ledger.create_vesting(&schedule), Err(Error::ScheduleExists(_))));
    }
}
