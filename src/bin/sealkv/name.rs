//! `name transferred`.

use clap::Subcommand;
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::Result,
};

/// Tell the store about names
#[derive(Debug, Subcommand)]
pub enum Name {
    /// Mark names as having changed hands, and hide the records of whoever lost them
    #[command(after_help = "If the resolver cannot be reached, the marks stay; run it again later.

Example:
  sealkv name transferred alice relay")]
    Transferred {
        /// Names or services
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
}

impl Name {
    pub fn run(self, context: &Context) -> Result {
        let Self::Transferred { names } = self;
        if context.options.host.resolver.is_none() && context.node_url.is_none() {
            log::warn!("no resolver is configured, so the names are marked but not looked up");
        }
        let hidden =
            context.with_records(Access::Write, |records| records.names_transferred(&names))?;
        let marked = names.iter().filter(|name| !name.trim().is_empty()).count();
        context.output.print(
            &json!({"marked": marked, "hidden": hidden}),
            format_args!("names marked: {marked}, records hidden: {hidden}"),
        )
    }
}
