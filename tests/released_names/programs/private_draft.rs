//! The release's `examples/private_draft.rs`.

use std::{error::Error, sync::Arc, time::Duration};

use sealkv::{
    host::SystemClock,
    private::{
        AccountId, Agent, Device, DeviceId, Did, Directory, Fact, Frame, Host, RealmId, Station,
        client::{AccountSecret, Author, HpkeSecret, NewDraft, SigningSecret},
        intent::{Item, State},
        payload::Target,
    },
};
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    // Any backend will do, also the one that `Store::backend` returns.
    let backend = Arc::new(sealkv_memory::Memory::new());
    let station_id = "ak:did_core:web:station.example".parse()?;
    let host = Arc::new(Directory::create(backend.clone(), Arc::new(SystemClock), station_id)?);
    let station = Station::new(backend, host.clone());
    let account = |did: &Did| {
        let station_id = host.station_id().clone();
        did.core_id().map(|principal_id| AccountId { principal_id, station_id }).ok_or("no core id")
    };

    // A person with one device. The secrets stay on this side.
    let (did, phone) = ("did:web:person.example".parse()?, DeviceId::generate(host.now())?);
    let (hpke_secret, account_secret) = (HpkeSecret::generate()?, AccountSecret::generate()?);
    let person = Author {
        account_id: account(&did)?,
        verification_method: did.method_of(&phone),
        secret: SigningSecret::generate()?,
    };
    let (owner, control_realm) = (&person.account_id, RealmId::generate()?);
    let hpke_key = hpke_secret.public_key();
    let device = Device { active: true, key: person.secret.public_key(), hpke_key };
    host.record(Fact::Account {
        account_id: owner.clone(),
        control_realm_id: control_realm.clone(),
    })?;
    host.record(Fact::Device { account_id: owner.clone(), device_id: phone.clone(), device })?;

    // An agent that may propose messages to that person.
    let agent = Author {
        account_id: account(&"did:web:agent.example".parse()?)?,
        verification_method: "did:web:agent.example#key-1".parse()?,
        secret: SigningSecret::generate()?,
    };
    host.record(Fact::Agent {
        agent: Agent {
            account_id: agent.account_id.clone(),
            active: true,
            controller: owner.clone(),
            verification_method: agent.verification_method.clone(),
            key: agent.secret.public_key(),
        },
        actions: vec!["ak.message.create".parse()?],
    })?;

    // The agent seals a draft to the device and proposes it.
    let (realm, now) = (RealmId::generate()?, host.now());
    let draft = NewDraft {
        draft_id: "reply-1".parse()?,
        agent_id: agent.account_id.principal_id.clone(),
        controller_account_id: owner.clone(),
        proposed_action: "ak.message.create".parse()?,
        target: Target::realm(realm.clone()),
        content: json!({ "body": "Thursday works for me." }),
        created_at: now,
        expires_at: now + Duration::from_secs(3600),
        summary: None,
    };
    let proposal = agent.sign(&realm, draft.seal(&[(phone.clone(), hpke_key)])?, now)?;
    println!("proposed: {}", station.submit(&agent.caller(), proposal)?.body);

    // The device finds the pending intent and opens it.
    let baseline = station.intents(&person.caller(), None, Frame::MAX_ITEMS)?.ok_or("withheld")?;
    let [Item::Upsert(intent)] = baseline.update.items() else { return Err("no intent".into()) };
    let opened = hpke_secret.open(&phone, intent)?;
    println!("opened: {}", opened.content());

    // One write keeps the draft as encrypted account data and consumes the intent.
    let write = person.sign(&control_realm, opened.consumption(&account_secret)?, host.now())?;
    station.submit(&person.caller(), write.clone())?;
    println!("a retry is a replay: {}", station.submit(&person.caller(), write)?.replayed);

    let delta = station.intents(&person.caller(), Some(&baseline.cursor), Frame::MAX_ITEMS)?;
    for item in delta.ok_or("withheld")?.update.items() {
        if let Item::Upsert(intent) = item
            && let State::Consumed { consumption } = &intent.state
        {
            let key = consumption.account_data_key.to_string();
            let entry = station.get(&person.caller(), &key)?;
            let draft = account_secret.decrypt(owner, &key, &entry.content)?;
            println!("consumed at revision {}: {}", entry.revision, draft["content"]);
        }
    }
    Ok(())
}
