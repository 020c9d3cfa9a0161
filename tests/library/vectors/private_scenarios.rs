//! `private-events/scenarios.json`, on each backend.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use sealkv::{
    backend::Backend,
    private::{
        AccountId, Digest, Frame, Kind, Operation, Page, Result, Retention, Station,
        client::{AccountSecret, HpkeSecret},
        intent::{Intent, Item, Update},
        json as strict,
    },
};
use sealkv_testkit::faulty::Faulty;
use serde_json::{Value, json};

use super::{
    private_host::{ScriptedHost, retention},
    support::{Vector, load},
};

type Open = fn(&Path) -> Arc<dyn Backend>;

#[test]
fn private_scenarios_pass_in_memory() {
    run_all(|_| Arc::new(sealkv_memory::Memory::new()));
}

#[test]
fn private_scenarios_pass_on_redb() {
    run_all(|dir| Arc::new(sealkv_redb::Redb::open(dir.join("redb"), 1 << 20).unwrap()));
}

#[test]
fn private_scenarios_pass_on_sled() {
    run_all(|dir| Arc::new(sealkv_sled::Sled::open(dir.join("sled"), 1 << 20).unwrap()));
}

/// How a step's `storage_failure_before_commit` comes about.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// A read of the transaction fails, and the scenario goes on as it is written.
    Read,
    /// The backend refuses the commit. That ends all writing, so a restart follows the step.
    Commit,
}

fn run_all(open: Open) {
    let file = load("private-events/scenarios.json");
    let scenarios = file["scenarios"].cases();
    let has_fault = |it: &&Value| it["steps"].cases().iter().any(|it| it.get("fault").is_some());
    let as_written = scenarios.iter().map(|scenario| (scenario, Fault::Read));
    let with_restarts = scenarios.iter().filter(has_fault).map(|it| (it, Fault::Commit));
    for (scenario, fault) in as_written.chain(with_restarts) {
        let dir = tempfile::tempdir().unwrap();
        let (backend, host) =
            (Faulty::new(open(dir.path())), Arc::new(ScriptedHost::new(&file["host"])));
        let station = Station::new(backend.clone(), host.clone());
        let (events, cursors) = (&scenario["events"], HashMap::new());
        let mut run = Run { open, fault, dir: dir.path(), backend, host, station, events, cursors };
        for (number, step) in scenario["steps"].cases().iter().enumerate() {
            run.check(step, &format!("{}, step {number}", scenario["name"]));
        }
        for (name, found) in run.state().as_object().unwrap() {
            let expected = &scenario["final_state"][name];
            assert_eq!(unordered(found), unordered(expected), "{name} of {}", scenario["name"]);
        }
        run.backend.close().unwrap();
    }
}

struct Run<'a> {
    open: Open,
    fault: Fault,
    dir: &'a Path,
    backend: Arc<Faulty>,
    host: Arc<ScriptedHost>,
    station: Station,
    events: &'a Value,
    cursors: HashMap<String, String>,
}

impl Run<'_> {
    fn check(&mut self, step: &Value, place: &str) {
        let expect = &step["expect"];
        let result = expect["result"].text();
        *self.host.now.lock() = step["now"].to();
        self.backend.fail_next_commit.store(step.get("fault").is_some(), SeqCst);
        // A step that is refused for another reason never gets as far as its fault.
        let fault = (expect["error"] == "internal_error").then_some(self.fault);
        // The first call takes the transaction's snapshot, and the second reads from it.
        self.backend.countdown.store(if fault == Some(Fault::Read) { 2 } else { 0 }, SeqCst);
        let must_not_write = ["error", "replayed", "withheld"].contains(&result);
        let before = must_not_write.then(|| self.backend.dump());

        match self.perform(step) {
            Ok((found, body)) => {
                assert_eq!(found, result, "{place}");
                if let Some(expected) = expect.get("body") {
                    assert_eq!(comparable(step, &body), comparable(step, expected), "{place}");
                }
            }
            Err(_) if result == "refused" => {}
            Err(problem) => {
                let found = (json!(problem.code()), json!(problem.code().status()));
                assert_eq!(
                    found,
                    (expect["error"].clone(), expect["status"].clone()),
                    "{place}: {problem}"
                );
                for (name, value) in expect["problem"].as_object().into_iter().flatten() {
                    assert_eq!(problem.to_json()[name], *value, "{place}");
                }
                if expect["problem"].get("current_revision").is_some() {
                    let expected = expect["problem"].get("current_entry");
                    assert_eq!(problem.extension("current_entry"), expected, "{place}");
                }
            }
        }
        let effects = self.host.effects.swap(0, SeqCst);
        assert_eq!(effects, expect["effects"].as_u64().unwrap_or(0), "effects of {place}");
        assert!(before.is_none_or(|before| before == self.backend.dump()), "{place} wrote");
        assert_eq!(self.station.health().is_working(), fault != Some(Fault::Commit), "{place}");
        if fault == Some(Fault::Commit) {
            self.restart();
        }
    }

    fn perform(&mut self, step: &Value) -> Result<(&'static str, Value)> {
        let (station, host) = (&self.station, &self.host);
        let caller = || host.caller(&step["caller"]);
        let body = match step["op"].text() {
            "submit" => return self.write(step, Operation::Submit),
            "put" => return self.write(step, Operation::Replace(step["key"].to())),
            "delete" => return self.write(step, Operation::Delete(step["key"].to())),
            "advance" => return self.write(step, Operation::Advance),
            "shared_submit" => return self.write(step, Operation::SubmitShared),
            "intents_baseline" | "intents_delta" => return self.read_intents(step),
            "get" => json!(station.get(&caller(), step["key"].text())?),
            "list" => json!({ "account_data_entries": whole(station.list(&caller(), None)?) }),
            "list_cursors" => {
                let realm: Option<_> = step["realm_id"].to();
                json!({ "markers": whole(station.read_cursors(&caller(), realm.as_ref(), None)?) })
            }
            "open_handoff" => self.open_handoff(step)?,
            "open_value" => {
                let payload = &self.events[step["event"].text()]["payload"];
                let secret =
                    host.fact("accounts", step["account"].text())["account_secret_hex"].bytes();
                AccountSecret::from_bytes(secret.try_into().unwrap()).decrypt(
                    &host.account(&step["account"]),
                    payload["key"].text(),
                    payload.get("encrypted_payload").unwrap_or(&payload["body"]),
                )?
            }
            "host" => {
                let (facts, path) = (&mut *host.facts.write(), step["path"].cases());
                *path.iter().fold(facts, |fact, name| &mut fact[name.text()]) =
                    step["value"].clone();
                Value::Null
            }
            "restart" => self.restart(),
            "gc_tombstones" => self.upkeep(retention(|kept| kept.tombstones = Duration::ZERO)),
            "purge_terminal_intents" => {
                self.upkeep(retention(|kept| kept.terminal_intents = Duration::ZERO))
            }
            other => panic!("unknown step {other}"),
        };
        Ok(("ok", body))
    }

    fn write(&self, step: &Value, operation: Operation) -> Result<(&'static str, Value)> {
        let body = match step.get("raw_body") {
            Some(raw) => raw.text().into(),
            None => operation.wrap(self.events[step["event"].text()].clone()),
        };
        let outcome = self.station.handle(&self.host.caller(&step["caller"]), &operation, &body)?;
        Ok((if outcome.replayed { "replayed" } else { "accepted" }, outcome.body))
    }

    fn read_intents(&mut self, step: &Value) -> Result<(&'static str, Value)> {
        let (caller, name) = (self.host.caller(&step["caller"]), step["cursor"].text());
        let limit = step["limit"].as_u64().map_or(Frame::MAX_ITEMS, |limit| limit as usize);
        if step["page_offset"] == 0 {
            self.cursors.remove(name);
        }
        let mut items = Vec::new();
        loop {
            let after = self.cursors.get(name).map(String::as_str);
            let Some(frame) = self.station.intents(&caller, after, limit)? else {
                return Ok(("withheld", Value::Null));
            };
            self.cursors.insert(name.into(), frame.cursor);
            let Update::Delta { items: changes, .. } = frame.update else {
                let mut page = json!(frame.update);
                page.as_object_mut().unwrap().remove("snapshot_cut_position").unwrap();
                return Ok(("ok", page));
            };
            items.extend(changes);
            if !frame.has_more {
                return Ok(("ok", json!({ "mode": "delta", "items": items })));
            }
        }
    }

    fn open_handoff(&self, step: &Value) -> Result<Value> {
        let (event, device) = (&self.events[step["event"].text()], step["device"].text());
        let mut intent = event["payload"].clone();
        intent["schema"] = json!("ak.schema.agent_draft_pending_intent.v1");
        intent["state"] = json!("available");
        intent["accepted_event_id"] = event["event_id"].clone();
        intent["canonical_event_digest"] = json!(Digest::of(strict::canonical(event)));
        let device = self.host.fact("devices", device);
        let secret =
            HpkeSecret::from_bytes(device["hpke_private_key_hex"].bytes().try_into().unwrap());
        Ok(secret.open(&device["device_id"].to(), &intent.to::<Intent>())?.plaintext().clone())
    }

    fn restart(&mut self) -> Value {
        if self.backend.is_persistent() {
            self.backend.close().unwrap();
            self.backend = Faulty::new((self.open)(self.dir));
        }
        self.station = Station::new(self.backend.clone(), self.host.clone());
        Value::Null
    }

    fn upkeep(&self, retention: Retention) -> Value {
        *self.host.retention.lock() = retention;
        self.station.upkeep().unwrap();
        Value::Null
    }

    fn stored(&self, kind: Kind) -> Vec<(AccountId, Value)> {
        let accounts = [self.host.all("accounts"), self.host.all("agents")].concat();
        let rows = accounts.iter().flat_map(|account| {
            let account: AccountId = account["account_id"].to();
            let rows = whole(self.station.stored(&account, kind, None).unwrap());
            rows.into_iter().map(move |row| (account.clone(), row))
        });
        rows.collect()
    }

    fn state(&self) -> Value {
        // Expires what is due.
        self.upkeep(retention(|_| {}));
        let rows = |kind| Vec::from_iter(self.stored(kind).into_iter().map(|(_, row)| row));
        let data = self.stored(Kind::AccountData).into_iter().map(|(account, row)| {
            let (key, revision) = (&row["account_data_key"], &row["revision"]);
            match row.get("content") {
                Some(content) => json!({ "account_id": account, "key": key, "revision": revision,
                    "content": content, "updated_at": row["updated_at"] }),
                None => json!({ "account_id": account, "key": key, "revision": revision, "deleted": true }),
            }
        });
        // No call shows the intents of an account whose devices are all revoked.
        let intents = self.backend.dump().into_iter().filter(|row| row.0 == "private.intents");
        let intents = intents.map(|row| match strict::parse(&row.2).unwrap()["item"].to() {
            Item::Upsert(intent) => json!(intent),
            Item::Remove(removal) => json!(removal),
        });
        json!({
            "account_data": Vec::from_iter(data),
            "push_routes": rows(Kind::PushRoute),
            "action_requests": rows(Kind::ActionRequest),
            "rejections": rows(Kind::Rejection),
            "read_cursors": rows(Kind::ReadCursor),
            "pending_intents": Vec::from_iter(intents),
            "ledger_rows": self.backend.rows_in("private.ledger"),
        })
    }
}

fn whole<T>(page: Page<T>) -> Vec<T> {
    assert_eq!(page.next, None, "the scenarios fit one page");
    page.items
}

fn unordered(value: &Value) -> Value {
    let Value::Array(mut rows) = value.clone() else { return value.clone() };
    rows.sort_by_cached_key(strict::canonical);
    rows.into()
}

/// Only a baseline's rows have an order.
fn comparable(step: &Value, body: &Value) -> Value {
    let list = match step["op"].text() {
        "list" => "account_data_entries",
        "list_cursors" => "markers",
        "intents_delta" => "items",
        _ => return body.clone(),
    };
    let mut body = body.clone();
    body[list] = unordered(&body[list]);
    body
}
