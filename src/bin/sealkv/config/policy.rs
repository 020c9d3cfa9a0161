//! The tables `[policy]` and `[autopay]`.

use std::time::Duration;

use sealkv::{
    Network,
    host::Amount,
    record::PublicKey,
    store::{Autopay, FeePolicy, MailLimits, Policy},
};
use serde::Deserialize;
use toml::Spanned;

use super::{Config, set};
use crate::{
    failure::Result,
    units::{Account, FeeMode, Size, Span, SpanOrNever},
};

const RESOLVE_AGAIN_AFTER: Duration = Duration::from_secs(600);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct PolicyTable {
    system_keys: Vec<PublicKey>,
    allowed_signers: Option<Vec<Account>>,
    tmp_max_ttl: Option<Span>,
    tmp_record_bytes: Option<Size>,
    messages: MailTable,
    shares: MailTable,
    blobs: BlobTable,
    pending_ttl: Option<Span>,
    pending_bytes_per_signer: Option<Size>,
    pending_bytes: Option<Size>,
    delete_window: Option<Span>,
    absent_deletes_per_signer: Option<u64>,
    absent_deletes: Option<u64>,
    resolve_again_after: Option<SpanOrNever>,
    max_staged_records: Option<u64>,
    max_staged_bytes: Option<Size>,
    change_log_bytes: Option<Size>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct MailTable {
    max_ttl: Option<Span>,
    record_bytes: Option<Size>,
    count: Option<u64>,
    total_bytes: Option<Size>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct BlobTable {
    total_bytes: Option<Size>,
    chunk_bytes: Option<Size>,
    chunks: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct AutopayTable {
    contract: Option<Spanned<String>>,
    service_name: Option<String>,
    recipient: Option<String>,
    fee_asset_name: Option<String>,
    min_amount_per_block: Option<Amount>,
    full_record_fee_per_block: Option<Spanned<Amount>>,
}

impl Config {
    /// The rules and limits, without the fee policy and the disk limit, which flags can set.
    pub fn policy(&self) -> Policy {
        let (table, mut policy) = (&self.policy, Policy::default());
        policy.system_keys = table.system_keys.clone();
        policy.allowed_signers =
            table.allowed_signers.as_ref().map(|ids| ids.iter().map(|id| id.0).collect());
        set(&mut policy.tmp_max_ttl, table.tmp_max_ttl);
        set(&mut policy.tmp_record_bytes, table.tmp_record_bytes);
        table.messages.apply(&mut policy.messages);
        table.shares.apply(&mut policy.shares);
        set(&mut policy.blobs.total_bytes, table.blobs.total_bytes);
        set(&mut policy.blobs.chunk_bytes, table.blobs.chunk_bytes);
        set(&mut policy.blobs.chunks, table.blobs.chunks);
        set(&mut policy.pending_ttl, table.pending_ttl);
        set(&mut policy.pending_bytes_per_signer, table.pending_bytes_per_signer);
        set(&mut policy.pending_bytes, table.pending_bytes);
        set(&mut policy.delete_window, table.delete_window);
        set(&mut policy.absent_deletes_per_signer, table.absent_deletes_per_signer);
        set(&mut policy.absent_deletes, table.absent_deletes);
        policy.resolve_again_after =
            table.resolve_again_after.map_or(Some(RESOLVE_AGAIN_AFTER), |span| span.0);
        set(&mut policy.max_staged_records, table.max_staged_records);
        set(&mut policy.max_staged_bytes, table.max_staged_bytes);
        set(&mut policy.change_log_bytes, table.change_log_bytes);
        policy
    }

    /// The fee policy that `flag` names, else the file's, else the network's.
    pub fn fee_policy(&self, flag: Option<FeeMode>, network: Network) -> Result<FeePolicy> {
        let configured = self.fees.as_ref().filter(|_| flag.is_none());
        if let Some(mode) = configured
            && (*mode.get_ref(), network) == (FeeMode::Free, Network::Mainnet)
        {
            let cause = "mainnet has no free writes: use autopay or closed";
            return Err(self.mistake(mode.span(), cause));
        }
        let mode = flag.or(configured.map(|mode| *mode.get_ref()));
        Ok(match (mode, FeePolicy::default_for(network)) {
            (Some(FeeMode::Free), _) => FeePolicy::Free,
            (Some(FeeMode::Closed), _) => FeePolicy::Closed,
            (Some(FeeMode::Autopay), _) | (None, FeePolicy::Autopay(_)) => {
                FeePolicy::Autopay(self.autopay(network)?)
            }
            (None, default) => default,
        })
    }

    fn autopay(&self, network: Network) -> Result<Autopay> {
        let (table, mut terms) = (&self.autopay, Autopay::default_for(network));
        let price = table.full_record_fee_per_block.as_ref();
        set(&mut terms.service_name, table.service_name.as_deref());
        set(&mut terms.recipient, table.recipient.as_deref());
        set(&mut terms.fee_asset_name, table.fee_asset_name.as_deref());
        set(&mut terms.min_amount_per_block, table.min_amount_per_block.clone());
        set(&mut terms.full_record_fee_per_block, price.map(|price| price.get_ref().clone()));
        if let Some(contract) = &table.contract {
            if terms.full_record_fee_per_block.is_zero() {
                let cause = "a contract needs a full_record_fee_per_block above zero";
                return Err(self.mistake(price.map_or(contract.span(), Spanned::span), cause));
            }
            terms.contract = contract.get_ref().trim().into();
        }
        Ok(terms)
    }
}

impl MailTable {
    fn apply(&self, limits: &mut MailLimits) {
        set(&mut limits.max_ttl, self.max_ttl);
        set(&mut limits.record_bytes, self.record_bytes);
        set(&mut limits.count, self.count);
        set(&mut limits.total_bytes, self.total_bytes);
    }
}
