//! Private events. They follow another protocol, which `docs/private-events.md` describes.

use ureq_proto::http::{HeaderName, HeaderValue, Method, StatusCode};

use super::route::Route;
use crate::{
    Store,
    node::http::{
        access::Access::{Admin, Public},
        answer::{Answer, Handled, Replier},
        request::Request,
        response::Response,
    },
    private::{
        Code, Event, Problem,
        http::{self, Service},
    },
};

/// One route for all methods and paths under the prefix. The Station tells them apart, after it
/// has authenticated the caller.
static OPERATIONS: Route =
    Route::new("*", http::PREFIX, Public, operate).body(Event::MAX_REQUEST_BYTES as u64);
static ORDERS: Route = Route::new("POST", "/admin/private", Admin, administer).body(8 << 10);

/// The methods that the operations use.
pub(super) const METHODS: &str = "GET, POST, PUT, DELETE";

pub(super) fn find(method: &Method, path: &str) -> Option<&'static Route> {
    if method == ORDERS.method && path == ORDERS.path {
        return Some(&ORDERS);
    }
    path.starts_with(OPERATIONS.path).then_some(&OPERATIONS)
}

fn on_worker(request: Request, work: fn(&Service, &Request) -> Response) -> Handled {
    let api = request.api.clone();
    let lease = api.pools().queue.take(request.body.len());
    let (replier, conclusion) = Replier::new(&request.waker);
    let is_queued = api.private_workers.try_push(move |service| {
        replier.reply(Ok(work(service, &request)));
        drop(lease);
    });
    if !is_queued {
        return refuse(Code::TemporarilyUnavailable.because("too many requests are waiting"))
            .into();
    }
    Ok(Answer::Later(None, conclusion))
}

fn operate(request: Request) -> Handled {
    on_worker(request, |service, request| {
        let head = &request.head;
        if [Method::PUT, Method::POST].contains(head.method()) && is_full(request.store()) {
            let why = "the database is at its size limit";
            return refuse(Code::TemporarilyUnavailable.because(why));
        }
        let mut headers = Vec::new();
        for (name, value) in head.headers() {
            headers.push((name.as_str(), value.to_str().unwrap_or_default()));
        }
        convert(service.respond(&http::Request {
            method: head.method().as_str(),
            url: &signed_url(request),
            headers: &headers,
            body: &request.body,
        }))
    })
}

fn administer(request: Request) -> Handled {
    on_worker(request, |service, request| {
        let order = match serde_json::from_slice(request.text()) {
            Ok(order) => order,
            Err(cause) => return refuse(Code::ParamInvalid.because(cause)),
        };
        match service.administer(order) {
            Ok(reply) => Response::json(&reply),
            Err(problem) => refuse(problem),
        }
    })
}

fn is_full(store: &Store) -> bool {
    store.context().is_disk_full().unwrap_or(false)
}

/// The URL as the client signed it. A proxy may have received the request over TLS.
fn signed_url(request: &Request) -> String {
    let scheme =
        if request.header("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    let host = request.header("host").unwrap_or_default();
    let target = request.head.uri().path_and_query().map_or("", |target| target.as_str());
    format!("{scheme}://{host}{target}")
}

fn refuse(problem: Problem) -> Response {
    convert(problem.into())
}

fn convert(from: http::Response) -> Response {
    let mut response = Response::whole(from.content_type, from.body);
    response.status = StatusCode::from_u16(from.status).expect("the protocol's statuses are valid");
    response.headers.extend(from.headers.into_iter().map(|(name, value)| {
        (HeaderName::try_from(name).expect("a plain name"), HeaderValue::from_static(value))
    }));
    response
}
