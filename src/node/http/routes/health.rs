//! How the node is doing.

use serde::Serialize;
use ureq_proto::http::StatusCode;

use super::route::Route;
use crate::{
    Health, Network, SyncStatus, Unavailable,
    node::{
        ConfiguredPeer, PeerStatus, Role,
        http::{
            access::Access::{Loopback, Public},
            answer::Handled,
            api::Api,
            failure::{self, Failure},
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
    Route::new("GET", "/healthz", Public, liveness),
    Route::new("GET", "/readyz", Public, readiness),
];

#[derive(Serialize)]
struct Status {
    version: &'static str,
    node_id: PublicKey,
    role: Role,
    network: Network,
    #[serde(skip_serializing_if = "Option::is_none")]
    backend: Option<String>,
    verifier: &'static str,
    ready: bool,
    #[serde(flatten)]
    sync: SyncStatus,
    /// Why the database takes no more writes, if that is so.
    #[serde(skip_serializing_if = "Option::is_none")]
    storage_failure: Option<String>,
    uptime_seconds: u64,
    height: Height,
    #[serde(flatten)]
    usage: Usage,
    disk_bytes: u64,
    http_connections: usize,
    peers: Vec<PeerStatus>,
    configured_peers: Vec<ConfiguredPeer>,
    subscriptions: Vec<Filter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint: Option<Checkpoint>,
}

// These two probes only read the database's health. Opening it again after a full disk would block
// the reactor, so that is left to upkeep.

/// A service manager restarts the node when this fails, so it fails only where that would help.
fn liveness(request: Request) -> Handled {
    let health = request.store().context().database.health_with_room();
    if health.restart_would_help() {
        return Err(storage_failure(&health));
    }
    Response::ok(()).into()
}

fn readiness(request: Request) -> Handled {
    let health = request.store().context().database.health_with_room();
    if !health.is_working() {
        return Err(storage_failure(&health));
    }
    let replica = request.api.replica();
    let context = request.store().context();
    if !replica.knows_height() {
        return Err(Failure::without_height(request.store()));
    }
    if let Some(problem) = context.fees.lasting_problem() {
        return Err(Failure::not_ready(format_args!("it can check no fee: {problem}")));
    }
    if replica.is_ready() {
        return Response::ok(()).into();
    }
    Err(if let Some(doubt) = context.timekeeper.read().doubt {
        Failure::not_ready(doubt)
    } else {
        Unavailable::NotReady.into()
    })
}

/// Anyone may ask for the node's health, so this leaves out the error's details, which name files.
fn storage_failure(health: &Health) -> Failure {
    use sealkv_backend::Error::{Corrupt, OutOfFiles, OutOfSpace};
    let (cause, message) = match health {
        Health::NearlyFull | Health::Failed(OutOfSpace(_)) => {
            ("out_of_space", failure::DISK_IS_FULL)
        }
        Health::Failed(OutOfFiles(_)) => ("out_of_files", failure::OUT_OF_FILES),
        Health::ReadOnly => ("read_only", failure::READ_ONLY),
        Health::Failed(Corrupt(_)) => {
            ("storage_damaged", "the node's database is damaged; it needs `sealkv check`")
        }
        _ => ("storage_failed", "the node's database takes no more writes; it needs a restart"),
    };
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, cause, message)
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
        let health = store.context().database.health_with_room();
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            node_id: replica.node_id(),
            role: replica.settings.role,
            network: store.network(),
            backend: store.directory().map(|directory| directory.backend().to_string()),
            verifier: store.verifier_name(),
            ready: replica.is_ready(),
            sync: replica.sync_status()?,
            storage_failure: (!health.is_working()).then(|| health.to_string()),
            uptime_seconds: api.started.elapsed().as_secs(),
            height: view.now().height,
            usage: view.total_usage()?,
            disk_bytes: store.backend().size_bytes()?,
            http_connections: api.connections.open(),
            peers: api.hub.roster.peers(),
            configured_peers: api.control.configured_peers(),
            subscriptions: replica.subscriptions(),
            checkpoint: if wants_roots { Some(view.checkpoint(&[])?) } else { None },
        })
    }
}
