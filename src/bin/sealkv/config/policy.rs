//! The tables `[policy]` and `[autopay]`.

use std::time::Duration;

use sealkv::{
    Network,
    host::Amount,
    record::PublicKey,
    store::{Autopay, MailLimits, Policy},
};
use serde::Deserialize;
use toml::Spanned;

use super::file::{ConfigFile, set};
use crate::{
    failure::Result,
    units::{Account, Percent, Size, Span, SpanOrNever},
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
    retired_bytes: Option<Size>,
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
    sender_percent: Option<Percent>,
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

impl PolicyTable {
    /// The rules and limits, without the fee policy and the disk limit, which flags can set.
    pub fn to_policy(&self) -> Policy {
        let mut policy = Policy::default();
        policy.system_keys = self.system_keys.clone();
        policy.allowed_signers =
            self.allowed_signers.as_ref().map(|ids| ids.iter().map(|id| id.0).collect());
        set(&mut policy.tmp_max_ttl, self.tmp_max_ttl);
        set(&mut policy.tmp_record_bytes, self.tmp_record_bytes);
        self.messages.apply(&mut policy.messages);
        self.shares.apply(&mut policy.shares);
        set(&mut policy.blobs.total_bytes, self.blobs.total_bytes);
        set(&mut policy.blobs.chunk_bytes, self.blobs.chunk_bytes);
        set(&mut policy.blobs.chunks, self.blobs.chunks);
        set(&mut policy.pending_ttl, self.pending_ttl);
        set(&mut policy.pending_bytes_per_signer, self.pending_bytes_per_signer);
        set(&mut policy.pending_bytes, self.pending_bytes);
        set(&mut policy.delete_window, self.delete_window);
        set(&mut policy.retired_bytes, self.retired_bytes);
        set(&mut policy.absent_deletes_per_signer, self.absent_deletes_per_signer);
        set(&mut policy.absent_deletes, self.absent_deletes);
        policy.resolve_again_after =
            self.resolve_again_after.map_or(Some(RESOLVE_AGAIN_AFTER), |span| span.0);
        set(&mut policy.max_staged_records, self.max_staged_records);
        set(&mut policy.max_staged_bytes, self.max_staged_bytes);
        set(&mut policy.change_log_bytes, self.change_log_bytes);
        policy
    }
}

impl AutopayTable {
    /// The network's default terms, with those that the table sets.
    pub fn terms(&self, network: Network, file: &ConfigFile) -> Result<Autopay> {
        let mut terms = Autopay::default_for(network);
        let price = self.full_record_fee_per_block.as_ref();
        set(&mut terms.service_name, self.service_name.as_deref());
        set(&mut terms.recipient, self.recipient.as_deref());
        set(&mut terms.fee_asset_name, self.fee_asset_name.as_deref());
        set(&mut terms.min_amount_per_block, self.min_amount_per_block.clone());
        set(&mut terms.full_record_fee_per_block, price.map(|price| price.get_ref().clone()));
        if let Some(contract) = &self.contract {
            if terms.full_record_fee_per_block.is_zero() {
                let cause = "a contract needs a full_record_fee_per_block above zero";
                return Err(file.mistake(price.map_or(contract.span(), Spanned::span), cause));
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
        set(&mut limits.sender_percent, self.sender_percent.map(|percent| percent.0));
    }
}
