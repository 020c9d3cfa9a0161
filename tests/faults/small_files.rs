//! Damage to the marker and the keys, and what the binary says of a damaged database.

use std::{fs, path::Path};

use sealkv::{
    Network, Options,
    store::{BackendKind, DataDir},
};
use sealkv_testkit::sandbox::Sandbox;
use tempfile::TempDir;

/// Calls `look` with the file cut short at each length, and with each of its bits flipped.
fn with_each_damage(path: &Path, mut look: impl FnMut(&str)) {
    let sound = fs::read(path).unwrap();
    let cut = (0..sound.len()).map(|length| sound[..length].to_vec());
    let flipped = (0..sound.len() * 8).map(|bit| {
        let mut bytes = sound.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    });
    for bytes in cut.chain(flipped) {
        fs::write(path, &bytes).unwrap();
        look(&String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_damaged_key_file_is_named_and_never_gives_another_identity() {
    let root = TempDir::new().unwrap();
    let directory = DataDir::inspect(root.path(), None, None).unwrap();
    for (name, read) in
        [("writer.key", DataDir::writer_key as fn(&_) -> _), ("node.key", DataDir::node_key)]
    {
        let sound = read(&directory).unwrap().public_key();
        with_each_damage(&root.path().join(name), |text| match read(&directory) {
            Ok(key) => assert_eq!(key.public_key(), sound, "{text:?}"),
            Err(error) => assert!(error.to_string().contains(name), "{error}"),
        });
    }
}

#[test]
fn a_damaged_marker_is_named_and_never_gives_other_settings() {
    let (root, mut options) = (TempDir::new().unwrap(), Options::default());
    (options.backend, options.network) = (Some(BackendKind::Sled), Some(Network::Mainnet));
    options.open(root.path()).unwrap().close().unwrap();
    with_each_damage(&root.path().join("sealkv.json"), |text| {
        match DataDir::inspect(root.path(), None, None) {
            Ok(found) => assert_eq!(
                (found.backend(), found.network()),
                (BackendKind::Sled, Network::Mainnet),
                "{text:?}"
            ),
            Err(error) => assert!(error.to_string().contains("sealkv.json"), "{error}"),
        }
    });
}

#[test]
fn commands_name_a_database_whose_value_has_changed_and_exit_with_3() {
    let cases = [
        ("redb", "journal.0", "journal.0"),
        ("redb", "data.redb", "data.redb"),
        ("sled", "data.sled/db", "data.sled"),
    ];
    for (backend, file, name) in cases {
        let (sandbox, file) = (Sandbox::new(), format!("sealkv-data/{file}"));
        sandbox.ok(&format!("--backend {backend} put note the-only-value"));
        if name == "data.redb" {
            // This moves the value out of the journal.
            sandbox.ok("compact");
        }
        let mut bytes = sandbox.read(&file);
        while let Some(at) = bytes.windows(14).position(|found| found == b"the-only-value") {
            bytes[at] = b'T';
        }
        sandbox.write(&file, bytes);
        for line in ["get note", "export", "checkpoint", "check", "backup saved", "put note new"] {
            let finished = sandbox.run(line);
            finished.says(3, "is damaged").says(3, name);
            assert!(finished.stdout.is_empty() && !finished.stderr.contains("panicked"), "{line}");
        }
    }
}
