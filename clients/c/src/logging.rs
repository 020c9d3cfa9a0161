//! Passing the library's log to the program.

use std::{
    ffi::{c_char, c_int, c_void},
    sync::atomic::{AtomicPtr, Ordering},
};

use log::{LevelFilter, Log, Metadata, Record};

use crate::{
    call::{call, required},
    status::{Failure, Status},
    text::c_string,
};

/// Takes one line of the log, which is valid during the call. `level` is 1 for an error, 2 for a
/// warning and 3 for information.
pub type Logger = Option<extern "C" fn(context: *mut c_void, level: c_int, line: *const c_char)>;

struct Forwarder {
    logger: extern "C" fn(*mut c_void, c_int, *const c_char),
    /// It never changes. Unlike a raw pointer, this type may be shared between threads.
    context: AtomicPtr<c_void>,
}

impl Log for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("sealkv")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let (context, line) = (self.context.load(Ordering::Relaxed), c_string(record.args()));
            (self.logger)(context, record.level() as c_int, line.as_ptr());
        }
    }

    fn flush(&self) {}
}

/// Sends the log to `logger`, for the rest of the process; without this nothing is logged. It is
/// called from any thread, with `context`, which may be NULL. It must not block or call sealkv.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_log_to(logger: Logger, context: *mut c_void) -> Status {
    call(|| {
        let forwarder = Forwarder { logger: required(logger, "logger")?, context: context.into() };
        log::set_boxed_logger(Box::new(forwarder))
            .map_err(|_| Failure::bad_argument("the log has a logger already"))?;
        log::set_max_level(LevelFilter::Info);
        Ok(())
    })
}
