//! Snapshots, backups, pruning, syncs and transfer marks.

use std::{io::Write, mem};

use serde::Deserialize;
use serde_json::json;

use super::route::Route;
use crate::node::http::{
    access::Access::{Admin, Loopback},
    answer::Handled,
    failure::Failure,
    request::Request,
    response::{JSON, OK_OPENING, Response},
};

pub(super) const ROUTES: &[Route] = &[
    Route::dkvs("GET", "/v3/dkvs/snapshot", Loopback, export).of_records(),
    Route::dkvs("POST", "/v3/dkvs/snapshot", Loopback, import).streamed_body(64 << 20),
    Route::dkvs("POST", "/v3/dkvs/prune", Loopback, prune),
    Route::new("POST", "/admin/names/transferred", Admin, mark_transfers).body(32 << 10),
    Route::new("POST", "/admin/sync", Admin, sync),
    Route::new("GET", "/admin/backup", Admin, backup),
];

fn export(request: Request) -> Handled {
    request.pipe(JSON, |request, body| {
        body.write_all(&[OK_OPENING, br#","data":"#].concat())?;
        request.store().view()?.export_snapshot(&mut *body)?;
        body.write_all(b"}\n")?;
        Ok(())
    })
}

fn import(request: Request) -> Handled {
    request.on_thread(|mut request| {
        let body = mem::take(&mut request.stream);
        Ok(Response::ok(json!({ "applied": request.store().import_snapshot(body)? })))
    })
}

fn backup(request: Request) -> Handled {
    request.pipe("application/octet-stream", |request, body| {
        request.store().backup(body)?;
        Ok(())
    })
}

fn prune(request: Request) -> Handled {
    request.on_thread(|request| Ok(Response::ok(json!({ "pruned": request.store().prune()? }))))
}

/// Starts a round of syncs, or with `round=`, says how an earlier one is doing.
fn sync(request: Request) -> Handled {
    let round = match request.query("round") {
        Some(round) => round.parse().map_err(|_| Failure::bad_request("round is not a number"))?,
        None => request.api.hub.start_sync(),
    };
    request.report(move |request| {
        Ok(Response::ok(json!({ "round": round, "done": request.api.hub.is_synced(round)? })))
    })
}

fn mark_transfers(request: Request) -> Handled {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a list of names")]
    struct Transfers {
        names: Vec<String>,
    }
    let Transfers { names } = request.json()?;
    // Each name can wait for the resolver.
    request.on_thread(move |request| {
        let hidden = request.store().names_transferred(&names)?;
        let marked = names.iter().filter(|name| !name.trim().is_empty()).count();
        Ok(Response::ok(json!({ "marked": marked, "hidden": hidden })))
    })
}
