//! The node's HTTP interface.
//!
//! An [`HttpProtocol`] speaks HTTP/1.1 on one connection. For each request it runs an `exchange`,
//! which calls a handler in [`routes`]. Handlers run on a reactor, so they may do no more than a
//! few point reads. They hand anything else to another thread, as [`defer`] describes.

mod access;
mod answer;
mod api;
mod defer;
mod exchange;
mod failure;
mod limits;
mod options;
#[cfg(feature = "private")]
mod private_workers;
mod protocol;
mod reads;
mod request;
mod response;
mod routes;
mod transfer;
mod transmit;

use std::{io, sync::Arc, time::Instant};

pub(super) use api::Api;
pub use options::HttpOptions;

use super::acceptor::Acceptor;
use protocol::HttpProtocol;

/// Binds the HTTP port.
pub(super) fn listen(api: &Arc<Api>) -> io::Result<Acceptor> {
    let api = api.clone();
    Acceptor::bind(api.options.listen, move |caller| {
        let slot = api.connections.take(caller, &api.options)?;
        Ok(Box::new(HttpProtocol::new(api.clone(), caller, slot, Instant::now())))
    })
}
