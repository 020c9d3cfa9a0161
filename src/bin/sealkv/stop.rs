//! Ctrl-C and SIGTERM.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
    iterator::Signals,
};

use crate::failure::{Failure, Result};

/// Set by the first signal, so that the store can be closed. A second one ends the process.
#[derive(Clone, Debug)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn on_signals() -> io::Result<Self> {
        let is_requested = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // Handlers run in this order, so the first signal finds the flag clear.
            flag::register_conditional_default(signal, is_requested.clone())?;
            flag::register(signal, is_requested.clone())?;
        }
        Ok(Self(is_requested))
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(SeqCst)
    }

    /// Returns once a signal has come.
    pub fn wait(&self) -> io::Result<()> {
        // Registered before the flag is read, so that none falls between the two.
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        if !self.is_requested() {
            signals.forever().next();
        }
        Ok(())
    }

    /// Fails once a signal has come.
    pub fn check(&self) -> Result {
        if self.is_requested() { Err(Failure::Interrupted) } else { Ok(()) }
    }

    /// Blames a signal, if one has come, for the failure of the stream that it cut short.
    pub fn explain(&self, failure: impl Into<Failure>) -> Failure {
        self.check().err().unwrap_or_else(|| failure.into())
    }
}
