//! The checks that need no stored state. They run on the submitter's thread, for retries too.

use std::collections::BTreeSet;

use crate::private::{
    AccountId, Caller,
    Code::{self, CapabilityDenied, ParamInvalid, SignatureInvalid},
    CoreId, DeviceId, Event, Host, Name, PublicKey, Result, Time,
    contracts::Contract,
    format::sealed::Sealed,
    host::active_device,
    json,
    payload::{AccountData, Handoff, Payload, Target},
};

const MAX_KEY_BYTES: usize = 256;
const MAX_VALUE_BYTES: usize = 64 << 10;

/// An event whose signature is valid and whose caller may submit it. Only [`admit`] makes one.
pub struct Admitted {
    pub event: Event,
    pub contract: &'static Contract,
    pub owner: AccountId,
    pub now: Time,
    caller: Caller,
    signer: PublicKey,
    /// The device that signed, unless an agent did.
    signing_device: Option<DeviceId>,
}

pub fn admit(host: &dyn Host, caller: &Caller, event: Event) -> Result<Admitted> {
    let contract = Contract::of(event.payload().kind());
    let (Some(author), Some(owner)) = (event.actor().account(), contract.owner(&event)) else {
        return Err(CapabilityDenied.because("only an account can write private events"));
    };
    ParamInvalid
        .unless(owner.station_id == *host.station_id(), "the owner is at another Station")?;
    CapabilityDenied.unless(
        caller.account_id == *author && !event.is_delegated(),
        "the caller is not the event's author",
    )?;
    let signing_device = signing_device(caller, &event)?;
    let signer = signer(host, caller, signing_device.as_ref(), &event)?;
    SignatureInvalid.unless(event.is_signed_by(&signer), "the event's proof does not verify")?;
    let now = host.now();
    let caller = caller.clone();
    let admitted = Admitted { event, contract, owner, now, caller, signer, signing_device };
    admitted.check_kind(host)?;
    Ok(admitted)
}

/// The device that the event's proof names, or `None` if the caller is an agent.
fn signing_device(caller: &Caller, event: &Event) -> Result<Option<DeviceId>> {
    if caller.device_id.is_none() {
        return Ok(None);
    }
    let method = event.verification_method();
    let is_own = method.principal().as_ref() == Some(&caller.account_id.principal_id);
    match method.device() {
        Some(device) if is_own => Ok(Some(device)),
        _ => Err(SignatureInvalid.because("the verification method is not a device of the author")),
    }
}

/// The key that must have signed the event. It comes from the host, never from the event.
fn signer(
    host: &dyn Host,
    caller: &Caller,
    device: Option<&DeviceId>,
    event: &Event,
) -> Result<PublicKey> {
    let account = &caller.account_id;
    let method = event.verification_method();
    if let Some(device) = device {
        return Ok(active_device(host, account, device)?.key);
    }
    host.agent(&account.principal_id)?
        .filter(|agent| agent.account_id == *account && agent.verification_method == *method)
        .map(|agent| agent.key)
        .ok_or_else(|| CapabilityDenied.because("that is not the agent's current key"))
}

impl Admitted {
    /// Refuses the event if its signer was revoked or got another key while it waited.
    pub fn recheck_signer(&self, host: &dyn Host) -> Result<()> {
        let key = signer(host, &self.caller, self.signing_device.as_ref(), &self.event)?;
        SignatureInvalid.unless(key == self.signer, "the signer's key was replaced")
    }

    fn check_kind(&self, host: &dyn Host) -> Result<()> {
        match self.event.payload() {
            Payload::AccountData(data) => self.check_account_data(host, data),
            Payload::Proposal(draft) => {
                self.check_offer(host, &draft.agent_id, &draft.proposed_action, &draft.target)?;
                check_lifetime(draft.created_at, draft.expires_at)?;
                self.check_recipients(host, &draft.content_handoff)
            }
            Payload::ActionRequest(ask) => {
                self.check_offer(host, &ask.agent_id, &ask.proposed_action, &ask.target)?;
                check_lifetime(ask.created_at, ask.expires_at)
            }
            Payload::Rejection(rejection) => self.check_controller(host, &rejection.agent_id),
            Payload::PushRoute(route) => {
                let is_own = self.owner == self.caller.account_id;
                CapabilityDenied.unless(is_own, "the route is for another account")?;
                host.admit_push_route(route, self.now)
            }
            Payload::ReadCursor(cursor) => ParamInvalid.unless(
                cursor.actor_id == *self.event.actor()
                    && cursor.realm_id == *self.event.realm_id()
                    && self.caller.device_id.as_ref() == Some(&cursor.device_id),
                "the cursor names another actor, Realm or device",
            ),
        }
    }

    fn check_account_data(&self, host: &dyn Host, data: &AccountData) -> Result<()> {
        let key = data.key.as_str();
        let banned = |c: char| c.is_control() || c.is_whitespace() || "/\\?#".contains(c);
        ParamInvalid.unless(
            key.len() <= MAX_KEY_BYTES && !key.contains(banned),
            "a key has at most 256 bytes, and no space, control character, /, \\, ? or #",
        )?;
        let rule = host.key_rule(key)?.filter(|rule| rule.holder_writable);
        let rule =
            rule.ok_or_else(|| ParamInvalid.because("the key is not registered as writable"))?;
        CapabilityDenied.unless(self.caller.device_id.is_some(), "agents have no account data")?;
        Code::SchemaViolation.unless(
            host.control_realm(&self.owner)?.as_ref() == Some(self.event.realm_id()),
            "realm_id is not the account's control Realm",
        )?;
        let Some(content) = data.content() else {
            return Code::FailedPrecondition.unless(rule.deletable, "this key cannot be deleted");
        };
        if rule.encrypted {
            Sealed::parse(content, &self.owner, key)?;
        }
        // The value is part of the event, so it needs measuring only if the event is over the
        // limit.
        let fits = self.event.as_bytes().len() <= MAX_VALUE_BYTES
            || json::canonical(content).len() <= MAX_VALUE_BYTES;
        Code::PayloadTooLarge.unless(fits, "a value has at most 64 KiB")
    }

    /// Checks that an agent may send this proposal or action request to the event's owner.
    fn check_offer(
        &self,
        host: &dyn Host,
        agent: &CoreId,
        action: &Name,
        target: &Target,
    ) -> Result<()> {
        let is_author = self.caller.account_id.principal_id == *agent;
        CapabilityDenied.unless(is_author, "the author is not that agent")?;
        self.check_controller(host, agent)?;
        CapabilityDenied
            .unless(host.allows(agent, action.as_str(), target)?, "the agent may not propose this")
    }

    fn check_controller(&self, host: &dyn Host, agent: &CoreId) -> Result<()> {
        CapabilityDenied.unless(
            host.agent(agent)?.is_some_and(|agent| agent.active && agent.controller == self.owner),
            "that is not an active agent of the account",
        )
    }

    fn check_recipients(&self, host: &dyn Host, handoff: &Handoff) -> Result<()> {
        let mut seen = BTreeSet::new();
        for recipient in &handoff.recipients {
            let id = &recipient.recipient_device_id;
            ParamInvalid.unless(seen.insert(id), "a recipient appears twice")?;
            let is_current = host.device(&self.owner, id)?.is_some_and(|device| {
                device.active && device.hpke_key.digest() == recipient.recipient_hpke_key_digest
            });
            ParamInvalid.unless(
                is_current,
                "a recipient is not an active device of the controller, or has another key",
            )?;
        }
        Ok(())
    }
}

fn check_lifetime(created_at: Time, expires_at: Time) -> Result<()> {
    ParamInvalid.unless(created_at < expires_at, "expires_at is not after created_at")
}
