//! Choosing how a session finds the source's records.

use std::sync::Arc;

use crate::{
    record::Filter,
    store::{Bookmark, Staging},
    sync::{link::Link, serve::IN_RECORDS},
    wire::services,
};

#[derive(Debug)]
pub(super) enum Method {
    /// It asks for every page.
    Pages,
    /// It asks for the pages that an earlier session did not get to.
    Resume(Bookmark),
    /// It compares Merkle trees, and copies only the ranges that differ.
    Reconcile,
}

impl Method {
    /// `prefers_pages` says that comparing trees with this peer has cost more than it saved.
    pub fn choose(
        link: &Link,
        is_mirror: bool,
        filters: &Arc<[Filter]>,
        prefers_pages: bool,
    ) -> Self {
        let bookmark = if is_mirror { parked_mirror(link, filters) } else { cut_merge(link) };
        if let Some(bookmark) = bookmark {
            return Self::Resume(bookmark);
        }
        if is_mirror
            && link.replica.unfinished.lock().are_mirrors_being_lost()
            && let Some(bookmark) = at_first_page(link, filters)
        {
            return Self::Resume(bookmark);
        }
        // A node that is not Ready takes all that the source has, so comparing would gain nothing.
        let reconciles = link.replica.settings.reconciles
            && link.has_service(services::RANGES)
            && link.is_ready
            && !prefers_pages;
        if reconciles { Self::Reconcile } else { Self::Pages }
    }
}

/// The bookmark of a session that begins now, if this peer can go on from one.
pub(super) fn at_first_page(link: &Link, filters: &Arc<[Filter]>) -> Option<Bookmark> {
    link.has_service(services::RESUME).then(|| Bookmark {
        filters: filters.clone(),
        cursor: vec![IN_RECORDS],
        started: link.replica.store.now().time,
        withdrawals: link.replica.unfinished.lock().withdrawals,
    })
}

/// Where a Mirror of these filters was parked, if this peer can go on from there. Its pages may
/// have come from another source, since all sealkv nodes have the same cursors.
pub(super) fn parked_mirror(link: &Link, filters: &Arc<[Filter]>) -> Option<Bookmark> {
    let bookmark = Staging::bookmark(link.replica.store.context())?;
    let is_usable = link.has_service(services::RESUME)
        && bookmark.filters == *filters
        && bookmark.withdrawals == link.replica.unfinished.lock().withdrawals;
    is_usable.then_some(bookmark)
}

/// Where a Merge with this peer was cut short.
fn cut_merge(link: &Link) -> Option<Bookmark> {
    let store = &link.replica.store;
    let bookmark = link.replica.unfinished.lock().merges.peek(&link.remote.node_id?)?.clone();
    let is_usable =
        link.has_service(services::RESUME) && bookmark.is_recent(store.now().time, store.policy());
    is_usable.then_some(bookmark)
}
