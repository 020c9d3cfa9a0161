//! The answer, in words, to "has all that I wrote reached a source, and if not, why?".

use sealkv::SyncStatus;

use super::report::{PeerStatus, StatusReport};
use crate::output;

impl StatusReport {
    /// What keeps a sync from being finished.
    pub fn what_is_left(&self) -> String {
        if self.sync.unconfirmed == 0 { self.obstacle() } else { self.describe_writes() }
    }

    /// Whether every write has reached a source, and if not, since when and why.
    pub(super) fn describe_writes(&self) -> String {
        let SyncStatus { unconfirmed, unconfirmed_since, has_source, .. } = self.sync;
        if has_source == Some(false) {
            return "they stay here: this is a bootstrap node that trusts and dials nobody".into();
        }
        let count = match unconfirmed {
            0 if has_source.is_none() => return "none yet".into(),
            0 => return "all have reached a source".into(),
            1 => "1 write has".into(),
            _ => format!("{unconfirmed} writes have"),
        };
        let since = unconfirmed_since.map(|time| format!(" since {}", output::utc(time)));
        format!("{count} not reached a source{}: {}", since.unwrap_or_default(), self.obstacle())
    }

    /// The likeliest reason why the node has not finished syncing with a source.
    fn obstacle(&self) -> String {
        let Some(node) = &self.node else {
            return match self.sync.has_source {
                None => "no node has run here yet; use `sealkv sync` or `sealkv serve`".into(),
                Some(_) => "no node is running; use `sealkv sync` or `sealkv serve`".into(),
            };
        };
        let peers = Vec::from_iter(node.peers.iter().filter(|peer| peer.is_established));
        if let Some(problem) = self.sync.clock_problem.as_ref().filter(|_| self.sync.has_trust) {
            return problem.clone();
        }
        if let Some(role) = self.role.as_deref().filter(|&role| role != "bootstrap")
            && !self.sync.has_trust
            && (!node.ready || role == "ordinary")
        {
            return format!("the role {role} needs a trusted source: give --trust");
        }
        let down = node.configured_peers.iter().find(|peer| peer.down_since.is_some());
        match down.filter(|_| peers.is_empty()) {
            Some(peer) => format!("no peer is connected: {}", super::describe_peer(peer)),
            None => self.obstacle_among(&peers),
        }
    }

    /// The likeliest reason, as far as the connected peers show it.
    fn obstacle_among(&self, peers: &[&PeerStatus]) -> String {
        // Only a source that has been offered every write has this count.
        let not_taken = peers.iter().filter_map(|peer| peer.not_taken).min();
        let has_writes = self.sync.unconfirmed > 0;
        let is_silent = |peer: &&PeerStatus| {
            !peer.is_trusted && peer.sync.as_ref().is_some_and(|sync| sync.pages == 0)
        };
        if peers.is_empty() {
            "no peer is connected".into()
        } else if let Some(count @ 1..) = not_taken.filter(|_| has_writes) {
            format!("the source did not take {count}; its log says why")
        } else if let Some(error) = peers.iter().find_map(|peer| peer.last_error.as_ref()) {
            format!("the last sync failed: {error}")
        } else if peers.iter().all(is_silent) {
            "the peer has not answered; it may not be Ready itself".into()
        } else if not_taken.is_some()
            || peers.iter().any(|peer| peer.sync.is_some() || peer.is_trusted)
        {
            "a sync is under way".into()
        } else {
            "no connected peer is a trusted source".into()
        }
    }
}
