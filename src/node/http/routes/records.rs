//! Writing and reading single records.

use serde::Serialize;
use ureq_proto::http::StatusCode;

use super::route::Route;
use crate::{
    Key, Outcome, Record,
    node::http::{
        access::Access::Public, answer::Handled, failure::Failure, request::Request,
        response::Response,
    },
    record::{Cause, Hash},
    store::{Announce, Intake, Source},
};

const MAX_BODY_BYTES: u64 = 32 << 10;

pub(super) const ROUTES: &[Route] = &[
    Route::dkvs("GET", "/v3/dkvs/records", Public, get).of_records(),
    Route::dkvs("POST", "/v3/dkvs/records", Public, put).body(MAX_BODY_BYTES).of_records(),
    Route::dkvs("POST", "/v3/dkvs/tombstone", Public, delete).body(MAX_BODY_BYTES).of_records(),
];

#[derive(Serialize)]
struct Written {
    data: Record,
    changed: bool,
    pending: bool,
}

fn get(request: Request) -> Handled {
    if let Some(key) = request.query("key") {
        let key = Key::new(key)?;
        return found(&request, Some(&key), request.store().get(&key)?)?.into();
    }
    let hash = request.query("hash");
    let hash = hash.ok_or_else(|| Failure::bad_request("the query needs key= or hash="))?;
    let hash: Hash =
        hash.parse().map_err(|error| Failure::bad_request(format!("hash: {error}")))?;
    // The newest hashes are not indexed yet, so finding one can take a scan.
    request
        .scan(move |request| found(&request, None, request.store().get_by_hash(hash.reversed())?))
}

fn found(request: &Request, key: Option<&Key>, record: Option<Record>) -> Handled<Response> {
    match record {
        Some(record) => Ok(Response::data(record)),
        None => Err(request.store().absence(key)?.into()),
    }
}

fn put(request: Request) -> Handled {
    let record = Record::from_json(request.text())?;
    write(request, record)
}

fn delete(request: Request) -> Handled {
    let record = Record::from_json(request.text())?;
    if !record.is_delete() {
        let message = "invalid dkvs tombstone record";
        return Err(Failure::new(StatusCode::BAD_REQUEST, Cause::InvalidRecord.into(), message));
    }
    write(request, record)
}

fn write(request: Request, record: Record) -> Handled {
    request.commit(Intake::of(Source::Local, Announce::Write, [record]), |intake| {
        let (data, verdict) = intake.into_verdicts().next().expect("each record has a verdict");
        let outcome = verdict?;
        let changed = outcome == Outcome::Stored;
        let pending = outcome == Outcome::Pending;
        Ok(Response::ok(Written { data, changed, pending }))
    })
}
