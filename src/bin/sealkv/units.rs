//! Values that are spelled alike in flags and in the configuration file.

use std::{
    fmt,
    net::{SocketAddr, ToSocketAddrs},
    num::NonZeroUsize,
    str::FromStr,
    time::Duration,
};

use bytesize::ByteSize;
use sealkv::{Network, node::Role, record::AccountId, record::Filter, store::BackendKind};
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

/// `HOST:PORT`.
#[derive(Clone, Copy, Debug)]
pub struct ListenAddress(pub SocketAddr);

/// `TYPE:TARGET`.
#[derive(Clone, Debug)]
pub struct Subscription(pub Filter);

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
        let span = humantime::parse_duration(text.trim());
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
        let address = text.trim().to_socket_addrs().ok().and_then(|mut all| all.next());
        address.map(Self).ok_or_else(|| expected("an address such as 127.0.0.1:7420", text))
    }
}

impl FromStr for Subscription {
    type Err = sealkv::record::Refusal;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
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
deserialize_as_flag!(RoleName, ListenAddress, Subscription);
