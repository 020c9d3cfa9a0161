//! The tops of the trees, computed in memory for a database that cannot store them.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use super::leaves::hash_leaves;
use crate::{
    Result,
    merkle::{Stem, Summary},
    record::Height,
    store::{
        feed::cursor::Cursor,
        read::Active,
        schema::{
            deadline_bounds,
            deadlines::Deadline,
            tree::{self, MAX_UNSTORED_LEAVES, TreeKind},
        },
    },
};

/// The most branches that are kept of one tree. They take about 250 bytes each.
const MAX_BRANCHES: usize = 1024;

/// The largest branches of both trees, under the keys that their rows would have. All below them
/// is hashed from the records when it is needed.
#[derive(Debug, Default)]
pub(crate) struct Outline(BTreeMap<Vec<u8>, (Stem, Summary)>);

/// Remembers the last outline, since making one reads every record.
#[derive(Default)]
pub(crate) struct OutlineCache(Mutex<Option<(ActiveSet, Arc<Outline>)>>);

/// Two moments at which this is the same have the same active records.
#[derive(PartialEq)]
struct ActiveSet {
    cursor: Cursor,
    height: Height,
    /// The next deadline of an active record, and the next of a hidden one.
    next_deadlines: [Option<Vec<u8>>; 2],
}

impl OutlineCache {
    pub fn get(&self, active: Active<'_>) -> Result<Arc<Outline>> {
        let wanted = ActiveSet::of(active)?;
        let mut cached = self.0.lock();
        if let Some((set, outline)) = &*cached
            && *set == wanted
        {
            return Ok(outline.clone());
        }
        let outline = Arc::new(Outline::compute(active)?);
        *cached = Some((wanted, outline.clone()));
        Ok(outline)
    }
}

impl Outline {
    /// The branch that joins all leaves under `stem`, if it is large enough to be here.
    pub(super) fn top_branch(&self, kind: TreeKind, stem: &Stem) -> Option<(Stem, Summary)> {
        let (row_key, (found, summary)) = self.0.range(tree::row_key(kind, stem)..).next()?;
        (row_key[0] == kind as u8 && stem.includes(found)).then(|| (found.clone(), *summary))
    }

    fn compute(active: Active<'_>) -> Result<Self> {
        let mut outline = Self::default();
        for kind in TreeKind::ALL {
            let mut kept = BTreeMap::<_, (Stem, Summary)>::new();
            let mut max_unkept_leaves = MAX_UNSTORED_LEAVES;
            hash_leaves(active, kind, &Stem::default(), |key, position, branch| {
                if branch.count > max_unkept_leaves {
                    let stem = Stem::new(key, position);
                    kept.insert(tree::row_key(kind, &stem), (stem, branch));
                }
                while kept.len() > MAX_BRANCHES {
                    max_unkept_leaves *= 2;
                    kept.retain(|_, (_, branch)| branch.count > max_unkept_leaves);
                }
            })?;
            outline.0.append(&mut kept);
        }
        Ok(outline)
    }
}

impl ActiveSet {
    fn of(Active { rows, now, .. }: Active<'_>) -> Result<Self> {
        let next = |kind: Deadline| {
            deadline_bounds::row_keys(rows, kind, kind.not_due(now))?.next().transpose()
        };
        Ok(Self {
            cursor: Cursor::at_head(rows)?,
            height: now.height,
            next_deadlines: [next(Deadline::ExpiryTime)?, next(Deadline::Hidden)?],
        })
    }
}
