//! `kill -9` of the real binary while clients write.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Duration,
};

use sealkv::{
    client::{Client, Error},
    store::BackendKind,
};
use sealkv_testkit::{sandbox::Sandbox, wait::eventually};

use crate::{
    buffer::{Coverage, inspect},
    count,
    load::Writer,
    on_each_backend,
};

const LONGEST_LOAD_MILLIS: u64 = 500;
/// With so many changes from each writer, the write buffer has made runs and merged some.
const FIRST_CHANGES: usize = 100;

on_each_backend!(no_acknowledged_write_is_lost, kill_repeatedly);

fn kill_repeatedly(kind: BackendKind) {
    let (sandbox, rounds) = (Sandbox::new(), count("SEALKV_KILLS", 2));
    let (mut writers, mut rng) = ([1, 2, 3, 4].map(Writer::new), fastrand::Rng::with_seed(1));
    // The write buffer's tables follow the limit on the disk, so this one makes them small.
    let is_buffered = kind == BackendKind::Redb;
    let limit = if is_buffered { "--max-disk 12MiB" } else { "" };
    let restart = |writers: &mut [Writer]| {
        let node = sandbox.serve(&format!("--backend {kind} --memory 16MiB {limit}"));
        let client = Client::new(node.url()).unwrap();
        writers.iter_mut().for_each(|writer| writer.verify(&client));
        (node, client)
    };
    let check = || assert!(sandbox.ok("check --dry-run").contains("damage   none"));

    let (mut merged_runs, mut coverage) = (0, Coverage::default());
    for round in 0..rounds {
        let (node, client) = restart(&mut writers);
        if is_buffered && round == 0 {
            prepare_buffer(&mut writers, &client);
        }
        let (has_written, is_killed) = (AtomicBool::new(false), AtomicBool::new(false));
        thread::scope(|scope| {
            for writer in &mut writers {
                scope.spawn(|| {
                    loop {
                        match writer.change(&client) {
                            Ok(()) => has_written.store(true, SeqCst),
                            Err(Error::Unreachable(_)) if is_killed.load(SeqCst) => return,
                            Err(error) => panic!("round {round}: {error}"),
                        }
                    }
                });
            }
            // Moved here, the node also ends the writers if this thread panics.
            let node = node;
            eventually("a write is acknowledged", || has_written.load(SeqCst));
            thread::sleep(Duration::from_millis(rng.u64(..LONGEST_LOAD_MILLIS)));
            is_killed.store(true, SeqCst);
            drop(node);
        });
        if is_buffered {
            let progress = inspect(&sandbox.data()).progress().unwrap();
            coverage.note(progress);
            merged_runs = progress.merged_runs;
        }
        // The node and the check take turns at being the first to open what the kill left.
        if round % 2 == 0 {
            drop(restart(&mut writers));
        }
        check();
    }
    restart(&mut writers);
    let writes: u64 = writers.iter().map(|writer| writer.writes).sum();
    println!("{kind}: {rounds} kills, {writes} acknowledged writes");
    if is_buffered {
        println!("{kind}: {merged_runs} runs merged, {coverage:?}");
        assert!(merged_runs > 0, "the load leads to no merge");
    }
}

/// Makes even the first kill fall among runs and merges.
fn prepare_buffer(writers: &mut [Writer], node: &Client) {
    writers.iter_mut().for_each(|writer| writer.scatter(node).unwrap());
    for _ in 0..FIRST_CHANGES {
        writers.iter_mut().for_each(|writer| writer.change(node).unwrap());
    }
}
