//! The detached Ed25519 signature of an event.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    b64u,
    ids::{DidUrl, Digest, Name},
    is_b64u, json,
    keys::PublicKey,
    time::Time,
};
use crate::private::{Code, Result};

/// The base64url of `{"alg":"Ed25519"}`, the only header that is accepted.
pub(in crate::private) const HEADER: &str = "eyJhbGciOiJFZDI1NTE5In0";

/// The bytes that a `producer_proof` signs for the actor.
pub fn binding(actor_id: &Value, proof: &Value) -> Vec<u8> {
    let context = json!("ak.event_proof.v1");
    let of_proof = |name| Some((name, proof.get(name)?));
    let members = [
        Some(("actor_id", actor_id)),
        of_proof("audience"),
        Some(("context", &context)),
        of_proof("created_at"),
        of_proof("domain"),
        of_proof("event_digest"),
        of_proof("verification_method"),
    ];
    json::canonical_object(members.into_iter().flatten())
}

/// Whether `jws` is the signature of `binding` by `key`, by the strict rules of Ed25519.
pub fn verifies(jws: &str, binding: &[u8], key: &PublicKey) -> bool {
    let Some((HEADER, signature)) = jws.split_once("..") else { return false };
    key.verifies(&signing_input(binding), signature)
}

pub(in crate::private) fn signing_input(binding: &[u8]) -> String {
    [HEADER, ".", &b64u(binding)].concat()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Proof {
    kind: ProofKind,
    pub verification_method: DidUrl,
    pub event_digest: Digest,
    created_at: Time,
    pub jws: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    domain: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audience: Option<Audience>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proof_purpose: Option<Purpose>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ProofKind {
    DetachedJws,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Audience {
    One(Name),
    Many(Vec<Name>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Purpose {
    IssuerAttestation,
    HolderAcceptance,
}

impl Proof {
    pub fn check(&self) -> Result<()> {
        let is_part = |part: &str| !part.is_empty() && is_b64u(part);
        let is_detached = self.jws.split_once("..").is_some_and(|(a, b)| is_part(a) && is_part(b));
        Code::SchemaViolation.unless(is_detached, "jws is not a detached signature")?;
        let Some(Audience::Many(names)) = &self.audience else { return Ok(()) };
        Code::SchemaViolation.unless(
            names.len() >= 2 && BTreeSet::from_iter(names).len() == names.len(),
            "a list of audiences has two or more distinct names",
        )
    }
}
