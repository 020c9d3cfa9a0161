//! The ranges of the settings, and that the manual gives their defaults.

use std::{sync::Arc, time::Duration};

use bytesize::ByteSize;
use sealkv::{
    Options,
    client::{Client, ClientOptions},
    ledger,
    node::{HttpOptions, Replication},
    remote::{ChainRpc, Limits},
    store::Policy,
    sync::Replica,
};
use sealkv_memory::Memory;
use sealkv_testkit::{sandbox::Sandbox, signers::ALICE};

use super::{assert_limit, http};

const MANUAL: &str = include_str!("../../../docs/limits.md");
const DAY_MS: usize = 86_400_000;
/// Nothing is sent to it.
const URL: &str = "http://127.0.0.1:1";

fn store() -> sealkv::Store {
    Options::default().open_backend(Arc::new(Memory::new())).unwrap()
}

/// Checks that `set` takes from a millisecond to `most_ms`.
#[track_caller]
fn assert_span<T, E: std::fmt::Debug>(most_ms: usize, set: impl Fn(Duration) -> Result<T, E>) {
    assert_limit(most_ms, "Settings", |ms| set(Duration::from_millis(ms as u64)));
    assert_limit(0, "Settings", |lacking| set(Duration::from_millis(1 - lacking as u64)));
}

#[test]
fn memory_and_threads_have_their_ranges() {
    assert_limit(0, "at least 16 MiB", |lacking| {
        let mut options = Options::default();
        options.memory_bytes = (16 << 20) - lacking;
        options.open_backend(Arc::new(Memory::new()))
    });
    let sandbox = Sandbox::new();
    for (flag, taken, refused) in
        [("memory", 16 << 20, (16 << 20) - 1), ("threads", 1024, 1025), ("threads", 1, 0)]
    {
        sandbox.ok(&format!("usage --{flag} {taken}"));
        sandbox.run(&format!("usage --{flag} {refused}")).says(2, flag);
    }
    sandbox.ok(&format!("put note far-above-the-machine --memory {}", isize::MAX));
    sandbox.run(&format!("get note --memory {}", isize::MAX as u64 + 1)).says(2, "can address");
}

#[test]
fn the_spans_of_replication_go_up_to_a_year() {
    let spans: [fn(&mut Replication) -> &mut Duration; 5] = [
        |it| &mut it.sync_interval,
        |it| &mut it.page_timeout,
        |it| &mut it.session_timeout,
        |it| &mut it.stall_timeout,
        |it| &mut it.ban_duration,
    ];
    for span in spans {
        assert_span(365 * DAY_MS, |value| {
            let mut settings = Replication::default();
            *span(&mut settings) = value;
            Replica::new(store(), ALICE.clone(), settings, [0; 32])
        });
    }
}

#[test]
fn the_timeouts_of_http_go_up_to_a_day_and_its_token_has_16_bytes() {
    assert_span(DAY_MS, |span| http::start(&store(), |it| it.request_timeout = span));
    assert_span(DAY_MS, |span| http::start(&store(), |it| it.idle_timeout = span));
    assert_limit(0, "16 or more", |lacking| {
        http::start(&store(), |it| it.admin_token = Some("t".repeat(16 - lacking)))
    });
}

#[test]
fn a_clients_deadlines_go_up_to_a_week_and_a_services_to_an_hour() {
    let spans: [fn(&mut ClientOptions) -> &mut Duration; 2] =
        [|it| &mut it.deadline, |it| &mut it.transfer_deadline];
    for span in spans {
        assert_span(7 * DAY_MS, |value| {
            let mut options = ClientOptions::default();
            *span(&mut options) = value;
            Client::with_options(URL, options)
        });
    }
    assert_span(DAY_MS / 24, |deadline| {
        let mut limits = Limits::default();
        limits.deadline = deadline;
        ChainRpc::new(URL, limits)
    });
}

/// The value in the manual's row for `setting`, as a configuration would spell it.
#[track_caller]
fn stated(setting: &str) -> String {
    let rows = MANUAL.lines().map(|row| Vec::from_iter(row.split('|').map(str::trim)));
    let mut rows =
        rows.filter(|cells| cells.len() > 3 && cells[3].contains(&format!("`{setting}`")));
    rows.next().unwrap_or_else(|| panic!("no row has {setting}"))[2].replace([',', ' '], "")
}

#[test]
fn the_manual_states_each_default_under_a_key_that_the_binary_takes() {
    let (policy, peers, http) = (Policy::default(), Replication::default(), HttpOptions::default());
    let (service, client) = (Limits::default(), ClientOptions::default());
    let mut toml = String::new();
    for (setting, default) in [
        ("memory", Options::default().memory_bytes as u64),
        ("max_disk", policy.max_disk_bytes),
        ("policy.tmp_record_bytes", policy.tmp_record_bytes),
        ("policy.messages.record_bytes", policy.messages.record_bytes),
        ("policy.messages.count", policy.messages.count),
        ("policy.messages.total_bytes", policy.messages.total_bytes),
        ("policy.shares.record_bytes", policy.shares.record_bytes),
        ("policy.shares.count", policy.shares.count),
        ("policy.shares.total_bytes", policy.shares.total_bytes),
        ("policy.blobs.total_bytes", policy.blobs.total_bytes as u64),
        ("policy.blobs.chunk_bytes", policy.blobs.chunk_bytes as u64),
        ("policy.blobs.chunks", policy.blobs.chunks as u64),
        ("policy.pending_bytes_per_signer", policy.pending_bytes_per_signer),
        ("policy.pending_bytes", policy.pending_bytes),
        ("policy.absent_deletes_per_signer", policy.absent_deletes_per_signer),
        ("policy.absent_deletes", policy.absent_deletes),
        ("policy.max_staged_records", policy.max_staged_records),
        ("policy.max_staged_bytes", policy.max_staged_bytes),
        ("policy.retired_bytes", policy.retired_bytes),
        ("policy.change_log_bytes", policy.change_log_bytes),
        ("node.max_sessions", peers.max_sessions as u64),
        ("node.max_peers", peers.max_peers as u64),
        ("node.max_peers_per_address", peers.max_peers_per_address as u64),
        ("node.max_items_per_second", peers.max_items_per_second.into()),
        ("node.ban_threshold", peers.ban_threshold.into()),
        ("node.max_connections", http.max_connections as u64),
        ("node.max_connections_per_address", http.max_connections_per_address as u64),
        ("chain.limits.max_reply_bytes", service.max_reply_bytes),
        ("resolver.limits.max_reply_bytes", service.max_reply_bytes),
        ("ClientOptions::max_reply_bytes", client.max_reply_bytes),
        ("ledger::Options::max_batch_bytes", ledger::Options::default().max_batch_bytes as u64),
    ] {
        assert_eq!(stated(setting).parse(), Ok(ByteSize(default)), "{setting}");
        toml += &format!("{setting} = {default}\n");
    }
    for (setting, default) in [
        ("policy.tmp_max_ttl", policy.tmp_max_ttl),
        ("policy.messages.max_ttl", policy.messages.max_ttl),
        ("policy.shares.max_ttl", policy.shares.max_ttl),
        ("policy.pending_ttl", policy.pending_ttl),
        ("policy.delete_window", policy.delete_window),
        ("node.page_timeout", peers.page_timeout),
        ("node.session_timeout", peers.session_timeout),
        ("node.stall_timeout", peers.stall_timeout),
        ("node.ban_duration", peers.ban_duration),
        ("node.request_timeout", http.request_timeout),
        ("node.idle_timeout", http.idle_timeout),
        ("chain.limits.deadline", service.deadline),
        ("resolver.limits.deadline", service.deadline),
        ("chain.limits.pause_after_timeout", service.pause_after_timeout),
        ("resolver.limits.pause_after_timeout", service.pause_after_timeout),
        ("ClientOptions::deadline", client.deadline),
        ("ClientOptions::transfer_deadline", client.transfer_deadline),
    ] {
        assert_eq!(humantime::parse_duration(&stated(setting)), Ok(default), "{setting}");
        toml += &format!("{setting} = '{}'\n", stated(setting));
    }
    let in_file = Vec::from_iter(toml.lines().filter(|line| !line.contains("::")));
    Sandbox::configured(&in_file.join("\n")).ok("put a v");
}
