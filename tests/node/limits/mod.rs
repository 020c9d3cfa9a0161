//! The limits of `docs/limits.md`, each at its value and one step past it. Those that the tests of
//! their own subject try in that way are not repeated.

mod clients;
mod files;
mod http;
mod peers;
mod private;
mod settings;
mod store;

use std::fmt::Debug;

/// Checks that `attempt` works with `limit`, and fails with `words` for one more.
#[track_caller]
fn assert_limit<T, E: Debug>(
    limit: usize,
    words: &str,
    mut attempt: impl FnMut(usize) -> Result<T, E>,
) {
    if let Err(error) = attempt(limit) {
        panic!("{limit} failed with {error:?}");
    }
    let Err(error) = attempt(limit + 1) else { panic!("one more than {limit} was taken") };
    assert!(format!("{error:?}").contains(words), "no {words:?} in {error:?}");
}

/// `text` with spaces after it, in `bytes` bytes.
fn padded(text: &str, bytes: usize) -> String {
    text.to_owned() + &" ".repeat(bytes - text.len())
}
