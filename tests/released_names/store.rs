//! `sealkv::store`

use std::{
    collections::BTreeMap,
    fmt::{Debug, Display},
    io,
    num::NonZeroUsize,
    path::Path,
    result::Result as StdResult,
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use sealkv::{
    Error, Network, Result,
    host::{Amount, ContractState, Host},
    ledger::Ledger,
    merkle::{Proof, SignedRoot},
    record::{
        AccountId, BlobLimits, Draft, Filter, Hash, Height, Key, Moment, Namespace, ParseError,
        Prefix, PublicKey, Record, Refusal, Signer, Timestamp,
    },
    store::{
        Autopay, BackendKind, Batch, BatchOutcome, Change, ChangeKind, Checked, Checkpoint,
        Compacted, Contents, Cursor, Damage, DataDir, Expected, FeePolicy, Imported, KeyState,
        MailLimits, Maintenance, Migrated, Options, Outcome, PathMeta, Policy, Rejected, Repair,
        Store, Tree, Update, Usage, View, Watch, Written, verify_backup,
    },
};
use sealkv_backend::Backend;
use serde::{Serialize, de::DeserializeOwned};

use crate::is;

fn constants_and_functions() {
    fn call_verify_backup(backup: impl io::Read) -> Result<Contents> {
        verify_backup(backup)
    }
}

fn autopay(it: &Autopay) {
    implements!(Autopay: Send + Sync + Clone + Debug + Default + Eq);
    let _: &String = &it.contract;
    let _: &String = &it.service_name;
    let _: &String = &it.recipient;
    let _: &String = &it.fee_asset_name;
    let _: &Option<Amount> = &it.min_amount_per_block;
    let _: &Amount = &it.full_record_fee_per_block;
    let _: fn(Network) -> Autopay = Autopay::default_for;
    let _: fn(&Autopay, Option<&ContractState>, &str) -> StdResult<u64, Refusal> =
        Autopay::capacity;
    fn new(contract: impl Into<String>, full_record_fee_per_block: Amount) -> Autopay {
        Autopay::new(contract, full_record_fee_per_block)
    }
}

fn backend_kind(it: BackendKind) {
    implements!(BackendKind: Send + Sync + Display + Copy + Debug + Default + Eq + Serialize);
    implements!(BackendKind: DeserializeOwned);
    match it {
        BackendKind::Redb | BackendKind::Sled | BackendKind::Memory | BackendKind::Rocksdb => {}
        _ => {}
    }
    let _: fn(BackendKind) -> &'static [&'static str] = BackendKind::inapplicable_settings;
}

fn batch() {
    implements!(Batch: Send + Sync + Clone + Debug + Default + Eq + Serialize + DeserializeOwned);
    let _: usize = Batch::MAX_RECORDS;
    let _: usize = Batch::MAX_BYTES;
    let _: fn() -> Batch = Batch::new;
    let _: fn(Batch, Record, Expected) -> Batch = Batch::with;
    fn records(it: &Batch) -> impl Iterator<Item = &Record> {
        Batch::records(it)
    }
}

fn batch_outcome(it: BatchOutcome) {
    implements!(BatchOutcome: Send + Sync + Clone + Debug + Eq);
    match it {
        BatchOutcome::Conflict(value) => is::<Vec<KeyState>>(value),
        BatchOutcome::Stored | BatchOutcome::Unchanged => {}
    }
}

fn change(it: &Change) {
    implements!(Change: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: &ChangeKind = &it.kind;
    let _: &String = &it.key;
    let _: &Hash = &it.hash;
    let _: &Cursor = &it.cursor;
    let _: &Option<Record> = &it.record;
}

fn change_kind(it: ChangeKind) {
    implements!(ChangeKind: Send + Sync + Display + Copy + Debug + Eq + Serialize);
    implements!(ChangeKind: DeserializeOwned);
    match it {
        ChangeKind::Put | ChangeKind::Delete | ChangeKind::Expire | ChangeKind::Remove => {}
        _ => {}
    }
    let _: fn(u8) -> Option<ChangeKind> = ChangeKind::from_repr;
}

fn checked(it: &Checked) {
    implements!(Checked: Send + Sync + Clone + Debug + Default + Eq + Serialize);
    let _: &u64 = &it.records;
    let _: &u64 = &it.index_rows;
    let _: &u64 = &it.other_rows;
    let _: &BTreeMap<String, u64> = &it.damage;
    let _: &u64 = &it.unrepaired;
    let _: &u64 = &it.dropped;
    let _: &Vec<&'static str> = &it.rebuilt;
    let _: &bool = &it.log_cleared;
}

fn checkpoint(it: &Checkpoint) {
    implements!(Checkpoint: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: &Height = &it.height;
    let _: &u64 = &it.active_record_count;
    let _: &u64 = &it.active_record_total_size;
    let _: &BTreeMap<Namespace, Hash> = &it.namespace_roots;
    let _: &Hash = &it.active_record_root;
    let _: &Option<Hash> = &it.merkle_root;
}

fn compacted(it: &Compacted) {
    implements!(Compacted: Send + Sync + Copy + Debug + Eq + Serialize);
    let _: &u64 = &it.bytes_before;
    let _: &u64 = &it.bytes_after;
}

fn contents(it: &Contents) {
    implements!(Contents: Send + Sync + Copy + Debug + Default + Eq + Serialize);
    let _: &u64 = &it.columns;
    let _: &u64 = &it.rows;
    let _: &u64 = &it.bytes;
}

fn cursor() {
    implements!(Cursor: Send + Sync + Copy + Debug + Eq + std::hash::Hash + Display);
    implements!(Cursor: FromStr<Err = ParseError> + Serialize + DeserializeOwned);
}

fn damage<'a>(it: &Damage<'a>) {
    implements!(Damage<'static>: Send + Sync + Copy + Debug);
    let _: &&'a str = &it.column;
    let _: &&'a [u8] = &it.key;
    let _: &&'a str = &it.fault;
}

fn data_dir() {
    implements!(DataDir: Send + Sync + Clone + Debug);
    let _: fn(&DataDir) -> &Path = DataDir::path;
    let _: fn(&DataDir) -> BackendKind = DataDir::backend;
    let _: fn(&DataDir) -> Network = DataDir::network;
    let _: fn(&DataDir) -> bool = DataDir::has_database;
    let _: fn(&DataDir) -> Result<Signer> = DataDir::writer_key;
    let _: fn(&DataDir) -> Result<Signer> = DataDir::node_key;
    let _: fn(&DataDir) -> Result<String> = DataDir::admin_token;
    fn inspect(
        path: impl AsRef<Path>,
        backend: Option<BackendKind>,
        network: Option<Network>,
    ) -> Result<DataDir> {
        DataDir::inspect(path, backend, network)
    }
    fn key_file(path: impl AsRef<Path>) -> Result<Signer> {
        DataDir::key_file(path)
    }
}

fn expected(it: Expected) {
    implements!(Expected: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    implements!(Expected: From<Option<&'static Record>>);
    match it {
        Expected::Hash(value) => is::<Hash>(value),
        Expected::Absent | Expected::Any => {}
        _ => {}
    }
}

fn fee_policy(it: FeePolicy) {
    implements!(FeePolicy: Send + Sync + Clone + Debug + Eq);
    match it {
        FeePolicy::Autopay(value) => is::<Autopay>(value),
        FeePolicy::Free | FeePolicy::Closed => {}
        _ => {}
    }
    let _: fn(Network) -> FeePolicy = FeePolicy::default_for;
}

fn imported(it: &Imported) {
    implements!(Imported: Send + Sync + Copy + Debug + Default + Eq + Serialize + DeserializeOwned);
    let _: &u64 = &it.read;
    let _: &u64 = &it.stored;
    let _: &u64 = &it.unchanged;
    let _: &u64 = &it.pending;
    let _: &u64 = &it.rejected;
}

fn key_state(it: &KeyState) {
    implements!(KeyState: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: &String = &it.key;
    let _: &Option<Record> = &it.record;
    let _: &u64 = &it.next_seq;
}

fn mail_limits(it: &MailLimits) {
    implements!(MailLimits: Send + Sync + Copy + Debug + Eq);
    let _: &Duration = &it.max_ttl;
    let _: &u64 = &it.record_bytes;
    let _: &u64 = &it.count;
    let _: &u64 = &it.total_bytes;
}

fn maintenance() {
    implements!(Maintenance: Send + Sync + Debug);
}

fn migrated(it: &Migrated) {
    implements!(Migrated: Send + Sync + Copy + Debug + Eq + Serialize);
    let _: &BackendKind = &it.from;
    let _: &BackendKind = &it.to;
    let _: &Contents = &it.contents;
    let _: &u64 = &it.bytes_before;
    let _: &u64 = &it.bytes_after;
}

fn options(it: &Options) {
    implements!(Options: Send + Sync + Clone + Debug + Default);
    let _: &Option<BackendKind> = &it.backend;
    let _: &Option<Network> = &it.network;
    let _: &usize = &it.memory_bytes;
    let _: &NonZeroUsize = &it.threads;
    let _: &Policy = &it.policy;
    let _: &Host = &it.host;
    let _: fn(Options, Arc<dyn Backend>) -> Result<Store> = Options::open_backend;
    fn open_with_ledger(
        it: Options,
        path: impl AsRef<Path>,
        ledger_options: sealkv::ledger::Options,
    ) -> Result<(Store, Ledger)> {
        Options::open_with_ledger(it, path, ledger_options)
    }
    fn restore(it: Options, path: impl AsRef<Path>, backup: impl io::Read) -> Result<Contents> {
        Options::restore(it, path, backup)
    }
    fn check(
        it: Options,
        path: impl AsRef<Path>,
        repair: Repair,
        on_damage: impl FnMut(Damage<'_>),
        progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Checked> {
        Options::check(it, path, repair, on_damage, progress)
    }
    fn compact(
        it: Options,
        path: impl AsRef<Path>,
        progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Compacted> {
        Options::compact(it, path, progress)
    }
    fn migrate(
        it: Options,
        path: impl AsRef<Path>,
        to: BackendKind,
        progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Migrated> {
        Options::migrate(it, path, to, progress)
    }
    fn open(it: Options, path: impl AsRef<Path>) -> Result<Store> {
        Options::open(it, path)
    }
}

fn outcome(it: Outcome) {
    implements!(Outcome: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    implements!(&'static str: From<Outcome>);
    implements!(&'static str: From<&'static Outcome>);
    match it {
        Outcome::Stored | Outcome::Unchanged | Outcome::Pending => {}
        _ => {}
    }
}

fn path_meta(it: &PathMeta) {
    implements!(PathMeta: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: &u32 = &it.version;
    let _: &String = &it.path;
    let _: &u64 = &it.generation;
    let _: &u64 = &it.active_records;
    let _: &u64 = &it.active_total_size;
    let _: &Hash = &it.active_root;
    let _: &u64 = &it.max_seq;
    let _: &Option<Height> = &it.min_expiry_height;
    let _: &Option<Timestamp> = &it.min_expiry_time;
    let _: &Height = &it.updated_height;
    let _: &Timestamp = &it.updated_at;
}

fn policy(it: &Policy) {
    implements!(Policy: Send + Sync + Clone + Debug + Default);
    let _: &Option<FeePolicy> = &it.fees;
    let _: &Vec<PublicKey> = &it.system_keys;
    let _: &Option<Vec<AccountId>> = &it.allowed_signers;
    let _: &Duration = &it.tmp_max_ttl;
    let _: &u64 = &it.tmp_record_bytes;
    let _: &MailLimits = &it.messages;
    let _: &MailLimits = &it.shares;
    let _: &BlobLimits = &it.blobs;
    let _: &Duration = &it.pending_ttl;
    let _: &u64 = &it.pending_bytes_per_signer;
    let _: &u64 = &it.pending_bytes;
    let _: &Duration = &it.delete_window;
    let _: &u64 = &it.absent_deletes_per_signer;
    let _: &u64 = &it.absent_deletes;
    let _: &Option<Duration> = &it.resolve_again_after;
    let _: &u64 = &it.max_disk_bytes;
    let _: &u64 = &it.max_staged_records;
    let _: &u64 = &it.max_staged_bytes;
    let _: &u64 = &it.change_log_bytes;
}

fn rejected<E>(it: &Rejected<E>) {
    implements!(Rejected<u64>: Send + Sync + Clone + Debug);
    let _: &u64 = &it.line;
    let _: &u64 = &it.position;
    let _: &E = &it.error;
}

fn repair(it: Repair) {
    implements!(Repair: Send + Sync + Copy + Debug + Default + Eq);
    match it {
        Repair::Nothing | Repair::Indexes | Repair::DropDamaged => {}
        _ => {}
    }
}

fn store() {
    implements!(Store: Send + Sync + Clone + Debug);
    let _: fn(&Store, Batch) -> Result<BatchOutcome> = Store::put_batch;
    let _: fn(&Store) -> Result<Compacted> = Store::compact;
    let _: fn(&Store) -> Result<Checkpoint> = Store::checkpoint;
    let _: fn(&Store) -> Result<Tree> = Store::tree;
    let _: fn(&Store) -> Result<u64> = Store::prune;
    let _: fn(&Store) -> Result<u64> = Store::maintain;
    let _: fn(&Store, Duration) -> io::Result<Maintenance> = Store::maintain_every;
    let _: fn(&Store) -> Result<View> = Store::view;
    let _: fn(&Store, &Key) -> Result<Option<Record>> = Store::get;
    let _: fn(&Store, Hash) -> Result<Option<Record>> = Store::get_by_hash;
    let _: fn(&Store, &Prefix, Option<&str>, usize) -> Result<Vec<Record>> = Store::list;
    let _: fn(&Store, &Key) -> Result<Option<Vec<u8>>> = Store::get_blob;
    let _: fn(&Store, Option<&Prefix>, Option<Cursor>) -> Result<Watch> = Store::watch;
    let _: fn(&Store, Record) -> Result<Outcome> = Store::put;
    let _: fn(&Store, &Signer, &Draft) -> Result<Written> = Store::write;
    let _: fn(&Store, &Signer, &Draft) -> Result<Written> = Store::write_blob;
    let _: fn(&Store, &Signer, &Key) -> Result<Written> = Store::delete;
    let _: fn(&Store) -> Network = Store::network;
    let _: fn(&Store) -> &Policy = Store::policy;
    let _: fn(&Store) -> &FeePolicy = Store::fee_policy;
    let _: fn(&Store) -> Option<&DataDir> = Store::directory;
    let _: fn(&Store) -> Arc<dyn Backend> = Store::backend;
    let _: fn(&Store) -> Moment = Store::now;
    let _: fn(&Store) -> Result<()> = Store::close;
    fn backup(it: &Store, to: impl io::Write) -> Result<Contents> {
        Store::backup(it, to)
    }
    fn check(
        it: &Store,
        repair: Repair,
        on_damage: impl FnMut(Damage<'_>),
        progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Checked> {
        Store::check(it, repair, on_damage, progress)
    }
    fn names_transferred<S: AsRef<str>>(it: &Store, names: &[S]) -> Result<u64> {
        Store::names_transferred(it, names)
    }
    fn import_snapshot(it: &Store, input: impl io::Read) -> Result<u64> {
        Store::import_snapshot(it, input)
    }
    fn import(
        it: &Store,
        input: impl io::Read,
        on_rejected: impl FnMut(Rejected) + Send,
    ) -> Result<Imported> {
        Store::import(it, input, on_rejected)
    }
    fn put_many(
        it: &Store,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<Vec<Result<Outcome>>> {
        Store::put_many(it, records)
    }
    fn open(path: impl AsRef<Path>) -> Result<Store> {
        Store::open(path)
    }
}

fn tree() {
    implements!(Tree: Send + Sync + Clone + Debug);
    let _: fn(&Tree) -> Result<Hash> = Tree::root;
    let _: fn(&Tree, &Signer) -> Result<SignedRoot> = Tree::sign_root;
    let _: fn(&Tree, &Key) -> Result<Proof> = Tree::prove;
    let _: fn(&Tree) -> &View = Tree::view;
}

fn update(it: Update) {
    implements!(Update: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        Update::Gap { cursor } => is::<Cursor>(cursor),
        Update::Change(value) => is::<Change>(value),
    }
    let _: fn(&Update) -> Cursor = Update::cursor;
}

fn usage(it: &Usage) {
    implements!(Usage: Send + Sync + Copy + Debug + Default + Eq + Serialize + DeserializeOwned);
    let _: &u64 = &it.active_records;
    let _: &u64 = &it.active_total_size;
}

fn view() {
    implements!(View: Send + Sync + Clone + Debug);
    let _: fn(&View, &Key) -> Result<KeyState> = View::key_state;
    let _: fn(&View) -> Result<Cursor> = View::cursor;
    let _: fn(&View, Hash) -> Result<Option<Record>> = View::get_by_hash;
    let _: fn(&View, &Prefix) -> Result<PathMeta> = View::path_meta;
    let _: fn(&View, &Prefix) -> Result<Usage> = View::usage;
    let _: fn(&View) -> Result<Usage> = View::total_usage;
    let _: fn(&View, &[Filter]) -> Result<Checkpoint> = View::checkpoint;
    let _: fn(&View) -> Moment = View::now;
    let _: fn(&View, &Key) -> Result<Option<Record>> = View::get;
    let _: fn(&View, &Key) -> Result<Option<Record>> = View::get_retained;
    let _: fn(&View, &Key) -> Result<u64> = View::next_seq;
    let _: fn(&View, &Key) -> Result<Option<Vec<u8>>> = View::get_blob;
    let _: fn(&View, Option<&Prefix>) -> Result<Watch> = View::watch;
    fn export_snapshot(it: &View, output: impl io::Write) -> Result<Checkpoint> {
        View::export_snapshot(it, output)
    }
    fn export(it: &View, output: impl io::Write) -> Result<u64> {
        View::export(it, output)
    }
    fn list<'a>(
        it: &'a View,
        prefix: &Prefix,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        View::list(it, prefix, after)
    }
    fn records<'a>(
        it: &'a View,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        View::records(it, after)
    }
}

fn watch() {
    implements!(Watch: Send + Sync + Iterator<Item = StdResult<Update, Error>> + Debug);
    let _: fn(&mut Watch) -> Result<Option<Update>> = Watch::try_next;
    let _: fn(&mut Watch, Duration) -> Result<Option<Update>> = Watch::next_within;
    let _: fn(&Watch) -> Cursor = Watch::cursor;
}

fn written(it: &Written) {
    implements!(Written: Send + Sync + Clone + Debug);
    let _: &Record = &it.record;
    let _: &Outcome = &it.outcome;
    let _: &bool = &it.ends_earlier;
}
