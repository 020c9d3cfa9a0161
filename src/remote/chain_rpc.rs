//! The JSON-RPC client of a chain node.

use std::{
    cell::Cell,
    collections::HashMap,
    fmt,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use ureq::{Body, http::Response};

use super::{
    Limits,
    endpoint::{Endpoint, Reply},
    state_reader::StateReader,
};
use crate::{
    Result,
    host::{Chain, ChainProblem, ContractState, Contracts, OnPayer, Unreachable, contract::text},
    record::Height,
};

const UNKNOWN_HEIGHT: u64 = u64::MAX;
/// A chain node that is further behind than this is still syncing.
const MAX_BLOCKS_BEHIND: u64 = 6;
/// What each payer adds to the deadline for a contract's state.
const TIME_PER_PAYER: Duration = Duration::from_micros(200);
/// A reading that fails after this many payers has cost too much to be repeated at once.
const MANY_PAYERS: u32 = 10_000;
/// Further payers add no time, so that even an endless reply has its deadline.
const MAX_TIMED_PAYERS: u32 = 3_000_000;

/// Reads the block height and contract state from a chain node.
///
/// The height moves only when [`refresh`](Self::refresh) is called, and never falls.
#[derive(Debug)]
pub struct ChainRpc {
    endpoint: Endpoint,
    login: Option<Login>,
    height: AtomicU64,
    /// Held for a whole refresh, or a slow one could put its older height over a newer one.
    refreshing: Mutex<()>,
    /// Why the last refresh failed, if it did.
    height_problem: Mutex<Option<ChainProblem>>,
    /// Why the chain node's last answer about a contract was a refusal, if it was.
    state_problem: Mutex<Option<ChainProblem>>,
    /// When a reading of the contract last failed after [`MANY_PAYERS`], and why. Readings pause
    /// after that, because otherwise each paid record would cause another long one.
    broken_reading: Mutex<Option<(Instant, Unreachable)>>,
    /// The most payers that any reading has seen. Later readings get time for as many.
    payers: AtomicU32,
}

/// A call that has failed.
struct Failed {
    problem: ChainProblem,
    /// Whether the chain node has answered, with an error.
    is_answer: bool,
    cause: Unreachable,
}

struct Login {
    password: String,
    authorization: String,
}

impl ChainRpc {
    /// A client of the node at `url`. It does not connect yet.
    pub fn new(url: &str, limits: Limits) -> Result<Self> {
        let endpoint = Endpoint::new("chain node", url, limits)?;
        Ok(Self {
            endpoint,
            login: None,
            height: UNKNOWN_HEIGHT.into(),
            refreshing: Mutex::default(),
            height_problem: Mutex::default(),
            state_problem: Mutex::default(),
            broken_reading: Mutex::default(),
            payers: 0.into(),
        })
    }

    /// Trusts just the certificate that the chain node has made for itself: the content of its
    /// `rpc.cert`. The URL must be `https`.
    pub fn with_certificate(self, pem: &[u8]) -> Result<Self> {
        Ok(Self { endpoint: self.endpoint.pinned(pem)?, ..self })
    }

    /// Sends basic authentication with every call. Only `https` hides it from the network.
    #[must_use]
    pub fn with_login(mut self, user: &str, password: &str) -> Self {
        let authorization = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
        self.login = Some(Login { password: password.into(), authorization });
        self
    }

    /// Fetches the height for [`Chain::height`] to return. A failure leaves the last one in place.
    ///
    /// It also fails if the chain node is still syncing, or if its height has fallen. Until a later
    /// refresh succeeds, no contract state is then taken from it either.
    pub fn refresh(&self) -> Result<Height, Unreachable> {
        let _only_refresh = self.refreshing.lock();
        let height = self.believable_height();
        let mut problem = self.height_problem.lock();
        match height {
            Ok(height) => {
                *problem = None;
                self.height.store(height.0, SeqCst);
                Ok(height)
            }
            Err(failed) => {
                // An outage does not show that the chain node has caught up.
                if failed.problem != ChainProblem::Unreachable || !is_behind(*problem) {
                    *problem = Some(failed.problem);
                }
                Err(failed.cause)
            }
        }
    }

    fn believable_height(&self) -> Result<Height, Failed> {
        let count = self.call("getblockcount")?;
        let height = count.as_u64().filter(|height| *height != UNKNOWN_HEIGHT);
        let height = height.ok_or_else(|| Unreachable::new("the block count is not a height"))?;
        if let Some(Height(earlier)) = self.height().filter(|earlier| height < earlier.0) {
            let detail = format!("from {earlier} to {height}");
            return Err(Failed::by(ChainProblem::HeightFell, detail));
        }
        let is_as_before = self.height() == Some(Height(height)) && self.problem().is_none();
        if !is_as_before && self.is_syncing(height)? {
            return Err(Failed::by(ChainProblem::Syncing, format!("it is at height {height}")));
        }
        Ok(Height(height))
    }

    /// Whether the chain node is still catching up. Some chain nodes say so themselves, and for the
    /// others their peers' heights show it. The age of the last block is not used, because this
    /// device's clock may be wrong.
    fn is_syncing(&self, height: u64) -> Result<bool, Failed> {
        let is_far_ahead = |other: u64| other > height.saturating_add(MAX_BLOCKS_BEHIND);
        let chain = self.call_if_allowed("getblockchaininfo")?;
        if chain["initialblockdownload"] == true
            || chain["headers"].as_u64().is_some_and(is_far_ahead)
        {
            return Ok(true);
        }
        // A peer can claim any height, so more than half of them must be ahead.
        let peers = self.call_if_allowed("getpeerinfo")?;
        let peers = peers.as_array().map_or(&[][..], Vec::as_slice);
        let is_ahead = |peer: &&Value| {
            ["startingheight", "currentheight"]
                .iter()
                .flat_map(|it| peer[it].as_u64())
                .any(is_far_ahead)
        };
        Ok(peers.iter().filter(is_ahead).count() > peers.len() / 2)
    }

    /// The result is null if the chain node lacks the method, or the user the right to it.
    fn call_if_allowed(&self, method: &str) -> Result<Value, Failed> {
        self.call(method)
            .or_else(|failed| if failed.is_answer { Ok(Value::Null) } else { Err(failed) })
    }

    fn call(&self, method: &str) -> Result<Value, Failed> {
        self.call_with(method, &[], self.endpoint.deadline(), |response| {
            self.endpoint.read(response)
        })
    }

    fn call_with(
        &self,
        method: &str,
        params: &[&str],
        deadline: Instant,
        read: impl FnOnce(Response<Body>) -> Result<Reply, ureq::Error>,
    ) -> Result<Value, Failed> {
        let request = json!({"jsonrpc": "1.0", "id": 1, "method": method, "params": params});
        let authorization = self.login.as_ref().map(|login| login.authorization.as_str());
        let reply = self.endpoint.post(&request, authorization, deadline, read)?;
        // The body's error is read before the HTTP status: chain nodes send it with any status, and
        // it says more.
        let error = reply.object.as_ref().map(|object| &object["error"]).filter(|it| !it.is_null());
        let words = error.map(|error| error.as_str().unwrap_or_else(|| text(&error["message"])));
        let problem = match reply.status.as_u16() {
            401 => ChainProblem::WrongLogin,
            403 => ChainProblem::LacksRights,
            // A limited user is told so in an error whose code also stands for bad parameters.
            _ if words.is_some_and(|it| it.contains("not authorized")) => ChainProblem::LacksRights,
            _ => ChainProblem::Unreachable,
        };
        // An error of the server or of a proxy says nothing about the method, and may pass.
        let is_answer = words.is_some() || matches!(reply.status.as_u16(), 400 | 403..=405);
        let result = match words {
            Some(words) => {
                Err(Unreachable::quoting(&format!("{method} failed with"), self.redact(words)))
            }
            None => reply.success().map(|mut object| object["result"].take()),
        };
        result.map_err(|cause| match problem {
            ChainProblem::Unreachable => Failed { problem, is_answer, cause },
            _ => Failed { is_answer, ..Failed::by(problem, cause) },
        })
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

    fn problem(&self) -> Option<ChainProblem> {
        *self.height_problem.lock()
    }
}

impl Contracts for ChainRpc {
    fn state(&self, contract: &str) -> Result<Option<ContractState>, Unreachable> {
        let mut delegates = HashMap::new();
        let state = self.stream_state(contract, &mut |address, delegate| {
            delegates.insert(address.to_owned(), delegate);
            Ok(())
        })?;
        Ok(state.map(|state| ContractState { delegates, ..state }))
    }

    fn stream_state(
        &self,
        contract: &str,
        on_payer: &mut OnPayer<'_>,
    ) -> Result<Option<ContractState>, Unreachable> {
        // A chain node that is behind has an old state, by which a recent payer's records would be
        // refused for good.
        if let Some(problem) = self.problem().filter(|problem| is_behind(Some(*problem))) {
            return Err(Unreachable::new(problem));
        }
        if let Some((at, cause)) = &*self.broken_reading.lock()
            && at.elapsed() < self.endpoint.limits().pause_after_timeout
        {
            return Err(cause.clone());
        }
        let allowance = Cell::new(self.endpoint.limits().max_reply_bytes);
        let mut reader = StateReader::new(on_payer, &allowance);
        let deadline = self.endpoint.deadline() + TIME_PER_PAYER * self.payers.load(SeqCst);
        let result = self.call_with("getcontractstate", &[contract], deadline, |response| {
            let status = response.status();
            Ok(Reply { status, object: reader.read(response.into_body().into_reader())? })
        });
        self.payers.fetch_max(reader.payers.min(MAX_TIMED_PAYERS), SeqCst);
        let problem = result.as_ref().err().map(|failed| failed.problem);
        if problem != Some(ChainProblem::Unreachable) {
            *self.state_problem.lock() = problem;
        }
        let result = result.map_err(|failed| reader.refusal.clone().unwrap_or(failed.cause));
        if let Some(cause) = result.as_ref().err().filter(|_| reader.payers >= MANY_PAYERS) {
            *self.broken_reading.lock() = Some((Instant::now(), cause.clone()));
        }
        reader.state(&result?)
    }

    fn lasting_problem(&self) -> Option<ChainProblem> {
        *self.state_problem.lock()
    }
}

/// Whether the problem is that the chain node lacks the newest blocks.
fn is_behind(problem: Option<ChainProblem>) -> bool {
    matches!(problem, Some(ChainProblem::Syncing | ChainProblem::HeightFell))
}

impl Failed {
    fn by(problem: ChainProblem, detail: impl fmt::Display) -> Self {
        Self { problem, is_answer: true, cause: Unreachable::new(format!("{problem}: {detail}")) }
    }
}

impl From<Unreachable> for Failed {
    fn from(cause: Unreachable) -> Self {
        Self { problem: ChainProblem::Unreachable, is_answer: false, cause }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}
