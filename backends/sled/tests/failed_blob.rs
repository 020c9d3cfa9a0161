//! A blob that cannot be written jams sled's log, so that each later flush would wait for ever.

use std::{fs, sync::mpsc, thread, time::Duration};

use sealkv_backend::{Backend, Batch, Durability};
use sealkv_sled::Sled;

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
