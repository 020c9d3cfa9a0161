//! A backup of the running node.

use super::{Access::Admin, Handled, Request, Route};

pub(super) const ROUTES: &[Route] = &[Route::new("GET", "/admin/backup", Admin, backup)];

fn backup(request: Request) -> Handled {
    request.pipe("application/octet-stream", |request, body| request.store().backup(body).map(drop))
}
