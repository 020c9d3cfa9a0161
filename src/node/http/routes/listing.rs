//! Listings, counts and checkpoints.

use std::time::Instant;

use serde::Serialize;
use ureq_proto::http::StatusCode;

use super::route::Route;
use crate::{
    Absence, Prefix,
    node::http::{
        access::Access::Public,
        answer::Handled,
        request::Request,
        response::{AfterPiece, BodyStream, JSON, OK_OPENING, PIECE_BYTES, Response, append_json},
    },
    store::{Scope, Usage, View},
};

const DEFAULT_LIMIT: u64 = 100;
const MAX_LIMIT: u64 = 1000;

pub(super) const ROUTES: &[Route] = &[
    Route::dkvs("GET", "/v3/dkvs/records/prefix", Public, list).of_records(),
    Route::dkvs("GET", "/v3/dkvs/usage", Public, usage).of_records(),
    Route::new("GET", "/v3/dkvs/usage/total", Public, total_usage).of_records(),
    Route::new("GET", "/v3/dkvs/path-meta", Public, path_meta)
        .errors_as(StatusCode::BAD_REQUEST)
        .of_records(),
    Route::dkvs("GET", "/v3/dkvs/checkpoint", Public, checkpoint).of_records(),
];

/// A reply that ends with the members `data` and `next`. The records in `data` are read from one
/// view, as fast as the client takes them.
pub(super) struct RecordList {
    view: View,
    scope: Scope,
    /// The members before `data`, until they are written.
    opening: Vec<u8>,
    /// The key of the last record that was written.
    last: Option<String>,
    left: u64,
}

fn list(request: Request) -> Handled {
    let prefix = Prefix::new(&request.required("prefix")?)?;
    let number = |name| request.query(name).and_then(|text| text.parse::<u64>().ok());
    let start = number("start").map_or(0, |start| start.try_into().unwrap_or(usize::MAX));
    let limit = number("limit").filter(|&limit| limit > 0).unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
    let mut scope =
        Scope::from(&prefix).after(request.query("after").unwrap_or_default().as_bytes());
    if request.api.replica().awaits_first_mirror() {
        let view = request.store().view()?;
        if view.list(&prefix, None).next().is_none() {
            return Err(Absence::NotReady.into());
        }
    }
    let wants_total = request.query("total").is_none_or(|total| total != "false");
    if !wants_total && start == 0 {
        // Nothing is counted or skipped, so this listing need not wait behind scans.
        let view = request.store().view()?;
        return RecordList::response(view, scope, OK_OPENING.to_vec(), limit).into();
    }
    request.scan(move |request| {
        let view = request.store().view()?;
        let mut opening = OK_OPENING.to_vec();
        if wants_total {
            opening.extend(format!(r#","total":{}"#, view.usage(&prefix)?.active_records).bytes());
        }
        let mut last_skipped = None;
        for record in view.active().records(&scope).take(start) {
            last_skipped = Some(record?);
        }
        if let Some(record) = last_skipped {
            scope = scope.after(record.key_bytes());
        }
        Ok(RecordList::response(view, scope, opening, limit))
    })
}

fn usage(request: Request) -> Handled {
    #[derive(Serialize)]
    struct Data {
        prefix: Prefix,
        #[serde(flatten)]
        usage: Usage,
    }
    let prefix = Prefix::new(&request.required("prefix")?)?;
    request.scan(|request| {
        Ok(Response::data(Data { usage: request.store().view()?.usage(&prefix)?, prefix }))
    })
}

fn total_usage(request: Request) -> Handled {
    request.report(|request| Ok(Response::data(request.store().view()?.total_usage()?)))
}

fn path_meta(request: Request) -> Handled {
    let path = Prefix::new(&request.required("path")?)?;
    request.scan(move |request| Ok(Response::data(request.store().view()?.path_meta(&path)?)))
}

fn checkpoint(request: Request) -> Handled {
    request.scan(|request| Ok(Response::data(request.store().checkpoint()?)))
}

impl RecordList {
    pub fn response(view: View, scope: Scope, opening: Vec<u8>, limit: u64) -> Response {
        Response::stream(JSON, Self { view, scope, opening, last: None, left: limit })
    }
}

impl BodyStream for RecordList {
    fn fill(&mut self, piece: &mut Vec<u8>, _: Instant) -> crate::Result<AfterPiece> {
        *piece = std::mem::take(&mut self.opening);
        let rest = self.scope.after(self.last.as_deref().unwrap_or_default().as_bytes());
        let mut records = self.view.active().records(&rest);
        while self.left > 0 {
            if piece.len() >= PIECE_BYTES {
                return Ok(AfterPiece::More);
            }
            let Some(record) = records.next().transpose()? else { break };
            piece.extend(if self.last.is_none() { r#","data":["# } else { "," }.as_bytes());
            append_json(piece, &record);
            self.last = Some(record.key().into_owned());
            self.left -= 1;
        }
        if let Some(last) = &self.last {
            piece.push(b']');
            if self.left == 0 && records.next().transpose()?.is_some() {
                piece.extend(br#","next":"#);
                append_json(piece, last);
            }
        }
        piece.extend(b"}\n");
        Ok(AfterPiece::End)
    }
}
