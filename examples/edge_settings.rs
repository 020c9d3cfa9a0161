//! An edge that keeps typed settings: it waits for its first sync, counts its own start, and then
//! follows every change.
//!
//! `cargo run --example edge_settings -- DIRECTORY HOST:PORT NODE_ID`

use std::{env, error::Error, time::Duration};

use sealkv::{
    Key, Prefix, Store,
    node::{Node, NodeOptions},
    store::DataDir,
};

#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
struct Settings {
    interval_seconds: u32,
    starts: u64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, core, core_id] = &Vec::from_iter(env::args())[..] else {
        return Err("give DIRECTORY HOST:PORT NODE_ID".into());
    };
    let (store, keys) = (Store::open(path)?, DataDir::inspect(path, None, None)?);
    let me = keys.writer_key()?;
    let key = Key::personal(me.account_id(), "settings")?;
    let ours = Prefix::from(key.clone());

    let options = NodeOptions::subscriber(core, core_id.parse()?, [ours.clone().into()]);
    let node = Node::start(store.clone(), keys.node_key()?, options)?;
    // Only the first sync is waited for. After it, the edge starts with or without its link.
    while store.awaits_first_mirror()? {
        node.wait_until_ready(Duration::from_secs(1));
    }

    let mut changes = store.watch(Some(&ours), None)?;
    store.update(&me, &key, |settings: &mut Settings| settings.starts += 1)?;
    while changes.next_within(Duration::MAX)?.is_some() {
        println!("{:?}", store.get_as::<Settings>(&key)?.unwrap_or_default());
    }
    Ok(())
}
