//! `compact` and `migrate`.

use bytesize::ByteSize;
use clap::Args;
use sealkv::store::Migrated;

use crate::{
    context::Context,
    failure::Result,
    output::{self, Extent},
    units::BackendName,
};

/// Give the space of overwritten and removed records back to the file system
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  sealkv compact\n\nStop the node first.")]
pub struct Compact;

/// Move the database to another backend
#[derive(Debug, Args)]
#[command(after_help = "Example:
  sealkv migrate --to sled

Stop the node first. The old database stays in use until the copy has been compared with it, and
is then removed, so the disk needs room for both.")]
pub struct Migrate {
    /// redb, sled or rocksdb
    #[arg(long, value_name = "BACKEND")]
    to: BackendName,
}

impl Compact {
    pub fn run(self, context: &Context) -> Result {
        let options = context.options.clone();
        let path = context.directory.path();
        let bar = output::progress("compacting", Extent::Bytes(None));
        let sizes = options.compact(path, output::advance(&bar, &context.stop));
        drop(bar);
        let sizes = sizes.map_err(|error| context.stop.explain(error))?;
        context.output.print(&sizes, describe(sizes.bytes_before, sizes.bytes_after))
    }
}

impl Migrate {
    pub fn run(self, context: &Context) -> Result {
        let options = context.options.clone();
        let path = context.directory.path();
        let bar = output::progress("copying and comparing", Extent::Bytes(None));
        let migrated = options.migrate(path, self.to.0, output::advance(&bar, &context.stop));
        drop(bar);
        let migrated = migrated.map_err(|error| context.stop.explain(error))?;
        let Migrated { from, to, contents, bytes_before, bytes_after, .. } = migrated;
        if context.config.backend.is_some() {
            log::warn!("the configuration sets `backend`; make it \"{to}\", or leave it out");
        }
        let rows = contents.rows;
        let sizes = describe(bytes_before, bytes_after);
        context
            .output
            .print(&migrated, format_args!("moved {rows} rows from {from} to {to}\n{sizes}"))
    }
}

fn describe(before: u64, after: u64) -> String {
    format!("before  {}\nafter   {}", ByteSize(before), ByteSize(after))
}
