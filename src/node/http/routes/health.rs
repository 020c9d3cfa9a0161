//! How the node is doing.

use serde::Serialize;

use super::route::Route;
use crate::{
    Network,
    node::{
        PeerStatus, Role,
        http::{
            access::Access::{Loopback, Public},
            answer::Handled,
            api::Api,
            request::Request,
            response::{JSON, Response},
        },
    },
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
    let respond =
        move |request: Request| Ok(Response::data(Status::read(&request.api, wants_roots)?));
    if wants_roots { request.scan(respond) } else { request.report(respond) }
}

impl Status {
    /// With `wants_roots`, this reads every record.
    fn read(api: &Api, wants_roots: bool) -> crate::Result<Self> {
        let replica = api.replica();
        let store = api.store();
        let view = store.view()?;
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            node_id: replica.node_id(),
            role: replica.settings.role,
            network: store.network(),
            backend: store.directory().map(|directory| directory.backend().to_string()),
            ready: replica.is_ready(),
            uptime_seconds: api.started.elapsed().as_secs(),
            height: view.now().height,
            usage: view.total_usage()?,
            disk_bytes: store.backend().size_bytes()?,
            http_connections: api.connections.open(),
            peers: api.hub.roster.peers(),
            subscriptions: replica.subscriptions(),
            checkpoint: if wants_roots { Some(view.checkpoint(&[])?) } else { None },
        })
    }
}
