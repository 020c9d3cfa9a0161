//! The code in the release's `docs/ledger.md`, with the variables that it takes for granted.

use sealkv::ledger::{Address, Block, Executed, Profile};

fn main(
    block: Block,
    transactions: Vec<Executed>,
    alice: Address,
    bob: Address,
) -> Result<(), Box<dyn std::error::Error>> {
    let (_store, ledger) =
        sealkv::Options::default().open_with_ledger("data", Profile::PRODUCTION.into())?;
    ledger.commit_block(&block, &transactions, |update| update.transfer(&alice, &bob, 30))?;
    Ok(())
}
