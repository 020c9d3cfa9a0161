//! The route table. Each group has a file, and each route an entry in `docs/openapi.json`.

mod admin;
mod batches;
mod blobs;
mod displaced;
mod health;
mod listing;
mod metrics;
mod peers;
#[cfg(feature = "private")]
mod private;
mod proofs;
mod records;
mod route;
mod subscriptions;
mod watch;

use ureq_proto::http::{HeaderValue, Method, StatusCode, header};

pub(super) use route::Route;

use super::{access::Access, failure::Failure, request::Request, response::Response};

const GROUPS: &[&[Route]] = &[
    records::ROUTES,
    listing::ROUTES,
    batches::ROUTES,
    blobs::ROUTES,
    watch::ROUTES,
    proofs::ROUTES,
    subscriptions::ROUTES,
    admin::ROUTES,
    peers::ROUTES,
    displaced::ROUTES,
    health::ROUTES,
    metrics::ROUTES,
];

fn all() -> impl Iterator<Item = &'static Route> + Clone {
    GROUPS.iter().copied().flatten()
}

/// Finds the request's route. If there is none, the error is the response to send: a refusal, or
/// the answer to a preflight.
pub(super) fn find(request: &Request) -> Result<&'static Route, Response> {
    let path = request.head.uri().path().strip_prefix(request.api.prefix());
    let at_path = all().filter(|route| Some(route.path) == path);
    let method = request.head.method();
    #[cfg(feature = "private")]
    if let Some(route) = path.and_then(|path| private::find(method, path)) {
        if method == Method::OPTIONS {
            return Err(preflight(request, HeaderValue::from_static(private::METHODS)));
        }
        return Ok(route);
    }
    let wanted = if method == Method::HEAD { "GET" } else { method.as_str() };
    if let Some(route) = at_path.clone().find(|route| route.method == wanted) {
        return Ok(route);
    }

    let refusal = |status, cause, message| Failure::new(status, cause, message).into_response(None);
    if at_path.clone().next().is_none() {
        // The message avoids the words "not found", which wallets take to mean a missing record.
        let message = format!("no such route: {}/openapi.json lists them", request.api.prefix());
        return Err(refusal(StatusCode::NOT_FOUND, "no_route", message));
    }
    let mut response = if method == Method::OPTIONS {
        preflight(request, methods(at_path.clone().filter(|route| route.access == Access::Public)))
    } else {
        let message = "the route does not take this method".into();
        refusal(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", message)
    };
    response.headers.push((header::ALLOW, methods(at_path)));
    Err(response)
}

/// Tells a browser what its page may send.
fn preflight(request: &Request, methods: HeaderValue) -> Response {
    let mut response = Response::ok(());
    if request.allowed_origin().is_some() {
        let headers = HeaderValue::from_static(
            "arkret-operation, authorization, content-type, dpop, last-event-id",
        );
        response.headers.extend([
            (header::ACCESS_CONTROL_ALLOW_METHODS, methods),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, headers),
            (header::ACCESS_CONTROL_MAX_AGE, 3600.into()),
        ]);
    }
    response
}

fn methods(routes: impl Iterator<Item = &'static Route>) -> HeaderValue {
    let names = routes.map(|route| if route.method == "GET" { "GET, HEAD" } else { route.method });
    Vec::from_iter(names).join(", ").try_into().expect("methods are plain words")
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::{Access, all, health::DESCRIPTION};

    #[test]
    fn every_route_is_described_with_its_access() {
        let description: Value = serde_json::from_str(DESCRIPTION).unwrap();
        for route in all() {
            let operation = &description["paths"][route.path][route.method.to_lowercase()];
            assert!(operation.is_object(), "{} {} is not described", route.method, route.path);
            let is_guarded = operation["security"].is_array();
            assert_eq!(is_guarded, route.access != Access::Public, "{}", route.path);
        }
    }
}
