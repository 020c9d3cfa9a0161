//! `prove` and `verify-proof`.

use std::{
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use clap::Args;
use sealkv::{
    merkle::{Proof, SignedRoot},
    record::{Hash, PublicKey},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    input::{self, Input},
    output::Escaped,
    records::Records,
};

/// The limit of a proof file. It is several times the size of the largest real proof.
const MAX_FILE_BYTES: usize = 1 << 20;
/// Later times are shown as this one, in the year 6429, since `humantime` fails after 9999.
const MAX_SHOWN_TIME_MS: u64 = 1 << 47;

/// Write, as JSON, a proof that a key has its record or has none
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  sealkv prove notes/today > proof.json")]
pub struct Prove {
    /// The key
    key: String,
    /// Sign the root with the node key, vouching that this directory is complete and current. A
    /// running node decides that itself
    #[arg(long)]
    sign: bool,
}

/// Check a proof against a Merkle root, with no store
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  sealkv verify-proof proof.json --root MERKLE_ROOT\n  \
    sealkv verify-proof proof.json --signed-by NODE_ID --network testnet")]
pub struct VerifyProof {
    /// What `prove` or the route /v3/dkvs/proof gave; - is standard input
    file: PathBuf,
    /// The root that you trust, as `checkpoint` shows it under merkle_root
    #[arg(long, value_name = "HEX", required_unless_present = "signed_by")]
    root: Option<Hash>,
    /// Trust the root in the file if this node signed it
    #[arg(long, value_name = "NODE_ID", conflicts_with = "root")]
    signed_by: Option<PublicKey>,
}

#[derive(Serialize, Deserialize)]
struct ProofFile {
    #[serde(flatten)]
    proof: Proof,
    #[serde(skip_serializing_if = "Option::is_none")]
    signed_root: Option<SignedRoot>,
}

impl Prove {
    pub fn run(self, context: &Context) -> Result {
        let key = context.key(&self.key)?;
        let file = context.with_records(Access::ReadExisting, |records| {
            let store = match records {
                Records::Local(store) => store,
                Records::Remote(node) => {
                    let (proof, signed_root) = node.prove(&key)?;
                    return Ok(ProofFile { proof, signed_root });
                }
            };
            let tree = store.tree()?;
            let mut signed_root = None;
            if self.sign {
                signed_root = Some(tree.sign_root(&context.directory.node_key()?)?);
            }
            Ok(ProofFile { proof: tree.prove(&key)?, signed_root })
        })?;
        context.output.print(&file, json!(file))
    }
}

impl VerifyProof {
    pub fn run(self, context: &Context) -> Result {
        let refused = |cause: &dyn std::fmt::Display| {
            Failure::Refused(format!(
                "{} proves nothing: {}",
                self.file.display(),
                Escaped(cause.to_string().as_bytes())
            ))
        };
        let bytes = Input::read_whole(&self.file, MAX_FILE_BYTES, "a proof", &context.stop)?;
        let mut members: Map<_, _> =
            serde_json::from_reader(input::text(&bytes)).map_err(|cause| refused(&cause))?;
        // REST's reply has the same members, one level down.
        if let Some(Value::Object(data)) = members.remove("data") {
            members.extend(data);
        }
        let ProofFile { proof, signed_root } =
            serde_json::from_value(members.into()).map_err(|cause| refused(&cause))?;
        let network = context.directory.network();
        if let Some(signed) = signed_root.as_ref().filter(|signed| signed.network != network)
            && self.signed_by.is_some()
        {
            return Err(refused(&format_args!(
                "it is signed for --network {}, not {network}",
                signed.network
            )));
        }

        // A signed root is checked even when it is not relied on, so that no part can be altered.
        let signed = signed_root.as_ref().map(|signed| match &self.signed_by {
            Some(trusted) => signed.verify(trusted, network),
            None => signed.verify(&signed.node_id, signed.network),
        });
        let signed = signed.transpose().map_err(|cause| refused(&cause))?;
        let root = self.root.or(signed).ok_or_else(|| refused(&"it has no signed root"))?;
        let key = proof.key();
        let record = proof.verify(key, root).map_err(|cause| refused(&cause))?;
        // The time is shown only if a trusted node has signed it.
        let signed_at = match signed_root {
            Some(signed) if self.signed_by.is_some() => Some(signed.time),
            _ => None,
        };

        let mut text = match record {
            Some(record) => {
                format!("{key} has seq {}, with the hash {}", record.seq(), record.hash())
            }
            None => format!("{key} has no record"),
        };
        if let Some(time) = signed_at {
            let time = UNIX_EPOCH + Duration::from_millis(time.0.min(MAX_SHOWN_TIME_MS));
            text += &format!(", as of {}", humantime::format_rfc3339_seconds(time));
        }
        let result = json!({ "key": key, "present": record.is_some(), "record": record, "signed_at": signed_at });
        context.output.print(&result, text)
    }
}
