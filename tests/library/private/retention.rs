//! What upkeep erases, and what outlives it.

use std::sync::atomic::Ordering::SeqCst;

use sealkv::private::{Code, payload::AccountData};
use sealkv_testkit::{
    clock::{DAY, HOUR, MINUTE},
    station::{StationRig, code, set},
};

#[test]
fn the_ciphertext_of_an_ended_intent_leaves_every_row_and_retries_still_work() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let agent = rig.agent(&person);
    let proposals = ["consumed", "expired"].map(|id| rig.propose(&agent, &person, id));
    let holds = |number: usize| {
        let handoff = &proposals[number].json()["payload"]["content_handoff"];
        rig.backend.holds(handoff["recipients"][0]["ciphertext"].as_str().unwrap())
    };
    rig.submit(&person.author, person.consumption(&rig.intents(&person)[0])).unwrap();
    rig.clock.advance(10 * MINUTE);
    rig.station.upkeep().unwrap();
    assert_eq!([holds(0), holds(1)], [false, true]);
    rig.clock.advance(HOUR);
    rig.station.upkeep().unwrap();
    assert!(!holds(1) && !rig.backend.holds("the draft's words"));
    assert!(proposals.iter().all(|event| rig.send(&agent, event).unwrap().replayed));
    assert_eq!(rig.station.upkeep(), Ok(0));
}

#[test]
fn a_replaced_push_target_leaves_every_row_and_the_current_one_stays() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let events = [0, 1].map(|revision| rig.sign(&person.author, rig.route(&person, revision)));
    let outcomes = events.each_ref().map(|event| rig.send(&person.author, event).unwrap());
    rig.clock.advance(10 * MINUTE);
    rig.station.upkeep().unwrap();
    for secret in ["push_target_id", "encryption_key"] {
        let holds =
            |n: usize| rig.backend.holds(events[n].json()["payload"][secret].as_str().unwrap());
        assert_eq!([holds(0), holds(1)], [false, true], "{secret}");
    }
    assert_eq!(rig.send(&person.author, &events[0]).unwrap().body, outcomes[0].body);
}

#[test]
fn revisions_and_draft_ids_outlive_their_ledger_rows() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let (agent, author) = (rig.agent(&person), &person.author);
    rig.propose(&agent, &person, "d");
    let first = rig.sign(author, set("app.gone", 0, "an old value"));
    rig.send(author, &first).unwrap();
    rig.submit(author, set("app.back", 0, 1)).unwrap();
    for key in ["app.gone", "app.back"] {
        rig.submit(author, AccountData::delete(key.parse().unwrap(), 1)).unwrap();
    }
    rig.submit(author, set("app.back", 2, 3)).unwrap();

    rig.clock.advance(29 * DAY);
    rig.station.upkeep().unwrap();
    assert!(rig.send(author, &first).unwrap().replayed);
    rig.clock.advance(2 * DAY);
    rig.station.upkeep().unwrap();
    assert!(!rig.backend.holds("an old value") && !rig.backend.holds("tombstone"));
    assert_eq!(rig.backend.rows_in("private.ledger"), 0);

    assert_eq!(code(rig.send(author, &first)), Code::CasConflict);
    assert!(rig.submit(author, set("app.gone", 2, 1)).unwrap().created);
    assert_eq!(rig.station.get(&author.caller(), "app.back").unwrap().content, 3);
    assert_eq!(rig.intents(&person), []);
    let again = rig.draft(&agent, &person, "d").seal(&person.recipients()).unwrap();
    assert_eq!(code(rig.submit(&agent, again)), Code::DuplicateConflict);
}

#[test]
fn many_timers_fire_in_several_commits() {
    let rig = StationRig::new();
    let person = rig.person("a");
    for revision in 0..300 {
        rig.submit(&person.author, set("app.k", revision, 1)).unwrap();
    }
    rig.clock.advance(DAY);
    rig.station.upkeep().unwrap();
    rig.clock.advance(30 * DAY);
    let commits = rig.backend.commits.load(SeqCst);
    assert_eq!(rig.station.upkeep(), Ok(300));
    assert_eq!(rig.backend.commits.load(SeqCst) - commits, 2);
    assert_eq!(rig.backend.rows_in("private.ledger"), 0);
}
