//! Waking those who follow the change log.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Called after a commit, on the committing thread, so it must do no more than wake another.
pub(crate) type CommitListener = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub struct CommitListeners(Mutex<Vec<Weak<dyn Fn() + Send + Sync>>>);

impl CommitListeners {
    /// Calls `listener` for as long as someone else keeps it.
    pub fn add(&self, listener: &CommitListener) {
        let mut listeners = self.0.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
    }

    pub fn wake(&self) {
        let mut listeners = self.0.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        for listener in listeners.iter().filter_map(Weak::upgrade) {
            listener();
        }
    }
}
