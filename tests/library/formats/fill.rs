//! Writing a directory with rows in every column that outlives a clean close.

use std::{path::Path, sync::Arc, time::Duration};

use sealkv::{
    Draft, Key, Outcome, Store,
    backend::{Batch, Durability},
    host::ManualClock,
    ledger::{
        self, Block, Executed, Ledger, Receipt, Transaction, VestingSchedule, VestingType, column,
    },
    node::{Node, NodeOptions, Role},
    private::{
        Agent, Device, Digest, Directory, EventId, Fact, Frame, KeyRule, Place, PushTargetId,
        ScopeRef, Station,
        client::NewDraft,
        intent::Item,
        payload::{AccountData, Payload, Target},
    },
    record::{Filter, Height},
    store::BackendKind,
};
use serde_json::{Value, json};

use super::cast::*;

const ACTION: &str = "ak.message.create";

/// Returns a backup of it.
pub fn fill(directory: &Path, kind: BackendKind) -> Vec<u8> {
    let (mut settings, mut backup) = (options(), Vec::new());
    let clock = Arc::new(ManualClock::new(START));
    (settings.backend, settings.host.clock) = (Some(kind), clock.clone());
    // The write buffer's tables follow this limit, so little data makes a run.
    settings.policy.max_disk_bytes = 8 << 20;
    let (store, ledger) = settings.open_with_ledger(directory, Default::default()).unwrap();
    store.directory().unwrap().writer_key().unwrap();
    subscribe(&store);
    store.write(&writer(), &paid(&key("lapsed"), "gone by").ttl(HOUR / 2)).unwrap();
    displace_and_retire(&store, &clock);
    clock.advance(HOUR);
    blocks(&ledger);
    private_events(&store);
    own_rows(&store, 0, 1);
    // This merges the write buffer. What follows is left in its runs and its journal.
    store.compact().unwrap();
    records(&store);
    own_rows(&store, 1, 4);
    store.write(&writer(), &paid(&key("newest"), "only in the journal")).unwrap();
    store.backup(&mut backup).unwrap();
    store.close().unwrap();
    backup
}

/// Writes rows of a program's own column. Those of a later pass lie far apart, between the earlier ones.
fn own_rows(store: &Store, pass: u8, step: usize) {
    for place in (0..140).step_by(step) {
        let mut batch = Batch::new();
        batch.put(OWN_COLUMN, [place, pass], vec![place; 3000]);
        store.backend().commit(batch, Durability::Synced).unwrap();
    }
}

/// A node with a trusted source also makes the store keep an outbox.
fn subscribe(store: &Store) {
    let mut settings = NodeOptions::default();
    settings.listen.set_port(0);
    settings.replication.role = Role::Ordinary;
    settings.replication.trusted = vec![writer().public_key()];
    settings.subscriptions = vec![Filter::new("prefix", "/tmp/news").unwrap()];
    Node::start(store.clone(), store.directory().unwrap().node_key().unwrap(), settings).unwrap();
}

/// A revision loses its key while a wrong clock hides it, and an old delete's key is made anew.
fn displace_and_retire(store: &Store, clock: &ManualClock) {
    let put = |draft: Draft, seq, issued| {
        assert_eq!(
            store.put(draft.sign(&writer(), seq, issued).unwrap()).unwrap(),
            Outcome::Stored
        );
    };
    put(paid(&key("contested"), "displaced").ttl(2 * HOUR), 5, START - HOUR / 2);
    clock.set_time(START + 3 * HOUR);
    put(paid(&key("contested"), "active"), 1, START);
    clock.set_time(START);
    put(Draft::delete(&key("anew")), 5, START - 200 * HOUR);
    put(paid(&key("anew"), "made anew"), 1, START);
}

fn records(store: &Store) {
    let (me, write) = (writer().account_id(), |draft| store.write(&writer(), &draft).unwrap());
    // Enough for a branch of the Merkle tree to have a row.
    (0..34).for_each(|number| drop(write(paid(&key(&format!("n/{number}")), [number]))));
    write(paid(&key("n/0"), "revised"));
    write(paid(&key("by-height"), "until block 50").expiry_height(Height(50)));
    write(paid(&Key::message(me, me, "hello").unwrap(), "mail").ttl(HOUR));
    for key in ["/tmp/news", "/name/shop", "/svc/shop/menu", "/sys/params"] {
        write(paid(&Key::new(key).unwrap(), key).ttl(2 * HOUR));
    }
    store.names_transferred(&["shop"]).unwrap();
    for name in ["n/1", "never"] {
        store.delete(&writer(), &key(name)).unwrap();
    }
    store.put_many(blob("whole")).unwrap();
    assert_eq!(store.put(blob("waiting").remove(0)).unwrap(), Outcome::Pending);
    // An import brings the hash index and the tree up to date; the last write leaves them a tail.
    store.import(&b""[..], drop).unwrap();
    write(paid(&key("last"), "after the fold"));
}

fn blocks(ledger: &Ledger) {
    let (from, to) = ([1; 32], [2; 32]);
    let transaction = Transaction {
        from: hex::encode(from),
        to: hex::encode(to),
        amount: 30,
        nonce: 0,
        fee: Some(1),
        data: None,
        pubkey: vec![3; 32],
        sig: [4; 64],
        pre_verified: true,
    };
    let receipt = Receipt { success: true, gas_used: 21, ..Receipt::default() };
    let executed = Executed { hash: transaction.hash().unwrap(), transaction, receipt };
    let schedule = VestingSchedule {
        address: to.into(),
        schedule_id: 9,
        amount: 1000,
        start_time: 0,
        duration: 100,
        cliff: 10,
        vesting_type: VestingType::Cliff,
        vested_amount: 0,
        released_amount: 0,
    };
    let apply = |update: &mut ledger::Update<'_>| {
        update.credit(&from, 100)?;
        update.transfer(&from, &to, 30)?;
        update.increment_nonce(&from)?;
        update.put(column::SLOTS, &(to, 7), &[8; 32]);
        update.create_vesting(&schedule)?;
        update.claim(9, 55)?;
        update.change_supply(1100, 5)?;
        // The vectors pin the encodings of the other columns' records.
        let untyped = column::ALL.into_iter().filter(|name| *name != column::CF_ACCOUNTS);
        untyped.for_each(|name| update.put_cf(name, b"raw", name.as_bytes()));
        Ok::<_, ledger::Error>(())
    };
    ledger.commit_block(&Block { hash: [6; 64], ..Block::at(7) }, &[executed], apply).unwrap();
}

fn private_events(store: &Store) {
    let host = Directory::create(store.backend(), clock(), STATION.parse().unwrap()).unwrap();
    let (person, agent, target) = (person(), agent(), PushTargetId::generate().unwrap());
    let (owner, agent_id) = (&person.account_id, &agent.account_id.principal_id);
    let (read, hpke_key) = (EventId::of(b"a shared event"), hpke_secret().public_key());
    let rule = KeyRule { holder_writable: true, encrypted: false, deletable: true };
    let (key, stream_ref) = (person.secret.public_key(), ScopeRef::Realm { realm_id: realm() });
    let facts = [
        Fact::Keys { prefix: "app.".parse().unwrap(), rule },
        Fact::Account { account_id: owner.clone(), control_realm_id: realm() },
        Fact::Device {
            account_id: owner.clone(),
            device_id: device(),
            device: Device { active: true, key, hpke_key },
        },
        Fact::Agent {
            agent: Agent {
                account_id: agent.account_id.clone(),
                active: true,
                controller: owner.clone(),
                verification_method: agent.verification_method.clone(),
                key: agent.secret.public_key(),
            },
            actions: vec![ACTION.parse().unwrap()],
        },
        Fact::Member { realm_id: realm(), account_id: owner.clone(), joined: true },
        Fact::Position {
            event_id: read.clone(),
            place: Place { stream_ref, stream_position: 3 },
            unreadable_for: Vec::new(),
        },
        Fact::PushTarget {
            account_id: owner.clone(),
            device_id: device(),
            target_digest: Digest::of(target.as_str()),
        },
    ];
    facts.into_iter().for_each(|fact| host.record(fact).unwrap());

    let station = Station::new(store.backend(), Arc::new(host));
    let by_person = |event| drop(station.submit(&person.caller(), event).unwrap());
    let by_agent = |event| drop(station.submit(&agent.caller(), event).unwrap());
    let payload = |kind: &str, members: Value| {
        Payload::parse(serde_json::from_value(json!(kind)).unwrap(), &members).unwrap()
    };
    by_person(set("app.theme", 0, "dark"));
    by_person(set("app.removed", 0, "soon"));
    by_person(sign(&person, AccountData::delete("app.removed".parse().unwrap(), 1)));

    for id in ["consumed", "waiting"] {
        let draft = NewDraft {
            draft_id: id.parse().unwrap(),
            agent_id: agent_id.clone(),
            controller_account_id: owner.clone(),
            proposed_action: ACTION.parse().unwrap(),
            target: Target::realm(realm()),
            content: json!({ "body": id }),
            created_at: now(),
            expires_at: now() + HOUR,
            summary: None,
        };
        by_agent(sign(&agent, draft.seal(&[(device(), hpke_key)]).unwrap()));
    }
    let frame = station.intents(&person.caller(), None, Frame::MAX_ITEMS).unwrap().unwrap();
    let Item::Upsert(intent) = &frame.update.items()[0] else { panic!("{frame:?}") };
    let opened = hpke_secret().open(&device(), intent).unwrap();
    by_person(sign(&person, opened.consumption(&account_secret()).unwrap()));

    let request = json!({
        "request_id": "r", "agent_id": agent_id, "controller_account_id": owner,
        "proposed_action": ACTION, "target": Target::realm(realm()),
        "request_canonical_digest": Digest::of("r"),
        "expires_at": now() + HOUR, "created_at": now(),
    });
    by_agent(sign(&agent, payload("ak.agent.action_request", request)));
    let rejection = json!({
        "rejection_id": "no", "request_id": "r", "agent_id": agent_id, "rejected_at": now(),
    });
    let route = json!({
        "account_id": owner, "device_id": device(), "push_route": "main",
        "expected_server_revision": 0, "push_target_id": target, "encryption_key": "key",
        "push_gateway_id": "ak:did_core:web:push.example", "capabilities": [],
    });
    let cursor = json!({
        "schema": "ak.schema.read_cursor.v1",
        "actor_id": { "kind": "account", "account_id": owner },
        "device_id": device(), "realm_id": realm(), "read_scope": { "kind": "realm" },
        "position": { "event_id": read, "hlc": "000000000001-0000-00000001" },
    });
    by_person(sign(&person, payload("ak.agent.action_reject", rejection)));
    by_person(sign(&person, payload("ak.device.push_route", route)));
    by_person(sign(&person, payload("ak.read_cursor.advance", cursor)));
    station.issue_grant(&person.caller(), Duration::from_secs(60)).unwrap();
}
