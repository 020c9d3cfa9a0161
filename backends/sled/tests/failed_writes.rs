//! What sled leaves behind when it cannot write a file.

use std::{fs, sync::mpsc, thread, time::Duration};

use sealkv_backend::{Backend, Batch, Durability};
use sealkv_sled::Sled;

/// That jams its log, so that each later flush would wait for ever.
#[test]
fn calls_fail_and_return_after_a_blob_could_not_be_written() {
    let directory = tempfile::tempdir().unwrap();
    let backend = Sled::open(directory.path(), 1 << 20).unwrap();
    fs::remove_dir(directory.path().join("blobs")).unwrap();
    let (sender, failures) = mpsc::channel();
    thread::spawn(move || {
        let mut batch = Batch::new();
        batch.put("column", "key", vec![7; 1 << 20]);
        let calls = [backend.commit(batch, Durability::Synced), backend.flush(), backend.close()];
        drop(backend);
        sender.send(calls.map(|outcome| outcome.is_err())).unwrap();
    });
    assert_eq!(failures.recv_timeout(Duration::from_secs(30)), Ok([true; 3]));
}

#[test]
fn a_checkpoint_that_was_cut_short_is_no_damage() {
    let (directory, mut batch) = (tempfile::tempdir().unwrap(), Batch::new());
    batch.put("column", "key", "value");
    Sled::open(directory.path(), 1 << 20).unwrap().commit(batch, Durability::Synced).unwrap();
    for written in [0, 100] {
        let unfinished = directory.path().join("snap.0000000100000000.generating");
        fs::write(unfinished, vec![7; written]).unwrap();
        let backend = Sled::open(directory.path(), 1 << 20).unwrap();
        assert_eq!(backend.get("column", b"key").unwrap().unwrap(), b"value");
    }
}
