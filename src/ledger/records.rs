//! The records that the columns hold.
//!
//! The order of fields and variants is the stored format, so none can be added or moved. The
//! ledger stores them as given, and checks no hash or signature. Times are Unix seconds.
#![allow(missing_docs, reason = "the fields mean what the embedding chain says they mean")]

use serde::{Deserialize, Serialize};
use serde_big_array::BigArray;
use sha2::{Digest, Sha256};

use super::{Invalid, Value, value::record_value};

record_value!(Block, Transaction, Receipt, ContractInfo, Proposal, OracleData, TreasuryState);
record_value!(RewardBalance, FeeMetrics, NodeActivity, Monolith, PouScore);

/// A block's header, 436 bytes when stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    #[serde(with = "BigArray")]
    pub hash: [u8; 64],
    pub height: u64,
    pub timestamp: u64,
    #[serde(with = "BigArray")]
    pub parent_hash: [u8; 64],
    pub state_root: [u8; 32],
    pub tx_root: [u8; 32],
    pub proposer: [u8; 32],
    #[serde(with = "BigArray")]
    pub signature: [u8; 64],
    #[serde(with = "BigArray")]
    pub parent_exec_hash: [u8; 64],
    #[serde(with = "BigArray")]
    pub parent_ref_hash: [u8; 64],
    pub version: u32,
}

impl Block {
    /// A block at `height` whose other fields are zero.
    pub const fn at(height: u64) -> Self {
        Self {
            hash: [0; 64],
            height,
            timestamp: 0,
            parent_hash: [0; 64],
            state_root: [0; 32],
            tx_root: [0; 32],
            proposer: [0; 32],
            signature: [0; 64],
            parent_exec_hash: [0; 64],
            parent_ref_hash: [0; 64],
            version: 0,
        }
    }
}

/// A signed transfer or call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    pub from: String,
    pub to: String,
    pub amount: u64,
    pub nonce: u64,
    pub fee: Option<u128>,
    #[serde(with = "serde_bytes")]
    pub data: Option<Vec<u8>>,
    pub pubkey: Vec<u8>,
    #[serde(with = "BigArray")]
    pub sig: [u8; 64],
    pub pre_verified: bool,
}

impl Transaction {
    /// The SHA-256 of its stored form, which is its usual key.
    pub fn hash(&self) -> Result<[u8; 32], Invalid> {
        Ok(Sha256::digest(self.encode()?).into())
    }
}

/// The outcome of a transaction.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub success: bool,
    pub gas_used: u64,
    #[serde(with = "serde_bytes")]
    pub return_data: Vec<u8>,
    pub events: Vec<ReceiptEvent>,
}

/// Something that a transaction logged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReceiptEvent {
    pub topics: Vec<Vec<u8>>,
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

/// A contract, without its storage slots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContractInfo {
    pub address: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    pub code_hash: Vec<u8>,
    pub storage_root: Vec<u8>,
    pub owner: Vec<u8>,
    pub version: u64,
    pub deployed_at: u64,
    pub status: ContractStatus,
    pub gas_limit: u64,
    pub total_gas_consumed: u64,
    pub transaction_count: u64,
    pub last_activity: u64,
    pub metadata: ContractMetadata,
}

/// Where a contract is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContractStatus {
    Deploying,
    Active,
    Paused,
    Terminated,
    Maintenance,
}

/// A contract's description of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContractMetadata {
    pub name: String,
    pub description: String,
    #[serde(with = "serde_bytes")]
    pub abi: Vec<u8>,
    pub contract_type: String,
    pub tags: Vec<String>,
    pub creator: Vec<u8>,
    pub verified: bool,
    pub audited: bool,
}

/// A governance proposal and its votes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub id: u64,
    pub creator: Vec<u8>,
    pub deposit: u128,
    pub description: String,
    pub action: ProposalAction,
    pub status: ProposalStatus,
    pub created_at: u64,
    pub review_end: u64,
    pub voting_end: u64,
    pub yes_votes: u128,
    pub no_votes: u128,
    pub abstain_votes: u128,
}

/// How far a proposal has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProposalStatus {
    Pending,
    ActiveVoting,
    Approved,
    Rejected,
    Executed,
}

/// What a proposal would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProposalAction {
    FeeVariation {
        new_base_fee: Option<u128>,
        new_max_fee: Option<u128>,
    },
    ProjectSelection {
        project_address: Vec<u8>,
        amount: u128,
    },
    Standards {
        standard_name: String,
        standard_version: String,
    },
    ContractUpgrade {
        contract_address: Vec<u8>,
        new_code_hash: Vec<u8>,
        description: String,
    },
    NonCore {
        description: String,
    },
    SetFlPolicy {
        fee_treasury_bps: u16,
        max_models: u32,
        whitelist_aggregators: Vec<Vec<u8>>,
    },
    ApproveFlModel {
        model_id: Vec<u8>,
    },
    AbortFlRound {
        model_id: Vec<u8>,
        round_id: u64,
    },
    SetBondParams {
        min_bond: Option<u128>,
        max_bond: Option<u128>,
    },
    SetSlashParams {
        equivocation_pct: Option<u16>,
        double_vote_pct: Option<u16>,
        invalid_attestation_pct: Option<u16>,
    },
    AddConnector {
        connector_id: String,
        pubkey: Vec<u8>,
        config: Vec<u8>,
    },
    RemoveConnector {
        connector_id: String,
    },
    SlashingParamsUpdate {
        new_min_bond_amount: Option<u128>,
        new_slash_pct_equivocation: Option<u16>,
        new_slash_pct_double_vote: Option<u16>,
        new_slash_pct_invalid_attestation: Option<u16>,
    },
}

/// The latest value of a feed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OracleData {
    pub feed_id: Vec<u8>,
    pub sequence: u64,
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
    pub timestamp: u64,
    pub submitted_by: Vec<u8>,
    pub signature: Vec<u8>,
}

/// The network treasury's balances and totals.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreasuryState {
    pub total_balance: u128,
    pub available_balance: u128,
    pub locked_balance: u128,
    pub pending_transactions: u128,
    pub total_deposits: u128,
    pub total_withdrawals: u128,
    pub total_rewards: u128,
    pub total_slashes: u128,
    pub timestamp: u64,
    pub block_height: u64,
}

/// What a node has earned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RewardBalance {
    pub node_address: [u8; 32],
    pub total_earned: u128,
    pub claimable: u128,
    pub claimed: u128,
    pub node_type: NodeType,
    pub registration_epoch: u64,
    pub last_reward_epoch: u64,
    pub pou_snapshots: Vec<PouSnapshot>,
}

/// A node's role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeType {
    LightNode,
    Masternode,
    Guardian,
}

/// A node's work in one epoch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PouSnapshot {
    pub epoch_id: u64,
    pub pou_score: u16,
    pub blocks_proposed: u32,
    pub blocks_validated: u32,
    pub uptime_percent: f64,
    pub timestamp: u64,
}

/// The fees paid and burned at one time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FeeMetrics {
    pub volume: u128,
    pub burned: u128,
    pub timestamp: u64,
}

/// A node's activity in one epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeActivity {
    pub node_address: [u8; 32],
    pub epoch_id: u64,
    pub node_type: u8,
    pub blocks_proposed: u32,
    pub blocks_validated: u32,
    pub consensus_participations: u32,
    pub uptime_bp: u16,
    pub last_activity: u64,
    pub registered_at: u64,
    pub is_active: bool,
}

/// A range of blocks, compressed to commitments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Monolith {
    #[serde(with = "BigArray")]
    pub monolith_id: [u8; 64],
    #[serde(with = "BigArray")]
    pub prev_monolith_id: [u8; 64],
    #[serde(with = "BigArray")]
    pub headers_commit: [u8; 64],
    #[serde(with = "BigArray")]
    pub state_commit: [u8; 64],
    #[serde(with = "BigArray")]
    pub proof_commit: [u8; 64],
    pub exec_height: u64,
    pub window_start: u64,
    pub epoch_id: u64,
    pub produced_at_ms: u64,
    pub producer: [u8; 32],
    pub cosignatures: Vec<Vec<u8>>,
    #[serde(with = "serde_bytes")]
    pub merkle_proof: Option<Vec<u8>>,
    #[serde(with = "serde_bytes")]
    pub aggregate_receipt: Option<Vec<u8>>,
    pub generation_time_ms: u64,
    pub size_bytes: u64,
    pub serve_count: u64,
    pub zkp_proof: Option<ZkProof>,
}

/// A monolith's zero-knowledge proof.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ZkProof {
    #[serde(with = "serde_bytes")]
    pub proof: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub public_inputs: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub verification_key: Vec<u8>,
}

/// A node's latest consensus score.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PouScore {
    pub node_id: [u8; 32],
    pub epoch: u64,
    pub components: PouComponents,
    pub timestamp: u64,
}

/// The parts of a consensus score.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PouComponents {
    pub u: u32,
    pub l: u32,
    pub i: u32,
    pub r: u32,
    pub p: u32,
    pub total: u32,
}
