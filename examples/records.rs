//! The record store by itself: writing, listing, sealing, watching and deleting.
//!
//! `cargo run --example records`

use std::{error::Error, time::Duration};

use sealkv::{Draft, Key, Prefix, Signer, Store, store::Update};

fn main() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let store = Store::open(directory.path())?;
    let me = Signer::generate()?;
    let key = |path| Key::personal(me.account_id(), path);
    let notes = Prefix::from(key("notes")?);
    let mut changes = store.watch(Some(&notes), None)?;

    // Each write is signed, and is on disk when it returns.
    store.write(&me, &Draft::new(&key("notes/shopping")?, "milk"))?;
    store.write(
        &me,
        &Draft::new(&key("notes/parking")?, "level 3").ttl(Duration::from_secs(3600)),
    )?;
    store.write(&me, &Draft::new(&key("notes/door")?, "4711").sealed())?;

    for record in store.list(&notes, None, 100)? {
        // `open` decrypts a sealed value, and gives any other as it is.
        println!("{} = {}", record.key(), String::from_utf8(record.open(&me)?)?);
    }

    let stranger = Signer::generate()?;
    if let Err(refusal) = store.write(&stranger, &Draft::new(&key("notes/shopping")?, "beer")) {
        println!("a stranger's write is refused: {refusal}");
    }

    store.delete(&me, &key("notes/shopping")?)?;
    while let Some(Update::Change(change)) = changes.try_next()? {
        println!("{} {}", change.kind, change.key);
    }
    Ok(store.close()?)
}
