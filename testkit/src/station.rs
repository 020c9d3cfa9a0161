//! A Station in memory with a stored directory, and people and agents to use it.

use std::{fmt::Debug, sync::Arc};

use sealkv::{
    host::ManualClock,
    private::{
        AccountId, Agent, Code, Device, DeviceId, Did, Digest, Directory, Event, Fact, Frame, Host,
        KeyRule, Outcome, PushTargetId, RealmId, Result, Station, Time,
        client::{AccountSecret, Author, HpkeSecret, NewDraft, SigningSecret},
        intent::{Intent, Item},
        payload::{AccountData, Delivery, Payload, PushRoute, Target},
    },
    record::Timestamp,
};
use serde_json::{Value, json};

use crate::{clock::HOUR, faulty::Faulty};

/// The one action that an agent is allowed to propose.
pub const ACTION: &str = "ak.message.create";

/// A Station with its host and clock, on a backend that can be made to fail.
pub struct StationRig {
    pub backend: Arc<Faulty>,
    pub clock: Arc<ManualClock>,
    pub host: Arc<Directory>,
    pub station: Station,
    pub realm: RealmId,
}

/// One device of an account, with its secrets.
pub struct Person {
    pub author: Author,
    pub device: DeviceId,
    pub hpke: HpkeSecret,
    pub secret: AccountSecret,
}

impl StationRig {
    pub fn new() -> Self {
        let backend = Faulty::new(Arc::new(sealkv_memory::Memory::new()));
        let clock = Arc::new(ManualClock::new(Timestamp(1_790_000_000_000)));
        let rig = Self::open(backend, clock, RealmId::generate().unwrap());
        let rule = KeyRule { holder_writable: true, encrypted: false, deletable: true };
        rig.host.record(Fact::Keys { prefix: "app.".parse().unwrap(), rule }).unwrap();
        rig
    }

    fn open(backend: Arc<Faulty>, clock: Arc<ManualClock>, realm: RealmId) -> Self {
        let id = "ak:did_core:web:station.example".parse().unwrap();
        let host = Arc::new(Directory::create(backend.clone(), clock.clone(), id).unwrap());
        Self { station: Station::new(backend.clone(), host.clone()), backend, clock, host, realm }
    }

    /// A new Station on the same data.
    pub fn restarted(self) -> Self {
        Self::open(self.backend, self.clock, self.realm)
    }

    pub fn now(&self) -> Time {
        self.host.now()
    }

    fn account(&self, name: &str) -> (Did, AccountId) {
        let did: Did = format!("did:web:{name}.example").parse().unwrap();
        let (principal_id, station_id) = (did.core_id().unwrap(), self.host.station_id().clone());
        (did, AccountId { principal_id, station_id })
    }

    /// A new device of the account with this name.
    pub fn person(&self, name: &str) -> Person {
        let (did, account_id) = self.account(name);
        let (secret, hpke) = (SigningSecret::generate().unwrap(), HpkeSecret::generate().unwrap());
        let device_id = DeviceId::generate(self.now()).unwrap();
        let device = Device { active: true, key: secret.public_key(), hpke_key: hpke.public_key() };
        for fact in [
            Fact::Account { account_id: account_id.clone(), control_realm_id: self.realm.clone() },
            Fact::Device { account_id: account_id.clone(), device_id: device_id.clone(), device },
        ] {
            self.host.record(fact).unwrap();
        }
        let author = Author { account_id, verification_method: did.method_of(&device_id), secret };
        Person { author, device: device_id, hpke, secret: AccountSecret::from_bytes([1; 32]) }
    }

    /// An agent that `controller` controls.
    pub fn agent(&self, controller: &Person) -> Author {
        let (did, account_id) = self.account("agent");
        let verification_method = format!("{did}#key").parse().unwrap();
        let author =
            Author { account_id, verification_method, secret: SigningSecret::generate().unwrap() };
        let agent = Agent {
            account_id: author.account_id.clone(),
            active: true,
            controller: controller.author.account_id.clone(),
            verification_method: author.verification_method.clone(),
            key: author.secret.public_key(),
        };
        self.host.record(Fact::Agent { agent, actions: vec![ACTION.parse().unwrap()] }).unwrap();
        author
    }

    pub fn revoke(&self, person: &Person) {
        self.host.revoke_device(person.author.account_id.clone(), person.device.clone()).unwrap();
    }

    pub fn sign(&self, author: &Author, payload: impl Into<Payload>) -> Event {
        author.sign(&self.realm, payload, self.now()).unwrap()
    }

    pub fn send(&self, author: &Author, event: &Event) -> Result<Outcome> {
        self.station.handle(&author.caller(), &event.operation(), &event.request_body())
    }

    /// Signs an event and sends it.
    pub fn submit(&self, author: &Author, payload: impl Into<Payload>) -> Result<Outcome> {
        self.send(author, &self.sign(author, payload))
    }

    /// A draft that expires in an hour.
    pub fn draft(&self, agent: &Author, to: &Person, id: &str) -> NewDraft {
        NewDraft {
            draft_id: id.parse().unwrap(),
            agent_id: agent.account_id.principal_id.clone(),
            controller_account_id: to.author.account_id.clone(),
            proposed_action: ACTION.parse().unwrap(),
            target: Target::realm(self.realm.clone()),
            content: json!({ "body": "the draft's words" }),
            created_at: self.now(),
            expires_at: self.now() + HOUR,
            summary: None,
        }
    }

    /// Has `agent` send a draft, which must be accepted.
    pub fn propose(&self, agent: &Author, to: &Person, id: &str) -> Event {
        let event = self.sign(agent, self.draft(agent, to, id).seal(&to.recipients()).unwrap());
        self.send(agent, &event).unwrap();
        event
    }

    /// The frame of the person's intents that follows `after`.
    pub fn frame(&self, person: &Person, after: Option<&Frame>, limit: usize) -> Result<Frame> {
        let after = after.map(|frame| frame.cursor.as_str());
        self.station.intents(&person.author.caller(), after, limit).map(Option::unwrap)
    }

    pub fn intents(&self, person: &Person) -> Vec<Intent> {
        intents(&self.frame(person, None, Frame::MAX_ITEMS).unwrap())
    }

    /// An active route to a target that the host has just issued.
    pub fn route(&self, person: &Person, revision: u64) -> PushRoute {
        let (account_id, device_id) = (person.author.account_id.clone(), person.device.clone());
        let push_target_id = PushTargetId::generate().unwrap();
        let issued = Fact::PushTarget {
            account_id: account_id.clone(),
            device_id: device_id.clone(),
            target_digest: Digest::of(push_target_id.as_str()),
        };
        self.host.record(issued).unwrap();
        let delivery = Delivery {
            push_target_id,
            push_gateway_id: "ak:did_core:web:push.example".parse().unwrap(),
            encryption_key: format!("push key {revision}").parse().unwrap(),
            capabilities: Vec::new(),
            expires_at: None,
        };
        PushRoute {
            account_id,
            device_id,
            push_route: "main".parse().unwrap(),
            expected_server_revision: revision,
            delivery: Some(delivery),
            revoked: false,
            updated_at: None,
        }
    }
}

impl Person {
    pub fn recipients(&self) -> [(DeviceId, sealkv::private::HpkeKey); 1] {
        [(self.device.clone(), self.hpke.public_key())]
    }

    pub fn consumption(&self, intent: &Intent) -> AccountData {
        self.hpke.open(&self.device, intent).unwrap().consumption(&self.secret).unwrap()
    }
}

/// The intents in `frame`, which must hold no removal.
pub fn intents(frame: &Frame) -> Vec<Intent> {
    let intent = |item: &Item| match item {
        Item::Upsert(intent) => (**intent).clone(),
        Item::Remove(removal) => panic!("{removal:?}"),
    };
    frame.update.items().iter().map(intent).collect()
}

/// The state of `intent`, as its JSON names it.
pub fn state(intent: &Intent) -> Value {
    json!(intent)["state"].clone()
}

/// A write of plain account data.
pub fn set(key: &str, revision: u64, value: impl Into<Value>) -> AccountData {
    AccountData::plain(key.parse().unwrap(), revision, value.into())
}

/// The code of a call that must have failed.
#[track_caller]
pub fn code<T: Debug>(result: Result<T>) -> Code {
    result.unwrap_err().code()
}
