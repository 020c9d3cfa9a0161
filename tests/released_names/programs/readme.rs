//! The program in the release's `README.md`.

use sealkv::{Draft, Key, Signer, Store};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let store = Store::open(dir.path())?;
    let me = Signer::generate()?;
    let key = Key::personal(me.account_id(), "notes/today")?;

    store.write(&me, &Draft::new(&key, "buy milk"))?; // signed, checked and on disk
    assert_eq!(store.get(&key)?.unwrap().value(), b"buy milk");
    Ok(())
}
