//! The log, on standard error.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, bounded};
use env_logger::{Builder, Env, Target};

use crate::output::{self, Escaped};

/// How many lines of a node's log may wait to be written. Further ones are dropped and counted.
const WAITING_LINES: usize = 1024;
/// How long a node that stops waits for the reader to take its last lines.
const LAST_WAIT: Duration = Duration::from_secs(2);

/// Logs warnings, or the levels that `SEALKV_LOG` names.
pub fn start() {
    builder("warn").init();
}

/// Starts a node's log. A thread of its own writes it, so a reader that stalls stops nothing else.
pub fn start_for_node() -> io::Result<NodeLog> {
    let (entries, waiting) = bounded(WAITING_LINES);
    let dropped = Arc::<AtomicU64>::default();
    let queue = Queue { entries: entries.clone(), dropped: dropped.clone() };
    thread::Builder::new()
        .name("sealkv-log".into())
        .spawn(move || write_all(&waiting, &dropped))?;
    builder("warn,sealkv=info").target(Target::Pipe(Box::new(queue))).init();
    Ok(NodeLog(entries))
}

/// Dropping this waits briefly for the lines that have not been written yet.
pub struct NodeLog(Sender<Entry>);

enum Entry {
    Line(Vec<u8>),
    /// Asks to be told when all lines before it are written.
    Flush(Sender<()>),
}

/// Takes lines from `env_logger`, which writes each in one piece.
struct Queue {
    entries: Sender<Entry>,
    dropped: Arc<AtomicU64>,
}

fn builder(default_filter: &str) -> Builder {
    let mut builder = Builder::from_env(Env::new().filter_or("SEALKV_LOG", default_filter));
    builder.format(|line, entry| {
        let level = match entry.level() {
            log::Level::Warn => "warning".into(),
            level => level.as_str().to_lowercase(),
        };
        writeln!(line, "{level}: {}", Escaped(entry.args().to_string().as_bytes()))
    });
    builder
}

fn write_all(waiting: &Receiver<Entry>, dropped: &AtomicU64) {
    for entry in waiting {
        if let Entry::Line(line) = &entry {
            // There is nowhere left to report a failure to.
            let _ = io::stderr().write_all(line);
        }
        if waiting.is_empty()
            && let count @ 1.. = dropped.swap(0, Relaxed)
        {
            output::note(format_args!(
                "warning: {count} lines were dropped, as the log was not read"
            ));
        }
        if let Entry::Flush(written) = entry {
            let _ = written.send(());
        }
    }
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.entries.try_send(Entry::Line(line.into())).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for NodeLog {
    fn drop(&mut self) {
        let deadline = Instant::now() + LAST_WAIT;
        let (written, is_written) = bounded(1);
        if self.0.send_deadline(Entry::Flush(written), deadline).is_ok() {
            let _ = is_written.recv_deadline(deadline);
        }
    }
}
