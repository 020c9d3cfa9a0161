//! `sealkv::ledger`

use std::{
    error::Error as StdError,
    fmt::Debug,
    ops::{Deref, DerefMut},
    path::Path,
    result::Result as StdResult,
    sync::Arc,
    time::Duration,
};

use sealkv::{
    host::{Chain, Clock},
    ledger::{
        Account, Address, Batch, Block, CacheStats, Entry, Error, Executed, Invalid, Ledger,
        MAX_KEY_BYTES, MAX_VALUE_BYTES, Options, Profile, Receipt, Result, SCHEMA_VERSION, Stats,
        Transaction, TransactionClass, Update, Value, VestingSchedule, VestingType, View,
        column::{Column, Key},
    },
    record::Height,
};
use sealkv_backend::{Backend, Direction, KeyRange};
use serde::{Serialize, de::DeserializeOwned};

use crate::is;

fn constants_and_functions() {
    let _: usize = MAX_KEY_BYTES;
    let _: usize = MAX_VALUE_BYTES;
    let _: u32 = SCHEMA_VERSION;
}

fn account(Account { balance, nonce }: Account) {
    implements!(Account: Send + Sync + Copy + Debug + Default + Eq + Value<Read = Account>);
    let _: u128 = balance;
    let _: u64 = nonce;
    let _: fn(&Account) -> bool = Account::is_empty;
}

fn address(it: Address) {
    let _: [u8; 32] = it;
}

fn batch<'a>() {
    implements!(Batch<'static>: Send + Sync + Debug);
    let _: fn(&mut Batch<'a>, &str, &[u8], &[u8]) = Batch::put_cf;
    let _: fn(&mut Batch<'a>, &str, &[u8]) = Batch::delete_cf;
    let _: fn(&mut Batch<'a>) = Batch::sync;
    let _: fn(Batch<'a>) -> Result<()> = Batch::commit;
    let _: fn(&mut Batch<'a>, &Block, &[Executed]) = Batch::put_block;
    fn put<'a, K: Key + ?Sized, V: Value>(
        it: &mut Batch<'a>,
        column: Column<K, V>,
        key: &K,
        value: &V,
    ) {
        Batch::put(it, column, key, value)
    }
    fn delete<'a, K: Key + ?Sized, V: Value>(it: &mut Batch<'a>, column: Column<K, V>, key: &K) {
        Batch::delete(it, column, key)
    }
}

fn cache_stats(it: &CacheStats) {
    implements!(CacheStats: Send + Sync + Copy + Debug + Default + Eq + Serialize);
    let _: &u64 = &it.hits;
    let _: &u64 = &it.misses;
    let _: &usize = &it.entries;
}

fn entry(it: Entry) {
    let _: (Vec<u8>, Vec<u8>) = it;
}

fn error(it: Error) {
    implements!(Error: Send + Sync + Clone + StdError + From<sealkv_backend::Error>);
    implements!(Error: From<Invalid>);
    match it {
        Error::Storage(value) => is::<sealkv_backend::Error>(value),
        Error::Corrupt { column, key, cause } => {
            is::<(&'static str, Vec<u8>, Invalid)>((column, key, cause))
        }
        Error::Invalid(value) => is::<Invalid>(value),
        Error::UnknownColumn(value) => is::<String>(value),
        Error::BatchTooLarge(value) => is::<usize>(value),
        Error::InsufficientFunds { address, balance, amount } => {
            is::<(Address, u128, u128)>((address, balance, amount))
        }
        Error::OutOfRange(value) => is::<&'static str>(value),
        Error::StaleBlock { height, head } => is::<(u64, u64)>((height, head)),
        Error::UnknownSchedule(value) => is::<u64>(value),
        Error::ScheduleExists(value) => is::<u64>(value),
        Error::Schema(value) => is::<u32>(value),
        Error::AlreadyOpen | Error::NestedWrite => {}
        _ => {}
    }
}

fn executed(Executed { hash, transaction, receipt }: Executed) {
    implements!(Executed: Send + Sync + Clone + Debug + Eq);
    let _: [u8; 32] = hash;
    let _: Transaction = transaction;
    let _: Receipt = receipt;
}

fn invalid(it: Invalid) {
    implements!(Invalid: Send + Sync + Clone + Eq + StdError);
    match it {
        Invalid::KeyTooLarge(value) => is::<usize>(value),
        Invalid::ValueTooLarge(value) => is::<u64>(value),
        Invalid::Length { what, found } => is::<(&'static str, usize)>((what, found)),
        Invalid::Record(value) => is::<String>(value),
        Invalid::Rule(value) => is::<&'static str>(value),
        _ => {}
    }
}

fn ledger() {
    implements!(Ledger: Send + Sync + Clone + Debug);
    let _: fn(&Ledger, &Address, u128) -> Result<()> = Ledger::credit;
    let _: fn(&Ledger, &Address, u128) -> Result<()> = Ledger::debit;
    let _: fn(&Ledger, &Address, &Address, u128) -> Result<()> = Ledger::transfer;
    let _: fn(&Ledger) -> Batch<'_> = Ledger::batch;
    let _: fn(&Ledger, &str, &[u8], &[u8]) -> Result<()> = Ledger::put_cf;
    let _: fn(&Ledger, &str, &[u8]) -> Result<()> = Ledger::delete_cf;
    let _: fn(&Ledger, &Address) -> Result<Account> = Ledger::account;
    let _: fn(&Ledger, &Address, u64) -> Result<[u8; 32]> = Ledger::slot;
    let _: fn(&Ledger) -> Result<Option<Block>> = Ledger::head;
    let _: fn(&Ledger) -> Arc<dyn Chain> = Ledger::chain;
    #[cfg(feature = "prometheus")]
    let _: fn(&Ledger, &mut prometheus_client::registry::Registry) = Ledger::register_metrics;
    let _: fn(&Ledger) -> Result<[u8; 64]> = Ledger::state_root;
    let _: fn(&Ledger) -> Result<[u8; 64]> = Ledger::database_root;
    let _: fn(&Ledger) -> Stats = Ledger::stats;
    let _: fn(&Ledger, &VestingSchedule) -> Result<()> = Ledger::create_vesting;
    let _: fn(&Ledger, u64, u64) -> Result<u128> = Ledger::claim;
    let _: fn(&Ledger) -> Result<View<'_>> = Ledger::view;
    let _: fn(&Ledger, &str, &[u8]) -> Result<Option<Vec<u8>>> = Ledger::get_cf;
    let _: fn(&Ledger, &str, &[u8]) -> Result<Vec<Entry>> = Ledger::get_cf_prefix;
    let _: fn(&Ledger, &str, &[u8], usize, Direction) -> Result<Vec<Entry>> =
        Ledger::scan_cf_prefix;
    let _: fn(Arc<dyn Backend>) -> Result<Ledger> = Ledger::open;
    let _: fn(&Ledger) -> &Arc<dyn Backend> = Ledger::backend;
    #[cfg(feature = "tempfile")]
    let _: fn(&Ledger) -> Option<&Path> = Ledger::temporary_directory;
    let _: fn(&Ledger) -> Result<()> = Ledger::flush;
    let _: fn(&Ledger) -> Result<()> = Ledger::compact;
    let _: fn(&Ledger) -> Result<()> = Ledger::close;
    fn update<T, E: From<Error>>(
        it: &Ledger,
        work: impl FnOnce(&mut Update<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        Ledger::update(it, work)
    }
    fn put<K: Key + ?Sized, V: Value>(
        it: &Ledger,
        column: Column<K, V>,
        key: &K,
        value: &V,
    ) -> Result<()> {
        Ledger::put(it, column, key, value)
    }
    fn delete<K: Key + ?Sized, V: Value>(it: &Ledger, column: Column<K, V>, key: &K) -> Result<()> {
        Ledger::delete(it, column, key)
    }
    fn score(it: &Ledger, fee: u64, class: TransactionClass, compute: impl FnOnce() -> f64) -> f64 {
        Ledger::score(it, fee, class, compute)
    }
    fn commit_block<T, E: From<Error>>(
        it: &Ledger,
        block: &Block,
        transactions: &[Executed],
        apply: impl FnOnce(&mut Update<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        Ledger::commit_block(it, block, transactions, apply)
    }
    fn on_new_head(it: &Ledger, listener: impl Fn(Height) + Send + Sync + 'static) {
        Ledger::on_new_head(it, listener)
    }
    fn get<K: Key + ?Sized, V: Value>(
        it: &Ledger,
        column: Column<K, V>,
        key: &K,
    ) -> Result<V::Read> {
        Ledger::get(it, column, key)
    }
}

fn options(it: &Options) {
    implements!(Options: Send + Sync + Clone + Debug + Default + From<Profile>);
    let _: &Option<Profile> = &it.profile;
    let _: &Option<usize> = &it.memory_bytes;
    let _: &usize = &it.account_cache_entries;
    let _: &usize = &it.slot_cache_entries;
    let _: &usize = &it.score_cache_entries;
    let _: &Duration = &it.score_ttl;
    let _: &usize = &it.max_batch_bytes;
    let _: &Arc<dyn Clock> = &it.clock;
    let _: fn(Options, Arc<dyn Backend>) -> Result<Ledger> = Options::open;
    #[cfg(feature = "tempfile")]
    let _: fn(Options) -> Result<Ledger> = Options::open_temporary;
}

fn profile(it: &Profile) {
    implements!(Profile: Send + Sync + Copy + Debug + Eq);
    let _: &usize = &it.cache_bytes;
    let _: &usize = &it.write_buffer_bytes;
    let _: &u32 = &it.max_open_files;
    let _: &Duration = &it.sync_interval;
    let _: &bool = &it.compression;
    let _: Profile = Profile::DEVELOPMENT;
    let _: Profile = Profile::PRODUCTION;
}

fn result<T, E>(it: Result<T, E>) {
    let _: StdResult<T, E> = it;
}

fn stats(it: &Stats) {
    implements!(Stats: Send + Sync + Copy + Debug + Eq + Serialize);
    let _: &u64 = &it.reads;
    let _: &u64 = &it.writes;
    let _: &u64 = &it.batches;
    let _: &CacheStats = &it.accounts;
    let _: &CacheStats = &it.slots;
    let _: &CacheStats = &it.scores;
}

fn transaction_class(it: TransactionClass) {
    implements!(TransactionClass: Send + Sync + Copy + Debug + Eq + std::hash::Hash);
    match it {
        TransactionClass::Financial
        | TransactionClass::IoTData
        | TransactionClass::FederatedUpdate
        | TransactionClass::System => {}
        _ => {}
    }
}

fn update<'a>() {
    implements!(Update<'static>: Send + Sync + Debug + Deref<Target = Batch<'static>> + DerefMut);
    let _: fn(&mut Update<'a>, &Address, u128) -> Result<()> = Update::credit;
    let _: fn(&mut Update<'a>, &Address, u128) -> Result<()> = Update::debit;
    let _: fn(&mut Update<'a>, &Address, &Address, u128) -> Result<()> = Update::transfer;
    let _: fn(&mut Update<'a>, &Address) -> Result<u64> = Update::increment_nonce;
    let _: fn(&mut Update<'a>, u128, u128) -> Result<u128> = Update::change_supply;
    let _: fn(&Update<'a>, &Address) -> Result<Account> = Update::account;
    let _: fn(&Update<'a>, &Address, u64) -> Result<[u8; 32]> = Update::slot;
    let _: fn(&Update<'a>, &str, &[u8]) -> Result<Option<Vec<u8>>> = Update::get_cf;
    let _: fn(&mut Update<'a>, &VestingSchedule) -> Result<()> = Update::create_vesting;
    let _: fn(&mut Update<'a>, u64, u64) -> Result<u128> = Update::claim;
    fn get<'a, K: Key + ?Sized, V: Value>(
        it: &Update<'a>,
        column: Column<K, V>,
        key: &K,
    ) -> Result<V::Read> {
        Update::get(it, column, key)
    }
}

fn value() {
    struct Own;
    impl Value for Own {
        type Read = Option<Self>;
        fn encode(&self) -> StdResult<Vec<u8>, Invalid> {
            unimplemented!()
        }
        fn decode(_: &[u8]) -> StdResult<Self, Invalid> {
            unimplemented!()
        }
        fn found(_: Option<Self>) -> Self::Read {
            unimplemented!()
        }
    }
    let _: fn(&Own) -> StdResult<(), Invalid> = Own::validate;
}

fn vesting_schedule(
    VestingSchedule {
        address,
        schedule_id,
        amount,
        start_time,
        duration,
        cliff,
        vesting_type,
        vested_amount,
        released_amount,
    }: VestingSchedule,
) {
    implements!(VestingSchedule: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    implements!(VestingSchedule: Value<Read = Option<VestingSchedule>>);
    let _: Vec<u8> = address;
    let _: u64 = schedule_id;
    let _: u128 = amount;
    let _: u64 = start_time;
    let _: u64 = duration;
    let _: u64 = cliff;
    let _: VestingType = vesting_type;
    let _: u128 = vested_amount;
    let _: u128 = released_amount;
    let _: fn(&VestingSchedule, u64) -> u128 = VestingSchedule::vested;
    let _: fn(&VestingSchedule, u64) -> u128 = VestingSchedule::releasable;
    let _: fn(&VestingSchedule, u64) -> u128 = VestingSchedule::locked;
    let _: fn(&VestingSchedule, u64) -> bool = VestingSchedule::is_completed;
}

fn vesting_type(it: VestingType) {
    implements!(VestingType: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        VestingType::Linear | VestingType::Cliff | VestingType::Staged => {}
    }
}

fn view<'a>() {
    implements!(View<'static>: Send + Sync + Debug);
    let _: fn(&View<'a>) -> Result<[u8; 64]> = View::state_root;
    let _: fn(&View<'a>) -> Result<[u8; 64]> = View::database_root;
    let _: fn(&View<'a>) -> Result<[u8; 64]> = View::balance_root;
    let _: fn(&View<'a>, &str, &[u8]) -> Result<Option<Vec<u8>>> = View::get_cf;
    let _: fn(&View<'a>, &str) -> Result<u64> = View::count;
    fn get<'a, K: Key + ?Sized, V: Value>(
        it: &View<'a>,
        column: Column<K, V>,
        key: &K,
    ) -> Result<V::Read> {
        View::get(it, column, key)
    }
    fn iter_cf<'s>(
        it: &'s View<'s>,
        column: &str,
    ) -> Result<impl Iterator<Item = Result<Entry>> + use<'s>> {
        View::iter_cf(it, column)
    }
    fn scan<'s>(
        it: &'s View<'s>,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<impl Iterator<Item = Result<Entry>> + use<'s>> {
        View::scan(it, column, range, direction)
    }
}
