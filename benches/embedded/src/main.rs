//! Signs a value, stores it in the directory given, and reads it back.

use sealkv::{Draft, Key, Signer, Store};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = Store::open(std::env::args().nth(1).ok_or("usage: DIRECTORY")?)?;
    let signer = Signer::generate()?;
    let key = Key::personal(signer.account_id(), "greeting")?;
    store.write(&signer, &Draft::new(&key, "hello"))?;
    let record = store.get(&key)?.ok_or("the record is gone")?;
    println!("{}", String::from_utf8_lossy(record.value()));
    Ok(store.close()?)
}
