//! The client of the L1 name service.

use std::time::Instant;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Limits, endpoint::Endpoint};
use crate::{
    Result,
    host::{
        Identity, NameQuery, Resolver, Unreachable,
        contract::{check_code, text},
    },
    record::{Hash, name_id},
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const NAMES_PER_PAGE: usize = 500;
const MAX_PAGES: usize = 20;
/// The service has one code for all its errors, so only this message shows that a name is unknown.
const UNKNOWN_NAME: &str = "can't find name ";

/// Asks the L1 name service who owns a name or a service.
///
/// The service knows names, not their hashes. A hashed name that the store has not seen before is
/// therefore looked for among the signer's own names, up to 20 pages of them.
#[derive(Debug)]
pub struct NameService(Endpoint);

impl NameService {
    /// A client of the service whose `/ns` routes lie below `base_url`. It does not connect yet.
    pub fn new(base_url: &str, limits: Limits) -> Result<Self> {
        Endpoint::new("name service", base_url, limits).map(Self)
    }

    fn identity(&self, name: &str, deadline: Instant) -> Result<Option<Identity>, Unreachable> {
        let data = self.data("name", name, "", deadline)?;
        Ok(match (text(&data["name"]), text(&data["address"])) {
            (_, "") => None,
            ("", owner) => Some(Identity::new(name).owned_by(owner)),
            (canonical, owner) => Some(Identity::new(canonical).owned_by(owner)),
        })
    }

    /// Finds the name that the signer holds and that hashes to the query's id.
    fn find_hashed_name(
        &self,
        query: &NameQuery,
        deadline: Instant,
    ) -> Result<Option<String>, Unreachable> {
        for start in (0..).step_by(NAMES_PER_PAGE).take(MAX_PAGES) {
            let page = format!("?start={start}&limit={NAMES_PER_PAGE}");
            let data = self.data("address", query.signer_address, &page, deadline)?;
            let entries = data["names"].as_array().map_or(&[][..], Vec::as_slice);
            let mut names = entries.iter().map(|entry| text(&entry["name"]));
            // A name that looks like a hash is skipped, because anyone can register those digits.
            if let Some(name) = names.find(|name| !is_hash(name) && name_id(name) == query.name_id)
            {
                return Ok(Some(name.into()));
            }
            // Pages advance by the limit, however many names they hold.
            if data["total"].as_u64().is_none_or(|total| total <= start + NAMES_PER_PAGE as u64) {
                return Ok(None);
            }
        }
        Err(Unreachable::new(format!("the signer has over {MAX_PAGES} pages of names")))
    }

    /// The `data` of a reply, which is null if the service does not know the subject.
    fn data(
        &self,
        route: &str,
        subject: &str,
        page: &str,
        deadline: Instant,
    ) -> Result<Value, Unreachable> {
        // A server would read these as a path to another route, even if they were escaped.
        if matches!(subject, "" | "." | "..") {
            return Ok(Value::Null);
        }
        let subject = utf8_percent_encode(subject, ESCAPED);
        let reply = self.0.get(&format!("/ns/{route}/{subject}{page}"), deadline)?;
        if reply.status == 404 {
            return Err(Unreachable::new("it answers 404, so its URL is probably wrong"));
        }
        let mut reply = reply.success()?;
        if reply["code"] == -1 && text(&reply["msg"]).starts_with(UNKNOWN_NAME) {
            return Ok(Value::Null);
        }
        check_code(&reply)?;
        Ok(reply["data"].take())
    }
}

impl Resolver for NameService {
    fn resolve(&self, query: &NameQuery<'_>) -> Result<Option<Identity>, Unreachable> {
        let deadline = self.0.deadline();
        if !is_hash(query.name_id) {
            return self.identity(query.name_id, deadline);
        }
        if let Some(name) = query.known_name {
            return self.identity(name, deadline);
        }
        match self.find_hashed_name(query, deadline)? {
            Some(name) => self.identity(&name, deadline),
            None => Ok(None),
        }
    }
}

fn is_hash(text: &str) -> bool {
    text.parse::<Hash>().is_ok()
}
