//! `sealkv::ledger::column`

use std::fmt::Debug;

use sealkv::ledger::{
    Account, Address, Result, Value, VestingSchedule,
    column::{
        ACCOUNTS, ACTIVE_NODES, ALL, BLOCK_HASHES, BLOCKS, BONDS, CF_ACCOUNTS, CF_ACTIVE_NODES,
        CF_BLOCKS, CF_BONDS, CF_CONTRACTS, CF_FEE_METRICS, CF_FL, CF_GOVERNANCE, CF_METADATA,
        CF_MONOLITHS, CF_ORACLE, CF_POU, CF_RECEIPTS, CF_REWARD_COINS, CF_SUPPLY_METRICS,
        CF_TRANSACTIONS, CF_TREASURY, CF_VESTING, CF_VOTE_TOKENS, CHAIN_HEAD, CIRCULATING_SUPPLY,
        CONTRACTS, Column, Decimal, FEE_METRICS, FL, GOVERNANCE, Key, METADATA, MONOLITHS, ORACLE,
        POU, RECEIPTS, REWARD_COINS, SCHEMA, SLOTS, STATE_ROOTS, SUPPLY_METRICS, TOTAL_BURNED,
        TOTAL_MINTED, TRANSACTIONS, TREASURY, TREASURY_BALANCE, TX_HEIGHTS, VESTING, VOTE_TOKENS,
    },
    records::{
        Block, ContractInfo, FeeMetrics, Monolith, NodeActivity, OracleData, PouScore, Proposal,
        Receipt, RewardBalance, Transaction, TreasuryState,
    },
};

fn constants_and_functions() {
    let _: Column<Address, Account> = ACCOUNTS;
    let _: Column<[u8; 32], NodeActivity> = ACTIVE_NODES;
    let _: [&str; 19] = ALL;
    let _: Column<u64, Block> = BLOCKS;
    let _: Column<Decimal, [u8; 64]> = BLOCK_HASHES;
    let _: Column<Address, u128> = BONDS;
    let _: &str = CF_ACCOUNTS;
    let _: &str = CF_ACTIVE_NODES;
    let _: &str = CF_BLOCKS;
    let _: &str = CF_BONDS;
    let _: &str = CF_CONTRACTS;
    let _: &str = CF_FEE_METRICS;
    let _: &str = CF_FL;
    let _: &str = CF_GOVERNANCE;
    let _: &str = CF_METADATA;
    let _: &str = CF_MONOLITHS;
    let _: &str = CF_ORACLE;
    let _: &str = CF_POU;
    let _: &str = CF_RECEIPTS;
    let _: &str = CF_REWARD_COINS;
    let _: &str = CF_SUPPLY_METRICS;
    let _: &str = CF_TRANSACTIONS;
    let _: &str = CF_TREASURY;
    let _: &str = CF_VESTING;
    let _: &str = CF_VOTE_TOKENS;
    let _: Column<(), Block> = CHAIN_HEAD;
    let _: Column<(), u128> = CIRCULATING_SUPPLY;
    let _: Column<Address, ContractInfo> = CONTRACTS;
    let _: Column<u64, FeeMetrics> = FEE_METRICS;
    let _: Column<[u8], Vec<u8>> = FL;
    let _: Column<u64, Proposal> = GOVERNANCE;
    let _: Column<str, Vec<u8>> = METADATA;
    let _: Column<[u8; 64], Monolith> = MONOLITHS;
    let _: Column<[u8], OracleData> = ORACLE;
    let _: Column<[u8; 32], PouScore> = POU;
    let _: Column<[u8; 32], Receipt> = RECEIPTS;
    let _: Column<Address, RewardBalance> = REWARD_COINS;
    let _: Column<(), u32> = SCHEMA;
    let _: Column<(Address, u64), [u8; 32]> = SLOTS;
    let _: Column<Decimal, [u8; 64]> = STATE_ROOTS;
    let _: Column<str, u128> = SUPPLY_METRICS;
    let _: Column<(), u128> = TOTAL_BURNED;
    let _: Column<(), u128> = TOTAL_MINTED;
    let _: Column<[u8; 32], Transaction> = TRANSACTIONS;
    let _: Column<str, TreasuryState> = TREASURY;
    let _: Column<(), TreasuryState> = TREASURY_BALANCE;
    let _: Column<[u8; 32], u64> = TX_HEIGHTS;
    let _: Column<u64, VestingSchedule> = VESTING;
    let _: Column<Address, u128> = VOTE_TOKENS;
}

fn column() {
    implements!(Column<u64, u64>: Send + Sync + Copy + Debug);
    fn name<K: Key + ?Sized, V: Value>(it: Column<K, V>) -> &'static str {
        Column::name(it)
    }
    fn key<K: Key + ?Sized, V: Value>(it: Column<K, V>, key: &K) -> Vec<u8> {
        Column::key(it, key)
    }
    fn decode<K: Key + ?Sized, V: Value>(it: Column<K, V>, key: &[u8], value: &[u8]) -> Result<V> {
        Column::decode(it, key, value)
    }
    fn prefix<K: Key + ?Sized, V: Value>(it: Column<K, V>) -> &'static str {
        Column::prefix(it)
    }
}

fn decimal() {
    implements!(Decimal: Send + Sync + Copy + Debug + Eq + Key);
    let _: fn(u64) -> Decimal = Decimal;
}

fn key() {
    struct Own;
    impl Key for Own {
        fn write(&self, _: &mut Vec<u8>) {
            unimplemented!()
        }
    }
    let _: Box<dyn Key> = Box::new(Own);
}
