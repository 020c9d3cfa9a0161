//! How the node is doing.

use serde::Serialize;

use super::{
    Access::{Loopback, Public},
    Handled, Request, Response, Route,
};
use crate::{
    Network,
    node::{PeerStatus, Role, http::response::JSON},
    record::{Filter, Height, PublicKey},
    store::{Checkpoint, Usage},
};

pub(super) const DESCRIPTION: &str = include_str!("../../../../docs/openapi.json");

pub(super) const ROUTES: &[Route] = &[
    Route::new("GET", "/status", Loopback, status),
    Route::new("GET", "/openapi.json", Public, describe),
    Route::new("GET", "/healthz", Public, affirm),
    Route::new("GET", "/readyz", Public, affirm).when_ready(),
];

#[derive(Serialize)]
struct Status {
    version: &'static str,
    node_id: PublicKey,
    role: Role,
    network: Network,
    #[serde(skip_serializing_if = "Option::is_none")]
    backend: Option<String>,
    ready: bool,
    uptime_seconds: u64,
    height: Height,
    #[serde(flatten)]
    usage: Usage,
    disk_bytes: u64,
    http_connections: usize,
    peers: Vec<PeerStatus>,
    subscriptions: Vec<Filter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint: Option<Checkpoint>,
}

fn affirm(_: Request) -> Handled {
    Response::ok(()).into()
}

fn describe(request: Request) -> Handled {
    let server = format!(r#""url": "{}/""#, request.api.prefix());
    Response::whole(JSON, DESCRIPTION.replacen(r#""url": "/""#, &server, 1)).into()
}

fn status(request: Request) -> Handled {
    let wants_roots = request.query("roots").is_some_and(|roots| !matches!(&*roots, "false" | "0"));
    request.scan(move |request| {
        let (replica, store) = (request.api.replica(), request.store());
        let view = store.view()?;
        Ok(Response::data(Status {
            version: env!("CARGO_PKG_VERSION"),
            node_id: replica.node_id(),
            role: replica.settings.role,
            network: store.network(),
            backend: store.directory().map(|directory| directory.backend().to_string()),
            ready: replica.is_ready(),
            uptime_seconds: request.api.started.elapsed().as_secs(),
            height: view.now().height,
            usage: view.total_usage()?,
            disk_bytes: store.backend().size_bytes().map_err(crate::Error::from)?,
            http_connections: request.api.seats.open(),
            peers: replica.peers(),
            subscriptions: replica.subscriptions(),
            checkpoint: wants_roots.then(|| view.checkpoint(&[])).transpose()?,
        }))
    })
}
