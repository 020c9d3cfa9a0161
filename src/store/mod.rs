//! The record store: admission, commit, reads, expiry, blobs and roots.

// Each folder imports only from those that are listed after it, and `docs/architecture.md` says
// what each is for: api; bulk, admin; write; derived; feed; read; rules; schema.
mod admin;
mod api;
pub(crate) mod bulk;
mod derived;
mod feed;
mod read;
mod rules;
pub(crate) mod schema;
mod write;

pub use admin::findings::{Checked, Damage, Repair};
pub use api::{Maintenance, Options, Store, Tree, View};
pub use bulk::report::{Imported, Rejected};
pub use derived::{
    checkpoint::Checkpoint,
    usage::{PathMeta, Usage},
};
pub use feed::{
    cursor::Cursor,
    updates::{Change, Update},
    watch::Watch,
};
pub use rules::{
    fees::{Autopay, FeePolicy},
    policy::{MailLimits, Policy},
    source::Outcome,
};
pub use schema::{
    changes::ChangeKind,
    displaced::{Displaced, DisplacedReason},
};
pub use write::{
    batch::{Batch, BatchOutcome, Expected, KeyState},
    restore::Restored,
    signing::Written,
};

pub use crate::db::{BackendKind, Compacted, Contents, DataDir, Migrated, verify_backup};

#[cfg(feature = "node")]
pub(crate) use feed::updates::UpdateRun;
pub(crate) use {
    api::start,
    derived::tree::Subtree,
    feed::listeners::CommitListener,
    read::Scope,
    rules::{
        cover::{covers, supersedes},
        fate::object_key,
        fees::Fees,
        keeping::{Errand, Standing},
        source::Source,
    },
    schema::{changes::LogEntry, tree::TreeKind},
    write::{
        answers::{Answer, settle},
        candidate::Announce,
        intake::Intake,
        replication::ReplicationState,
        staging::Staging,
        staging_area::Bookmark,
        transaction::transact,
        writer::Writer,
    },
};
#[cfg(feature = "remote")]
pub(crate) use {
    read::public_keys,
    rules::fate::of_pending_part,
    write::{
        restore::{Restorer, restore},
        signing::{KeyHistory, KeyLookup, sign_deletes, write_with_next_seq},
        update::{Updater, update, update_with},
    },
};
