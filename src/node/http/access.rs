//! Who may use a route, and which web pages may.

use std::net::IpAddr;

use subtle::ConstantTimeEq;
use ureq_proto::http::{HeaderValue, Method, StatusCode, uri::Authority};

use super::{answer::Handled, failure::Failure, request::Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// Anyone, and the web pages of the configured origins.
    Public,
    /// Programs on this machine, except web pages and requests that a proxy marks as forwarded.
    /// Not every proxy does, so by default they need the admin token too.
    Loopback,
    /// Whoever has the admin token.
    Admin,
}

impl Request {
    pub fn check_access(&self, access: Access) -> Handled<()> {
        let forbidden = |message| Failure::of_server(StatusCode::FORBIDDEN, "forbidden", message);
        match access {
            // A browser sends a simple POST to any origin without a preflight, and only hides the
            // reply from the page. So the node must refuse such a write itself.
            Access::Public if self.is_foreign_write() => {
                Err(forbidden("this origin is not among the node's cors_origins"))
            }
            Access::Public => Ok(()),
            Access::Loopback if !self.is_local() => {
                Err(forbidden("dkvs local administration only"))
            }
            Access::Loopback if !self.api.options.loopback_needs_token => Ok(()),
            Access::Loopback | Access::Admin => self.check_token(),
        }
    }

    /// The value for `Access-Control-Allow-Origin`, if the request's origin may read the reply.
    pub fn allowed_origin(&self) -> Option<HeaderValue> {
        let origin = self.head.headers().get("origin")?;
        let mut allowed = self.api.options.cors_origins.iter();
        allowed.any(|allowed| allowed == "*" || allowed == origin).then(|| origin.clone())
    }

    fn is_foreign_write(&self) -> bool {
        ![Method::GET, Method::HEAD].contains(self.head.method())
            && self.has_foreign_origin()
            && self.allowed_origin().is_none()
    }

    fn is_local(&self) -> bool {
        self.caller.ip().to_canonical().is_loopback()
            // A web page can make its own host name resolve to loopback, but `Host` gives it away.
            && self.header("host").is_none_or(names_loopback)
            && !self.has_foreign_origin()
            // A browser fetches images and frames without `Origin`, but sends this header.
            && self.header("sec-fetch-site").is_none_or(|site| matches!(site, "none" | "same-origin"))
            && ["forwarded", "x-forwarded-for"].iter().all(|name| self.header(name).is_none())
    }

    fn has_foreign_origin(&self) -> bool {
        self.header("origin").is_some_and(|origin| {
            let hosts = origin.split_once("://").map(|(_, host)| host).zip(self.header("host"));
            !hosts.is_some_and(|(theirs, ours)| theirs.eq_ignore_ascii_case(ours))
        })
    }

    fn check_token(&self) -> Handled<()> {
        let credentials = self.header("authorization").and_then(|value| value.split_once(' '));
        let given = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let message = match (given, &self.api.options.admin_token) {
            (_, None) => "this node has no admin token",
            (None, _) => "this route needs the admin token, as Authorization: Bearer TOKEN",
            (Some((_, given)), Some(token)) => {
                if given.trim().as_bytes().ct_eq(token.as_bytes()).into() {
                    return Ok(());
                }
                "the admin token is wrong"
            }
        };
        Err(Failure::of_server(StatusCode::UNAUTHORIZED, "unauthorized", message))
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    })
}

#[cfg(all(test, feature = "redb"))]
mod tests {
    use std::{sync::Arc, task::Waker};

    use super::*;
    use crate::{
        Signer, Store,
        node::{HttpOptions, Replication, control::Control, http::Api, hub::Hub},
        sync::Replica,
    };

    #[test]
    fn loopback_is_judged_by_the_socket_address() {
        let dir = tempfile::tempdir().unwrap();
        let (store, key) = (Store::open(dir.path()).unwrap(), Signer::generate().unwrap());
        let replica = Replica::new(store, key, Replication::default(), [0; 32]).unwrap();
        let hub = Hub::new(replica, Vec::new());
        let control = Control::new(hub.clone(), Default::default());
        let options = HttpOptions { loopback_needs_token: false, ..HttpOptions::default() };
        let (api, _) = Api::new(hub, control, options).unwrap();
        let admits = |caller: &str, access| {
            let (api, caller) = (Arc::clone(&api), caller.parse().unwrap());
            let ((head, body, stream), waker) = (Default::default(), Waker::noop().clone());
            Request { api, caller, head, body, stream, waker }.check_access(access).is_ok()
        };
        for local in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(admits(local, Access::Loopback) && !admits(local, Access::Admin));
        }
        for stranger in ["192.0.2.1:1", "[2001:db8::1]:1"] {
            assert!(admits(stranger, Access::Public) && !admits(stranger, Access::Loopback));
        }
    }
}
