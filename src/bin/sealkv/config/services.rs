//! The tables `[resolver]`, `[chain]` and `[ledger]`.

use std::{path::PathBuf, sync::Arc, time::Duration};

use sealkv::{
    host::{Identity, Resolver, StaticResolver},
    remote::{ChainRpc, Limits, NameService},
};
use serde::Deserialize;
use toml::Spanned;

use super::{Config, MAX_FILE_BYTES, set};
use crate::{
    failure::Result,
    input::read_text,
    units::{Size, Span},
};

const MAX_DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ResolverTable {
    url: Option<Spanned<String>>,
    limits: LimitsTable,
    names: Vec<Identity>,
    services: Vec<Identity>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ChainTable {
    url: Option<Spanned<String>>,
    user: Option<Spanned<String>>,
    password: Option<Spanned<String>>,
    password_file: Option<Spanned<PathBuf>>,
    limits: LimitsTable,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct LedgerTable {
    /// Whether records expire by the ledger's head, rather than by the chain node's height.
    pub height_source: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct LimitsTable {
    deadline: Option<Spanned<Span>>,
    max_reply_bytes: Option<Size>,
    pause_after_timeout: Option<Span>,
}

impl Config {
    /// The name service, or the static names, if there is either.
    pub fn resolver(&self) -> Result<Option<Arc<dyn Resolver>>> {
        let ResolverTable { url, limits, names, services } = &self.resolver;
        let is_static = !names.is_empty() || !services.is_empty();
        match url {
            Some(url) if is_static => {
                Err(self.mistake(url.span(), "give a url or static names and services, not both"))
            }
            Some(url) => {
                let service = NameService::new(url.get_ref(), self.limits(limits)?);
                Ok(Some(Arc::new(service.map_err(|cause| self.mistake(url.span(), cause))?)))
            }
            None if is_static => {
                let resolver = StaticResolver::new();
                names.iter().for_each(|name| resolver.set_name(canonical(name)));
                services.iter().for_each(|service| resolver.set_service(canonical(service)));
                Ok(Some(Arc::new(resolver)))
            }
            None => Ok(None),
        }
    }

    /// The client of the chain node, if there is one. It has not connected yet.
    pub fn chain(&self) -> Result<Option<Arc<ChainRpc>>> {
        let ChainTable { url, user, limits, .. } = &self.chain;
        let password = self.password()?;
        let Some(url) = url else {
            let stray = user.as_ref().map(|user| self.mistake(user.span(), "a user needs a url"));
            return stray.map_or(Ok(None), Err);
        };
        let chain = ChainRpc::new(url.get_ref(), self.limits(limits)?)
            .map_err(|cause| self.mistake(url.span(), cause))?;
        Ok(Some(Arc::new(match user.as_ref().zip(password) {
            Some((user, password)) => chain.with_login(user.get_ref(), &password),
            None => chain,
        })))
    }

    fn password(&self) -> Result<Option<String>> {
        let ChainTable { user, password, password_file, .. } = &self.chain;
        let (span, cause) = match (user, password, password_file) {
            (None, None, None) => return Ok(None),
            (Some(_), Some(password), None) => return Ok(Some(password.get_ref().clone())),
            (Some(_), None, Some(file)) => {
                match read_text(&self.locate(file.get_ref()), MAX_FILE_BYTES) {
                    Ok(text) => return Ok(Some(text.trim_end_matches(['\r', '\n']).into())),
                    Err(cause) => {
                        (file.span(), format!("cannot read {:?}: {cause}", file.get_ref()))
                    }
                }
            }
            (Some(user), None, None) => (user.span(), "a user needs a password".into()),
            (_, Some(_), Some(file)) => {
                (file.span(), "give a password or a password_file, not both".into())
            }
            (None, Some(password), None) => (password.span(), "a password needs a user".into()),
            (None, None, Some(file)) => (file.span(), "a password needs a user".into()),
        };
        Err(self.mistake(span, cause))
    }

    fn limits(&self, table: &LimitsTable) -> Result<Limits> {
        let mut limits = Limits::default();
        if let Some(deadline) = &table.deadline {
            limits.deadline = deadline.get_ref().0;
            if limits.deadline.is_zero() || limits.deadline > MAX_DEADLINE {
                let cause = "a deadline must be above zero and at most an hour";
                return Err(self.mistake(deadline.span(), cause));
            }
        }
        set(&mut limits.max_reply_bytes, table.max_reply_bytes);
        set(&mut limits.pause_after_timeout, table.pause_after_timeout);
        Ok(limits)
    }
}

/// Names and addresses are compared in lower case, so any other spelling would match nothing.
fn canonical(identity: &Identity) -> Identity {
    let mut identity = identity.clone();
    for text in identity.owner_addresses.iter_mut().chain([&mut identity.name]) {
        *text = text.trim().to_lowercase();
    }
    identity
}
