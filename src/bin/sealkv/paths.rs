//! Paths as people write them.

use std::{
    env,
    path::{Path, PathBuf},
};

/// Replaces a leading `~` with the home directory. No shell does that in a configuration file, in
/// `--data=~/x` or in a service's environment.
pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// Whether `path` is one of the names of standard input.
pub fn is_standard_input(path: &Path) -> bool {
    ["-", "/dev/stdin", "/dev/fd/0"].iter().any(|name| path == Path::new(name))
}
