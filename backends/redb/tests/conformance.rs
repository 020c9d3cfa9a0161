//! The conformance kit, with a cache smaller than its data.

use sealkv_redb::Redb;

sealkv_backend::conformance_tests!(|dir| Redb::open(dir.join("data.redb"), 1 << 20));
