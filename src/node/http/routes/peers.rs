//! Whom the node dials and trusts, and how it differs from a peer.

use serde::Deserialize;
use serde_json::json;
use ureq_proto::http::StatusCode;

use super::route::Route;
use crate::{
    Error, Prefix,
    node::{
        Diff, DiffError, PeeringEntry,
        http::{
            access::Access::Admin, answer::Handled, failure::Failure, request::Request,
            response::Response,
        },
    },
    record::{Filter, PublicKey},
};

/// The most differences in one reply.
const DIFFERENCES_PER_REPLY: usize = 1000;

pub(super) const ROUTES: &[Route] = &[
    Route::new("GET", "/admin/peers", Admin, list),
    Route::new("POST", "/admin/peers/add", Admin, |request| edit(request, true)).body(4 << 10),
    Route::new("POST", "/admin/peers/remove", Admin, |request| edit(request, false)).body(4 << 10),
    Route::new("POST", "/admin/diff", Admin, diff).body(4 << 10).of_records(),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a peer, a trust or a subscription")]
struct Entries {
    peer: Option<String>,
    trust: Option<PublicKey>,
    subscription: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a peer")]
struct DiffRequest {
    peer: String,
    prefix: Option<String>,
    after: Option<String>,
}

fn list(request: Request) -> Handled {
    let control = &request.api.control;
    let peering = control.peering();
    Response::ok(json!({
        "peers": control.configured_peers(),
        "trusted": peering.trusted,
        "subscriptions": peering.subscriptions,
    }))
    .into()
}

fn edit(request: Request, is_wanted: bool) -> Handled {
    let Entries { peer, trust, subscription } = request.json()?;
    let subscription = subscription.map(|text| text.parse::<Filter>()).transpose()?;
    let entries = PeeringEntry::list(peer, trust, subscription).map_err(mistake)?;
    // A change of trust may have to go through all records.
    request.on_thread(move |request| {
        let mut has_changed = false;
        for entry in &entries {
            has_changed |= request.api.control.edit(entry, is_wanted).map_err(mistake)?;
        }
        Ok(Response::ok(json!({ "changed": has_changed })))
    })
}

fn diff(request: Request) -> Handled {
    let DiffRequest { peer, prefix, after } = request.json()?;
    let prefix = prefix.as_deref().map(Prefix::new).transpose()?;
    request.on_thread(move |request| {
        let hub = request.api.hub.clone();
        let mut diff = Diff::new(request.store(), &peer, prefix.as_ref()).map_err(mistake)?;
        diff.stop_when(move || hub.is_stopped());
        diff.skip_through(after.unwrap_or_default().as_bytes());
        let differences: Vec<_> = diff.take(DIFFERENCES_PER_REPLY).collect::<Result<_, _>>()?;
        let has_more = differences.len() == DIFFERENCES_PER_REPLY;
        Ok(Response::ok(json!({ "differences": differences, "more": has_more })))
    })
}

/// Here a wrong setting is the caller's mistake.
fn mistake(error: Error) -> Failure {
    if let Error::Settings(mistake) = error { Failure::bad_request(mistake) } else { error.into() }
}

impl From<DiffError> for Failure {
    fn from(error: DiffError) -> Self {
        match error {
            DiffError::Store(error) => error.into(),
            other => Self::new(StatusCode::BAD_GATEWAY, "peer_failed", other),
        }
    }
}
