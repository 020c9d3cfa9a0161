//! What an ordinary node copies.

use serde::{Deserialize, Serialize};

use super::{listing::RecordList, route::Route};
use crate::{
    node::{
        PeeringEntry,
        http::{
            access::Access::Loopback,
            answer::Handled,
            request::Request,
            response::{OK_OPENING, Response, append_json},
        },
    },
    record::{Filter, FilterKind},
    store::Scope,
};

const PATH: &str = "/v3/dkvs/subscriptions";
const SHOWN_MATCHES: u64 = 200;

pub(super) const ROUTES: &[Route] = &[
    Route::dkvs("GET", PATH, Loopback, list),
    Route::dkvs("POST", PATH, Loopback, subscribe).body(4 << 10),
    Route::dkvs("DELETE", PATH, Loopback, unsubscribe).body(4 << 10),
];

#[derive(Deserialize)]
#[serde(expecting = "an object with a type and a target")]
struct Wanted {
    #[serde(rename = "type", alias = "Type")]
    kind: String,
    #[serde(alias = "Target")]
    target: String,
}

#[derive(Serialize)]
struct Listed {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subscriptions: Vec<Filter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<usize>,
}

fn list(request: Request) -> Handled {
    let subscriptions = request.api.replica().subscriptions();
    let total = if subscriptions.is_empty() { None } else { Some(subscriptions.len()) };
    Response::ok(Listed { subscriptions, total }).into()
}

fn subscribe(request: Request) -> Handled {
    let filter = read_filter(&request)?;
    request.scan(move |request| {
        request.api.control.edit(&PeeringEntry::Subscription(filter.clone()), true)?;

        let view = request.store().view()?;
        let mut opening = OK_OPENING.to_vec();
        opening.extend(br#","subscriptions":"#);
        append_json(&mut opening, &request.api.replica().subscriptions());
        let total = match filter.kind() {
            FilterKind::Key => view.active().get(filter.target().as_ref())?.is_some().into(),
            _ => view.usage(filter.target())?.active_records,
        };
        if total > 0 {
            opening.extend(format!(r#","total":{total}"#).bytes());
        }
        Ok(RecordList::response(view, Scope::of(&[filter]), opening, SHOWN_MATCHES))
    })
}

fn unsubscribe(request: Request) -> Handled {
    let filter = read_filter(&request)?;
    request.slow(move |request| {
        request.api.control.edit(&PeeringEntry::Subscription(filter), false)?;
        let subscriptions = request.api.replica().subscriptions();
        Ok(Response::ok(Listed { subscriptions, total: None }))
    })
}

fn read_filter(request: &Request) -> Handled<Filter> {
    let Wanted { kind, target } = request.json()?;
    Ok(Filter::new(&kind, &target)?)
}
