//! A node and its trusted source, with a script in between that drops, repeats, alters and invents
//! messages. It has the source's key, so its lies are signed. On a fresh and honest connection
//! afterwards, the two must come to hold the same, and no write of the node may have vanished.

#![no_main]

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use sealkv::{
    Key, Outcome, Record, Signer, Store,
    host::ManualClock,
    node::Roster,
    record::Filter,
    sync::{Replica, Replication, Role},
    wire::{Header, InvItem, Message},
};
use sealkv_fuzz::{
    ALICE, BOB, Input, Row, active, assert_sound, backend_of, clock, forbid_logged_errors,
    numbered, options,
    protocol::{End, MAGIC, frame_of, mended},
    rows_of, store_of,
};

const NODE: usize = 0;
const SOURCE: usize = 1;

static KEYS: LazyLock<[Signer; 2]> = LazyLock::new(|| [ALICE.clone(), BOB.clone()]);
static SUBSCRIPTION: LazyLock<Filter> =
    LazyLock::new(|| format!("prefix:/personal/{}/1", ALICE.account_id()).parse().unwrap());

/// What a side may begin with: nothing, or enough to be compared in ranges.
static BEGINNINGS: LazyLock<[Vec<Row>; 3]> = LazyLock::new(|| {
    [0..0, 0..12, 3..16].map(|numbers| {
        rows_of(&*store_of(numbers.map(|number| numbered(number, 1, number == 5))).backend())
    })
});

libfuzzer_sys::fuzz_target!(init: forbid_logged_errors(), |bytes: &[u8]| {
    let input = &mut Input(bytes);
    let mut world = World::new(input);
    for _ in 0..48 {
        if input.is_empty() {
            break;
        }
        world.step(input);
    }
    world.heal();
});

struct World {
    role: Role,
    reconciles: bool,
    clock: Arc<ManualClock>,
    now: Instant,
    stores: [Store; 2],
    rosters: Vec<Arc<Roster>>,
    ends: Vec<End>,
    /// The last that the node sent, which the signature of a reply covers.
    request: Option<Message>,
    /// The writes that the node has acknowledged.
    written: Vec<Record>,
}

impl World {
    fn new(input: &mut Input<'_>) -> Self {
        let role = *input.pick(&[Role::Bootstrap, Role::Core, Role::Miner, Role::Ordinary]);
        let (reconciles, clock, now) = (!input.flag(), clock(), Instant::now());
        let stores = [NODE, SOURCE].map(|_| {
            options(&clock).open_backend(backend_of(input.pick(&*BEGINNINGS).as_slice())).unwrap()
        });
        let (rosters, ends, request, written) = Default::default();
        let mut world =
            Self { role, reconciles, clock, now, stores, rosters, ends, request, written };
        world.restart();
        world
    }

    fn step(&mut self, input: &mut Input<'_>) {
        let (action, side) = (input.below(12), usize::from(input.below(2)));
        match action {
            0 => self.settle(),
            1 => self.ends[side].receive(&mended(input.field()), self.now),
            2 | 3 => _ = self.pass_on(side),
            4 => _ = self.take(side),
            5 => {
                let repeated = self.ends[side].sent.front().cloned();
                self.ends[side].sent.extend(repeated);
            }
            6 | 7 => self.alter(side, input),
            8 => self.ends[side].receive(&frame_of(&invented(input)), self.now),
            9 => {
                let record = any_record(input);
                if self.stores[side].put(record.clone()).unwrap() == Outcome::Stored && side == NODE
                {
                    self.written.push(record);
                }
                self.wait(0);
            }
            10 => self.wait(*input.pick(&[1, 2, 31, 61, 121, 301])),
            _ => self.restart(),
        }
    }

    /// Forgets all but the stores, bans included, and connects again.
    fn restart(&mut self) {
        self.ends.drain(..).for_each(|mut end| end.hang_up(self.now));
        for roster in self.rosters.drain(..) {
            assert_eq!(roster.pools().borrowed_bytes(), 0, "a closed connection holds memory");
        }
        for side in [NODE, SOURCE] {
            let (store, mut settings) = (&self.stores[side], Replication::default());
            settings.reconciles = self.reconciles;
            if side == NODE && self.role != Role::Bootstrap {
                (settings.role, settings.trusted) = (self.role, vec![KEYS[SOURCE].public_key()]);
            }
            let is_ordinary = settings.role == Role::Ordinary;
            let replica =
                Replica::new(store.clone(), KEYS[side].clone(), settings, [side as u8; 32])
                    .unwrap();
            if is_ordinary {
                replica.subscribe(SUBSCRIPTION.clone()).unwrap();
            }
            let roster = Roster::new(replica);
            self.ends.push(End::new(&roster, store, side == NODE, self.now).unwrap());
            self.rosters.push(roster);
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        self.now += Duration::from_secs(seconds);
        self.ends.iter_mut().for_each(|end| end.receive(&[], self.now));
    }

    fn take(&mut self, from: usize) -> Option<Message> {
        let message = self.ends[from].sent.pop_front()?;
        if from == NODE && matches!(message, Message::SyncRequest(_) | Message::RangeRequest(_)) {
            self.request = Some(message.clone());
        }
        Some(message)
    }

    fn pass_on(&mut self, from: usize) -> bool {
        let Some(message) = self.take(from) else { return false };
        self.ends[1 - from].receive(&frame_of(&message), self.now);
        true
    }

    fn settle(&mut self) {
        let comes_to_rest = (0..1000).any(|_| !(self.pass_on(NODE) | self.pass_on(SOURCE)));
        assert!(comes_to_rest, "the two never stop talking");
    }

    /// Passes on the next reply or request of `from` with one change, signed again.
    fn alter(&mut self, from: usize, input: &mut Input<'_>) {
        let is_greeting = |it: &Message| matches!(it, Message::Version(_) | Message::Verack);
        while self.ends[from].sent.front().is_none_or(is_greeting) {
            if !(self.pass_on(from) || self.pass_on(1 - from)) {
                return;
            }
        }
        let mut message = self.take(from).unwrap();
        match &mut message {
            Message::SyncResponse(page) if input.flag() => {
                let place = usize::from(input.byte()) % (page.records.len() + 1);
                let end = page.records.len().min(place + usize::from(input.below(3)));
                page.records.splice(place..end, input.flag().then(|| any_record(input)));
                (page.done, page.next_cursor) = (input.flag(), vec![0; input.below(3).into()]);
            }
            _ => {
                let mut frame = frame_of(&message);
                let place = Header::BYTES + input.number() % (frame.len() - Header::BYTES).max(1);
                frame.get_mut(place).into_iter().for_each(|byte| *byte ^= input.byte());
                let Ok(Some(altered)) = Message::from_frame(&mended(&frame), MAGIC) else { return };
                message = altered;
            }
        }
        match (&mut message, &self.request) {
            (Message::SyncResponse(page), Some(Message::SyncRequest(request))) => {
                page.signature = KEYS[from].sign_digest(page.signing_digest(MAGIC, request));
            }
            (Message::RangeReply(reply), Some(Message::RangeRequest(request))) => {
                reply.signature = KEYS[from].sign_digest(reply.signing_digest(MAGIC, request));
            }
            _ => {}
        }
        self.ends[1 - from].receive(&frame_of(&message), self.now);
    }

    fn heal(&mut self) {
        self.restart();
        let held = |world: &Self, side: usize| {
            let mut records = active(&world.stores[side]);
            records
                .retain(|it| world.role != Role::Ordinary || SUBSCRIPTION.matches(it.fields().key));
            records
        };
        let agree = (0..10).any(|_| {
            self.settle();
            self.wait(61);
            self.rosters[NODE].replica().is_ready() && held(self, NODE) == held(self, SOURCE)
        });
        assert!(agree, "{}: {:#?} and {:#?}", self.role, held(self, NODE), held(self, SOURCE));
        assert_sound(&self.stores[NODE]);
        let view = self.stores[NODE].view().unwrap();
        for record in &self.written {
            let key = Key::new(record.key()).unwrap();
            let is_held_or_beaten = view.next_seq(&key).unwrap() > record.seq();
            let is_displaced = view.displaced(Some(&key)).next().is_some();
            assert!(is_held_or_beaten || is_displaced, "{record:?} is lost");
        }
    }
}

fn any_record(input: &mut Input<'_>) -> Record {
    numbered(input.below(20), input.below(4).into(), input.below(4) == 0)
}

fn invented(input: &mut Input<'_>) -> Message {
    let record = any_record(input);
    let (key, hash, seq) = (record.fields().key.to_vec(), record.hash(), record.seq());
    match input.below(4) {
        0 => Message::Notify { event: 1 + input.below(3), data: record.as_bytes().into() },
        1 => Message::Inv(vec![InvItem { key, hash, seq }]),
        2 => Message::Get { keys: vec![key], hashes: vec![hash] },
        _ => Message::Data { records: vec![record], not_found: vec![hash] },
    }
}
