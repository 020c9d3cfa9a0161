//! The release's `examples/chain_node.rs`.

use std::error::Error;

use sealkv::{
    Draft, Key, Options, Signer,
    ledger::{Block, Profile},
    record::Height,
};

fn main() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let (store, ledger) =
        Options::default().open_with_ledger(&directory, Profile::DEVELOPMENT.into())?;

    let signer = Signer::generate()?;
    let key = Key::personal(signer.account_id(), "offer")?;
    store.write(&signer, &Draft::new(&key, "good until block 100").expiry_height(Height(100)))?;

    let miner = [7; 32];
    for height in 1..=144 {
        ledger.commit_block(&Block::at(height), &[], |update| {
            update.change_supply(50, 0)?;
            update.credit(&miner, 50)
        })?;
        // The record is hidden from block 100 on, and pruned at the next 144th block.
        if [99, 100, 144].contains(&height) {
            let visible = store.get(&key)?.is_some();
            let stored = store.view()?.get_retained(&key)?.is_some();
            println!("block {height}: the record is visible: {visible}, stored: {stored}");
        }
    }

    println!("the miner holds {}", ledger.account(&miner)?.balance);
    println!("state root {}", hex::encode(ledger.state_root()?));
    Ok(store.close()?)
}
