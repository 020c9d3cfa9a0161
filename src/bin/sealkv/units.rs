//! Values that are spelled alike in flags and in the configuration file.

use std::{
    fmt,
    net::SocketAddr,
    num::NonZeroUsize,
    str::FromStr,
    time::{Duration, UNIX_EPOCH},
};

use bytesize::ByteSize;
use sealkv::{
    Network,
    node::Role,
    record::{AccountId, Timestamp},
    store::BackendKind,
};
use serde::{Deserialize, Deserializer, de};

const MIN_MEMORY: ByteSize = ByteSize::mib(16);
const MAX_THREADS: usize = 1024;

/// A number of bytes, such as `4096` or `64MiB`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

/// A memory budget.
#[derive(Clone, Copy, Debug)]
pub struct Memory(pub usize);

#[derive(Clone, Copy, Debug)]
pub struct Threads(pub NonZeroUsize);

/// A duration, such as `10m` or `1h 30m`.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

/// A duration or `never`.
#[derive(Clone, Copy, Debug)]
pub struct SpanOrNever(pub Option<Duration>);

#[derive(Clone, Copy, Debug)]
pub struct BackendName(pub BackendKind);

#[derive(Clone, Copy, Debug)]
pub struct NetworkName(pub Network);

#[derive(Clone, Copy, Debug)]
pub struct Account(pub AccountId);

#[derive(Clone, Copy, Debug)]
pub struct RoleName(pub Role);

/// `HOST:PORT`, or a port on loopback. A scheme is ignored.
#[derive(Clone, Copy, Debug)]
pub struct ListenAddress(pub SocketAddr);

/// A time, as a date in UTC or as a duration before now.
#[derive(Clone, Copy, Debug)]
pub enum PastTime {
    At(Timestamp),
    Ago(Duration),
}

/// Items with commas between them. In the configuration it may also be an array of such.
#[derive(Clone, Debug)]
pub struct CommaList<T>(pub Vec<T>);

/// A whole percentage from 1 to 100.
#[derive(Clone, Copy, Debug)]
pub struct Percent(pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeeMode {
    Free,
    Autopay,
    Closed,
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ByteSize(bytes) = parse_trimmed(text, "a size such as 64MiB")?;
        Ok(Self(bytes))
    }
}

impl FromStr for Memory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size: Size = text.parse()?;
        if size.0 < MIN_MEMORY.0 {
            return Err(expected("at least 16MiB", text));
        }
        Ok(Self(size.into()))
    }
}

impl FromStr for Threads {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<NonZeroUsize>() {
            Ok(count) if count.get() <= MAX_THREADS => Ok(Self(count)),
            _ => Err(expected(format_args!("a number from 1 to {MAX_THREADS}"), text)),
        }
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(format!("the M of {text:?} may be minutes or months: write min or months"));
        }
        // `humantime` accepts the full name of every unit except this one.
        let lower =
            text.trim().to_lowercase().replace("milliseconds", "ms").replace("millisecond", "ms");
        let span = humantime::parse_duration(&lower);
        span.map(Self).map_err(|_| expected("a duration such as 90s, 10m, 1h or 7d", text))
    }
}

impl FromStr for SpanOrNever {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("never") {
            return Ok(Self(None));
        }
        text.parse().map(|Span(span)| Self(Some(span)))
    }
}

impl FromStr for BackendName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_trimmed(text, "redb, sled, memory or rocksdb").map(Self)
    }
}

impl FromStr for NetworkName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_trimmed(text, "local, testnet or mainnet").map(Self)
    }
}

impl FromStr for Account {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_trimmed(text, "an account id of 64 hex digits").map(Self)
    }
}

impl FromStr for RoleName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_trimmed(text, "bootstrap, core, miner or ordinary").map(Self)
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = sealkv::node::listen_address(text);
        address.map(Self).ok_or_else(|| expected("an address such as 127.0.0.1:7420", text))
    }
}

impl FromStr for PastTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains('-') {
            return text.parse().map(|Span(span)| Self::Ago(span));
        }
        let mut date = text.trim().to_uppercase();
        date.truncate(date.trim_end_matches('Z').len());
        // The parser needs the seconds too.
        date += [" 00:00:00", ":00"].get(date.matches(':').count()).unwrap_or(&"");
        let time = humantime::parse_rfc3339_weak(&date).ok();
        // The parser would ignore a zone offset that follows a fraction of a second.
        let time = time.filter(|_| !date.contains('+'));
        let since_epoch = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        since_epoch.map(|since| Self::At(Timestamp(0) + since)).ok_or_else(|| {
            expected("a date in UTC such as 2027-01-31 or 2027-01-31T08:00:00Z", text)
        })
    }
}

impl PastTime {
    pub fn before(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Ago(span) => Timestamp(now.0.saturating_sub((Timestamp(0) + span).0)),
        }
    }
}

impl<T: FromStr> FromStr for CommaList<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl<T: Clone> CommaList<T> {
    /// The items of a flag that may be repeated.
    pub fn join(lists: &[Self]) -> Vec<T> {
        lists.iter().flat_map(|list| list.0.clone()).collect()
    }
}

impl<T> Default for CommaList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for CommaList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a string or an array of strings")]
        enum Texts {
            One(String),
            Several(Vec<String>),
        }
        let text = match Texts::deserialize(deserializer)? {
            Texts::One(text) => text,
            Texts::Several(texts) => texts.join(","),
        };
        text.parse().map_err(de::Error::custom)
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().trim_end_matches('%').trim_end().parse() {
            Ok(percent @ 1..=100) => Ok(Self(percent)),
            _ => Err(expected("a percentage from 1 to 100", text)),
        }
    }
}

impl FromStr for FeeMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "free" => Ok(Self::Free),
            "autopay" => Ok(Self::Autopay),
            "closed" => Ok(Self::Closed),
            _ => Err(expected("free, autopay or closed", text)),
        }
    }
}

impl From<Size> for u64 {
    fn from(Size(bytes): Size) -> Self {
        bytes
    }
}

impl From<Size> for usize {
    fn from(Size(bytes): Size) -> Self {
        bytes.try_into().unwrap_or(Self::MAX)
    }
}

impl From<Span> for Duration {
    fn from(Span(span): Span) -> Self {
        span
    }
}

/// Parses `text` without the space around it. `what` tells the user what was expected.
fn parse_trimmed<T: FromStr>(text: &str, what: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| expected(what, text))
}

fn expected(what: impl fmt::Display, found: &str) -> String {
    format!("expected {what}, not {found:?}")
}

/// Reads a TOML string or integer as text, so that it can be parsed like the value of a flag.
struct FlagText;

impl de::Visitor<'_> for FlagText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a whole number")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

macro_rules! deserialize_as_flag {
    ($($unit:ty),*) => {$(
        impl<'de> Deserialize<'de> for $unit {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(FlagText)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}
deserialize_as_flag!(Size, Memory, Threads, Span, SpanOrNever);
deserialize_as_flag!(BackendName, NetworkName, Account, FeeMode);
deserialize_as_flag!(RoleName, ListenAddress, Percent);
