//! `completions`.

use std::io::{self, Write};

use clap::Args;
use clap_complete::Shell;

use crate::failure::Result;

/// Print the script that completes commands and options in a shell
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  source <(sealkv completions bash)
  sealkv completions zsh > ~/.zfunc/_sealkv
  sealkv completions fish > ~/.config/fish/completions/sealkv.fish")]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut cli: clap::Command) -> Result {
        // The script goes to memory first, because the generator panics if a write fails, as it
        // does on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "sealkv", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
