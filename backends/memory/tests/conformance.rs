//! The conformance kit, and what is particular to the in-memory backend.

use sealkv_backend::{Backend, Batch, Durability, Result};
use sealkv_memory::Memory;

sealkv_backend::conformance_tests!(|_| Ok(Memory::new()));

#[test]
fn says_that_it_is_not_persistent() {
    assert!(!Memory::default().is_persistent());
}

#[test]
fn size_is_the_bytes_of_the_live_keys_and_values() -> Result<()> {
    let backend = Memory::new();
    let mut batch = Batch::new();
    batch.put("one", "kept", [0; 100]);
    batch.put("two", "gone", [0; 50]);
    backend.commit(batch, Durability::Deferred)?;
    assert_eq!(backend.size_bytes()?, 158);

    let mut batch = Batch::new();
    batch.put("one", "kept", [0; 10]);
    batch.delete("two", "gone");
    batch.delete("two", "absent");
    backend.commit(batch, Durability::Deferred)?;
    assert_eq!(backend.size_bytes()?, 14);
    Ok(())
}
