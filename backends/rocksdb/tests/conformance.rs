//! The conformance kit, with a cache smaller than its data.

use sealkv_rocksdb::Rocksdb;

sealkv_backend::conformance_tests!(|dir| Rocksdb::open(dir.join("data.rocksdb"), 1 << 20));
