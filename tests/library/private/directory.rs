//! The stored directory as a host.

use sealkv::private::{
    Code, Device, Directory, EventId, Fact, Host, KeyRule, Place, PushTargetId, ScopeRef,
    payload::{CursorSchema, ReadCursor, ReadPosition, ReadScope},
};
use sealkv_testkit::{
    clock::MINUTE,
    station::{StationRig, code, set},
};

#[test]
fn a_database_belongs_to_one_station() {
    let rig = StationRig::new();
    let other = "ak:did_core:web:other.example".parse().unwrap();
    assert_eq!(code(Directory::create(rig.backend, rig.clock, other)), Code::FailedPrecondition);
}

#[test]
fn revoking_a_device_holds_at_once_after_a_restart_and_for_good() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let (account_id, device_id) = (person.author.account_id.clone(), person.device.clone());
    let device = rig.host.device(&account_id, &device_id).unwrap().unwrap();
    rig.revoke(&person);
    assert_eq!(code(rig.submit(&person.author, set("app.k", 0, 1))), Code::DeviceRevoked);
    let rig = rig.restarted();
    assert_eq!(code(rig.station.list(&person.author.caller(), None)), Code::DeviceRevoked);
    assert_eq!(
        code(rig.host.record(Fact::Device { account_id, device_id, device })),
        Code::ParamInvalid
    );
}

#[test]
fn a_published_test_key_is_refused() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let key = "did:key:z6MktwupdmLXVVqTzCw4i46r4uGyosGXRnR3XjN4Zq7oMMsw".parse().unwrap();
    let device = Device { active: true, key, hpke_key: person.hpke.public_key() };
    let fact =
        Fact::Device { account_id: person.author.account_id, device_id: person.device, device };
    assert_eq!(code(rig.host.record(fact)), Code::ParamInvalid);
}

#[test]
fn the_longest_prefix_rules_a_key_and_none_overrides_the_protocol() {
    let rig = StationRig::new();
    let rule = KeyRule { holder_writable: true, encrypted: true, deletable: true };
    let register =
        |prefix: &str| rig.host.record(Fact::Keys { prefix: prefix.parse().unwrap(), rule });
    register("app.secret.").unwrap();
    assert_eq!([code(register("a")), code(register("ak.x"))], [Code::ParamInvalid; 2]);
    let author = rig.person("a").author;
    rig.submit(&author, set("app.open", 0, 1)).unwrap();
    for key in ["app.secret.k", "ak.push_rules", "unregistered"] {
        assert_eq!(code(rig.submit(&author, set(key, 0, 1))), Code::ParamInvalid, "{key}");
    }
}

#[test]
fn an_agent_proposes_only_its_listed_actions_and_only_while_active() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let agent = rig.agent(&person);
    let mut draft = rig.draft(&agent, &person, "d");
    let allowed = draft.clone().seal(&person.recipients()).unwrap();
    draft.proposed_action = "ak.realm.destroy".parse().unwrap();
    assert_eq!(
        code(rig.submit(&agent, draft.seal(&person.recipients()).unwrap())),
        Code::CapabilityDenied
    );
    rig.host.set_agent_active(&agent.account_id.principal_id, false).unwrap();
    assert_eq!(code(rig.submit(&agent, allowed.clone())), Code::CapabilityDenied);
    rig.host.set_agent_active(&agent.account_id.principal_id, true).unwrap();
    rig.submit(&agent, allowed).unwrap();
}

#[test]
fn push_routes_need_an_issued_target_and_come_eight_a_minute() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let mut made_up = rig.route(&person, 0);
    made_up.delivery.as_mut().unwrap().push_target_id = PushTargetId::generate().unwrap();
    assert_eq!(code(rig.submit(&person.author, made_up)), Code::ParamInvalid);
    for revision in 0..8 {
        rig.submit(&person.author, rig.route(&person, revision)).unwrap();
    }
    assert_eq!(code(rig.submit(&person.author, rig.route(&person, 8))), Code::RateLimited);
    rig.clock.advance(MINUTE);
    rig.submit(&person.author, rig.route(&person, 8)).unwrap();
}

#[test]
fn a_cursor_needs_membership_and_a_readable_position() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let (account_id, realm_id, event_id) =
        (&person.author.account_id, &rig.realm, EventId::of(b"x"));
    let hlc = "01a0db2aa441-0000-a13f9c2e".parse().unwrap();
    let cursor = ReadCursor {
        schema: CursorSchema::V1,
        actor_id: account_id.clone().into(),
        device_id: person.device.clone(),
        realm_id: realm_id.clone(),
        read_scope: ReadScope::Realm,
        position: ReadPosition { event_id: event_id.clone(), hlc },
    };
    let position = |unreadable_for| {
        let stream_ref = ScopeRef::Realm { realm_id: realm_id.clone() };
        let place = Place { stream_ref, stream_position: 1 };
        Fact::Position { event_id: event_id.clone(), place, unreadable_for }
    };
    let member =
        Fact::Member { realm_id: realm_id.clone(), account_id: account_id.clone(), joined: true };
    for (refusal, remedy) in [
        (Code::CapabilityDenied, member),
        (Code::TemporarilyUnavailable, position(vec![account_id.clone()])),
        (Code::ParamInvalid, position(Vec::new())),
    ] {
        assert_eq!(code(rig.submit(&person.author, cursor.clone())), refusal);
        rig.host.record(remedy).unwrap();
    }
    assert!(rig.submit(&person.author, cursor).unwrap().changed);
}
