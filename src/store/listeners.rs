//! Waking those who follow the change log.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Called after a commit, on the committing thread, so it must only pass the word on.
pub(crate) type Listener = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub(super) struct Listeners(Mutex<Vec<Weak<dyn Fn() + Send + Sync>>>);

impl Listeners {
    /// Calls `listener` for as long as someone else keeps it.
    pub fn add(&self, listener: &Listener) {
        let mut listeners = self.0.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
    }

    pub fn wake(&self) {
        self.0.lock().retain(|listener| listener.upgrade().map(|wake| wake()).is_some());
    }
}
