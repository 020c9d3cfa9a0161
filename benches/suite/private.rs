//! The CPU that a durably accepted private event costs, in bare Ed25519 verifications.
//!
//! 64 threads, each with its own account, write events of 1 KiB to random keys.

use std::{hint::black_box, sync::Arc, thread, time::Duration};

use cpu_time::ProcessTime;
use ed25519_dalek::{Signer, SigningKey, Verifier};
use sealkv::{
    Store,
    host::SystemClock,
    private::{
        AccountId, Device, DeviceId, Did, Directory, Event, Fact, Host, KeyRule, RealmId, Station,
        client::{Author, HpkeSecret, SigningSecret},
        payload::AccountData,
    },
};

use crate::{data::DIVISOR, report::Report, scratch::scratch};

const SUBMITTERS: usize = 64;
const EVENT_BYTES: usize = 1024;
const ROUND_EVENTS: usize = SUBMITTERS * 100;

struct Submitter {
    author: Author,
    realm: RealmId,
    rng: fastrand::Rng,
    value_bytes: usize,
}

impl Submitter {
    fn enrol(directory: &Directory, number: usize) -> Self {
        let did: Did = format!("did:webvh:scid{number:04}:example.org").parse().unwrap();
        let station_id = directory.station_id().clone();
        let account_id = AccountId { principal_id: did.core_id().unwrap(), station_id };
        let (realm, secret) = (RealmId::generate().unwrap(), SigningSecret::generate().unwrap());
        let device_id = DeviceId::generate(directory.now()).unwrap();
        let verification_method = did.method_of(&device_id);
        let hpke_key = HpkeSecret::generate().unwrap().public_key();
        let device = Device { active: true, key: secret.public_key(), hpke_key };
        for fact in [
            Fact::Account { account_id: account_id.clone(), control_realm_id: realm.clone() },
            Fact::Device { account_id: account_id.clone(), device_id, device },
        ] {
            directory.record(fact).unwrap();
        }
        let author = Author { account_id, verification_method, secret };
        let rng = fastrand::Rng::with_seed(number as u64);
        let mut submitter = Self { author, realm, rng, value_bytes: 0 };
        submitter.value_bytes = EVENT_BYTES - submitter.event(directory).as_bytes().len();
        submitter
    }

    fn event(&mut self, host: &dyn Host) -> Event {
        let key = format!("bench.{:016x}", self.rng.u64(..)).parse().unwrap();
        let value = String::from_iter((0..self.value_bytes).map(|_| self.rng.alphanumeric()));
        self.author.sign(&self.realm, AccountData::plain(key, 0, value.into()), host.now()).unwrap()
    }
}

/// The yardstick: the plain check with its key parsed in advance.
fn bare_verification() -> Duration {
    const COUNT: u32 = 500;
    let (key, message) = (SigningKey::from_bytes(&[7; 32]), [7; 32]);
    let (public, signature) = (key.verifying_key(), key.sign(&message));
    let start = ProcessTime::now();
    (0..COUNT).for_each(|_| public.verify(black_box(&message), &signature).unwrap());
    start.elapsed() / COUNT
}

/// The CPU time for one event, from the bytes of its request to its durable outcome.
fn round(station: &Station, host: &Directory, submitters: &mut [Submitter]) -> Duration {
    let mut requests = vec![Vec::new(); SUBMITTERS];
    for number in (0..SUBMITTERS).cycle().take(ROUND_EVENTS) {
        let event = submitters[number].event(host);
        assert_eq!(event.as_bytes().len(), EVENT_BYTES);
        requests[number].push((event.operation(), event.request_body()));
    }
    let start = ProcessTime::now();
    thread::scope(|scope| {
        for (submitter, requests) in submitters.iter().zip(&requests) {
            let caller = submitter.author.caller();
            scope.spawn(move || {
                for (operation, body) in requests {
                    assert!(station.handle(&caller, operation, body).unwrap().created);
                }
            });
        }
    });
    start.elapsed() / ROUND_EVENTS as u32
}

pub fn against_verifications(report: &mut Report) {
    let folder = scratch();
    let store = Store::open(folder.path()).unwrap();
    let backend = store.backend();
    let station_id = "ak:did_core:web:example.org".parse().unwrap();
    let host =
        Arc::new(Directory::create(backend.clone(), Arc::new(SystemClock), station_id).unwrap());
    let rule = KeyRule { holder_writable: true, encrypted: false, deletable: true };
    host.record(Fact::Keys { prefix: "bench.".parse().unwrap(), rule }).unwrap();
    let mut submitters = Vec::from_iter((0..SUBMITTERS).map(|n| Submitter::enrol(&host, n)));
    let station = Station::new(backend, host.clone());

    // Returns the mean cost of the next so many events, in verifications.
    let mut cost_of_next = |events: usize| {
        let rounds = (events / DIVISOR).div_ceil(ROUND_EVENTS);
        let mut own = Duration::ZERO;
        let mut bare = Duration::ZERO;
        for _ in 0..rounds {
            own += round(&station, &host, &mut submitters);
            bare += bare_verification();
        }
        own.div_duration_f64(bare)
    };
    let first = cost_of_next(100_000);
    cost_of_next(500_000);
    let last = cost_of_next(400_000);
    report.add("the first 100,000: CPU per event, in verifications", first, "×").at_most(4.0);
    report.add("the last 400,000: CPU per event, in verifications", last, "×").at_most(4.0);
    report.add("the second against the first", last / first, "×").at_most(1.5);
}
