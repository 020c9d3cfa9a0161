//! A client of the Station, which runs either in this process or in the node that has the data
//! directory open.

use std::{sync::Arc, time::Duration};

use sealkv::{
    host::{Clock, SystemClock},
    private::{
        Code, Problem, Result, Time,
        client::Author,
        http::{Grant, Order, Request, Service},
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    context::{Access, Context},
    failure,
    records::Records,
};

const TIMEOUT: Duration = Duration::from_secs(60);

pub enum StationClient {
    Local(Service),
    Remote { url: String, token: String },
}

/// Runs `work` with a client of the data directory's Station.
pub fn with_client(
    context: &Context,
    access: Access,
    work: impl Fn(&StationClient) -> failure::Result,
) -> failure::Result {
    context.with_records(access, |records| match records {
        Records::Remote(node) => {
            let missing =
                || failure::Failure::Unauthorized("this command needs the admin token".into());
            let token = node.options().admin_token.clone().ok_or_else(missing)?;
            work(&StationClient::Remote { url: node.url().into(), token })
        }
        Records::Local(store) => {
            let station =
                StationClient::Local(Service::new(store.backend(), Arc::new(SystemClock)));
            work(&station)?;
            // With no node running, nothing else would erase what is due.
            station.order::<Value>(Order::Upkeep)?;
            Ok(())
        }
    })
}

pub fn now() -> Time {
    SystemClock.now().into()
}

impl StationClient {
    pub fn order<T: DeserializeOwned>(&self, order: Order) -> Result<T> {
        let answer = match self {
            Self::Local(service) => service.administer(order)?,
            Self::Remote { url, token } => self.send(&Request {
                method: "POST",
                url: &format!("{url}/admin/private"),
                headers: &[("authorization", &format!("Bearer {token}"))],
                body: json!(order).to_string().as_bytes(),
            })?,
        };
        T::deserialize(answer).map_err(failed)
    }

    /// Carries out one of the protocol's operations as any device would, with a grant and a proof.
    pub fn call(&self, author: &Author, method: &str, path: &str, body: &[u8]) -> Result<Value> {
        let order = Order::Grant { caller: author.caller(), seconds: TIMEOUT.as_secs() };
        let grant = self.order::<Grant>(order)?.grant;
        let origin = if let Self::Remote { url, .. } = self { url } else { "http://localhost" };
        let url = &format!("{origin}{path}");
        let proof = author.secret.dpop(&grant, method, url, now())?;
        let headers = &[("authorization", &*format!("DPoP {grant}")), ("dpop", &proof)];
        self.send(&Request { method, url, headers, body })
    }

    fn send(&self, request: &Request<'_>) -> Result<Value> {
        let (status, body) = match self {
            Self::Local(service) => {
                let response = service.respond(request);
                (response.status, response.body)
            }
            Self::Remote { url, .. } => {
                over_http(request).map_err(|cause| failed(format!("the node at {url}: {cause}")))?
            }
        };
        let body: Value = serde_json::from_slice(&body).map_err(failed)?;
        if status < 300 {
            return Ok(body);
        }
        Err(Problem::from_json(&body)
            .unwrap_or_else(|| failed(format!("{status}: {}", body["msg"]))))
    }
}

fn over_http(request: &Request<'_>) -> Result<(u16, Vec<u8>), ureq::Error> {
    // The token is for this node alone: no proxy and no redirect may see it.
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
    let agent =
        config.http_status_as_error(false).timeout_global(Some(TIMEOUT)).build().new_agent();
    let mut head = ureq::http::Request::builder().method(request.method).uri(request.url);
    for &(name, value) in request.headers {
        head = head.header(name, value);
    }
    let mut reply = match request.body {
        [] => agent.run(head.body(())?)?,
        body => agent.run(head.body(body)?)?,
    };
    Ok((reply.status().as_u16(), reply.body_mut().read_to_vec()?))
}

fn failed(cause: impl std::fmt::Display) -> Problem {
    Code::InternalError.because(cause)
}
