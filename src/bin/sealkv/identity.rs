//! `id`.

use clap::Args;
use serde_json::json;

use crate::{context::Context, failure::Result};

/// Show your account and this node's identity, making their keys on first use
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  sealkv id\n  sealkv id --key alice.key --json")]
pub struct Id;

impl Id {
    /// Takes no lock, so it works beside a running node.
    pub fn run(self, context: &Context) -> Result {
        let node_id = context.directory.node_key()?.public_key();
        let pubkey = context.signer()?.public_key();
        let account_id = pubkey.account_id();
        let address = pubkey.address(context.directory.network());
        context.output.print(
            &json!({
                "account_id": account_id, "pubkey": pubkey, "address": address, "node_id": node_id,
            }),
            format_args!(
                "account_id  {account_id}\n\
                 pubkey      {pubkey}\n\
                 address     {address}\n\
                 node_id     {node_id}"
            ),
        )
    }
}
