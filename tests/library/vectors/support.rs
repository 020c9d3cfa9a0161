//! Reading vector files. Whatever is missing, empty or of the wrong type fails the test.

use std::{env, fmt::Debug, fs, path::PathBuf};

use sealkv::record::{Record, Refusal};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Where a file such as `dkvs/records.json` lies.
pub fn path(file: &str) -> PathBuf {
    let own = || concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vectors").into();
    PathBuf::from(env::var_os("SEALKV_VECTORS").unwrap_or_else(own)).join(file)
}

pub fn read(file: &str) -> String {
    let path = path(file);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn load(file: &str) -> Value {
    serde_json::from_str(&read(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

/// Typed views of a JSON value.
pub trait Vector {
    /// A list that may be empty.
    fn items(&self) -> &[Value];
    /// A list of cases, which may not be.
    fn cases(&self) -> &[Value];
    fn text(&self) -> &str;
    /// A number, a flag, a hash or anything else that serde reads.
    fn to<T: DeserializeOwned>(&self) -> T;

    /// The bytes of a hex string.
    fn bytes(&self) -> Vec<u8> {
        hex::decode(self.text()).unwrap()
    }

    /// The record whose wire encoding is this hex string.
    fn record(&self) -> Record {
        Record::decode(&self.bytes()).unwrap()
    }

    /// Each item of a list, converted.
    fn each<T>(&self, convert: impl FnMut(&Value) -> T) -> Vec<T> {
        self.items().iter().map(convert).collect()
    }
}

impl Vector for Value {
    #[track_caller]
    fn items(&self) -> &[Value] {
        self.as_array().expect("a list")
    }

    #[track_caller]
    fn cases(&self) -> &[Value] {
        assert!(!self.items().is_empty(), "a list of cases is empty");
        self.items()
    }

    #[track_caller]
    fn text(&self) -> &str {
        self.as_str().expect("a string")
    }

    #[track_caller]
    fn to<T: DeserializeOwned>(&self) -> T {
        T::deserialize(self).unwrap()
    }
}

/// Checks `result` against the case's `error`, and returns its value if the case is accepted.
#[track_caller]
pub fn expect_outcome<T: Debug>(case: &Value, result: Result<T, Refusal>) -> Option<T> {
    let expected: Option<String> = case.get("error").expect("an `error` member").to();
    let found = result.as_ref().err().map(|refusal| refusal.cause().protocol_text());
    assert_eq!(found, expected.as_deref(), "{result:?} for {case}");
    result.ok()
}
