//! Ctrl-C and SIGTERM, and for a node SIGHUP.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

#[cfg(unix)]
use signal_hook::{consts::SIGHUP, iterator::Signals};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use crate::failure::{Failure, Result};

/// A flag that the first signal sets, so that the command can stop and close the store. A second
/// signal ends the process at once.
#[derive(Clone, Debug)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn on_signals() -> io::Result<Self> {
        let is_requested = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // The first handler ends the process if the flag is set, and the second sets it. They
            // run in this order, so the first signal only sets the flag.
            flag::register_conditional_default(signal, is_requested.clone())?;
            flag::register(signal, is_requested.clone())?;
        }
        Ok(Self(is_requested))
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(SeqCst)
    }

    /// Fails once a signal has come.
    pub fn check(&self) -> Result {
        if self.is_requested() { Err(Failure::Interrupted) } else { Ok(()) }
    }

    /// Replaces `failure` by [`Failure::Interrupted`] if a signal has come, since a stream that a
    /// signal cuts short fails with a misleading error.
    pub fn explain(&self, failure: impl Into<Failure>) -> Failure {
        if self.is_requested() { Failure::Interrupted } else { failure.into() }
    }
}

/// Once this exists, SIGHUP does not end the process, but is kept for [`serve`](Self::serve).
pub struct Hangups(#[cfg(unix)] Signals);

#[cfg(unix)]
impl Hangups {
    pub fn listen() -> io::Result<Self> {
        Signals::new([SIGHUP, SIGINT, SIGTERM]).map(Self)
    }

    /// Calls `on_hangup` for each SIGHUP, and returns once `stop` is requested.
    pub fn serve(mut self, stop: &Stop, mut on_hangup: impl FnMut()) {
        while !stop.is_requested() && self.0.forever().next() == Some(SIGHUP) {
            on_hangup();
        }
    }
}

/// Windows has no SIGHUP, and no way to sleep until a signal comes.
#[cfg(not(unix))]
impl Hangups {
    pub fn listen() -> io::Result<Self> {
        Ok(Self())
    }

    pub fn serve(self, stop: &Stop, _on_hangup: impl FnMut()) {
        while !stop.is_requested() {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }
}
