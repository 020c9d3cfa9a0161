//! The conformance kit, at a usual size and with every old value forced to disk.

mod usual_memory {
    sealkv_backend::conformance_tests!(|dir| sealkv_sled::Sled::open(dir, 4 << 20));
}

mod no_memory {
    sealkv_backend::conformance_tests!(|dir| sealkv_sled::Sled::open(dir, 0));
}
