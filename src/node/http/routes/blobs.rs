//! Downloading a blob's bytes.

use std::time::Instant;

use ureq_proto::http::{HeaderValue, header};

use super::route::Route;
use crate::{
    Key, Record,
    node::http::{
        access::Access::Public,
        answer::Handled,
        request::Request,
        response::{AfterPiece, BodyStream, Response},
    },
    record::{BlobLimits, BlobPart, Manifest},
    store::View,
};

pub(super) const ROUTES: &[Route] =
    &[Route::new("GET", "/v3/dkvs/blob", Public, download).of_records()];

/// A blob that is sent one chunk at a time, so that many downloads need little memory.
struct Chunks {
    view: View,
    path: String,
    head: Record,
    manifest: Manifest,
    unsent: std::ops::Range<u32>,
}

fn download(request: Request) -> Handled {
    let key = Key::new(request.required("key")?)?;
    let path = key.blob_path()?;
    let view = request.store().view()?;
    let Some(head) = view.get(&key)? else {
        return Err(request.store().absence(Some(&key))?.into());
    };
    let manifest = Manifest::of(&head, &BlobLimits::NONE)?;
    let chunks = Chunks { view, path: path.into(), head, unsent: manifest.indexes(), manifest };

    // Anyone may store a page or a script as a blob, and no browser may run that as our origin.
    let mut response = Response::stream("application/octet-stream", chunks);
    let name = path.rsplit('/').next().unwrap_or_default();
    let attachment = format!("attachment; filename=\"{name}\"");
    response.headers.extend([
        (
            header::CONTENT_DISPOSITION,
            attachment.try_into().expect("a key is plain ASCII, with no quote"),
        ),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'")),
    ]);
    response.into()
}

impl BodyStream for Chunks {
    fn fill(&mut self, piece: &mut Vec<u8>, _: Instant) -> crate::Result<AfterPiece> {
        if let Some(index) = self.unsent.next() {
            let chunk = self.view.get(&Key::new(BlobPart::Chunk(index).key(&self.path))?)?;
            piece.extend(self.manifest.require_chunk(&self.head, index, chunk)?.value());
        }
        Ok(if self.unsent.is_empty() { AfterPiece::End } else { AfterPiece::More })
    }
}
