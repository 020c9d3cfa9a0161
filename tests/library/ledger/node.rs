//! Syncing, crashes, and the join with the record store.

use std::{
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    sync::atomic::Ordering::SeqCst,
    thread,
    time::{Duration, Instant},
};

use sealkv::{
    Draft, Key, Signer, Store,
    ledger::{column::*, *},
    record::Height,
    store::BackendKind,
};
use sealkv_testkit::{
    backends::{BACKENDS, DISK_BACKENDS},
    process::test_command,
};

use super::probed;

fn syncing_every(interval: Duration) -> Option<Profile> {
    let mut profile = Profile::PRODUCTION;
    profile.sync_interval = interval;
    Some(profile)
}

fn open(path: &Path, kind: BackendKind, interval: Duration) -> (Store, Ledger) {
    let (mut store, mut ledger) = (sealkv::Options::default(), Options::default());
    (store.backend, ledger.profile) = (Some(kind), syncing_every(interval));
    store.open_with_ledger(path, ledger).unwrap()
}

fn commit(ledger: &Ledger, height: u64) {
    let (from, to) = Default::default();
    let transaction = Transaction {
        from,
        to,
        amount: 1,
        nonce: height,
        fee: None,
        data: None,
        pubkey: vec![],
        sig: [0; 64],
        pre_verified: false,
    };
    let executed =
        Executed { hash: transaction.hash().unwrap(), transaction, receipt: Receipt::default() };
    let pay = |update: &mut Update<'_>| (0..20).try_for_each(|n| update.credit(&[n; 32], 1));
    ledger.commit_block(&Block::at(height), &[executed], pay).unwrap();
}

#[test]
fn a_profile_syncs_on_request_and_on_drop_but_records_at_once() {
    let (ledger, disk) = probed(|options| options.profile = syncing_every(Duration::MAX));
    let store = sealkv::Options::default().open_backend(disk.clone()).unwrap();
    let has_synced = || disk.syncs.swap(0, SeqCst) > 0;
    has_synced();
    commit(&ledger, 1);
    assert!(!has_synced());
    let signer = Signer::generate().unwrap();
    store
        .write(&signer, &Draft::new(&Key::personal(signer.account_id(), "a").unwrap(), "b"))
        .unwrap();
    assert!(has_synced());
    ledger.flush().unwrap();
    assert!(has_synced());
    commit(&ledger, 2);
    drop(ledger);
    assert!(has_synced());
}

#[test]
fn the_interval_syncs_with_no_further_call() {
    let (ledger, disk) =
        probed(|options| options.profile = syncing_every(Duration::from_millis(10)));
    for height in 1..4 {
        ledger.flush().unwrap();
        let (before, start) = (disk.syncs.load(SeqCst), Instant::now());
        commit(&ledger, height);
        while disk.syncs.load(SeqCst) == before {
            assert!(start.elapsed() < Duration::from_secs(30));
            thread::sleep(Duration::from_millis(1));
        }
    }
}

#[test]
fn blocks_expire_and_prune_records_and_roots_match_on_every_backend() {
    let mut roots = Vec::new();
    for &kind in BACKENDS {
        let directory = tempfile::tempdir().unwrap();
        let (store, ledger) = open(directory.path(), kind, Duration::from_secs(30));
        let signer = Signer::generate().unwrap();
        let key = Key::personal(signer.account_id(), "a").unwrap();
        store.write(&signer, &Draft::new(&key, "b").expiry_height(Height(100))).unwrap();
        for (height, expected) in [(99, [true, true]), (100, [false, true]), (144, [false, false])]
        {
            commit(&ledger, height);
            let found = [store.get(&key), store.view().unwrap().get_retained(&key)];
            assert_eq!(found.map(|record| record.unwrap().is_some()), expected, "{kind} {height}");
        }
        roots.push([ledger.state_root().unwrap(), ledger.database_root().unwrap()]);
    }
    assert!(roots.iter().all(|root| *root == roots[0]));
}

/// The test starts itself again as the process to be killed.
#[test]
fn a_kill_never_leaves_part_of_a_block() {
    if let (Some(path), Ok(plan)) = (env::var_os("LEDGER_DIRECTORY"), env::var("LEDGER_PLAN")) {
        let (kind, interval) = plan.split_once(' ').unwrap();
        let interval = Duration::from_millis(interval.parse().unwrap());
        let (_, ledger) = open(path.as_ref(), kind.parse().unwrap(), interval);
        for height in (ledger.chain().height().unwrap().0 + 1..).take(100_000) {
            commit(&ledger, height);
            println!("\ncommitted {height}");
        }
        return;
    }
    let mut rng = fastrand::Rng::with_seed(9);
    for &kind in DISK_BACKENDS {
        let directory = tempfile::tempdir().unwrap();
        for interval in [0, 2, 0, 2] {
            let mut child = test_command(module_path!(), "a_kill_never_leaves_part_of_a_block")
                .arg("--nocapture")
                .env("LEDGER_DIRECTORY", directory.path())
                .env("LEDGER_PLAN", format!("{kind} {interval}"))
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let lines = BufReader::new(child.stdout.take().unwrap()).lines();
            let mut heights =
                lines.filter_map(|line| line.ok()?.strip_prefix("committed ")?.parse::<u64>().ok());
            let acknowledged = heights.nth(rng.usize(5..30));
            thread::sleep(Duration::from_micros(rng.u64(..3000)));
            child.kill().and(child.wait()).unwrap();
            let acknowledged = acknowledged.expect("the child commits blocks");

            let (store, ledger) = open(directory.path(), kind, Duration::ZERO);
            let (head, model) = (ledger.head().unwrap().unwrap().height, super::fresh());
            assert!(interval > 0 || head >= acknowledged, "{kind} lost a synced block");
            (1..=head).for_each(|height| commit(&model, height));
            assert_eq!(ledger.view().unwrap().count(CF_RECEIPTS).unwrap(), head);
            assert_eq!(ledger.database_root().unwrap(), model.database_root().unwrap(), "{kind}");
            store.close().unwrap();
        }
    }
}
