//! What the fuzz targets have found, each in its smallest form.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    sync::{Arc, Mutex},
};

use sealkv::{
    Draft, Error, Key, Options, Result, Store,
    backend::{self, Batch, Durability},
    node::{HttpOptions, Node, NodeOptions},
    store::{Cursor, Repair},
};
use sealkv_testkit::{process::ran_in_own_process, signers::ALICE};

fn key() -> Key {
    Key::personal(ALICE.account_id(), "a").unwrap()
}

fn write(store: &Store) -> Result<()> {
    store.write(&ALICE, &Draft::new(&key(), "value")).map(drop)
}

fn empty_store() -> Store {
    Options::default().open_backend(Arc::new(sealkv_memory::Memory::new())).unwrap()
}

/// A store with three changes and then this row, as a forged backup could bring it, and the
/// cursor from before the changes.
fn forged(column: &str, key: impl Into<Vec<u8>>, row: impl Into<Vec<u8>>) -> (Store, Cursor) {
    let (store, mut batch) = (empty_store(), Batch::new());
    let start = store.view().unwrap().cursor().unwrap();
    (0..3).for_each(|_| write(&store).unwrap());
    batch.put(column, key, row);
    store.backend().commit(batch, Durability::Synced).unwrap();
    (store, start)
}

fn log_state(head: u64, folded: u64) -> String {
    format!(r#"{{"head":{head},"folded":{folded},"trimmed":0,"bytes":0}}"#)
}

/// The call must have named the damage, and a repair must leave a store that takes writes.
#[track_caller]
fn assert_damaged<T: std::fmt::Debug>(store: &Store, result: Result<T>) {
    assert!(matches!(result, Err(Error::Storage(backend::Error::Corrupt(_)))), "{result:?}");
    // A failed write ends all writing through that handle, so the repair needs another.
    let directory = tempfile::tempdir().unwrap();
    let options = Options::default();
    options.clone().open(&directory).and_then(|copy| copy_rows(store, &copy)).unwrap();
    let checked =
        options.clone().check(&directory, Repair::DropDamaged, |_| (), |_| Ok(())).unwrap();
    assert!(!checked.damage.is_empty() && checked.unrepaired == 0, "{checked:?}");
    write(&options.open(&directory).unwrap()).unwrap();
}

fn copy_rows(from: &Store, to: &Store) -> Result<()> {
    let (snapshot, mut batch) = (from.backend().snapshot()?, Batch::new());
    for column in snapshot.columns()? {
        let mut rows =
            snapshot.scan(&column, &backend::KeyRange::all(), backend::Direction::Forward)?;
        while let Some((key, row)) = rows.next()? {
            batch.put(&column, key, row);
        }
    }
    to.backend().commit(batch, Durability::Synced)?;
    to.close()
}

/// With the head before the log's end a watcher went round for ever, and with the head past it
/// one call never returned.
#[test]
fn a_watch_fails_on_a_log_that_does_not_end_at_its_head() {
    for head in [1, 9] {
        let (store, start) = forged("dkvs.meta", "log", log_state(head, 0));
        assert_damaged(&store, store.watch(None, Some(start)).unwrap().try_next());
    }
}

#[test]
fn a_write_fails_on_a_log_state_that_no_log_can_have() {
    for (head, folded) in [(3, 9), (u64::MAX, 0), (1 << 50, 0)] {
        let (store, _) = forged("dkvs.meta", "log", log_state(head, folded));
        assert_damaged(&store, write(&store));
    }
}

#[test]
fn a_write_fails_on_a_count_that_would_overflow() {
    let collection = key().collection().unwrap().to_string();
    for (column, key) in [("dkvs.counters", "a"), ("dkvs.paths", &collection)] {
        let (store, _) = forged(column, key, [0xff; 97]);
        assert_damaged(&store, write(&store));
    }
}

#[test]
fn a_listing_fails_on_a_key_that_no_record_can_have() {
    let (store, _) = forged("dkvs.records", vec![b'x'; 300], [0; 128]);
    let records: Result<Vec<_>> = store.view().unwrap().records(None).collect();
    assert_damaged(&store, records);
}

/// The node logged an error, and counted a failure of its own.
#[test]
fn an_upload_that_is_cut_short_is_the_clients_fault() {
    // A process has one logger, and it would hear the errors of other tests too.
    if ran_in_own_process(module_path!(), "an_upload_that_is_cut_short_is_the_clients_fault") {
        return;
    }
    static ERRORS: Errors = Errors(Mutex::new(Vec::new()));
    log::set_logger(&ERRORS).unwrap();
    log::set_max_level(log::LevelFilter::Error);

    let (mut options, mut http) = (NodeOptions::default(), HttpOptions::default());
    options.listen = "127.0.0.1:0".parse().unwrap();
    http.listen = options.listen;
    http.loopback_needs_token = false;
    options.http = Some(http);
    let node = Node::start(empty_store(), ALICE.clone(), options).unwrap();

    let (mut socket, mut reply) =
        (TcpStream::connect(node.http_address().unwrap()).unwrap(), String::new());
    socket
        .write_all(
            b"POST /v3/dkvs/snapshot HTTP/1.1\r\nhost: localhost\r\nContent-Length: 9\r\n\r\n{",
        )
        .unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    socket.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 400"), "{reply}");
    // This waits for the transfer's thread.
    drop(node);
    assert_eq!(*ERRORS.0.lock().unwrap(), [""; 0]);
}

struct Errors(Mutex<Vec<String>>);

impl log::Log for Errors {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, line: &log::Record<'_>) {
        self.0.lock().unwrap().push(line.args().to_string());
    }

    fn flush(&self) {}
}
