//! `id` and `key new`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use sealkv::store::DataDir;
use serde_json::json;

use crate::{
    context::Context,
    destination,
    failure::{Failure, Result},
    paths::expand_home,
};

/// Show your account and this node's identity, making their keys on first use
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  sealkv id\n  sealkv id --key alice.key --json")]
pub struct Id;

/// Make a key file, to be named by --key
#[derive(Debug, Subcommand)]
pub enum KeyFile {
    /// Write a new secret key to a file that does not exist yet
    #[command(after_help = "Example:\n  sealkv key new alice.key")]
    New {
        /// Where to write it; only you can read it
        file: PathBuf,
    },
}

impl KeyFile {
    pub fn run(self, context: &Context) -> Result {
        let Self::New { file } = self;
        if file.as_os_str() == "-" {
            return Err(Failure::Usage("a key is written only to a file".into()));
        }
        let file = expand_home(&file);
        destination::refuse_own_name(context, &file, &["writer.key", "node.key"])?;
        let key = DataDir::new_key_file(&file)
            .map_err(|cause| Failure::Usage(format!("cannot make {}: {cause}", file.display())))?;
        let (account_id, pubkey) = (key.account_id(), key.public_key());
        context.output.print(
            &json!({ "account_id": account_id, "pubkey": pubkey }),
            format_args!("account_id  {account_id}\npubkey      {pubkey}"),
        )
    }
}

impl Id {
    /// Takes no lock, so it works beside a running node.
    pub fn run(self, context: &Context) -> Result {
        let pubkey = context.signer()?.public_key();
        let node_id = context.directory.node_key()?.public_key();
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
