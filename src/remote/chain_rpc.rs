//! The JSON-RPC client of a chain node.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Limits, endpoint::Endpoint};
use crate::{
    Result,
    host::{Chain, ContractState, Contracts, Unreachable, contract::text},
    record::Height,
};

const UNKNOWN_HEIGHT: u64 = u64::MAX;

/// Reads the block height and contract state from a chain node.
///
/// The height moves only when [`refresh`](Self::refresh) is called.
#[derive(Debug)]
pub struct ChainRpc {
    endpoint: Endpoint,
    login: Option<Login>,
    height: AtomicU64,
}

struct Login {
    password: String,
    authorization: String,
}

impl ChainRpc {
    /// A client of the node at `url`. It does not connect yet.
    pub fn new(url: &str, limits: Limits) -> Result<Self> {
        let endpoint = Endpoint::new("chain node", url, limits)?;
        Ok(Self { endpoint, login: None, height: UNKNOWN_HEIGHT.into() })
    }

    /// Sends basic authentication with every call. Only `https` hides it from the network.
    #[must_use]
    pub fn with_login(mut self, user: &str, password: &str) -> Self {
        let authorization = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
        self.login = Some(Login { password: password.into(), authorization });
        self
    }

    /// Fetches the height for [`Chain::height`] to return. A failure leaves the last one in place.
    pub fn refresh(&self) -> Result<Height, Unreachable> {
        let count = self.call("getblockcount", &[])?;
        let height = count.as_u64().filter(|height| *height != UNKNOWN_HEIGHT);
        let height = height.ok_or_else(|| Unreachable::new("the block count is not a height"))?;
        self.height.store(height, SeqCst);
        Ok(Height(height))
    }

    fn call(&self, method: &str, params: &[&str]) -> Result<Value, Unreachable> {
        let request = json!({"jsonrpc": "1.0", "id": 1, "method": method, "params": params});
        let authorization = self.login.as_ref().map(|login| login.authorization.as_str());
        let reply = self.endpoint.post(&request, authorization)?;
        // The body's error is read before the HTTP status: chain nodes send it with any status, and
        // it says more.
        match reply.object.as_ref().map(|object| &object["error"]) {
            None | Some(Value::Null) => Ok(reply.success()?["result"].take()),
            Some(error) => {
                let words = error.as_str().unwrap_or_else(|| text(&error["message"]));
                Err(Unreachable::quoting(&format!("{method} failed with"), self.redact(words)))
            }
        }
    }

    /// Hides the credentials in an error message, in case the chain node repeats them.
    fn redact(&self, words: &str) -> String {
        let mut words = words.to_owned();
        let Some(login) = &self.login else { return words };
        for secret in [&login.authorization, &login.password] {
            if !secret.is_empty() {
                words = words.replace(secret, "***");
            }
        }
        words
    }
}

impl Chain for ChainRpc {
    fn height(&self) -> Option<Height> {
        Some(Height(self.height.load(SeqCst))).filter(|height| height.0 != UNKNOWN_HEIGHT)
    }
}

impl Contracts for ChainRpc {
    fn state(&self, contract: &str) -> Result<Option<ContractState>, Unreachable> {
        ContractState::from_rpc_result(&self.call("getcontractstate", &[contract])?)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}
