//! Many records at once, and what a writer must know before it signs.

use serde::Deserialize;
use serde_json::json;
use ureq_proto::http::StatusCode;

use super::route::Route;
use crate::{
    Key, Record,
    host::ClockState,
    node::http::{
        access::Access::{Loopback, Public},
        answer::Handled,
        failure::Failure,
        request::Request,
        response::Response,
    },
    record::Cause,
    store::{Announce, Batch, BatchOutcome, Intake, Source},
};

/// The largest batch, as JSON.
const MAX_BODY_BYTES: u64 = 2 << 20;

pub(super) const ROUTES: &[Route] = &[
    Route::new("GET", "/v3/dkvs/key", Public, key_state).of_records(),
    Route::new("POST", "/v3/dkvs/batch", Public, batch).body(MAX_BODY_BYTES).of_records(),
    Route::new("POST", "/v3/dkvs/import", Public, import).body(MAX_BODY_BYTES).of_records(),
    Route::new("GET", "/v3/dkvs/export", Loopback, export).of_records(),
];

fn key_state(request: Request) -> Handled {
    let key = Key::new(request.required("key")?)?;
    let view = request.store().view()?;
    let state = view.key_state(&key)?;
    let lapsed = if state.record.is_none() { view.get_retained(&key)? } else { None };
    let time = request.store().context().timekeeper.read();
    let clock = ClockState::of(time.doubt);
    Response::ok(json!({ "data": state, "lapsed": lapsed, "now": time.now, "clock": clock })).into()
}

fn batch(request: Request) -> Handled {
    let intake = Intake::of_batch(request.json()?)?;
    request.commit(intake, |intake| match intake.into_batch_outcome()? {
        BatchOutcome::Conflict(states) => {
            let message = "a key does not hold what was expected, or outranks its new record";
            let failure = Failure::new(StatusCode::CONFLICT, "conflict", message);
            Err(failure.with("conflicts", json!(states)))
        }
        outcome => Ok(Response::ok(json!({ "changed": outcome == BatchOutcome::Stored }))),
    })
}

fn import(request: Request) -> Handled {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a list of records")]
    struct Records {
        records: Vec<Record>,
    }
    let Records { records } = request.json()?;
    if records.len() > Batch::MAX_RECORDS {
        let detail = format!("one request takes {} records at most", Batch::MAX_RECORDS);
        return Err(Cause::TooLarge.because(detail).into());
    }
    request.commit(Intake::of(Source::Import, Announce::Write, records), |intake| {
        let verdicts = intake.into_verdicts().map(|(_, verdict)| match verdict {
            Ok(outcome) => json!(outcome),
            Err(error) => json!(Failure::from(error)),
        });
        Ok(Response::data(Vec::from_iter(verdicts)))
    })
}

fn export(request: Request) -> Handled {
    request.pipe("application/jsonl", |request, body| {
        request.store().view()?.export(&mut *body)?;
        Ok(())
    })
}
