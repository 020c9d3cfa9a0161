//! `blob put`, `blob get`, `blob list` and `blob delete`.

use std::path::{Path, PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use clap::Subcommand;
use sealkv::{
    Draft, Key, Prefix,
    record::{AccountId, Hash, Manifest, largest_sealed_value},
};
use serde_json::json;

use crate::{
    context::{Access, Context},
    delete,
    destination::{self, Readers},
    failure::{Failure, Result},
    input::Input,
    output::{self, utc},
    records::Records,
    sealing::{Opening, Reader, Sealing, WithOpened},
    writing::Terms,
};

/// Store, read, list and delete files too large for one record
#[derive(Debug, Subcommand)]
pub enum Blob {
    /// Cut a file into signed chunks, and store them all or none
    #[command(after_help = "Example:\n  sealkv blob put photo.jpg ~/photo.jpg")]
    Put {
        /// The blob's name under your own account
        name: String,
        /// The content, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        terms: Terms,
        #[command(flatten)]
        sealing: Sealing,
    },
    /// Print a blob's content, opened if it is sealed for you
    #[command(after_help = "Examples:
  sealkv blob get photo.jpg > copy.jpg
  sealkv blob get $ACCOUNT/photo.jpg --out copy.jpg")]
    Get {
        /// NAME for your own, ACCOUNT/NAME, or the manifest's full key
        name: String,
        /// Write the content to this file
        #[arg(long, short, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        opening: Opening,
    },
    /// List an account's blobs: name, stored size, date, and whether it is sealed
    #[command(after_help = "Example:\n  sealkv blob list --json")]
    List {
        /// The owner's account id or public key [default: your own]
        account: Option<Reader>,
    },
    /// Delete a blob with all its chunks
    #[command(after_help = "Example:\n  sealkv blob delete photo.jpg")]
    Delete {
        /// The blob's name under your own account
        name: String,
        /// Sign the delete even if this store has no such blob
        #[arg(long)]
        force: bool,
    },
}

impl Blob {
    pub fn run(self, context: &Context) -> Result {
        match self {
            Self::Put { name, file, terms, sealing } => {
                put(context, &name, &file, &terms, &sealing)
            }
            Self::Get { name, out, opening } => get(context, &name, out.as_deref(), &opening),
            Self::List { account } => context.with_records(Access::Read, |records| {
                let owner = account.map_or_else(|| context.account(), |it| Ok(it.account_id()))?;
                list(context, records, owner)
            }),
            Self::Delete { name, force } => {
                delete::one(context, force, || manifest_key(context, &name))
            }
        }
    }
}

/// The key of the manifest that `NAME`, `ACCOUNT/NAME` or a full key stands for.
pub fn manifest_key(context: &Context, name: &str) -> Result<Key> {
    let path = match name.strip_prefix("/blob/") {
        Some(path) if path.matches('/').count() > 1 => return Ok(Key::new(name)?),
        Some(path) => path.into(),
        None if name.contains('/') => name.into(),
        None => format!("{}/{name}", context.account()?),
    };
    Ok(Key::new(format!("/blob/{path}/manifest"))?)
}

fn put(context: &Context, name: &str, file: &Path, terms: &Terms, sealing: &Sealing) -> Result {
    let limits = &context.options.policy.blobs;
    let (limit, subject) = if sealing.is_sealed() {
        (
            largest_sealed_value(limits.total_bytes),
            "a sealed blob, which policy.blobs.total_bytes sets",
        )
    } else {
        (limits.total_bytes, "a blob, which policy.blobs.total_bytes sets")
    };
    let content = Input::read_whole(file, limit, subject, &context.stop)?;
    if content.is_empty() && !sealing.is_sealed() {
        return Err(Failure::Refused("the input is empty, and a blob cannot be".into()));
    }
    let written = context.with_records(Access::Write, |records| {
        let signer = context.signer()?;
        let draft = terms.apply(Draft::new(&manifest_key(context, name)?, content), context)?;
        records.write_blob(&signer, &sealing.apply(draft, context, records)?, limits)
    })?;
    written.print("stored", context)
}

fn get(context: &Context, name: &str, out: Option<&Path>, opening: &Opening) -> Result {
    let out = destination::named_file(context, out)?;
    let (blob, opened) = context.with_records(Access::Read, |records| {
        let blob = records.read_blob(&manifest_key(context, name)?)?;
        let blob = blob.ok_or_else(|| Failure::not_found(name))?;
        let opened = opening.opener(context, records)?.open_blob(&blob)?;
        Ok((blob, opened))
    })?;
    let (stored, content) = (blob.content(), opened.as_deref().unwrap_or(blob.content()));
    let mut json =
        json!({"key": blob.manifest().key(), "size": stored.len(), "sha256": Hash::of(stored)});
    match out {
        Some(path) => {
            let readers = if opened.is_some() { Readers::OwnerAlone } else { Readers::AsBefore };
            destination::save(readers, &path, |file| Ok(file.write_all(content)?))?;
        }
        None if context.output.is_json => {
            json["content"] = STANDARD.encode(stored).into();
            return context.output.print(&WithOpened::new(json, opened.as_deref()), "");
        }
        None => return output::print_value(content),
    }
    context.output.print(&json, format_args!("wrote {} bytes", content.len()))
}

/// Reads only each blob's first chunk and its manifest, and skips the chunks between them.
fn list(context: &Context, records: &Records, owner: AccountId) -> Result {
    let prefix = Prefix::new(&format!("/blob/{owner}"))?;
    let mut after = None;
    while let Some(first) = records.page(&prefix, after.as_deref(), 1)?.pop() {
        context.stop.check()?;
        let first_key = first.key();
        let name = first_key.split('/').nth(3).unwrap_or_default();
        let key = Key::blob(owner, name)?;
        // The blob may have been deleted between the two reads.
        if let Some(head) = records.page(&key.clone().into(), None, 1)?.pop() {
            let size = Manifest::size_of(&head)?;
            let (issued, is_sealed) = (head.issue_time(), first.is_sealed());
            context.output.print(
                &json!({"name": name, "key": key, "size": size, "issue_time": issued, "sealed": is_sealed}),
                format_args!("{name}\t{size}\t{}\t{}", utc(issued), if is_sealed { "sealed" } else { "plain" }),
            )?;
        }
        after = Some(key.to_string());
    }
    Ok(())
}
