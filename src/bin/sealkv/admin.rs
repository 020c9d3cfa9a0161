//! The administrative routes of the node that has the data directory open.

use std::{
    fs::File,
    io::{self, Read},
    time::Duration,
};

use sealkv::{DirectoryProblem, Error, Store};
use serde::Deserialize;
use serde_json::Value;
use ureq::Agent;

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
};

const MAX_JSON_BYTES: u64 = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The roots of a large store take a while.
const REPLY_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Admin {
    pub url: String,
    pub token: String,
}

/// Who has the database.
pub enum Holder<'a> {
    Here(&'a Store),
    Node(&'a Admin),
}

/// Runs `work` on the store, or if a node has it open, on that node.
pub fn with_holder<T>(
    context: &Context,
    mut work: impl FnMut(Holder<'_>) -> Result<T>,
) -> Result<T> {
    // The lock comes first, since a node that was killed leaves its address behind.
    match context.with_store(Access::Read, |store| work(Holder::Here(store))) {
        Err(
            in_use @ Failure::Library(Error::Directory { problem: DirectoryProblem::InUse, .. }),
        ) => work(Holder::Node(&Admin::find(context)?.ok_or(in_use)?)),
        result => result,
    }
}

impl Admin {
    fn find(context: &Context) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Contact {
            url: String,
        }
        let Ok(file) = File::open(context.directory.path().join("node.json")) else {
            return Ok(None);
        };
        let Contact { url } = parse(file)?;
        Ok(Some(Self { url, token: context.directory.admin_token()? }))
    }

    /// The body of a successful reply, as it arrives.
    pub fn stream(&self, path: &str) -> Result<impl Read + Send + use<>> {
        let failed = |cause: String| io::Error::other(format!("the node at {}: {cause}", self.url));
        // The token is for this node alone: no proxy and no redirect may see it.
        let agent = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(REPLY_TIMEOUT));
        let request = agent.build().new_agent().get(format!("{}{path}", self.url));
        let reply = request.header("authorization", format!("Bearer {}", self.token)).call();
        let (head, body) = reply.map_err(|cause| failed(cause.to_string()))?.into_parts();
        if head.status != 200 {
            let refusal: Value = parse(body.into_reader()).unwrap_or_default();
            let message = refusal["msg"].as_str().unwrap_or("no reason given");
            return Err(failed(format!("{}: {message}", head.status)).into());
        }
        Ok(body.into_reader())
    }

    /// The `data` of a reply.
    pub fn data(&self, path: &str) -> Result<Value> {
        let mut reply: serde_json::Map<_, _> = parse(self.stream(path)?)?;
        Ok(reply.remove("data").ok_or_else(|| io::Error::other("the node's reply has no data"))?)
    }
}

fn parse<T: serde::de::DeserializeOwned>(json: impl Read) -> io::Result<T> {
    Ok(serde_json::from_reader(io::BufReader::new(json.take(MAX_JSON_BYTES)))?)
}
