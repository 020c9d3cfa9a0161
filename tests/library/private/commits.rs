//! Races, shared commits and storage faults.

use std::{
    sync::{Barrier, atomic::Ordering::SeqCst},
    thread,
};

use sealkv::private::{Code, Event, Outcome, Result};
use sealkv_testkit::station::{Person, StationRig, code, set, state};

const RACERS: usize = 32;

fn race(rig: &StationRig, person: &Person, events: &[Event]) -> Vec<Result<Outcome>> {
    let start = Barrier::new(events.len());
    thread::scope(|scope| {
        let run = |event| {
            start.wait();
            rig.send(&person.author, event)
        };
        let racers = Vec::from_iter(events.iter().map(|event| scope.spawn(move || run(event))));
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    })
}

/// The number of the only racer that was not refused, all others getting `refusal`.
fn only_winner(results: &[Result<Outcome>], refusal: Code) -> usize {
    let losers = results.iter().filter(|it| it.as_ref().is_err_and(|it| it.code() == refusal));
    assert_eq!(losers.count(), RACERS - 1, "{results:?}");
    results.iter().position(Result::is_ok).unwrap()
}

#[test]
fn of_32_writers_of_one_revision_exactly_one_wins() {
    let rig = StationRig::new();
    let person = rig.person("a");
    for revision in 0..4 {
        let events =
            (0..RACERS).map(|racer| rig.sign(&person.author, set("app.k", revision, racer)));
        let winner = only_winner(&race(&rig, &person, &Vec::from_iter(events)), Code::CasConflict);
        let entry = rig.station.get(&person.author.caller(), "app.k").unwrap();
        assert_eq!((entry.revision, entry.content), (revision + 1, winner.into()));
    }
    assert_eq!(rig.backend.rows_in("private.ledger"), 4);
}

#[test]
fn of_32_consumers_of_one_intent_exactly_one_wins() {
    let rig = StationRig::new();
    let person = rig.person("a");
    rig.propose(&rig.agent(&person), &person, "d");
    let intent = rig.intents(&person).remove(0);
    let events = [(); RACERS].map(|()| rig.sign(&person.author, person.consumption(&intent)));
    let winner = &events[only_winner(&race(&rig, &person, &events), Code::DuplicateConflict)];

    let consumed = serde_json::json!(rig.intents(&person)[0]);
    assert_eq!(consumed["consumption"]["account_data_set_event_id"], winner.id().as_str());
    let entry = rig.station.get(&person.author.caller(), &intent.draft_key().to_string()).unwrap();
    assert_eq!(entry.content, winner.json()["payload"]["encrypted_payload"]);
}

#[test]
fn of_32_copies_of_one_event_one_has_effect_and_all_get_its_outcome() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let events = vec![rig.sign(&person.author, set("app.k", 0, 1)); RACERS];
    let outcomes = Vec::from_iter(race(&rig, &person, &events).into_iter().map(Result::unwrap));
    assert_eq!(outcomes.iter().filter(|outcome| outcome.changed).count(), 1);
    assert!(outcomes.iter().all(|outcome| outcome.body == outcomes[0].body && outcome.created));
}

#[test]
fn submitters_that_wait_for_a_slow_disk_share_commits() {
    let rig = StationRig::new();
    let person = rig.person("a");
    // Whether threads meet is up to the scheduler, so there are several tries.
    let have_shared = (0..20).any(|round| {
        let event = |racer| rig.sign(&person.author, set(&format!("app.{round}.{racer}"), 0, 1));
        let (events, before) =
            (Vec::from_iter((0..RACERS).map(event)), rig.backend.commits.load(SeqCst));
        thread::scope(|scope| {
            let gate = rig.backend.gate.lock().unwrap();
            let results = scope.spawn(|| race(&rig, &person, &events));
            thread::sleep(std::time::Duration::from_millis(100 << round.min(4)));
            drop(gate);
            assert!(results.join().unwrap().iter().all(Result::is_ok));
        });
        rig.backend.commits.load(SeqCst) - before <= 2
    });
    assert!(have_shared);
}

#[test]
fn a_fault_at_each_step_of_a_consumption_leaves_both_sides_as_they_were() {
    let mut rig = StationRig::new();
    let person = rig.person("a");
    rig.propose(&rig.agent(&person), &person, "d");
    let intent = rig.intents(&person).remove(0);
    let (event, before) =
        (rig.sign(&person.author, person.consumption(&intent)), rig.backend.dump());
    let key = intent.draft_key().to_string();
    rig.submit(&person.author, set("app.k", 9, 0)).unwrap_err();

    let commits = rig.backend.commits.load(SeqCst);
    let mut step = 0;
    let mut failed_commits = 0;
    let outcome = loop {
        step += 1;
        rig.backend.countdown.store(step, SeqCst);
        match rig.send(&person.author, &event) {
            Ok(outcome) => break outcome,
            Err(problem) => assert_eq!(problem.code(), Code::InternalError),
        }
        assert!(rig.backend.dump() == before, "a fault at step {step} wrote");
        assert_eq!(rig.intents(&person), std::slice::from_ref(&intent));
        assert_eq!(code(rig.station.get(&person.author.caller(), &key)), Code::NotFound);
        if !rig.station.health().is_working() {
            failed_commits += 1;
            rig = rig.restarted();
            // This brings the directory's cache back, so that the same calls follow.
            rig.submit(&person.author, set("app.k", 9, 0)).unwrap_err();
        }
    };
    // The snapshot; the reads of the retry log, source, intent, channel and value; and the commit.
    assert_eq!((step - 1, rig.backend.commits.load(SeqCst) - commits), (7, 2));
    assert_eq!(failed_commits, 1);
    rig.backend.countdown.store(0, SeqCst);
    assert!(outcome.changed);
    assert_eq!(state(&rig.intents(&person)[0]), "consumed");
}

#[test]
fn a_retry_after_a_commit_of_unknown_outcome_is_flushed_before_it_is_acknowledged() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let event = rig.sign(&person.author, set("app.k", 0, 1));
    rig.backend.lose_next_answer.store(true, SeqCst);
    assert_eq!(code(rig.send(&person.author, &event)), Code::InternalError);
    assert_eq!(code(rig.send(&person.author, &event)), Code::InternalError);
    let rig = rig.restarted();
    assert_eq!(rig.backend.flushes.load(SeqCst), 0);
    assert!(rig.send(&person.author, &event).unwrap().replayed);
    assert_eq!(rig.backend.flushes.load(SeqCst), 1);
}
