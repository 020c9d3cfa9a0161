//! The commands that manage the Station's directory.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use sealkv::private::{
    AccountId, Agent, Caller, CoreId, DeviceId, Did, DidUrl, Digest, EventId, Fact, KeyRule, Name,
    Place, PublicKey, PushTargetId, RealmId, ScopeRef,
    http::{Grant, Order, PREFIX},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{identity::DeviceIdentity, station::StationClient};
use crate::{
    context::Context,
    failure::{Failure, Result},
    input::{self, Input},
    output::Escaped,
};

const MAX_FACT_FILE_BYTES: usize = 8 << 10;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Make this data directory a Station, named by a did:web or did:webvh
    Init { station: Did },
    /// Add an account with its first device, whose secrets go to the identity file
    AddAccount { account: Did },
    /// Add a device to the account of an identity that is not revoked, and write its own to FILE
    AddDevice { file: PathBuf },
    /// Revoke a device for good
    RevokeDevice { account: Did, device: DeviceId },
    /// Add an agent, or replace its key and actions
    AddAgent {
        /// Its DID and the name of its key, such as did:web:agent.example#key-1
        method: DidUrl,
        /// Its public key, as did:key:z6Mk...
        public_key: PublicKey,
        /// The account that controls it
        #[arg(long, value_name = "DID")]
        controller: Did,
        /// An action that it may propose; repeatable
        #[arg(long = "allow", value_name = "ACTION")]
        actions: Vec<Name>,
    },
    /// Stop an agent until it is resumed
    PauseAgent { agent: Did },
    /// Let a paused agent go on
    ResumeAgent { agent: Did },
    /// Note that an account has joined a Realm
    Join { realm: RealmId, account: Did },
    /// Note that an account has left a Realm
    Leave { realm: RealmId, account: Did },
    /// Note where in a Realm's stream a shared event was committed
    Position { event: EventId, realm: RealmId, position: u64 },
    /// Let devices write the account-data keys that begin with PREFIX
    AllowKeys {
        prefix: Name,
        /// Also take values that are not encrypted
        #[arg(long)]
        plain: bool,
    },
    /// Issue a push target to a device
    PushTarget { account: Did, device: DeviceId },
    /// Issue a grant to a device, or without one to an agent
    Grant {
        account: Did,
        device: Option<DeviceId>,
        /// How long it works, at most 90 days
        #[arg(long, value_name = "SPAN", default_value = "1h")]
        ttl: humantime::Duration,
    },
    /// Print the directory, a fact to a line
    Facts,
    /// Store one fact, in the form that `facts` prints; FILE can be -
    Record { file: PathBuf },
}

#[derive(Deserialize)]
struct Identified {
    station_id: CoreId,
}

impl Command {
    pub fn run(&self, context: &Context, station: &StationClient, identity: &Path) -> Result {
        let account = |did: &Did| -> Result<AccountId> {
            let Identified { station_id } = station.order(Order::Identify)?;
            Ok(AccountId { principal_id: core_id(did)?, station_id })
        };
        let order = |order| -> Result {
            station.order::<Value>(order)?;
            Ok(())
        };
        let record = |fact: Fact| order(Order::Record { fact: fact.into() });
        let show = |name: &str, text: &str| {
            context.output.print(&json!({ name: text }), Escaped(text.as_bytes()))
        };
        match self {
            Self::Init { station: did } => {
                let done: Identified = station.order(Order::Init { station_id: core_id(did)? })?;
                return show("station_id", done.station_id.as_str());
            }
            Self::AddAccount { account: did } => {
                let new = DeviceIdentity::generate(did.clone(), account(did)?)?;
                let DeviceIdentity { account_id, control_realm_id, .. } = new.clone();
                new.save_and_register(context, identity, || {
                    record(Fact::Account { account_id, control_realm_id })?;
                    record(new.fact())
                })?;
                return show("device_id", new.device_id.as_str());
            }
            Self::AddDevice { file } => {
                let own = DeviceIdentity::load(identity)?;
                // This read fails if the device is revoked. Without it, a revoked device could pass
                // the account's secret to a new device, and so regain access.
                station.call(&own.author(), "GET", &format!("{PREFIX}read-cursors"), &[])?;
                let new = own.sibling()?;
                new.save_and_register(context, file, || record(new.fact()))?;
                return show("device_id", new.device_id.as_str());
            }
            Self::PushTarget { account: did, device } => {
                let target = PushTargetId::generate()?;
                let account_id = account(did)?;
                let target_digest = Digest::of(target.as_str());
                record(Fact::PushTarget { account_id, device_id: device.clone(), target_digest })?;
                return show("push_target_id", target.as_str());
            }
            Self::Grant { account: did, device, ttl } => {
                let caller = Caller { account_id: account(did)?, device_id: device.clone() };
                let grant: Grant =
                    station.order(Order::Grant { caller, seconds: ttl.as_secs() })?;
                return context.output.print(&grant, &grant.grant);
            }
            Self::Facts => return print_facts(context, station),
            Self::RevokeDevice { account: did, device } => {
                order(Order::RevokeDevice { account_id: account(did)?, device_id: device.clone() })
            }
            Self::AddAgent { method, public_key, controller, actions } => {
                let controller = account(controller)?;
                let principal_id = method.principal().ok_or_else(unsupported_did)?;
                let account_id = AccountId { principal_id, ..controller.clone() };
                let agent = Agent {
                    account_id,
                    active: true,
                    controller,
                    verification_method: method.clone(),
                    key: *public_key,
                };
                record(Fact::Agent { agent, actions: actions.clone() })
            }
            Self::PauseAgent { agent } | Self::ResumeAgent { agent } => {
                let active = matches!(self, Self::ResumeAgent { .. });
                order(Order::SetAgentActive { agent_id: core_id(agent)?, active })
            }
            Self::Join { realm, account: did } | Self::Leave { realm, account: did } => {
                let joined = matches!(self, Self::Join { .. });
                record(Fact::Member { realm_id: realm.clone(), account_id: account(did)?, joined })
            }
            Self::Position { event, realm, position } => {
                let stream_ref = ScopeRef::Realm { realm_id: realm.clone() };
                let place = Place { stream_ref, stream_position: *position };
                record(Fact::Position {
                    event_id: event.clone(),
                    place,
                    unreadable_for: Vec::new(),
                })
            }
            Self::AllowKeys { prefix, plain } => {
                let rule = KeyRule { holder_writable: true, encrypted: !plain, deletable: true };
                record(Fact::Keys { prefix: prefix.clone(), rule })
            }
            Self::Record { file } => {
                let bytes = Input::read_whole(
                    file,
                    MAX_FACT_FILE_BYTES,
                    "an entry of the directory",
                    &context.stop,
                )?;
                let not_a_fact = |cause| Failure::Refused(format!("that is not a fact: {cause}"));
                record(serde_json::from_reader(input::text(&bytes)).map_err(not_a_fact)?)
            }
        }?;
        context.output.print(&json!({ "done": true }), "done")
    }
}

fn print_facts(context: &Context, station: &StationClient) -> Result {
    #[derive(Deserialize)]
    struct FactList {
        facts: Vec<Value>,
        next: Option<String>,
    }
    let mut after = None;
    loop {
        let FactList { facts, next } = station.order(Order::Facts { after })?;
        for fact in facts {
            context.output.print(&fact, Escaped(fact.to_string().as_bytes()))?;
        }
        after = next;
        if after.is_none() {
            return Ok(());
        }
    }
}

fn core_id(did: &Did) -> Result<CoreId> {
    did.core_id().ok_or_else(unsupported_did)
}

fn unsupported_did() -> Failure {
    Failure::Usage("the DID must be like did:web:HOST or did:webvh:SCID:HOST".into())
}
