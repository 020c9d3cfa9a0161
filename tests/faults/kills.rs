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

use crate::{count, load::Writer, on_each_backend};

const LONGEST_LOAD_MILLIS: u64 = 500;

on_each_backend!(no_acknowledged_write_is_lost, kill_repeatedly);

fn kill_repeatedly(kind: BackendKind) {
    let (sandbox, rounds) = (Sandbox::new(), count("SEALKV_KILLS", 2));
    let (mut writers, mut rng) = ([1, 2, 3, 4].map(Writer::new), fastrand::Rng::with_seed(1));
    let restart = |writers: &mut [Writer]| {
        let node = sandbox.serve(&format!("--backend {kind} --memory 16MiB"));
        let client = Client::new(node.url()).unwrap();
        writers.iter_mut().for_each(|writer| writer.verify(&client));
        (node, client)
    };
    let check = || assert!(sandbox.ok("check --dry-run").contains("damage   none"));

    for round in 0..rounds {
        let (node, client) = restart(&mut writers);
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
        // The node and the check take turns at being the first to open what the kill left.
        if round % 2 == 0 {
            drop(restart(&mut writers));
        }
        check();
    }
    restart(&mut writers);
    let writes: u64 = writers.iter().map(|writer| writer.writes).sum();
    println!("{kind}: {rounds} kills, {writes} acknowledged writes");
}
