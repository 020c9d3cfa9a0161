//! The records that have left the active view, but may be restored.

use std::io::Write;

use serde::Deserialize;
use serde_json::json;
use ureq_proto::http::StatusCode;

use super::route::Route;
use crate::{
    Key,
    node::http::{
        access::Access::Admin,
        answer::Handled,
        failure::Failure,
        request::Request,
        response::{Response, append_json},
    },
    record::Hash,
    store::Displaced,
};

pub(super) const ROUTES: &[Route] = &[
    Route::new("GET", "/admin/displaced", Admin, list),
    Route::new("POST", "/admin/displaced/restore", Admin, restore).body(4 << 10),
    Route::new("POST", "/admin/displaced/drop", Admin, forget).body(4 << 10),
];

/// Which displaced records a request is about.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a key, or with all")]
struct Chosen {
    key: Option<String>,
    hash: Option<Hash>,
    #[serde(default)]
    all: bool,
}

fn list(request: Request) -> Handled {
    let key = request.query("key").map(Key::new).transpose()?;
    request.pipe("application/jsonl", move |request, body| {
        for displaced in request.store().view()?.displaced(key.as_ref()) {
            let mut line = Vec::new();
            append_json(&mut line, &displaced?);
            line.push(b'\n');
            body.write_all(&line)?;
        }
        Ok(())
    })
}

/// A node has no writer's secret key, so it restores only what wins its key as it is.
fn restore(request: Request) -> Handled {
    let Chosen { key: Some(key), hash, all: false } = request.json()? else {
        return Err(Failure::bad_request("the body needs a key, and cannot have all"));
    };
    let key = Key::new(key)?;
    request.on_thread(move |request| {
        let mut latest: Option<Displaced> = None;
        for displaced in request.store().view()?.displaced(Some(&key)) {
            let displaced = displaced?;
            if hash.is_none_or(|hash| hash == displaced.record.hash()) {
                latest = Some(displaced.or_if_later(latest));
            }
        }
        let missing =
            || Failure::new(StatusCode::NOT_FOUND, "not_found", "nothing is displaced there");
        let restored = request.store().restore_displaced(&latest.ok_or_else(missing)?, None)?;
        Ok(Response::ok(json!({ "restored": restored })))
    })
}

fn forget(request: Request) -> Handled {
    let Chosen { key, hash, all } = request.json()?;
    if key.is_some() == all {
        return Err(Failure::bad_request("the body needs either a key or all"));
    }
    let key = key.map(Key::new).transpose()?;
    request.on_thread(move |request| {
        let dropped = request.store().drop_displaced_by_hash(key.as_ref(), hash)?;
        Ok(Response::ok(json!({ "dropped": dropped })))
    })
}
