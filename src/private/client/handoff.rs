//! Sealing a draft to a controller's devices, and opening it on one of them.

use std::fmt;

use hpke::{
    Deserializable, Kem, OpModeR, OpModeS, Serializable, aead::ChaCha20Poly1305, kdf::HkdfSha256,
    kem::X25519HkdfSha256 as X25519,
};
use serde_json::{Value, json};

use super::AccountSecret;
use crate::private::{
    AccountId,
    Code::{self, ParamInvalid},
    CoreId, DeviceId, Digest, HpkeKey, LocalId, Name, Result, ShortText, Time,
    format::{b64u, from_b64u, random},
    intent::{Intent, State},
    json,
    payload::{AccountData, Handoff, Proposal, Recipient, Target},
};

/// What an agent wants to propose.
#[derive(Clone, Debug)]
pub struct NewDraft {
    /// The agent's name for it, which can be used once.
    pub draft_id: LocalId,
    /// The agent.
    pub agent_id: CoreId,
    /// Its controller.
    pub controller_account_id: AccountId,
    /// The kind of event that the draft would become.
    pub proposed_action: Name,
    /// Where.
    pub target: Target,
    /// What only the controller's devices can read.
    pub content: Value,
    /// When it was made.
    pub created_at: Time,
    /// When it can no longer be taken up.
    pub expires_at: Time,
    /// A hint that the Station can read.
    pub summary: Option<ShortText>,
}

impl NewDraft {
    /// The payload, with the content sealed to each device under a fresh ephemeral key.
    pub fn seal(self, devices: &[(DeviceId, HpkeKey)]) -> Result<Proposal> {
        let mut proposal = Proposal {
            draft_id: self.draft_id,
            agent_id: self.agent_id,
            controller_account_id: self.controller_account_id,
            proposed_action: self.proposed_action,
            target: self.target,
            content_digest: Digest::of(json::canonical(&self.content)),
            content_handoff: Handoff { scheme: Handoff::SCHEME.into(), recipients: Vec::new() },
            expires_at: self.expires_at,
            created_at: self.created_at,
            summary: self.summary,
        };
        let offer = json!(proposal);
        let plaintext = json::canonical(&plaintext(&offer, self.content));
        // A device parses the draft strictly when it opens it, so refuse now what it would refuse.
        json::parse(&plaintext)?;
        for (device, key) in devices {
            let info = info(&offer, device, key);
            let (enc, ciphertext) = seal_bytes(key, &info, &plaintext)
                .map_err(|cause| ParamInvalid.because(format_args!("{device}: {cause}")))?;
            proposal.content_handoff.recipients.push(Recipient {
                recipient_device_id: device.clone(),
                recipient_hpke_key_digest: key.digest(),
                enc: b64u(enc),
                ciphertext_digest: Digest::of(&ciphertext),
                ciphertext: b64u(ciphertext),
            });
        }
        Ok(proposal)
    }
}

/// One single-shot sealing of RFC 9180. Returns the encapsulated key and the ciphertext.
fn seal_bytes(
    key: &HpkeKey,
    info: &[u8],
    plaintext: &[u8],
) -> Result<(Vec<u8>, Vec<u8>), hpke::HpkeError> {
    let key = Deserializable::from_bytes(&key.0)?;
    let (enc, ciphertext) = hpke::single_shot_seal::<ChaCha20Poly1305, HkdfSha256, X25519>(
        &OpModeS::Base,
        &key,
        info,
        plaintext,
        info,
    )?;
    Ok((enc.to_bytes().to_vec(), ciphertext))
}

/// A device's private X25519 key.
#[derive(Clone)]
pub struct HpkeSecret(<X25519 as Kem>::PrivateKey);

impl HpkeSecret {
    /// A new key.
    pub fn generate() -> Result<Self> {
        random().map(Self::from_bytes)
    }

    /// The key with these bytes.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(Deserializable::from_bytes(&bytes).expect("any 32 bytes are an X25519 key"))
    }

    /// The bytes, to be kept safe.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.0.to_bytes().into()
    }

    /// What the Station's directory holds.
    pub fn public_key(&self) -> HpkeKey {
        HpkeKey(X25519::sk_to_pk(&self.0).to_bytes().into())
    }

    /// Opens this device's copy of an available intent, and checks that its content is what the
    /// intent says was proposed.
    pub fn open(&self, device: &DeviceId, intent: &Intent) -> Result<OpenedDraft> {
        let State::Available { content_handoff } = &intent.state else {
            return Err(Code::FailedPrecondition.because("the intent is no longer available"));
        };
        let copy = content_handoff.recipients.iter().find(|it| it.recipient_device_id == *device);
        let copy = copy.ok_or_else(|| ParamInvalid.because("the draft is for other devices"))?;
        let offer = json!(intent);
        let info = info(&offer, device, &self.public_key());
        let damaged = || ParamInvalid.because("the draft is damaged, or for another key");
        let enc = from_b64u(&copy.enc).ok_or_else(damaged)?;
        let ciphertext = from_b64u(&copy.ciphertext).ok_or_else(damaged)?;
        if Digest::of(&ciphertext) != copy.ciphertext_digest {
            return Err(damaged());
        }
        let opened = self.open_bytes(&enc, &info, &ciphertext, &info).ok_or_else(damaged)?;
        let opened = json::parse(&opened)?;
        ParamInvalid.unless(
            opened == plaintext(&offer, opened["content"].clone())
                && Digest::of(json::canonical(&opened["content"])) == intent.content_digest,
            "the sealed draft is not the one that was proposed",
        )?;
        Ok(OpenedDraft { intent: intent.clone(), plaintext: opened })
    }

    /// One single-shot opening of RFC 9180, in base mode with the handoff's suite.
    pub fn open_bytes(
        &self,
        enc: &[u8],
        info: &[u8],
        sealed: &[u8],
        aad: &[u8],
    ) -> Option<Vec<u8>> {
        let enc = Deserializable::from_bytes(enc).ok()?;
        hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, X25519>(
            &OpModeR::Base,
            &self.0,
            &enc,
            info,
            sealed,
            aad,
        )
        .ok()
    }
}

impl fmt::Debug for HpkeSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HpkeSecret").field(&self.public_key()).finish()
    }
}

/// A draft that a device has opened and checked.
#[derive(Clone, Debug)]
pub struct OpenedDraft {
    intent: Intent,
    plaintext: Value,
}

impl OpenedDraft {
    /// What the agent wrote.
    pub fn content(&self) -> &Value {
        &self.plaintext["content"]
    }

    /// All that was sealed.
    pub fn plaintext(&self) -> &Value {
        &self.plaintext
    }

    /// The write that consumes the intent and keeps the draft as encrypted account data.
    pub fn consumption(&self, secret: &AccountSecret) -> Result<AccountData> {
        let Intent { controller_account_id, accepted_event_id, .. } = &self.intent;
        let mut draft = self.plaintext.clone();
        draft["schema"] = json!("ak.schema.agent_draft.v1");
        draft["proposed_action"] = json!(self.intent.proposed_action);
        draft["target"] = json!(self.intent.target);
        draft["source_pending_event_id"] = json!(accepted_event_id);
        draft["workflow_state"] = json!("proposed");
        let key = self.intent.draft_key().to_string();
        let sealed = secret.encrypt(controller_account_id, &key, &draft)?;
        Ok(AccountData {
            source_pending_event_id: Some(accepted_event_id.clone()),
            ..AccountData::encrypted(key.try_into()?, 0, sealed)
        })
    }
}

/// The members that a proposal, its intent and the sealed text all have.
const SHARED: [&str; 5] = ["draft_id", "agent_id", "content_digest", "created_at", "expires_at"];

/// The JSON that is sealed. `offer` is a proposal or its intent, which give the same result.
fn plaintext(offer: &Value, content: Value) -> Value {
    let mut plaintext = Value::from_iter(SHARED.map(|name| (name, offer[name].clone())));
    plaintext["schema"] = json!("ak.schema.agent_draft_content_handoff_plaintext.v1");
    plaintext["content"] = content;
    plaintext
}

/// The bytes that tie a sealed copy to one offer and one device. They serve as both HPKE's `info`
/// and its associated data.
fn info(offer: &Value, device: &DeviceId, key: &HpkeKey) -> Vec<u8> {
    let names = SHARED.into_iter().chain(["controller_account_id", "proposed_action", "target"]);
    let mut info = Value::from_iter(names.map(|name| (name, offer[name].clone())));
    info["schema"] = json!("ak.agent_draft_content_handoff.v1");
    info["recipient_device_id"] = json!(device);
    info["recipient_hpke_key_digest"] = json!(key.digest());
    json::canonical(&info)
}
