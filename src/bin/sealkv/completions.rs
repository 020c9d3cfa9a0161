//! `completions`.

use std::io::{self, Write};

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Cli, failure::Result};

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
    pub fn run(self) -> Result {
        // The generator panics if a write fails, as one to a closed pipe does.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sealkv", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
