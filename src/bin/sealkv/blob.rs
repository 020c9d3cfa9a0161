//! `blob put`, `blob get` and `blob delete`.

use std::path::{Path, PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use clap::Subcommand;
use sealkv::{Draft, Key, record::Hash};
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    input::Input,
    output, values,
    writing::Terms,
};

/// Store, read and delete files too large for one record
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
    },
    /// Print a blob's content
    #[command(after_help = "Examples:
  sealkv blob get photo.jpg > copy.jpg
  sealkv blob get $ACCOUNT/photo.jpg --out copy.jpg")]
    Get {
        /// NAME for your own, ACCOUNT/NAME, or the manifest's full key
        name: String,
        /// Write the content to this file
        #[arg(long, short, value_name = "FILE")]
        out: Option<PathBuf>,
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
            Self::Put { name, file, terms } => put(context, &name, &file, &terms),
            Self::Get { name, out } => get(context, &name, output::named_file(out.as_deref())),
            Self::Delete { name, force } => {
                values::delete(context, force, || manifest_key(context, &name))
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

fn put(context: &Context, name: &str, file: &Path, terms: &Terms) -> Result {
    let content = Input::read_whole(file, context.options.policy.blobs.total_bytes, &context.stop)?;
    if content.is_empty() {
        return Err(Failure::Refused("the input is empty, and a blob cannot be".into()));
    }
    let written = context.with_records(Access::Write, |records| {
        let draft = terms.apply(Draft::new(&manifest_key(context, name)?, content), context)?;
        records.write_blob(&context.signer()?, &draft, &context.options.policy.blobs)
    })?;
    written.print("stored", context)
}

fn get(context: &Context, name: &str, out: Option<&Path>) -> Result {
    let (content, key) = context.with_records(Access::Read, |records| {
        let key = manifest_key(context, name)?;
        let content = records.get_blob(&key)?.ok_or_else(|| Failure::not_found(name))?;
        Ok((content, key))
    })?;
    let mut json = json!({"key": key, "size": content.len(), "sha256": Hash::of(&content)});
    match out {
        Some(path) => output::save(path, |file| Ok(file.write_all(&content)?))?,
        None if context.output.is_json => json["content"] = STANDARD.encode(&content).into(),
        None => return output::print_value(&content),
    }
    context.output.print(&json, format_args!("wrote {} bytes", content.len()))
}
