//! The course of a check: inspect, repair the indexes, and then look at the Merkle trees.

use sealkv_backend::Backend;

use super::{
    findings::{Checked, Damage, Findings, Repair},
    inspect::Inspection,
    rebuild,
};
use crate::{
    Result,
    db::{Rows, copy::Progress},
    store::{
        derived::tree,
        read::Active,
        schema::{column, tree::TreeKind},
        write::{context::Context, trees},
    },
};

pub fn run<'a>(
    context: &'a Context,
    repair: Repair,
    on_damage: &'a mut dyn FnMut(Damage<'_>),
    progress: Progress<'a>,
) -> Result<Checked> {
    let findings = Findings::new(context, repair, on_damage);
    let mut inspection = Inspection { context, progress, findings };
    if repair == Repair::DropDamaged {
        // Rows are removed as they are found, so no one else may write from the start.
        rebuild::as_only_writer(context, |rows| {
            let is_log_sound = inspection.run(rows)?;
            repair_indexes(&mut inspection, is_log_sound)
        })?;
    } else {
        let is_log_sound = inspection.run(Rows::new(context.database.snapshot()?.into()))?;
        if repair == Repair::Indexes && inspection.findings.index_faults > 0 {
            rebuild::as_only_writer(context, |_| repair_indexes(&mut inspection, is_log_sound))?;
        }
    }
    // The trees can be judged only by records and indexes that are sound.
    let mut findings = inspection.findings;
    if findings.checked.unrepaired == 0 {
        check_trees(context, &mut findings, repair)?;
    }
    Ok(findings.checked)
}

fn repair_indexes(inspection: &mut Inspection<'_>, is_log_sound: bool) -> Result<()> {
    let Findings { checked, index_faults, .. } = &mut inspection.findings;
    if *index_faults == 0 && checked.dropped == 0 {
        return Ok(());
    }
    // The removal of a damaged row cannot be logged, since nobody knows what the row was. Watchers
    // get a gap instead.
    checked.log_cleared = !is_log_sound || checked.dropped > 0;
    rebuild::store_intent(inspection.context, checked.log_cleared)?;
    checked.rebuilt = rebuild::run(inspection.context, checked.log_cleared, inspection.progress)?;
    checked.unrepaired -= *index_faults;
    Ok(())
}

/// Trees that lag behind the records cannot be compared with them, so a repair builds those anew
/// as it does damaged ones.
fn check_trees(context: &Context, findings: &mut Findings<'_>, repair: Repair) -> Result<()> {
    let rows = context.rows()?;
    let active = Active { rows: &rows, now: context.now(), policy: &context.policy };
    let is_current = tree::is_current(active)?;
    if is_current {
        for kind in TreeKind::ALL {
            check_tree(active, kind, findings)?;
        }
    }
    let is_damaged = findings.checked.unrepaired > 0;
    let is_writable = context.database.health().is_working();
    if repair == Repair::Nothing || (!is_damaged && (is_current || !is_writable)) {
        return Ok(());
    }
    trees::rebuild(context)?;
    context.database.flush()?;
    if is_damaged {
        findings.checked.rebuilt.push(column::TREE);
        findings.checked.unrepaired = 0;
    }
    Ok(())
}

fn check_tree(active: Active<'_>, kind: TreeKind, findings: &mut Findings<'_>) -> Result<()> {
    let expected_rows = tree::audit(active, kind, |key| {
        findings.report(column::TREE, key, "it is not what the records give".into());
    })?;
    let ones = active.rows.scan(column::TREE, vec![kind.all_rows()], |_, _| Ok(Some(1)));
    let stored_rows = ones.sum::<Result<u64>>()?;
    findings.checked.index_rows += stored_rows;
    if stored_rows > expected_rows {
        findings.report(column::TREE, &[kind as u8], "it has branches that no records give".into());
    }
    Ok(())
}
