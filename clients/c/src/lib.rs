//! The C interface of sealkv.
//!
//! `include/sealkv.h` is generated from these modules, so their comments address C programmers.
//!
//! Handles and results cross as `Option<&T>`, `Option<Box<T>>` and `Option<&mut MaybeUninit<T>>`.
//! Those have the layout of a pointer, so a null one is a `None` that must be handled. Only `text`,
//! `bytes` and `logging` use a raw pointer. Elsewhere, `unsafe` is only the `no_mangle` that exports
//! a function, which is sound because each such name begins with `sealkv_`.

#![allow(unsafe_code)]

#[cfg(not(panic = "unwind"))]
compile_error!("a panic can be kept from the calling program only if it unwinds");

mod bytes;
mod call;
mod list;
mod logging;
mod node;
mod record;
mod signer;
mod status;
mod store;
mod text;
mod watch;
mod write;

#[cfg(test)]
mod tests {
    use std::{env, fs, path::Path};

    #[test]
    fn the_header_is_what_the_source_gives() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
        let builder = cbindgen::Builder::new().with_config(config);
        let mut generated = Vec::new();
        builder.with_src(folder.join("src/lib.rs")).generate().unwrap().write(&mut generated);

        let header = folder.join("include/sealkv.h");
        if env::var_os("SEALKV_WRITE_HEADER").is_some() {
            fs::write(&header, &generated).unwrap();
        }
        assert!(fs::read(header).unwrap() == generated, "run this with SEALKV_WRITE_HEADER=1");
    }
}
