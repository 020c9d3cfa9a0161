//! `/metrics`: the node's counters, and gauges that are read when they are asked for.

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use super::route::Route;
use crate::{
    Error,
    node::{
        ConfiguredPeer, PeerStatus, SyncProgress,
        http::{
            access::Access::{Admin, Loopback, Public},
            answer::Handled,
            api::Api,
            failure::Failure,
            request::Request,
            response::Response,
        },
    },
    record::Timestamp,
    sync::Lane,
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) const ROUTES: &[Route] = &[Route::new("GET", "/metrics", Public, metrics)];

struct Gauges<'a>(&'a mut Registry);

/// This does not run on the reactor, because a backend may walk its files to find its size.
fn metrics(request: Request) -> Handled {
    request.report(|request| {
        let mut registry = Registry::default();
        if let Some(register) = request.store().context().ledger_metrics.get() {
            register(&mut registry);
        }
        let mut gauges = Gauges(registry.sub_registry_with_prefix("sealkv"));
        request.api.hub.metrics.register(gauges.0);
        gauges.read_store(&request.api)?;
        gauges.read_sync(&request.api)?;
        gauges.read_load(&request.api);
        let (peers, mut configured) =
            (request.api.hub.roster.peers(), request.api.control.configured_peers());
        gauges.read_peers(&peers, &configured);
        let now = request.store().now().time;
        if [Loopback, Admin].into_iter().any(|access| request.check_access(access).is_ok()) {
            gauges.read_each_peer(&peers, &configured, now);
        } else {
            // Who the peers are is not for strangers to see, and a cause may name one.
            for (number, peer) in (1..).zip(&mut configured) {
                peer.peer = format!("{number}");
                peer.down_because = Some("withheld".into());
            }
            gauges.read_each_peer(&[], &configured, now);
        }
        let mut text = String::new();
        encode(&mut text, &registry).map_err(Failure::internal)?;
        Ok(Response::whole(OPEN_METRICS, text))
    })
}

impl Gauges<'_> {
    fn read_store(&mut self, api: &Api) -> Result<(), Error> {
        let store = api.store();
        let usage = store.view()?.total_usage()?;
        self.one("ready", "Whether the node serves its peers", u8::from(api.replica().is_ready()));
        let is_writable = store.context().database.health_with_room().is_working();
        self.one("writable", "Whether the database takes writes", u8::from(is_writable));
        self.one("height", "The chain's height", store.now().height.0);
        self.one("records", "Active records", usage.active_records);
        self.one("record_bytes", "The size of the active records", usage.active_total_size);
        self.one("disk_bytes", "The size of the database", store.backend().size_bytes()?);
        self.one("disk_limit_bytes", "Where growth is refused", store.policy().max_disk_bytes);
        Ok(())
    }

    fn read_sync(&mut self, api: &Api) -> Result<(), Error> {
        let status = api.replica().sync_status()?;
        self.one("unconfirmed", "Own writes that no source has shown yet", status.unconfirmed);
        self.one("displaced", "Records that are kept out of the active view", status.displaced);
        self.one("stale", "Whether the node may have missed changes", u8::from(status.stale));
        if let Some(last_sync) = status.last_sync {
            let age = api.store().now().time.since(last_sync).as_secs();
            self.one("last_sync_age_seconds", "The time since the last sync with a source", age);
        }
        let skew = status.clock_skew_ms / 1000;
        self.one("clock_skew_seconds", "How far the clock seems to be ahead", skew);
        Ok(())
    }

    fn read_load(&mut self, api: &Api) {
        let pools = api.pools();
        let depth = |lane| api.hub.queue_length(lane);
        let depths = [
            ("check", depth(Lane::Check)),
            ("look_up", depth(Lane::LookUp)),
            ("commit", depth(Lane::Commit)),
            ("slow", depth(Lane::Slow)),
            ("scan", api.scans.waiting()),
            ("report", api.reports.waiting()),
        ];
        self.each("queue_depth", "Tasks that wait for a thread", "lane", depths);
        self.one("http_connections", "Open HTTP connections", api.connections.open());

        let used = [("queue", pools.queue.used()), ("buffers", pools.buffers.used())];
        let limits = [("queue", pools.queue.limit()), ("buffers", pools.buffers.limit())];
        self.each("pool_used_bytes", "Memory lent to connections", "pool", used);
        self.each("pool_limit_bytes", "Memory that can be lent", "pool", limits);
        self.one("memory_budget_bytes", "The memory budget", api.store().context().budget.total);
        if let Some(bytes) = resident_bytes() {
            self.one("memory_resident_bytes", "The process's resident memory", bytes);
        }
    }

    fn read_peers(&mut self, peers: &[PeerStatus], configured: &[ConfiguredPeer]) {
        let count = |is_counted: fn(&&PeerStatus) -> bool| peers.iter().filter(is_counted).count();
        let states = [
            ("established", count(|peer| peer.is_established)),
            ("trusted", count(|peer| peer.is_trusted)),
            ("syncing", count(|peer| peer.sync.is_some())),
            ("failing", count(|peer| peer.last_error.is_some())),
        ];
        self.each("peers", "Connected peers; the states overlap", "state", states);
        let down = configured.iter().filter(|peer| peer.down_since.is_some()).count();
        self.one("peers_down", "Configured peers that are not connected", down);
        let furthest = peers.iter().filter_map(|peer| peer.behind).max().unwrap_or(0);
        self.one("peers_max_behind", "How many changes the slowest peer is behind", furthest);
        let sum = |part: fn(SyncProgress) -> u64| -> u64 {
            peers.iter().filter_map(|peer| peer.sync).map(part).sum()
        };
        let progress = [
            ("pages", sum(|sync| sync.pages)),
            ("records", sum(|sync| sync.records)),
            ("bytes", sum(|sync| sync.bytes)),
        ];
        self.each("sync_received", "What the sessions under way have brought", "unit", progress);
    }

    fn read_each_peer(
        &mut self,
        peers: &[PeerStatus],
        configured: &[ConfiguredPeer],
        now: Timestamp,
    ) {
        let up = configured.iter().map(|it| (it.peer.as_str(), u8::from(it.down_since.is_none())));
        self.each("peer_up", "Whether a configured peer is connected", "peer", up);
        let down = Family::<[(&str, String); 2], Gauge>::default();
        for ConfiguredPeer { peer, down_since, down_because, .. } in configured {
            if let Some((since, cause)) = down_since.zip(down_because.as_deref()) {
                let labels = [("peer", label_value(peer)), ("cause", label_value(cause))];
                down.get_or_create(&labels).set(now.since(since).as_secs().cast_signed());
            }
        }
        self.0.register("peer_down_seconds", "How long it has been down, and why", down);

        // A core has a thousand subscribers, whose ports keep changing. Those that are caught up
        // would only add series.
        let behind = peers.iter().filter_map(|peer| {
            let name = configured.iter().find(|it| it.address == Some(peer.address));
            let name = name.map_or_else(|| peer.address.to_string(), |it| it.peer.clone());
            Some((name, peer.behind.filter(|&behind| behind > 0 || peer.is_configured)?))
        });
        self.each("peer_behind", "How many changes a peer is behind", "peer", behind);
    }

    fn one(&mut self, name: &str, help: &str, value: impl TryInto<i64>) {
        self.0.register(name, help, ConstGauge::new(value.try_into().unwrap_or(i64::MAX)));
    }

    fn each(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl TryInto<i64>)>,
    ) {
        let family = Family::<[(&str, String); 1], Gauge>::default();
        for (kind, value) in values {
            family
                .get_or_create(&[(label, label_value(kind.as_ref()))])
                .set(value.try_into().unwrap_or(i64::MAX));
        }
        self.0.register(name, help, family);
    }
}

/// The encoder writes a label's value as it is, so what would end it is replaced.
fn label_value(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '"' | '\\'), " ")
}

/// The process's resident memory. Only Linux offers it without a call into C.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
