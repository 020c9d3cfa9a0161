//! Directories, their locks and their size.

use std::env;

use sealkv::{
    DirectoryProblem, Draft, Error, Network, Options, Record, Store, Unavailable,
    store::BackendKind,
};
use sealkv_testkit::{
    backends::BACKENDS,
    clock::{DAY, HOUR},
    process::ran_in_own_process,
    signers::ALICE,
    store::*,
};
use tempfile::TempDir;

fn problem(result: sealkv::Result<Store>) -> DirectoryProblem {
    match result {
        Err(Error::Directory { problem, .. }) => problem,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_directory_opens_at_once_after_a_close_or_a_drop() {
    for &kind in BACKENDS {
        let (directory, mut options) = (TempDir::new().unwrap(), Options::default());
        options.backend = Some(kind);
        let (mut store, note) = (options.open(&directory).unwrap(), draft("/personal/@/a", "x"));
        for round in 1..=4 {
            let seq = store.write(&ALICE, &note).unwrap().record.seq();
            assert_eq!(seq, if kind == BackendKind::Memory { 1 } else { round });
            assert_eq!(problem(Store::open(&directory)), DirectoryProblem::InUse);
            if round % 2 == 0 {
                drop(store);
            } else {
                store.close().unwrap();
                assert!(store.get(note.key()).is_err() && store.write(&ALICE, &note).is_err());
            }
            store = Store::open(&directory).unwrap();
        }
    }
}

#[test]
fn a_directory_of_another_backend_or_network_is_refused() {
    let directory = TempDir::new().unwrap();
    Store::open(&directory).unwrap();
    let [mut sled, mut testnet] = [Options::default(), Options::default()];
    sled.backend = Some(BackendKind::Sled);
    testnet.network = Some(Network::Testnet);
    assert!(matches!(problem(sled.open(&directory)), DirectoryProblem::Backend { .. }));
    assert!(matches!(problem(testnet.open(&directory)), DirectoryProblem::Network { .. }));
    Store::open(&directory).unwrap();
}

#[test]
fn a_full_database_refuses_growth_until_deletes_or_pruning_make_room() {
    for mut rig in rigs() {
        let note = |id: u8, bytes| draft(&format!("/personal/@/{id}"), vec![id; bytes]);
        rig.keep(&ALICE, &note(1, 5000));
        rig.keep(&ALICE, &note(2, 5000).ttl(HOUR));
        rig.options.policy.max_disk_bytes = 1;
        rig.reopen();
        assert_eq!(unavailable(rig.write(&ALICE, &note(3, 4000))), Unavailable::DiskFull);
        rig.keep(&ALICE, &note(1, 4990));
        rig.keep(&ALICE, &Draft::delete(note(1, 0).key()));
        rig.keep(&ALICE, &note(3, 4000));
        assert_eq!(unavailable(rig.write(&ALICE, &note(4, 4000))), Unavailable::DiskFull);
        rig.clock.advance(DAY);
        assert_eq!(rig.prune().unwrap(), 1);
        rig.keep(&ALICE, &note(4, 4000));
    }
}

#[test]
fn a_full_database_takes_a_value_of_the_same_size_with_a_longer_signature() {
    let mut rig = StoreRig::new(BackendKind::default(), |_| ());
    let reading = draft("/personal/@/reading", "21.5");
    let revisions = Vec::from_iter((1..20).map(|seq| rig.sign(&ALICE, &reading, seq)));
    let grows = |pair: &&[Record]| pair[0].as_bytes().len() < pair[1].as_bytes().len();
    let pair = revisions.windows(2).find(grows).unwrap();
    assert_stored(rig.put(pair[0].clone()));
    rig.options.policy.max_disk_bytes = 1;
    rig.reopen();
    assert_stored(rig.put(pair[1].clone()));
}

#[test]
fn the_default_database_levels_off_under_heavy_overwriting() {
    let rig =
        StoreRig::new(BackendKind::default(), |options| options.policy.change_log_bytes = 4096);
    let overwrite = |seqs: std::ops::Range<u64>| {
        let sizes = seqs.map(|seq| {
            let note = |id| draft(&format!("/personal/@/{id}"), [seq as u8; 12_000]);
            let verdicts = rig.put_many((0..10).map(|id| rig.sign(&ALICE, &note(id), seq)));
            verdicts.unwrap().into_iter().for_each(assert_stored);
            rig.backend.size_bytes().unwrap()
        });
        sizes.max().unwrap()
    };
    let (early, late) = (overwrite(0..10), overwrite(10..60));
    assert!(late <= 2 * early, "{early} bytes grew to {late}");
}

#[test]
fn a_store_stays_in_its_directory_when_the_program_leaves_its_own() {
    // All threads of a process share its working directory.
    if ran_in_own_process(
        module_path!(),
        "a_store_stays_in_its_directory_when_the_program_leaves_its_own",
    ) {
        return;
    }
    let [first, second] = [(); 2].map(|()| TempDir::new().unwrap());
    env::set_current_dir(&first).unwrap();
    let store = Store::open("data").unwrap();
    let key = store.directory().unwrap().writer_key().unwrap().public_key();
    env::set_current_dir(&second).unwrap();
    assert_eq!(store.directory().unwrap().writer_key().unwrap().public_key(), key);
    assert_eq!(second.path().read_dir().unwrap().count(), 0);
}
