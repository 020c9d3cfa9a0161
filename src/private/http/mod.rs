//! The protocol's HTTP operations as one function, [`Station::respond`]. There is no socket here.

mod auth;
mod message;
mod service;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::json;

use super::{Caller, Code, Frame, Operation, RealmId, Result, Station, json};
pub use auth::Grant;
pub(super) use auth::unsigned_proof;
use message::split_origin;
pub use message::{Request, Response};
pub use service::{Order, Service};

/// What the path of every operation begins with.
pub const PREFIX: &str = "/_arkret/self/";

/// A subscription's response takes no more frames past this size.
const SUBSCRIPTION_BYTES: usize = 1 << 20;

/// The path of an account-data key.
pub fn account_data_path(key: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');
    format!("{PREFIX}account_data/{}", utf8_percent_encode(key, RESERVED))
}

impl Operation {
    /// The HTTP method and path.
    pub fn route(&self) -> (&'static str, String) {
        match self {
            Self::Submit => ("POST", format!("{PREFIX}actor-private-events")),
            Self::Replace(key) => ("PUT", account_data_path(key)),
            Self::Delete(key) => ("DELETE", account_data_path(key)),
            Self::Advance => ("POST", format!("{PREFIX}read-cursors")),
            Self::SubmitShared => ("POST", format!("{PREFIX}events")),
        }
    }
}

enum Route {
    Write(Operation),
    Get(String),
    List,
    ListCursors,
    Subscribe,
}

impl Route {
    /// The route, and the name of its operation between `ak.self.` and `.v1`.
    fn find(method: &str, path: &str) -> Result<(Self, &'static str)> {
        use {Operation::*, Route::*};
        // A server may mount the operations below a path of its own.
        let path = path.split_once(PREFIX).map_or("", |(_, rest)| rest);
        let key = path.strip_prefix("account_data/").map(decode).transpose()?;
        Ok(match (method, path, key) {
            ("PUT", _, Some(key)) => (Write(Replace(key)), "account_data.resource.replace"),
            ("DELETE", _, Some(key)) => (Write(Delete(key)), "account_data.resource.delete"),
            ("GET", _, Some(key)) => (Get(key), "account_data.resource.get"),
            ("GET", "account_data", _) => (List, "account_data.read.list"),
            ("POST", "actor-private-events", _) => {
                (Write(Submit), "actor_private_events.command.submit")
            }
            ("POST", "read-cursors", _) => (Write(Advance), "read_cursor.command.advance"),
            ("GET", "read-cursors", _) => (ListCursors, "read_cursor.read.list"),
            ("GET", "account/subscribe", _) => (Subscribe, "account.stream.subscribe"),
            ("POST", "events", _) => (Write(SubmitShared), "events.command.submit"),
            _ => return Err(Code::NotFound.because("there is no such operation")),
        })
    }
}

impl Station {
    /// Authenticates a request and carries it out. Even a read waits for the disk, because its
    /// proof is durably marked as used.
    pub fn respond(&self, request: &Request<'_>) -> Response {
        self.try_respond(request).unwrap_or_else(Response::from)
    }

    fn try_respond(&self, request: &Request<'_>) -> Result<Response> {
        let (url, query) = request.url.split_once('?').unwrap_or((request.url, ""));
        let parameter =
            |name| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let has_credentials = ["access_token", "token", "grant", "dpop"]
            .into_iter()
            .any(|name| parameter(name).is_some());
        Code::Unauthenticated.unless(!has_credentials, "credentials do not belong in the URL")?;
        let caller = &self.authenticate(request)?;

        let (route, name) = Route::find(request.method, split_origin(url).1)?;
        let id = format!("ak.self.{name}.v1");
        let agrees = request.header("Arkret-Operation").all(|named| named == id);
        Code::ParamInvalid.unless(agrees, "Arkret-Operation names another operation")?;
        let after = parameter("after").map(decode).transpose()?;
        let after = after.as_deref();
        Ok(match route {
            Route::Write(operation) => {
                let outcome = self.handle(caller, &operation, request.body)?;
                Response::json(if outcome.created { 201 } else { 200 }, &outcome.body)
            }
            Route::Get(key) => Response::json(200, &self.get(caller, &key)?),
            Route::List => Response::list("account_data_entries", self.list(caller, after)?),
            Route::ListCursors => {
                let realm =
                    parameter("realm_id").map(|id| decode(id)?.parse::<RealmId>()).transpose();
                let realm = realm.map_err(|cause| Code::ParamInvalid.because(cause.detail()))?;
                Response::list("markers", self.read_cursors(caller, realm.as_ref(), after)?)
            }
            Route::Subscribe => self.subscription(caller, after.map(str::to_owned))?,
        })
    }

    /// The frames that are ready. The device asks again with the last one's cursor.
    fn subscription(&self, caller: &Caller, mut after: Option<String>) -> Result<Response> {
        let mut body = Vec::new();
        loop {
            let frame = self.intents(caller, after.as_deref(), Frame::MAX_ITEMS)?;
            let line = frame.as_ref().map_or(json!({}), Frame::to_json);
            body.extend(json::to_bytes(&line));
            body.push(b'\n');
            match frame {
                Some(frame) if frame.has_more && body.len() < SUBSCRIPTION_BYTES => {
                    after = Some(frame.cursor);
                }
                _ => return Ok(Response::new(200, "application/x-ndjson", body)),
            }
        }
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| Code::ParamInvalid.because("the URL is not UTF-8"))?.into_owned())
}
