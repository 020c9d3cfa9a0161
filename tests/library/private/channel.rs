//! Baselines and deltas of pending intents.

use sealkv::private::{Code, Kind, intent::Update};
use sealkv_testkit::{
    clock::HOUR,
    station::{StationRig, code, intents, state},
};

#[test]
fn a_baseline_stays_frozen_across_changes_and_a_restart() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let agent = rig.agent(&person);
    for id in ["c", "a", "b"] {
        rig.propose(&agent, &person, id);
    }
    let at_cut = rig.intents(&person);
    let first = rig.frame(&person, None, 1).unwrap();
    rig.submit(&person.author, person.consumption(&at_cut[2])).unwrap();
    rig.propose(&agent, &person, "bb");

    let rig = rig.restarted();
    let rest = rig.frame(&person, Some(&first), 100).unwrap();
    assert_eq!([intents(&first), intents(&rest)].concat(), at_cut);
    assert!(matches!(rest.update, Update::Baseline { page_offset: 1, next_page_offset: None, .. }));
    assert_eq!(first.to_json()["baseline"]["completed_channels"], serde_json::json!([]));
    assert_eq!(rest.to_json()["baseline"]["completed_channels"][0], "agent_draft_pending_intents");

    let changes = intents(&rig.frame(&person, Some(&rest), 100).unwrap());
    let changes = Vec::from_iter(changes.iter().map(|it| (it.draft_id.as_str(), state(it))));
    assert_eq!(changes, [("c", "consumed".into()), ("bb", "available".into())]);
}

#[test]
fn a_baseline_whose_ciphertext_was_erased_has_expired() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let agent = rig.agent(&person);
    rig.propose(&agent, &person, "a");
    rig.propose(&agent, &person, "b");
    let first = rig.frame(&person, None, 1).unwrap();
    rig.clock.advance(2 * HOUR);
    rig.station.upkeep().unwrap();
    assert_eq!(code(rig.frame(&person, Some(&first), 1)), Code::CursorExpired);
}

#[test]
fn frames_hold_at_most_100_items_and_lose_none() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let (agent, empty) = (rig.agent(&person), rig.frame(&person, None, 100).unwrap());
    for number in 0..105 {
        rig.propose(&agent, &person, &format!("{number:03}"));
    }
    for start in [None, Some(&empty)] {
        let first = rig.frame(&person, start, usize::MAX).unwrap();
        let second = rig.frame(&person, Some(&first), usize::MAX).unwrap();
        assert_eq!((intents(&first).len(), first.has_more, second.has_more), (100, true, false));
        let all = [intents(&first), intents(&second)].concat();
        assert!(all.iter().map(|it| it.draft_id.as_str().parse::<u32>().unwrap()).eq(0..105));
    }
}

#[test]
fn a_cursor_works_only_for_its_device_and_only_while_that_is_active() {
    let rig = StationRig::new();
    let (person, sibling, stranger) = (rig.person("a"), rig.person("a"), rig.person("b"));
    let agent = rig.agent(&person);
    rig.propose(&agent, &person, "a");
    rig.propose(&agent, &person, "b");
    let first = rig.frame(&person, None, 1).unwrap();
    for other in [&sibling, &stranger] {
        assert_eq!(code(rig.frame(other, Some(&first), 1)), Code::CursorIntegrityInvalid);
    }
    let caller = person.author.caller();
    for damaged in ["", "ak:cursor:", &first.cursor[..first.cursor.len() - 4]] {
        assert_eq!(
            code(rig.station.intents(&caller, Some(damaged), 1)),
            Code::CursorIntegrityInvalid
        );
    }
    rig.revoke(&person);
    assert_eq!(rig.station.intents(&caller, Some(&first.cursor), 1), Ok(None));
    assert_eq!(
        code(rig.station.stored(&caller.account_id, Kind::Proposal, None)),
        Code::CapabilityDenied
    );
}
