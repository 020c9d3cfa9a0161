//! Grants, and the proofs of RFC 9449 that their bearer holds the key they were issued to.

use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::message::{Request, split_origin};
use crate::{
    private::{
        Caller,
        Code::{self, Unauthenticated},
        PublicKey, Result, Station, Time,
        format::{b64u, from_b64u, random},
        host::active_device,
        json,
        station::{
            rows::{self, CREDENTIALS},
            timers::Timer,
        },
    },
    record::Hash,
};

const MAX_GRANT_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
/// How far a proof's time may be from the Station's, either way.
const PROOF_WINDOW: Duration = Duration::from_secs(60);
/// How long a used proof is remembered beyond that, in case the clock is set back.
const PROOF_MARGIN: Duration = Duration::from_secs(600);
const MAX_HEADER_BYTES: usize = 8192;

/// Lets one device or agent call the Station for a time. It is useless without that caller's key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    /// What follows `Authorization: DPoP`. The Station keeps only its hash.
    pub grant: String,
    /// When it stops working.
    pub expires_at: Time,
}

#[derive(Serialize, Deserialize)]
struct GrantRow {
    caller: Caller,
    key: PublicKey,
    expires_at: Time,
}

#[derive(Deserialize)]
struct ProofHeader {
    typ: String,
    alg: String,
    jwk: Value,
    crit: Option<Value>,
}

#[derive(Serialize, Deserialize)]
struct ProofClaims {
    jti: String,
    htm: String,
    htu: String,
    iat: serde_json::Number,
    ath: String,
}

fn grant_key(grant: &str) -> Vec<u8> {
    [b"g", Hash::of(grant).as_ref()].concat()
}

fn used_proof_key(signer: &PublicKey, jti: &str) -> Vec<u8> {
    let hash = Hash::of([signer.as_bytes(), jti.as_bytes()].concat());
    [b"p", hash.as_ref()].concat()
}

impl Station {
    /// Issues a grant to an active device or agent, for at most 90 days.
    pub fn issue_grant(&self, caller: &Caller, lifetime: Duration) -> Result<Grant> {
        Code::ParamInvalid
            .unless(lifetime <= MAX_GRANT_LIFETIME, "a grant lasts at most 90 days")?;
        let grant = b64u(random::<32>()?);
        let expires_at = self.host.now() + lifetime;
        let row = GrantRow { caller: caller.clone(), key: self.current_key(caller)?, expires_at };
        let key = grant_key(&grant);
        self.writer.transact(move |rows| {
            Timer::ForgetCredential.start(rows, expires_at, &key);
            rows.put(CREDENTIALS, key, &row);
            Ok(())
        })?;
        Ok(Grant { grant, expires_at })
    }

    /// Finds out who sent the request. Its proof is durably marked as used, so that it cannot be
    /// replayed even after a crash.
    pub(super) fn authenticate(&self, request: &Request<'_>) -> Result<Caller> {
        let now = self.host.now();
        let grant = match single_header(request, "Authorization")?.split_once(' ') {
            Some((scheme, grant)) if scheme.eq_ignore_ascii_case("DPoP") => grant.trim_start(),
            _ => return Err(Unauthenticated.because("the authorization scheme must be DPoP")),
        };
        let proof = single_header(request, "DPoP")?;
        let row = rows::read::<GrantRow>(&*self.snapshot()?, CREDENTIALS, grant_key(grant))?;
        let row = row.filter(|row| now < row.expires_at);
        let row = row.ok_or_else(|| Unauthenticated.because("the grant is unknown or expired"))?;
        let claims = verified_claims(proof, &row.key)?;
        Unauthenticated
            .unless(claims.ath == b64u(Hash::of(grant)), "the proof is for another grant")?;
        Unauthenticated.unless(
            claims.htm == request.method && normal_url(&claims.htu) == normal_url(request.url),
            "the proof is for another method or URL",
        )?;
        let made = Time::from_unix_ms((claims.iat.as_f64().unwrap_or(0.0) * 1000.0) as i64);
        let is_fresh = (now - PROOF_WINDOW..=now + PROOF_WINDOW).contains(&made);
        Unauthenticated.unless(is_fresh, "the proof's time is more than a minute from now")?;
        match self.current_key(&row.caller) {
            // A failure of the host says nothing about the caller, so it is passed on as it is.
            Err(problem) if problem.code().status() >= 500 => return Err(problem),
            key => Unauthenticated.unless(
                key == Ok(row.key),
                "the grant's device or agent is no longer authorised",
            )?,
        }
        let used = used_proof_key(&row.key, &claims.jti);
        self.writer.transact(move |rows| {
            let is_new = rows.bytes(CREDENTIALS, &used)?.is_none();
            Unauthenticated.unless(is_new, "the proof was used before")?;
            Timer::ForgetCredential.start(rows, made + PROOF_WINDOW + PROOF_MARGIN, &used);
            rows.put_bytes(CREDENTIALS, used, Vec::new());
            Ok(row.caller)
        })
    }

    fn current_key(&self, Caller { account_id, device_id }: &Caller) -> Result<PublicKey> {
        if let Some(device) = device_id {
            return Ok(active_device(&*self.host, account_id, device)?.key);
        }
        match self.host.agent(&account_id.principal_id)? {
            Some(agent) if agent.active && agent.account_id == *account_id => Ok(agent.key),
            _ => Err(Code::CapabilityDenied.because("there is no such active agent")),
        }
    }
}

fn single_header<'a>(request: &'a Request<'_>, name: &'a str) -> Result<&'a str> {
    let mut values = request.header(name);
    match (values.next(), values.next()) {
        (Some(value), None) if value.len() <= MAX_HEADER_BYTES => Ok(value),
        _ => Err(Unauthenticated.because(format_args!("send one {name} header of at most 8 KiB"))),
    }
}

fn verified_claims(proof: &str, key: &PublicKey) -> Result<ProofClaims> {
    let incomplete = || Unauthenticated.because("the proof is not a complete DPoP token");
    let (input, signature) = proof.rsplit_once('.').ok_or_else(incomplete)?;
    let (header, claims) = input.split_once('.').ok_or_else(incomplete)?;
    let ProofHeader { typ, alg, jwk, crit } = decode_part(header).ok_or_else(incomplete)?;
    let claims: ProofClaims = decode_part(claims).ok_or_else(incomplete)?;
    Unauthenticated.unless(
        typ == "dpop+jwt" && (alg == "EdDSA" || alg == "Ed25519") && crit.is_none(),
        "the proof must have the type dpop+jwt and the algorithm Ed25519",
    )?;
    let own = public_jwk(key);
    // Comparing `d`, which `own` lacks, refuses a header that holds a private key.
    let names_key = ["kty", "crv", "x", "d"].iter().all(|&name| jwk.get(name) == own.get(name));
    Unauthenticated.unless(
        names_key && !claims.jti.is_empty() && key.verifies(input, signature),
        "the proof is not signed with the key that the grant was issued to",
    )?;
    Ok(claims)
}

fn decode_part<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_slice(&from_b64u(text)?).ok()
}

fn public_jwk(key: &PublicKey) -> Value {
    json!({ "kty": "OKP", "crv": "Ed25519", "x": b64u(key.as_bytes()) })
}

/// A proof's header and claims, for the client to sign.
pub(in crate::private) fn unsigned_proof(
    key: &PublicKey,
    grant: &str,
    method: &str,
    url: &str,
    now: Time,
) -> Result<String> {
    let header = json!({ "typ": "dpop+jwt", "alg": "Ed25519", "jwk": public_jwk(key) });
    let claims = ProofClaims {
        jti: b64u(random::<16>()?),
        htm: method.to_owned(),
        htu: without_query(url).to_owned(),
        iat: (now.unix_ms() / 1000).into(),
        ath: b64u(Hash::of(grant)),
    };
    Ok(format!("{}.{}", b64u(json::to_bytes(&header)), b64u(json::to_bytes(&claims))))
}

fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}

/// A URL in a form for comparing: its origin in lower case and without a default port, and the
/// unescaped segments of its path.
fn normal_url(url: &str) -> (String, Vec<Vec<u8>>) {
    let (origin, path) = split_origin(without_query(url));
    let origin = origin.to_ascii_lowercase();
    let default_port = if origin.starts_with("https:") { ":443" } else { ":80" };
    let segments = path.split('/').map(|part| percent_encoding::percent_decode_str(part).collect());
    (origin.strip_suffix(default_port).unwrap_or(&origin).to_owned(), segments.collect())
}
