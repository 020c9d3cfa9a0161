//! How a node last ran on the store, so that commands can judge the store as that node would.

use serde::{Deserialize, Serialize};

use crate::{
    Result,
    db::Rows,
    store::schema::column,
    sync::settings::{Role, Sources},
};

const META_KEY: &str = "profile";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub role: Role,
    pub has_trust: bool,
    /// Whether its own writes are meant to reach some other node. They are not on a bootstrap node
    /// that trusts and dials nobody: that is where the others' writes go.
    pub has_source: bool,
}

impl Profile {
    pub fn of(role: Role, sources: &Sources) -> Self {
        let has_trust = !sources.trusted.is_empty();
        let has_source = role != Role::Bootstrap || has_trust || sources.has_configured_peers;
        Self { role, has_trust, has_source }
    }

    /// `None` if no node has run on the store.
    pub fn get(rows: &Rows) -> Result<Option<Self>> {
        rows.get_json(column::META, META_KEY)
    }

    pub fn put(&self, rows: &mut Rows) {
        rows.put_json(column::META, META_KEY, self);
    }

    pub fn needs_baseline(&self) -> bool {
        self.role != Role::Bootstrap || self.has_trust
    }
}
