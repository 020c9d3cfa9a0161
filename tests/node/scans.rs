//! Requests that need no scan must neither make one nor wait behind one.

use std::{
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use sealkv::{
    Options, Prefix,
    backend::{Backend, Batch, Cursor, Direction, Durability, KeyRange, Result, Snapshot},
    client::Client,
    node::{HttpOptions, Node, NodeOptions},
    store::BackendKind,
};
use sealkv_testkit::{backends, records::records, signers::signer, store::fill, wait::eventually};
use serde_json::Value;

const RECORDS: usize = 300;

#[test]
fn metrics_status_and_totals_are_answered_while_a_scan_is_stuck() {
    let (node, probe) = start();
    let url = node.http_url().unwrap();
    let client = Client::new(&url).unwrap();
    thread::scope(|scope| {
        let hold = probe.hold_scans();
        let checkpoint = scope.spawn(|| client.checkpoint());
        eventually("the scan is stuck", || probe.rows_scanned.load(SeqCst) > 0);

        // The deadline only ends the test if a request does wait for the scan.
        let get = |route: &str| {
            let request = ureq::get(format!("{url}{route}")).config().proxy(None);
            let request = request.timeout_global(Some(client.options().deadline)).build();
            request.call().unwrap().body_mut().read_to_string().unwrap()
        };
        assert!(get("/metrics").contains(&format!("sealkv_records {RECORDS}\n")));
        for route in ["/status", "/status?roots=false"] {
            let status: Value = serde_json::from_str(&get(route)).unwrap();
            assert_eq!(status["data"]["active_records"], RECORDS);
        }
        assert_eq!(client.usage(None).unwrap().active_records, RECORDS as u64);
        let home = Prefix::new(&format!("/personal/{}", signer("me").account_id())).unwrap();
        let listed: Vec<_> = client.list(&home, None).map(|record| record.unwrap()).collect();
        assert_eq!(listed.len(), RECORDS);

        assert!(!checkpoint.is_finished());
        drop(hold);
        assert_eq!(checkpoint.join().unwrap().unwrap().active_record_count, RECORDS as u64);
    });
}

#[test]
fn the_usage_of_a_whole_node_reads_no_records() {
    let (node, probe) = start();
    let client = Client::new(&node.http_url().unwrap()).unwrap();
    let usage = client.usage(None).unwrap();
    assert!(probe.rows_read.load(SeqCst) < 10);

    let checkpoint = client.checkpoint().unwrap();
    assert!(probe.rows_read.load(SeqCst) >= RECORDS, "the probe does not see scans");
    assert_eq!(usage.active_records, checkpoint.active_record_count);
    assert_eq!(usage.active_total_size, checkpoint.active_record_total_size);
}

fn start() -> (Node, Arc<Probe>) {
    let probe = Arc::<Probe>::default();
    let backend = Probed(backends::open(BackendKind::Memory, "", 0), probe.clone());
    let store = Options::default().open_backend(Arc::new(backend)).unwrap();
    fill(&store, &records(&signer("me"), "note", RECORDS, 10));

    let any_port = "127.0.0.1:0".parse().unwrap();
    let mut http = HttpOptions::default();
    http.listen = any_port;
    http.loopback_needs_token = false;
    let mut options = NodeOptions::default();
    options.listen = any_port;
    options.http = Some(http);
    (Node::start(store, signer("node"), options).unwrap(), probe)
}

/// Watches the rows that the node reads for HTTP requests, and can hold up its thread for scans.
#[derive(Debug, Default)]
struct Probe {
    rows_read: AtomicUsize,
    rows_scanned: AtomicUsize,
    is_holding: Mutex<bool>,
    released: Condvar,
}

/// Lets the scans go on when it is dropped, so that a failed test can still stop its node.
struct Hold<'a>(&'a Probe);

/// A backend, snapshot or cursor that reports to a [`Probe`].
#[derive(Debug)]
struct Probed<T>(T, Arc<Probe>);

impl Probe {
    fn hold_scans(&self) -> Hold<'_> {
        *self.is_holding.lock().unwrap() = true;
        Hold(self)
    }

    fn before_row(&self) {
        let thread = thread::current();
        // The store's upkeep reads rows too, at times of its own.
        if matches!(thread.name(), Some("sealkv-scan" | "sealkv-report" | "sealkv-reactor")) {
            self.rows_read.fetch_add(1, SeqCst);
        }
        if thread.name() == Some("sealkv-scan") {
            self.rows_scanned.fetch_add(1, SeqCst);
            let is_holding = self.is_holding.lock().unwrap();
            let _released = self.released.wait_while(is_holding, |is_holding| *is_holding).unwrap();
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        *self.0.is_holding.lock().unwrap() = false;
        self.0.released.notify_all();
    }
}

impl Backend for Probed<Arc<dyn Backend>> {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(Probed(self.0.snapshot()?, self.1.clone())))
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        self.0.commit(batch, durability)
    }

    fn flush(&self) -> Result<()> {
        self.0.flush()
    }

    fn compact(&self) -> Result<()> {
        self.0.compact()
    }

    fn close(&self) -> Result<()> {
        self.0.close()
    }

    fn size_bytes(&self) -> Result<u64> {
        self.0.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        self.0.is_persistent()
    }
}

impl Snapshot for Probed<Box<dyn Snapshot>> {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.0.get(column, key)
    }

    fn scan(&self, column: &str, range: &KeyRange, way: Direction) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(Probed(self.0.scan(column, range, way)?, self.1.clone())))
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.0.columns()
    }
}

impl Cursor for Probed<Box<dyn Cursor + '_>> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.1.before_row();
        self.0.next()
    }
}
