//! The kit, with the sizes of real use and with sizes that put its data into every layer.

mod with_usual_sizes {
    use sealkv_buffered::{Buffered, Limits};
    use sealkv_redb::Redb;

    const LIMITS: Limits = Limits { memory_bytes: 1 << 20, disk_bytes: u64::MAX };

    sealkv_backend::conformance_tests!(|dir| {
        Buffered::open(Redb::open(dir.join("data.redb"), 1 << 20)?, dir, LIMITS)
    });
}

mod with_tiny_sizes {
    use sealkv_buffered::{Buffered, Directory};
    use sealkv_redb::Redb;

    sealkv_backend::conformance_tests!(|dir| {
        let inner = Redb::open(dir.join("data.redb"), 1 << 20)?;
        Buffered::open_on(inner, Directory::open(dir, true)?, crate::rig::TINY)
    });
}
