use std::{sync::Arc, time::Duration};

use sealkv::{
    Draft, Key, Network, Record, Store,
    backend::{Batch, Direction, Durability, KeyRange},
    host::{Clock, ManualClock},
    merkle::{Proof, ProofError},
    record::Hash,
    store::BackendKind,
    store::Repair,
};
use sealkv_testkit::{
    alice::{key, record},
    backends,
    clock::START,
    plain_root::plain_root,
    signers::{ALICE, signer},
    store::{active, fill, in_memory, open_small},
};

/// Clusters of all sizes, and keys that are prefixes of others.
fn random_path(rng: &mut fastrand::Rng) -> String {
    match rng.u8(..4) {
        0 => format!("{:x}", rng.u16(..600)),
        1 => format!("deep/cluster/{:03}", rng.u8(..70)),
        2 => format!("a{}", "a".repeat(rng.usize(..50))),
        _ => format!("{}/{}", rng.u8(..3), rng.u8(..45)),
    }
}

fn damage(store: &Store, repair: Repair) -> Vec<String> {
    store.check(repair, |_| {}, |_| Ok(())).unwrap().damage.into_keys().collect()
}

#[test]
fn any_history_gives_the_root_of_a_plain_rebuild_on_every_backend() {
    let writer = ALICE.clone();
    for seed in 0..6 {
        let (mut rng, dir) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let kind = match seed {
            0 => BackendKind::Redb,
            1 => BackendKind::Sled,
            _ => BackendKind::Memory,
        };
        let backend = backends::open(kind, dir.path().join("db"), 1 << 20);
        let clock = Arc::new(ManualClock::new(START));
        let mut store = open_small(backend.clone(), &clock);
        for round in 1..=70 {
            // Most rounds are small enough to be taken in change by change.
            let count = if rng.u8(..12) == 0 { 150 } else { rng.usize(..24) };
            let drafts = (0..count).map(|_| match (key(&random_path(&mut rng)), rng.u8(..10)) {
                (key, 0..3) => Draft::delete(&key),
                (key, 3) => Draft::new(&key, "short").ttl(Duration::from_secs(rng.u64(1..400_000))),
                (key, _) => Draft::new(&key, "long"),
            });
            let records = drafts.map(|draft| draft.sign(&writer, round, clock.now()).unwrap());
            fill(&store, &Vec::from_iter(records));
            clock.advance(Duration::from_secs(rng.u64(..40_000)));
            if rng.u8(..10) == 0 {
                store = open_small(backend.clone(), &clock);
            }
            let expected = plain_root(&active(&store));
            assert_eq!(
                store.tree().unwrap().root().unwrap(),
                expected,
                "seed {seed}, round {round}"
            );
            assert_eq!(store.checkpoint().unwrap().merkle_root, Some(expected));
            if round % 14 == 0 {
                assert_eq!(damage(&store, Repair::Nothing), [""; 0], "seed {seed}, round {round}");
            }
        }
    }
}

#[test]
fn a_tree_holds_still_while_the_store_moves() {
    let store = in_memory(&[record("a", 1)]);
    let tree = store.tree().unwrap();
    let root = tree.root().unwrap();
    fill(&store, &[record("b", 1)]);
    assert_ne!(store.tree().unwrap().root().unwrap(), root);
    assert_eq!(tree.prove(&key("b")).unwrap().verify(&key("b"), root), Ok(None));
}

#[test]
fn every_key_is_proven_present_or_absent() {
    let mut rng = fastrand::Rng::with_seed(1);
    for size in [0, 1, 2, 33, 400] {
        let store =
            in_memory(&Vec::from_iter((0..size).map(|_| record(&random_path(&mut rng), 1))));
        let (tree, root) = (store.tree().unwrap(), plain_root(&active(&store)));
        let others = ["/tmp/x", "/blob/0/x", "/name/a"].map(Key::new).into_iter().flatten();
        for key in (0..200).map(|_| key(&random_path(&mut rng))).chain(others) {
            let json = serde_json::to_string(&tree.prove(&key).unwrap()).unwrap();
            let proof: Proof = serde_json::from_str(&json).unwrap();
            assert_eq!(proof.verify(&key, root).unwrap(), store.get(&key).unwrap().as_ref());
        }
    }
}

#[test]
fn a_proof_fails_for_another_key_record_or_root_and_after_any_change_of_a_byte() {
    let records = Vec::from_iter((0..100).map(|n| record(&format!("k{n}"), 1)));
    let tree = in_memory(&records).tree().unwrap();
    let root = tree.root().unwrap();
    let other = key("k8");
    for (key, held) in [(key("k7"), Some(records[7].clone())), (key("k7x"), None)] {
        let (proof, check) = (tree.prove(&key).unwrap(), |bytes: &[u8], record: Option<Record>| {
            Proof::from_bytes(bytes, record).and_then(|proof| proof.verify(&key, root).map(drop))
        });
        let bytes = proof.to_bytes();
        assert_eq!(check(&bytes, held.clone()), Ok(()));
        assert_eq!(proof.verify(&other, root), Err(ProofError::WrongKey));
        assert_eq!(proof.verify(&key, Hash::of("another")), Err(ProofError::WrongRoot));
        for other in [None, Some(record("k7", 2)), Some(records[8].clone())]
            .into_iter()
            .filter(|it| *it != held)
        {
            assert_eq!(check(&bytes, other), Err(ProofError::WrongRecord));
        }
        for (index, flip) in (0..bytes.len()).flat_map(|index| [(index, 1), (index, 0x80)]) {
            let mut altered = bytes.clone();
            altered[index] ^= flip;
            assert!(Proof::from_bytes(&altered, held.clone()).is_err(), "byte {index}");
            // A forger would mend the checksum.
            let (body, checksum) = altered.split_at_mut(bytes.len() - 4);
            checksum.copy_from_slice(&Hash::of(body).as_bytes()[..4]);
            assert!(altered == bytes || check(&altered, held.clone()).is_err(), "byte {index}");
            assert!(check(&bytes[..index], held.clone()).is_err());
        }
    }
}

#[test]
fn no_other_keys_path_shows_a_stored_key_to_be_absent() {
    let records = Vec::from_iter((10..80).map(|n| record(&format!("k{n}"), 1)));
    let tree = in_memory(&records).tree().unwrap();
    let (root, victim) = (tree.root().unwrap(), key("k42"));
    for other in (10..99).filter(|&n| n != 42) {
        let mut forged = tree.prove(&key(&format!("k{other}"))).unwrap().to_bytes();
        forged[2..][..victim.as_str().len()].copy_from_slice(victim.as_ref());
        let (body, checksum) = forged.split_last_chunk_mut::<4>().unwrap();
        checksum.copy_from_slice(&Hash::of(body).as_bytes()[..4]);
        let verdict = Proof::from_bytes(&forged, None)
            .and_then(|proof| proof.verify(&victim, root).map(drop));
        assert!(
            matches!(verdict, Err(ProofError::WrongRoot | ProofError::WrongRecord)),
            "{verdict:?}"
        );
    }
}

#[test]
fn keys_chosen_to_branch_at_every_bit_stay_within_the_stated_bounds() {
    // The longest path that a personal key allows, and a key that leaves it at each chance.
    let spine = ["o".repeat(60), "o".repeat(60), "o".repeat(59)].join("/");
    let branches = (0..spine.len()).filter(|&at| &spine[at..=at] == "o");
    let paths = branches.flat_map(|at| {
        ["n", "m", "k", "g", "w", "_", "0"].map(|end| format!("{}{end}", &spine[..at]))
    });
    let store = in_memory(&Vec::from_iter(paths.map(|path| record(&path, 1))));
    store.tree().unwrap();

    let deepest = record(&spine, 1);
    fill(&store, std::slice::from_ref(&deepest));
    let tree = store.tree().unwrap();
    let proof = tree.prove(&key(&spine)).unwrap();
    assert!((40_000..70 << 10).contains(&proof.to_bytes().len()), "{}", proof.to_bytes().len());
    let root = store.checkpoint().unwrap().merkle_root.unwrap();
    assert_eq!(
        (tree.root().unwrap(), proof.verify(&key(&spine), root)),
        (root, Ok(Some(&deepest)))
    );
}

#[test]
fn a_signed_root_holds_only_for_its_node_network_and_moment() {
    let (tree, node) = (in_memory(&[record("a", 1)]).tree().unwrap(), signer("node"));
    let (signed, id) = (tree.sign_root(&node).unwrap(), node.public_key());
    assert_eq!(
        (signed.verify(&id, Network::Local), signed.time),
        (Ok(tree.root().unwrap()), START)
    );
    assert!(signed.verify(&signer("other").public_key(), Network::Local).is_err());
    assert!(signed.verify(&id, Network::Testnet).is_err());

    let mut altered = [signed.clone(), signed.clone(), signed.clone(), signed];
    altered[0].time.0 += 1;
    altered[1].height.0 += 1;
    altered[2].merkle_root = Hash::of("another");
    altered[3].network = Network::Testnet;
    assert!(altered.iter().all(|altered| altered.verify(&id, altered.network).is_err()));
}

#[test]
fn check_finds_a_wrong_branch_and_rebuilds_the_tree() {
    let store = in_memory(&Vec::from_iter((0..200).map(|n| record(&format!("k{n}"), 1))));
    let (root, backend) = (store.tree().unwrap().root().unwrap(), store.backend());
    let snapshot = backend.snapshot().unwrap();
    let mut rows = snapshot.scan("dkvs.tree", &KeyRange::all(), Direction::Forward).unwrap();
    let mut batch = Batch::new();
    batch.put("dkvs.tree", rows.next().unwrap().unwrap().0, [7; 40]);
    backend.commit(batch, Durability::Synced).unwrap();

    assert_eq!(damage(&store, Repair::Indexes), ["dkvs.tree"]);
    assert_eq!(damage(&store, Repair::Nothing), [""; 0]);
    assert_eq!(store.tree().unwrap().root().unwrap(), root);
}
