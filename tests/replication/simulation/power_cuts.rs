//! That the random runs do cut the power where it matters.

use super::{
    power::{Operation, PowerCut},
    seeds::QUICK_RUNS,
};

#[test]
fn the_quick_seeds_cut_the_power_within_every_kind_of_operation() {
    use Operation::{Confirming, GroupCommit, Install, OwnWrite, Staging, Start, Upkeep};

    let occurs = |is_wanted: &dyn Fn(&PowerCut) -> bool| QUICK_RUNS.cuts.iter().any(is_wanted);
    for operation in [OwnWrite, GroupCommit, Upkeep, Install] {
        let is_between = |cut: &PowerCut| {
            cut.operation == operation && cut.commits_before > 0 && !cut.is_commit_written
        };
        assert!(occurs(&is_between), "none fell between two commits of {operation:?}");
    }
    for operation in [Start, OwnWrite, GroupCommit, Upkeep, Staging, Install, Confirming] {
        for is_written in [false, true] {
            let is_wanted =
                |cut: &PowerCut| cut.operation == operation && cut.is_commit_written == is_written;
            assert!(occurs(&is_wanted), "none met a commit of {operation:?} with {is_written}");
        }
    }
    assert!(occurs(&|cut| cut.lost > 0 && cut.lost == cut.unsynced), "none lost all unsynced");
    assert!(occurs(&|cut| cut.lost > 0 && cut.lost < cut.unsynced), "none lost only the newest");
    assert!(occurs(&|cut| cut.lost == 0 && cut.unsynced > 0), "none kept all unsynced");
}
