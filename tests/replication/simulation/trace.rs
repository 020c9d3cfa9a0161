//! The nodes' logs and messages with their virtual times, printed if `SEALKV_TRACE` is set.

use std::{cell::Cell, time::Duration};

use log::{Log, Metadata};
use sealkv::{Record, wire::Message};
use sealkv_testkit::logs;

thread_local! {
    static PLACE: Cell<(Duration, usize)> = const { Cell::new((Duration::ZERO, 0)) };
}

struct Printer;

pub fn install() {
    if std::env::var_os("SEALKV_TRACE").is_some() {
        logs::forward_to(&Printer);
    }
}

/// Says when and where the next lines are logged.
pub fn enter(now: Duration, node: usize) {
    PLACE.set((now, node));
}

pub fn brief(record: &Record) -> String {
    let kind = if record.is_delete() { "delete" } else { "record" };
    format!("{kind} {} seq {} ({:.6})", record.key(), record.seq(), record.hash().to_string())
}

pub fn describe(message: &Message) -> String {
    let briefs = |records: &[Record]| Vec::from_iter(records.iter().map(brief));
    let details = match message {
        Message::Notify { data, .. } => briefs(Record::decode(data).ok().as_slice()),
        Message::Data { records, .. } => briefs(records),
        Message::SyncResponse(page) => briefs(&page.records),
        Message::Get { keys, .. } => {
            keys.iter().map(|key| key.escape_ascii().to_string()).collect()
        }
        Message::Inv(items) => items.iter().map(|it| it.key.escape_ascii().to_string()).collect(),
        _ => Vec::new(),
    };
    format!("{:?} {}", message.command(), details.join(", "))
}

impl Log for Printer {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        ["sealkv", "replication::simulation"].iter().any(|ours| metadata.target().starts_with(ours))
    }

    fn log(&self, line: &log::Record<'_>) {
        if self.enabled(line.metadata()) {
            let (now, node) = PLACE.get();
            println!("{:9.4} node {node}: {}", now.as_secs_f64(), line.args());
        }
    }

    fn flush(&self) {}
}
