//! Columns, batches, limits and caches.

use std::{sync::Arc, time::Duration};

use sealkv::{
    backend::Direction,
    host::ManualClock,
    ledger::{column::*, *},
    record::Timestamp,
};

use super::{fresh, probed};

const A: Address = [1; 32];
const B: Address = [2; 32];

#[test]
fn a_batch_with_one_bad_write_changes_nothing() {
    let ledger = probed(|options| options.max_batch_bytes = 10_000).0;
    let bad: [(&str, &[u8], &[u8]); 5] = [
        ("nowhere", b"", b""),
        (CF_ACCOUNTS, &A, &[1; 20]),
        (CF_ACCOUNTS, b"short", &[1; 24]),
        (CF_FL, &[0; MAX_KEY_BYTES + 1], b""),
        (CF_FL, b"", &[0; 10_000]),
    ];
    for (column, key, value) in bad {
        let mut batch = ledger.batch();
        batch.put(BONDS, &A, &1);
        batch.put_cf(column, key, value);
        assert!(batch.commit().is_err());
        assert_eq!(ledger.get(BONDS, &A).unwrap(), 0);
    }
}

#[test]
fn prefix_scans_stop_at_the_prefix_from_either_end() {
    let ledger = fresh();
    [&b"a"[..], b"a\xff\xff", b"b"].iter().for_each(|key| ledger.put_cf(CF_FL, key, b"").unwrap());
    assert_eq!(ledger.get_cf_prefix(CF_FL, b"a").unwrap().len(), 2);
    let last = ledger.scan_cf_prefix(CF_FL, b"a", 1, Direction::Backward).unwrap();
    assert_eq!(last, [(b"a\xff\xff".to_vec(), vec![])]);
}

#[test]
fn legacy_accounts_are_read_and_empty_ones_are_never_stored() {
    let ledger = fresh();
    ledger.put_cf(CF_ACCOUNTS, &A, &5u128.to_le_bytes()).unwrap();
    assert_eq!(ledger.account(&A).unwrap(), Account { balance: 5, nonce: 0 });
    ledger.transfer(&A, &B, 5).unwrap();
    assert_eq!(ledger.get_cf(CF_ACCOUNTS, &A).unwrap(), None);
    ledger.update(|update| update.increment_nonce(&B).and(update.debit(&B, 5))).unwrap();
    assert_eq!(ledger.account(&B).unwrap(), Account { balance: 0, nonce: 1 });
    ledger.put(SLOTS, &(A, 1), &[0; 32]).unwrap();
    assert_eq!(ledger.get_cf_prefix(CF_CONTRACTS, b"").unwrap(), []);
}

#[test]
fn amounts_out_of_range_change_nothing() {
    let ledger = fresh();
    ledger.credit(&A, u128::MAX).and(ledger.credit(&B, 1)).unwrap();
    let before = ledger.database_root().unwrap();
    assert!(matches!(ledger.transfer(&B, &A, 1), Err(Error::OutOfRange(_))));
    assert!(matches!(ledger.debit(&B, 2), Err(Error::InsufficientFunds { .. })));
    assert!(ledger.update(|update| update.change_supply(1, 2)).is_err());
    assert_eq!(ledger.database_root().unwrap(), before);
}

#[test]
fn values_end_at_exactly_16_mib() {
    let mut bytes = Block::at(1).encode().unwrap();
    bytes.resize(MAX_VALUE_BYTES, 0);
    assert_eq!(Block::decode(&bytes), Ok(Block::at(1)));
    bytes.push(0);
    assert!(matches!(Block::decode(&bytes), Err(Invalid::ValueTooLarge(_))));
    assert!(Receipt { return_data: bytes, ..Receipt::default() }.encode().is_err());
}

#[test]
fn damage_is_an_error_and_not_zero() {
    let ledger = fresh();
    ledger.put_cf(CF_BONDS, &A, b"odd").unwrap();
    assert!(matches!(ledger.get(BONDS, &A), Err(Error::Corrupt { column: "bonds", .. })));
}

#[test]
fn misuse_is_refused_by_name() {
    let (ledger, probe) = probed(|_| ());
    assert!(matches!(ledger.update(|_| ledger.credit(&A, 1)), Err(Error::NestedWrite)));
    assert!(matches!(Ledger::open(probe.clone()), Err(Error::AlreadyOpen)));
    let commit = || ledger.commit_block(&Block::at(1), &[], |update| update.credit(&A, 1));
    assert!(matches!((commit(), commit()), (Ok(()), Err(Error::StaleBlock { .. }))));
    ledger.put(SCHEMA, &(), &2).unwrap();
    drop(ledger);
    assert!(matches!(Ledger::open(probe), Err(Error::Schema(2))));
}

#[test]
fn the_least_recently_used_account_is_evicted() {
    let ledger = probed(|options| options.account_cache_entries = 2).0;
    let hits = [1, 2, 1, 3, 1, 2].map(|n| {
        ledger.account(&[n; 32]).unwrap();
        ledger.stats().accounts.hits
    });
    assert_eq!(hits, [0, 0, 1, 1, 2, 2]);
}

#[test]
fn a_score_expires_from_its_insertion() {
    let clock = Arc::new(ManualClock::new(Timestamp(0)));
    let ledger = probed(|options| options.clock = clock.clone()).0;
    let scores = [1.0, 2.0, 3.0].map(|computed| {
        clock.advance(Duration::from_secs(800));
        ledger.score(9, TransactionClass::System, || computed)
    });
    assert_eq!(scores, [1.0, 1.0, 3.0]);
}

#[cfg(feature = "prometheus")]
#[test]
fn metrics_follow_the_work() {
    let (ledger, mut registry, mut text) = (fresh(), Default::default(), String::new());
    ledger.register_metrics(&mut registry);
    ledger.credit(&A, 1).and(ledger.account(&A)).and(ledger.compact()).unwrap();
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    for line in [
        "cache_hits_total 1",
        "cache_hit_rate 50",
        "key_count 2",
        "write_latency_ms_count 1",
        "compaction_duration_sec_count 1",
    ] {
        assert!(text.contains(&format!("\nstorage_{line}")), "{line} in {text}");
    }
}

#[cfg(feature = "tempfile")]
#[test]
fn a_temporary_ledger_leaves_nothing_behind() {
    let ledger = Options::default().open_temporary().unwrap();
    let path = ledger.temporary_directory().unwrap().to_owned();
    assert!(path.exists());
    drop(ledger);
    assert!(!path.exists());
}
