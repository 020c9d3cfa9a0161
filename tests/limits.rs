//! The limits of `docs/limits.md`, each at its value and one step past it. Those that the tests of
//! their own subject try in that way are not repeated.

#[path = "private/faults.rs"]
mod faults;
#[path = "protocol/harness.rs"]
#[allow(dead_code)]
mod harness;
#[path = "remote/server.rs"]
#[allow(dead_code)]
mod server;
#[path = "store/services.rs"]
#[allow(dead_code)]
mod services;
#[path = "private/support.rs"]
#[allow(dead_code)]
mod station_rig;
#[path = "store/support.rs"]
#[allow(dead_code)]
mod store_rig;
mod support;

#[path = "limits/clients.rs"]
mod clients;
#[path = "limits/files.rs"]
mod files;
#[path = "limits/http.rs"]
mod http;
#[path = "limits/peers.rs"]
mod peers;
#[path = "limits/private.rs"]
mod private;
#[path = "limits/settings.rs"]
mod settings;
#[path = "limits/store.rs"]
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
