//! `sealkv_backend`

use std::{
    error::Error as StdError,
    fmt::Debug,
    io,
    ops::Bound,
    path::{Path, PathBuf},
    result::Result as StdResult,
    sync::Arc,
};

use sealkv_backend::{
    Backend, Batch, Cursor, Direction, Durability, Error, KeyRange, Result, Snapshot, Watermark,
    Write, conformance_tests,
};

use crate::is;

fn backend() {
    #[derive(Debug)]
    struct Own;
    impl Backend for Own {
        fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
            unimplemented!()
        }
        fn commit(&self, _: Batch, _: Durability) -> Result<()> {
            unimplemented!()
        }
        fn flush(&self) -> Result<()> {
            unimplemented!()
        }
        fn compact(&self) -> Result<()> {
            unimplemented!()
        }
        fn close(&self) -> Result<()> {
            unimplemented!()
        }
        fn size_bytes(&self) -> Result<u64> {
            unimplemented!()
        }
        fn is_persistent(&self) -> bool {
            unimplemented!()
        }
    }
    let _: fn(&Own, &str, &[u8]) -> Result<Option<Vec<u8>>> = Own::get;
    implements!(Box<dyn Backend>: Debug + Send + Sync);
}

fn batch<'s>() {
    implements!(Batch: Send + Sync + Clone + Debug + Default);
    let _: fn() -> Batch = Batch::new;
    let _: fn(&'s Batch, &str, &[u8]) -> Option<Option<&'s [u8]>> = Batch::get;
    let _: fn(&Batch) -> bool = Batch::is_empty;
    let _: fn(&Batch) -> usize = Batch::size_bytes;
    fn put(it: &mut Batch, column: &str, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) {
        Batch::put(it, column, key, value)
    }
    fn delete(it: &mut Batch, column: &str, key: impl Into<Vec<u8>>) {
        Batch::delete(it, column, key)
    }
    fn range<'a>(
        it: &'a Batch,
        column: &str,
        range: &'a KeyRange,
    ) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        Batch::range(it, column, range)
    }
    fn into_columns(it: Batch) -> impl Iterator<Item = (String, impl Iterator<Item = Write>)> {
        Batch::into_columns(it)
    }
}

fn cursor() {
    struct Own;
    impl Cursor for Own {
        fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
            unimplemented!()
        }
    }
    let _: Box<dyn Cursor> = Box::new(Own);
}

fn direction(it: Direction) {
    implements!(Direction: Send + Sync + Copy + Debug + Eq);
    match it {
        Direction::Forward | Direction::Backward => {}
    }
}

fn durability(it: Durability) {
    implements!(Durability: Send + Sync + Copy + Debug + Eq);
    match it {
        Durability::Synced | Durability::Deferred => {}
    }
}

fn error(it: Error) {
    implements!(Error: Send + Sync + Clone + StdError + From<io::Error>);
    match it {
        Error::InUse(value) => is::<PathBuf>(value),
        Error::Corrupt(value) => is::<String>(value),
        Error::OutOfSpace(value) => is::<String>(value),
        Error::Failed(value) => is::<Arc<dyn StdError + Send + Sync>>(value),
        Error::Closed | Error::Busy => {}
        _ => {}
    }
    let _: fn(Error, &Path) -> Error = Error::at;
    fn failed(cause: impl StdError + Send + Sync + 'static) -> Error {
        Error::failed(cause)
    }
}

fn key_range() {
    implements!(KeyRange: Send + Sync + Clone + Debug + Default + Eq);
    let _: fn() -> KeyRange = KeyRange::all;
    let _: fn(&[u8]) -> KeyRange = KeyRange::prefix;
    let _: fn(KeyRange, &[u8]) -> KeyRange = KeyRange::from;
    let _: fn(KeyRange, &[u8]) -> KeyRange = KeyRange::after;
    let _: fn(KeyRange, &[u8]) -> KeyRange = KeyRange::before;
    let _: fn(KeyRange, &[u8]) -> KeyRange = KeyRange::through;
    let _: fn(&KeyRange) -> (Bound<&[u8]>, Bound<&[u8]>) = KeyRange::bounds;
}

fn result<T>(it: Result<T>) {
    let _: StdResult<T, Error> = it;
}

fn snapshot() {
    struct Own;
    impl Snapshot for Own {
        fn get(&self, _: &str, _: &[u8]) -> Result<Option<Vec<u8>>> {
            unimplemented!()
        }
        fn scan(&self, _: &str, _: &KeyRange, _: Direction) -> Result<Box<dyn Cursor + '_>> {
            unimplemented!()
        }
        fn columns(&self) -> Result<Vec<String>> {
            unimplemented!()
        }
    }
    implements!(Box<dyn Snapshot>: Send + Sync);
}

fn watermark() {
    implements!(Watermark: Send + Sync + Debug);
    let _: fn(&Path) -> Result<Watermark> = Watermark::open;
    let _: fn(&Watermark, u64) -> Result<()> = Watermark::check;
    let _: fn(&mut Watermark, u64) -> Result<()> = Watermark::raise;
}

fn write(it: Write) {
    let _: (Vec<u8>, Option<Vec<u8>>) = it;
}
