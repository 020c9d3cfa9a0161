//! The Merkle root, signed, and proofs under it.

use serde_json::json;
use ureq_proto::http::StatusCode;

use super::route::Route;
use crate::{
    Key,
    node::http::{
        access::Access::Public, answer::Handled, failure::Failure, request::Request,
        response::Response,
    },
};

pub(super) const ROUTES: &[Route] = &[
    Route::dkvs("GET", "/v3/dkvs/root", Public, root).of_records(),
    Route::dkvs("GET", "/v3/dkvs/proof", Public, proof).of_records(),
];

// Taking the tree may wait for the writer, so neither runs on a reactor.

fn root(request: Request) -> Handled {
    request.scan(|request| {
        let signed = request.api.replica().sign_root(&request.store().tree()?)?;
        let why = "an ordinary node holds only some records, and signs no root";
        signed
            .map(Response::data)
            .ok_or_else(|| Failure::new(StatusCode::CONFLICT, "partial_copy", why))
    })
}

fn proof(request: Request) -> Handled {
    let key = Key::new(request.required("key")?)?;
    request.scan(move |request| {
        let tree = request.store().tree()?;
        let signed_root = request.api.replica().sign_root(&tree)?;
        Ok(Response::ok(json!({ "data": tree.prove(&key)?, "signed_root": signed_root })))
    })
}
