//! Answering a peer that has offered a deleted record with the delete, so that it removes its copy.

use std::collections::BTreeSet;

use super::link::Link;
use crate::{Result, record::MAX_KEY_BYTES};

/// More keys than this do not wait. The peer offers their records again in its next session.
const MAX_WAITING: usize = 1024;

/// The keys whose deletes are yet to be sent.
#[derive(Debug, Default)]
pub(super) struct Rebuttals(BTreeSet<Vec<u8>>);

impl Rebuttals {
    pub fn add(&mut self, keys: Vec<Vec<u8>>) {
        let room = MAX_WAITING.saturating_sub(self.0.len());
        self.0.extend(keys.into_iter().take(room));
    }

    /// The most memory that the waiting keys take.
    pub fn held_bytes(&self) -> usize {
        self.0.len() * MAX_KEY_BYTES
    }

    pub fn poll(&mut self, link: &mut Link) -> Result<()> {
        if self.0.is_empty() || !link.output.has_room() {
            return Ok(());
        }
        let view = link.replica.store.view()?;
        while link.output.has_room()
            && let Some(key) = self.0.pop_first()
        {
            for cover in view.active().covers(&key)? {
                link.notify(&cover);
            }
        }
        Ok(())
    }
}
