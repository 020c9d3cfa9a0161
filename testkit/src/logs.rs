//! The one logger of a test program, which keeps the lines of each test's thread apart.

use std::{
    cell::RefCell,
    sync::{Once, OnceLock},
};

use log::{Level, LevelFilter, Log, Metadata, Record};

thread_local! {
    /// This is `None` on a thread that has not called [`keep`].
    static KEPT: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

static LISTENER: OnceLock<&'static dyn Log> = OnceLock::new();

/// Keeps what this thread logs from now on at the level `info` or above, for [`assert_logged`].
pub fn keep() {
    install();
    KEPT.with_borrow_mut(|kept| {
        kept.get_or_insert_default();
    });
}

/// Checks that this thread has logged `words` since the last check.
#[track_caller]
pub fn assert_logged(words: &str) {
    let lines = KEPT.replace(Some(Vec::new())).unwrap_or_default();
    assert!(lines.iter().any(|line| line.contains(words)), "no {words:?} in {lines:#?}");
}

/// Passes the lines of all threads and levels to `listener` too. The first listener stays.
pub fn forward_to(listener: &'static dyn Log) {
    install();
    LISTENER.get_or_init(|| listener);
    log::set_max_level(LevelFilter::Trace);
}

fn install() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        log::set_logger(&Logger).expect("no other logger in this process");
        log::set_max_level(LevelFilter::Info);
    });
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, line: &Record<'_>) {
        if let Some(listener) = LISTENER.get() {
            listener.log(line);
        }
        if line.level() > Level::Info {
            return;
        }
        KEPT.with_borrow_mut(|kept| {
            if let Some(lines) = kept {
                lines.push(line.args().to_string());
            }
        });
    }

    fn flush(&self) {}
}
