//! Signed per-account state that is never replicated: the actor-private events of Arkret v1.
//!
//! A [`Station`] checks and stores events on any [`Backend`](crate::backend::Backend), in columns
//! whose names begin with `private.`. It asks a [`Host`] about accounts, devices and agents;
//! [`Directory`] is a host that keeps those facts in the same database. [`client`] holds all that
//! needs a private key, and [`http`] turns requests into responses.
//!
//! Nothing here uses the record store or the peer protocol, so this state cannot reach a peer.
//! `docs/private-events.md` is the manual, and `examples/private_draft.rs` a tour.

pub mod client;
pub mod contracts;
mod directory;
mod format;
mod host;
pub mod http;
mod outcome;
mod problem;
mod station;

pub use directory::{Directory, Fact};
pub use format::{
    draft_key::DraftKey,
    event::{Event, Operation, ScopeRef},
    ids::*,
    intent, json,
    keys::{HpkeKey, PublicKey},
    kind::Kind,
    payload, proof,
    time::Time,
};
pub use host::{Agent, Caller, Device, Effect, Host, KeyRule, Place, Retention};
pub use outcome::Outcome;
pub use problem::{Code, Problem, Result};
pub use station::{Entry, Frame, Page, Station};
