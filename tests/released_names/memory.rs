//! `sealkv_memory`

use std::fmt::Debug;

use sealkv_backend::Backend;
use sealkv_memory::Memory;

fn memory() {
    implements!(Memory: Send + Sync + Default + Debug + Backend);
    let _: fn() -> Memory = Memory::new;
}
