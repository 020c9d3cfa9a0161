//! Gives the shared library the name under which programs look for it.

use std::env;

fn main() {
    // Before 1.0 each minor version may change the layout of a struct.
    let version = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libsealkv.so.{version}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
