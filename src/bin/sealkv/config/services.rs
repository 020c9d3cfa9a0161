//! The tables `[resolver]`, `[chain]` and `[ledger]`.

use std::{path::PathBuf, sync::Arc};

use sealkv::{
    host::{Identity, Resolver, StaticResolver},
    remote::{ChainRpc, Limits, NameService},
};
use serde::Deserialize;
use toml::Spanned;

use super::file::{ConfigFile, MAX_FILE_BYTES, set};
use crate::{
    failure::Result,
    input::read_text,
    units::{Size, Span},
};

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
    certificate_file: Option<Spanned<PathBuf>>,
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

impl ResolverTable {
    /// The name service, or the static names, if there is either.
    pub fn to_resolver(&self, file: &ConfigFile) -> Result<Option<Arc<dyn Resolver>>> {
        let is_static = !self.names.is_empty() || !self.services.is_empty();
        if let Some(url) = &self.url {
            if is_static {
                let cause = "give a url or static names and services, not both";
                return Err(file.mistake(url.span(), cause));
            }
            let service = NameService::new(url.get_ref(), self.limits.to_limits(file)?)
                .map_err(|cause| file.mistake(url.span(), cause))?;
            return Ok(Some(Arc::new(service)));
        }
        if !is_static {
            return Ok(None);
        }
        let resolver = StaticResolver::new();
        for name in &self.names {
            resolver.set_name(canonical(name));
        }
        for service in &self.services {
            resolver.set_service(canonical(service));
        }
        Ok(Some(Arc::new(resolver)))
    }
}

impl ChainTable {
    /// The client of the chain node, if there is one. It has not connected yet.
    pub fn to_client(&self, file: &ConfigFile) -> Result<Option<Arc<ChainRpc>>> {
        let password = self.password(file)?;
        let Some(url) = &self.url else {
            if let Some(user) = &self.user {
                return Err(file.mistake(user.span(), "a user needs a url"));
            }
            if let Some(path) = &self.certificate_file {
                return Err(file.mistake(path.span(), "a certificate needs a url"));
            }
            return Ok(None);
        };
        let mut chain = ChainRpc::new(url.get_ref(), self.limits.to_limits(file)?)
            .map_err(|cause| file.mistake(url.span(), cause))?;
        if let Some(path) = &self.certificate_file {
            let pinned = chain.with_certificate(read_named_file(path, file)?.as_bytes());
            chain = pinned.map_err(|cause| file.mistake(path.span(), cause))?;
        }
        if let (Some(user), Some(password)) = (&self.user, password) {
            chain = chain.with_login(user.get_ref(), &password);
        }
        Ok(Some(Arc::new(chain)))
    }

    fn password(&self, file: &ConfigFile) -> Result<Option<String>> {
        let mistake = |span, cause: &str| Err(file.mistake(span, cause));
        match (&self.user, &self.password, &self.password_file) {
            (None, None, None) => Ok(None),
            (Some(_), Some(password), None) => Ok(Some(password.get_ref().clone())),
            (Some(_), None, Some(path)) => read_password(path, file).map(Some),
            (Some(user), None, None) => mistake(user.span(), "a user needs a password"),
            (_, Some(_), Some(path)) => {
                mistake(path.span(), "give a password or a password_file, not both")
            }
            (None, Some(password), None) => mistake(password.span(), "a password needs a user"),
            (None, None, Some(path)) => mistake(path.span(), "a password needs a user"),
        }
    }
}

impl LimitsTable {
    fn to_limits(&self, file: &ConfigFile) -> Result<Limits> {
        let mut limits = Limits::default();
        if let Some(deadline) = &self.deadline {
            limits.deadline = deadline.get_ref().0;
            limits.check().map_err(|error| file.mistake(deadline.span(), error))?;
        }
        set(&mut limits.max_reply_bytes, self.max_reply_bytes);
        set(&mut limits.pause_after_timeout, self.pause_after_timeout);
        Ok(limits)
    }
}

fn read_password(path: &Spanned<PathBuf>, file: &ConfigFile) -> Result<String> {
    Ok(read_named_file(path, file)?.trim_end_matches(['\r', '\n']).into())
}

fn read_named_file(path: &Spanned<PathBuf>, file: &ConfigFile) -> Result<String> {
    read_text(&file.locate(path.get_ref()), MAX_FILE_BYTES).map_err(|cause| {
        file.mistake(path.span(), format!("cannot read {:?}: {cause}", path.get_ref()))
    })
}

/// Names and addresses are compared in lower case, so any other spelling would match nothing.
fn canonical(identity: &Identity) -> Identity {
    let mut identity = identity.clone();
    identity.name = identity.name.trim().to_lowercase();
    for address in &mut identity.owner_addresses {
        *address = address.trim().to_lowercase();
    }
    identity
}
