//! A host that keeps its facts in the database.

mod fact;

use std::{
    collections::VecDeque,
    num::NonZeroUsize,
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use lru::LruCache;
use parking_lot::{Mutex, RwLock};
use sealkv_backend::{Backend, Batch, Durability, KeyRange};

use super::{
    AccountId, Agent, Code, CoreId, Device, DeviceId, Digest, Effect, EventId, Host, KeyRule, Name,
    Page, Place, RealmId, Result, Retention, Time, json,
    payload::{PushRoute, Target},
    station::rows,
};
use crate::{db::Database, host::Clock};
pub use fact::Fact;
use fact::Subject;

const FACTS: &str = "private.directory";
const STATION: &str = "private.station";
const STATION_ID: &[u8] = b"id";

const MAX_FACT_BYTES: usize = 4096;
const MAX_KEY_RULES: usize = 256;
const CACHED_FACTS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// The number of devices whose recent writes of push routes are remembered for the rate limit.
const RATED_DEVICES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const ROUTE_WRITES_A_MINUTE: usize = 8;

/// A [`Host`] whose accounts, devices, agents, Realms and stream positions are stored [`Fact`]s.
///
/// It starts no outside effect: devices find changes by asking. A database must have only one
/// `Directory` open.
#[derive(Debug)]
pub struct Directory {
    database: Arc<Database>,
    clock: Arc<dyn Clock>,
    station_id: CoreId,
    retention: Retention,
    /// Locked while a fact is written, so that no look-up caches what the write replaces.
    cache: Mutex<LruCache<Vec<u8>, Option<Arc<Fact>>>>,
    key_rules: RwLock<Vec<(Name, KeyRule)>>,
    /// The database's count of reopenings when `cache` and `key_rules` were last known to be right.
    reopenings: AtomicU64,
    route_writes: Mutex<LruCache<Vec<u8>, VecDeque<Time>>>,
}

impl Directory {
    /// Opens the database's directory, and first makes it that of `station_id` if it has none.
    pub fn create(
        backend: Arc<dyn Backend>,
        clock: Arc<dyn Clock>,
        station_id: CoreId,
    ) -> Result<Self> {
        let database = Database::of(backend);
        match rows::read::<CoreId>(&*database.snapshot()?, STATION, STATION_ID)? {
            Some(stored) => check_same_station(&stored, &station_id)?,
            None => put(&database, STATION, STATION_ID, json::to_bytes(&station_id))?,
        }
        Self::open(database, clock)?.ok_or_else(rows::damaged)
    }

    /// Opens the database's directory, if it has one.
    pub fn open(backend: Arc<dyn Backend>, clock: Arc<dyn Clock>) -> Result<Option<Self>> {
        let database = Database::of(backend);
        let Some(station_id) = rows::read(&*database.snapshot()?, STATION, STATION_ID)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            reopenings: database.reopenings().into(),
            key_rules: RwLock::new(key_rules(&database)?),
            database,
            clock,
            station_id,
            retention: Retention::default(),
            cache: Mutex::new(LruCache::new(CACHED_FACTS)),
            route_writes: Mutex::new(LruCache::new(RATED_DEVICES)),
        }))
    }

    /// Sets other retention times than the defaults.
    #[must_use]
    pub fn with_retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// Stores a fact of at most 4 KiB durably. It holds for every request that begins afterwards.
    pub fn record(&self, fact: Fact) -> Result<()> {
        self.database.check_writable()?;
        self.forget_if_reopened()?;
        let key = fact.subject().key();
        let row = json::to_bytes(&fact);
        Code::PayloadTooLarge.unless(row.len() <= MAX_FACT_BYTES, "a fact has at most 4 KiB")?;
        if let Some(parent) = fact.parent() {
            let is_known = self.find(parent)?.is_some();
            Code::NotFound.unless(is_known, "the directory has no such account or device")?;
        }
        let mut cache = self.cache.lock();
        let earlier = rows::read(&*self.database.snapshot()?, FACTS, &key)?;
        fact.check(&self.station_id, earlier.as_ref())?;
        let is_rule = matches!(fact, Fact::Keys { .. });
        let fits = !is_rule || earlier.is_some() || self.key_rules.read().len() < MAX_KEY_RULES;
        Code::LimitExceeded.unless(fits, "a directory has at most 256 rules for keys")?;
        cache.pop(&key);
        put(&self.database, FACTS, &key, row)?;
        if is_rule {
            *self.key_rules.write() = key_rules(&self.database)?;
        }
        Ok(())
    }

    /// Revokes a device for good. Its grants stop working, and what it wrote stays.
    pub fn revoke_device(&self, account_id: AccountId, device_id: DeviceId) -> Result<()> {
        let unknown = || Code::NotFound.because("the account has no such device");
        let device = self.device(&account_id, &device_id)?.ok_or_else(unknown)?;
        self.record(Fact::Device {
            account_id,
            device_id,
            device: Device { active: false, ..device },
        })
    }

    /// Pauses or resumes an agent.
    pub fn set_agent_active(&self, agent: &CoreId, active: bool) -> Result<()> {
        match self.find(Subject::Agent(agent))?.as_deref().cloned() {
            Some(Fact::Agent { agent, actions }) => {
                self.record(Fact::Agent { agent: Agent { active, ..agent }, actions })
            }
            _ => Err(Code::NotFound.because("the directory has no such agent")),
        }
    }

    /// All facts, accounts first.
    pub fn facts(&self, after: Option<&str>) -> Result<Page<Fact>> {
        Page::read(&*self.database.snapshot()?, FACTS, &[], after, |row| {
            rows::decode(row).map(Some)
        })
    }

    /// Drops what is cached if the database has been opened again, because a fact whose write
    /// failed may then turn out to be stored.
    fn forget_if_reopened(&self) -> Result<()> {
        let reopenings = self.database.reopenings();
        if self.reopenings.load(SeqCst) != reopenings {
            let mut cache = self.cache.lock();
            cache.clear();
            *self.key_rules.write() = key_rules(&self.database)?;
            self.reopenings.store(reopenings, SeqCst);
        }
        Ok(())
    }

    fn find(&self, subject: Subject<'_>) -> Result<Option<Arc<Fact>>> {
        self.forget_if_reopened()?;
        let key = subject.key();
        let read = || Ok(rows::read(&*self.database.snapshot()?, FACTS, &key)?.map(Arc::new));
        self.cache.lock().try_get_or_insert_ref(&key[..], read).cloned()
    }
}

/// Refuses to give a database to the Station `wanted` if it belongs to another.
pub(super) fn check_same_station(stored: &CoreId, wanted: &CoreId) -> Result<()> {
    let detail = format!("this database belongs to the Station {stored}");
    Code::FailedPrecondition.unless(stored == wanted, &detail)
}

fn put(database: &Database, column: &str, key: &[u8], row: Vec<u8>) -> Result<()> {
    let mut batch = Batch::new();
    batch.put(column, key, row);
    Ok(database.commit(batch, Durability::Synced)?)
}

/// Reads all rules for keys, sorted by prefix. So the last rule that matches a key is the one with
/// the longest prefix.
fn key_rules(database: &Database) -> Result<Vec<(Name, KeyRule)>> {
    let mut rules = Vec::new();
    rows::scan(&*database.snapshot()?, FACTS, &KeyRange::prefix(&[Subject::KEYS]), |_, row| {
        if let Fact::Keys { prefix, rule } = rows::decode(row)? {
            rules.push((prefix, rule));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(rules)
}

impl Host for Directory {
    fn station_id(&self) -> &CoreId {
        &self.station_id
    }

    fn now(&self) -> Time {
        self.clock.now().into()
    }

    fn control_realm(&self, account: &AccountId) -> Result<Option<RealmId>> {
        Ok(match self.find(Subject::Account(account))?.as_deref() {
            Some(Fact::Account { control_realm_id, .. }) => Some(control_realm_id.clone()),
            _ => None,
        })
    }

    fn device(&self, account: &AccountId, device: &DeviceId) -> Result<Option<Device>> {
        Ok(match self.find(Subject::Device(account, device))?.as_deref() {
            Some(Fact::Device { device, .. }) => Some(device.clone()),
            _ => None,
        })
    }

    fn agent(&self, agent: &CoreId) -> Result<Option<Agent>> {
        Ok(match self.find(Subject::Agent(agent))?.as_deref() {
            Some(Fact::Agent { agent, .. }) => Some(agent.clone()),
            _ => None,
        })
    }

    fn allows(&self, agent: &CoreId, action: &str, _: &Target) -> Result<bool> {
        let fact = self.find(Subject::Agent(agent))?;
        let Some(Fact::Agent { actions, .. }) = fact.as_deref() else { return Ok(false) };
        Ok(actions.iter().any(|allowed| allowed.as_str() == action))
    }

    fn key_rule(&self, key: &str) -> Result<Option<KeyRule>> {
        self.forget_if_reopened()?;
        let rules = self.key_rules.read();
        let own = rules.iter().rfind(|(prefix, _)| key.starts_with(prefix.as_str()));
        Ok(own.map(|&(_, rule)| rule).or_else(|| KeyRule::standard(key)))
    }

    fn is_member(&self, realm: &RealmId, account: &AccountId) -> Result<bool> {
        let fact = self.find(Subject::Member(realm, account))?;
        Ok(matches!(fact.as_deref(), Some(Fact::Member { joined: true, .. })))
    }

    fn place(&self, event: &EventId) -> Result<Option<Place>> {
        Ok(match self.find(Subject::Position(event))?.as_deref() {
            Some(Fact::Position { place, .. }) => Some(place.clone()),
            _ => None,
        })
    }

    fn may_read(&self, account: &AccountId, event: &EventId) -> Result<bool> {
        let fact = self.find(Subject::Position(event))?;
        let Some(Fact::Position { unreadable_for, .. }) = fact.as_deref() else { return Ok(false) };
        Ok(!unreadable_for.contains(account))
    }

    fn admit_push_route(&self, route: &PushRoute, now: Time) -> Result<()> {
        let PushRoute { account_id, device_id, .. } = route;
        // The rate limit is per device, so a caller could evade it by making up device ids.
        let is_known = self.device(account_id, device_id)?.is_some();
        Code::ParamInvalid.unless(is_known, "the account has no such device")?;
        if let Some(delivery) = &route.delivery {
            let digest = Digest::of(delivery.push_target_id.as_str());
            let issued = self.find(Subject::PushTarget(account_id, device_id, &digest))?;
            Code::ParamInvalid
                .unless(issued.is_some(), "that target was not issued to the device")?;
        }
        let mut devices = self.route_writes.lock();
        let writes =
            devices.get_or_insert_mut(Subject::Device(account_id, device_id).key(), VecDeque::new);
        writes.retain(|&time| time <= now && now < time + Duration::from_secs(60));
        Code::RateLimited.unless(
            writes.len() < ROUTE_WRITES_A_MINUTE,
            "a device writes at most 8 routes a minute",
        )?;
        writes.push_back(now);
        Ok(())
    }

    fn retention(&self) -> Retention {
        self.retention
    }

    fn committed(&self, effect: Effect<'_>) {
        log::debug!("accepted a private event: {:?}", effect.event.payload().kind());
    }
}
