//! `sealkv::ledger::records`

use std::{fmt::Debug, result::Result as StdResult};

use sealkv::ledger::{
    Invalid, Value,
    records::{
        Block, ContractInfo, ContractMetadata, ContractStatus, FeeMetrics, Monolith, NodeActivity,
        NodeType, OracleData, PouComponents, PouScore, PouSnapshot, Proposal, ProposalAction,
        ProposalStatus, Receipt, ReceiptEvent, RewardBalance, Transaction, TreasuryState, ZkProof,
    },
};
use serde::{Serialize, de::DeserializeOwned};

use crate::is;

fn block(
    Block {
        hash,
        height,
        timestamp,
        parent_hash,
        state_root,
        tx_root,
        proposer,
        signature,
        parent_exec_hash,
        parent_ref_hash,
        version,
    }: Block,
) {
    implements!(Block: Send + Sync + Value<Read = Option<Block>> + Clone + Debug + Eq + Serialize);
    implements!(Block: DeserializeOwned);
    let _: [u8; 64] = hash;
    let _: u64 = height;
    let _: u64 = timestamp;
    let _: [u8; 64] = parent_hash;
    let _: [u8; 32] = state_root;
    let _: [u8; 32] = tx_root;
    let _: [u8; 32] = proposer;
    let _: [u8; 64] = signature;
    let _: [u8; 64] = parent_exec_hash;
    let _: [u8; 64] = parent_ref_hash;
    let _: u32 = version;
    let _: fn(u64) -> Block = Block::at;
}

fn contract_info(
    ContractInfo {
        address,
        code,
        code_hash,
        storage_root,
        owner,
        version,
        deployed_at,
        status,
        gas_limit,
        total_gas_consumed,
        transaction_count,
        last_activity,
        metadata,
    }: ContractInfo,
) {
    implements!(ContractInfo: Send + Sync + Value<Read = Option<ContractInfo>> + Clone + Debug);
    implements!(ContractInfo: Eq + Serialize + DeserializeOwned);
    let _: Vec<u8> = address;
    let _: Vec<u8> = code;
    let _: Vec<u8> = code_hash;
    let _: Vec<u8> = storage_root;
    let _: Vec<u8> = owner;
    let _: u64 = version;
    let _: u64 = deployed_at;
    let _: ContractStatus = status;
    let _: u64 = gas_limit;
    let _: u64 = total_gas_consumed;
    let _: u64 = transaction_count;
    let _: u64 = last_activity;
    let _: ContractMetadata = metadata;
}

fn contract_metadata(
    ContractMetadata { name, description, abi, contract_type, tags, creator, verified, audited }: ContractMetadata,
) {
    implements!(ContractMetadata: Send + Sync + Clone + Debug + Default + Eq + Serialize);
    implements!(ContractMetadata: DeserializeOwned);
    let _: String = name;
    let _: String = description;
    let _: Vec<u8> = abi;
    let _: String = contract_type;
    let _: Vec<String> = tags;
    let _: Vec<u8> = creator;
    let _: bool = verified;
    let _: bool = audited;
}

fn contract_status(it: ContractStatus) {
    implements!(ContractStatus: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        ContractStatus::Deploying
        | ContractStatus::Active
        | ContractStatus::Paused
        | ContractStatus::Terminated
        | ContractStatus::Maintenance => {}
    }
}

fn fee_metrics(FeeMetrics { volume, burned, timestamp }: FeeMetrics) {
    implements!(FeeMetrics: Send + Sync + Value<Read = Option<FeeMetrics>> + Clone + Debug);
    implements!(FeeMetrics: Default + Eq + Serialize + DeserializeOwned);
    let _: u128 = volume;
    let _: u128 = burned;
    let _: u64 = timestamp;
}

fn monolith(
    Monolith {
        monolith_id,
        prev_monolith_id,
        headers_commit,
        state_commit,
        proof_commit,
        exec_height,
        window_start,
        epoch_id,
        produced_at_ms,
        producer,
        cosignatures,
        merkle_proof,
        aggregate_receipt,
        generation_time_ms,
        size_bytes,
        serve_count,
        zkp_proof,
    }: Monolith,
) {
    implements!(Monolith: Send + Sync + Value<Read = Option<Monolith>> + Clone + Debug + Eq);
    implements!(Monolith: Serialize + DeserializeOwned);
    let _: [u8; 64] = monolith_id;
    let _: [u8; 64] = prev_monolith_id;
    let _: [u8; 64] = headers_commit;
    let _: [u8; 64] = state_commit;
    let _: [u8; 64] = proof_commit;
    let _: u64 = exec_height;
    let _: u64 = window_start;
    let _: u64 = epoch_id;
    let _: u64 = produced_at_ms;
    let _: [u8; 32] = producer;
    let _: Vec<Vec<u8>> = cosignatures;
    let _: Option<Vec<u8>> = merkle_proof;
    let _: Option<Vec<u8>> = aggregate_receipt;
    let _: u64 = generation_time_ms;
    let _: u64 = size_bytes;
    let _: u64 = serve_count;
    let _: Option<ZkProof> = zkp_proof;
}

fn node_activity(
    NodeActivity {
        node_address,
        epoch_id,
        node_type,
        blocks_proposed,
        blocks_validated,
        consensus_participations,
        uptime_bp,
        last_activity,
        registered_at,
        is_active,
    }: NodeActivity,
) {
    implements!(NodeActivity: Send + Sync + Value<Read = Option<NodeActivity>> + Clone + Debug);
    implements!(NodeActivity: Default + Eq + Serialize + DeserializeOwned);
    let _: [u8; 32] = node_address;
    let _: u64 = epoch_id;
    let _: u8 = node_type;
    let _: u32 = blocks_proposed;
    let _: u32 = blocks_validated;
    let _: u32 = consensus_participations;
    let _: u16 = uptime_bp;
    let _: u64 = last_activity;
    let _: u64 = registered_at;
    let _: bool = is_active;
}

fn node_type(it: NodeType) {
    implements!(NodeType: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        NodeType::LightNode | NodeType::Masternode | NodeType::Guardian => {}
    }
}

fn oracle_data(
    OracleData { feed_id, sequence, data, timestamp, submitted_by, signature }: OracleData,
) {
    implements!(OracleData: Send + Sync + Value<Read = Option<OracleData>> + Clone + Debug);
    implements!(OracleData: Default + Eq + Serialize + DeserializeOwned);
    let _: Vec<u8> = feed_id;
    let _: u64 = sequence;
    let _: Vec<u8> = data;
    let _: u64 = timestamp;
    let _: Vec<u8> = submitted_by;
    let _: Vec<u8> = signature;
}

fn pou_components(PouComponents { u, l, i, r, p, total }: PouComponents) {
    implements!(PouComponents: Send + Sync + Clone + Debug + Default + Eq + Serialize);
    implements!(PouComponents: DeserializeOwned);
    let _: u32 = u;
    let _: u32 = l;
    let _: u32 = i;
    let _: u32 = r;
    let _: u32 = p;
    let _: u32 = total;
}

fn pou_score(PouScore { node_id, epoch, components, timestamp }: PouScore) {
    implements!(PouScore: Send + Sync + Value<Read = Option<PouScore>> + Clone + Debug + Default);
    implements!(PouScore: Eq + Serialize + DeserializeOwned);
    let _: [u8; 32] = node_id;
    let _: u64 = epoch;
    let _: PouComponents = components;
    let _: u64 = timestamp;
}

fn pou_snapshot(
    PouSnapshot {
        epoch_id,
        pou_score,
        blocks_proposed,
        blocks_validated,
        uptime_percent,
        timestamp,
    }: PouSnapshot,
) {
    implements!(PouSnapshot: Send + Sync + Clone + Debug + Default + PartialEq + Serialize);
    implements!(PouSnapshot: DeserializeOwned);
    let _: u64 = epoch_id;
    let _: u16 = pou_score;
    let _: u32 = blocks_proposed;
    let _: u32 = blocks_validated;
    let _: f64 = uptime_percent;
    let _: u64 = timestamp;
}

fn proposal(
    Proposal {
        id,
        creator,
        deposit,
        description,
        action,
        status,
        created_at,
        review_end,
        voting_end,
        yes_votes,
        no_votes,
        abstain_votes,
    }: Proposal,
) {
    implements!(Proposal: Send + Sync + Value<Read = Option<Proposal>> + Clone + Debug + Eq);
    implements!(Proposal: Serialize + DeserializeOwned);
    let _: u64 = id;
    let _: Vec<u8> = creator;
    let _: u128 = deposit;
    let _: String = description;
    let _: ProposalAction = action;
    let _: ProposalStatus = status;
    let _: u64 = created_at;
    let _: u64 = review_end;
    let _: u64 = voting_end;
    let _: u128 = yes_votes;
    let _: u128 = no_votes;
    let _: u128 = abstain_votes;
}

fn proposal_action(it: ProposalAction) {
    implements!(ProposalAction: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        ProposalAction::FeeVariation { new_base_fee, new_max_fee } => {
            is::<(Option<u128>, Option<u128>)>((new_base_fee, new_max_fee))
        }
        ProposalAction::ProjectSelection { project_address, amount } => {
            is::<(Vec<u8>, u128)>((project_address, amount))
        }
        ProposalAction::Standards { standard_name, standard_version } => {
            is::<(String, String)>((standard_name, standard_version))
        }
        ProposalAction::ContractUpgrade { contract_address, new_code_hash, description } => {
            is::<(Vec<u8>, Vec<u8>, String)>((contract_address, new_code_hash, description))
        }
        ProposalAction::NonCore { description } => is::<String>(description),
        ProposalAction::SetFlPolicy { fee_treasury_bps, max_models, whitelist_aggregators } => {
            is::<(u16, u32, Vec<Vec<u8>>)>((fee_treasury_bps, max_models, whitelist_aggregators))
        }
        ProposalAction::ApproveFlModel { model_id } => is::<Vec<u8>>(model_id),
        ProposalAction::AbortFlRound { model_id, round_id } => {
            is::<(Vec<u8>, u64)>((model_id, round_id))
        }
        ProposalAction::SetBondParams { min_bond, max_bond } => {
            is::<(Option<u128>, Option<u128>)>((min_bond, max_bond))
        }
        ProposalAction::SetSlashParams {
            equivocation_pct,
            double_vote_pct,
            invalid_attestation_pct,
        } => is::<(Option<u16>, Option<u16>, Option<u16>)>((
            equivocation_pct,
            double_vote_pct,
            invalid_attestation_pct,
        )),
        ProposalAction::AddConnector { connector_id, pubkey, config } => {
            is::<(String, Vec<u8>, Vec<u8>)>((connector_id, pubkey, config))
        }
        ProposalAction::RemoveConnector { connector_id } => is::<String>(connector_id),
        ProposalAction::SlashingParamsUpdate {
            new_min_bond_amount,
            new_slash_pct_equivocation,
            new_slash_pct_double_vote,
            new_slash_pct_invalid_attestation,
        } => is::<(Option<u128>, Option<u16>, Option<u16>, Option<u16>)>((
            new_min_bond_amount,
            new_slash_pct_equivocation,
            new_slash_pct_double_vote,
            new_slash_pct_invalid_attestation,
        )),
    }
}

fn proposal_status(it: ProposalStatus) {
    implements!(ProposalStatus: Send + Sync + Copy + Debug + Eq + Serialize + DeserializeOwned);
    match it {
        ProposalStatus::Pending
        | ProposalStatus::ActiveVoting
        | ProposalStatus::Approved
        | ProposalStatus::Rejected
        | ProposalStatus::Executed => {}
    }
}

fn receipt(Receipt { success, gas_used, return_data, events }: Receipt) {
    implements!(Receipt: Send + Sync + Value<Read = Option<Receipt>> + Clone + Debug + Default);
    implements!(Receipt: Eq + Serialize + DeserializeOwned);
    let _: bool = success;
    let _: u64 = gas_used;
    let _: Vec<u8> = return_data;
    let _: Vec<ReceiptEvent> = events;
}

fn receipt_event(ReceiptEvent { topics, data }: ReceiptEvent) {
    implements!(ReceiptEvent: Send + Sync + Clone + Debug + Default + Eq + Serialize);
    implements!(ReceiptEvent: DeserializeOwned);
    let _: Vec<Vec<u8>> = topics;
    let _: Vec<u8> = data;
}

fn reward_balance(
    RewardBalance {
        node_address,
        total_earned,
        claimable,
        claimed,
        node_type,
        registration_epoch,
        last_reward_epoch,
        pou_snapshots,
    }: RewardBalance,
) {
    implements!(RewardBalance: Send + Sync + Value<Read = Option<RewardBalance>> + Clone + Debug);
    implements!(RewardBalance: PartialEq + Serialize + DeserializeOwned);
    let _: [u8; 32] = node_address;
    let _: u128 = total_earned;
    let _: u128 = claimable;
    let _: u128 = claimed;
    let _: NodeType = node_type;
    let _: u64 = registration_epoch;
    let _: u64 = last_reward_epoch;
    let _: Vec<PouSnapshot> = pou_snapshots;
}

fn transaction(
    Transaction { from, to, amount, nonce, fee, data, pubkey, sig, pre_verified }: Transaction,
) {
    implements!(Transaction: Send + Sync + Value<Read = Option<Transaction>> + Clone + Debug + Eq);
    implements!(Transaction: Serialize + DeserializeOwned);
    let _: String = from;
    let _: String = to;
    let _: u64 = amount;
    let _: u64 = nonce;
    let _: Option<u128> = fee;
    let _: Option<Vec<u8>> = data;
    let _: Vec<u8> = pubkey;
    let _: [u8; 64] = sig;
    let _: bool = pre_verified;
    let _: fn(&Transaction) -> StdResult<[u8; 32], Invalid> = Transaction::hash;
}

fn treasury_state(
    TreasuryState {
        total_balance,
        available_balance,
        locked_balance,
        pending_transactions,
        total_deposits,
        total_withdrawals,
        total_rewards,
        total_slashes,
        timestamp,
        block_height,
    }: TreasuryState,
) {
    implements!(TreasuryState: Send + Sync + Value<Read = Option<TreasuryState>> + Clone + Debug);
    implements!(TreasuryState: Default + Eq + Serialize + DeserializeOwned);
    let _: u128 = total_balance;
    let _: u128 = available_balance;
    let _: u128 = locked_balance;
    let _: u128 = pending_transactions;
    let _: u128 = total_deposits;
    let _: u128 = total_withdrawals;
    let _: u128 = total_rewards;
    let _: u128 = total_slashes;
    let _: u64 = timestamp;
    let _: u64 = block_height;
}

fn zk_proof(ZkProof { proof, public_inputs, verification_key }: ZkProof) {
    implements!(ZkProof: Send + Sync + Clone + Debug + Default + Eq + Serialize + DeserializeOwned);
    let _: Vec<u8> = proof;
    let _: Vec<u8> = public_inputs;
    let _: Vec<u8> = verification_key;
}
