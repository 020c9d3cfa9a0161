//! The grammar of keys and prefixes.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr};

use super::{AccountId, Cause, Hash, MAX_KEY_BYTES, Refusal};

const MAX_SEGMENT_BYTES: usize = 64;

/// The first segment of a key, which decides who may write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(Display, EnumString, FromRepr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
#[non_exhaustive]
pub enum Namespace {
    /// An account's larger objects, as a manifest and chunks.
    Blob,
    /// Messages to a mailbox, and its owner's shares.
    Mail,
    /// A name's profile.
    Name,
    /// An account's own data.
    Personal,
    /// A service's settings.
    Svc,
    /// Data of the network's operators.
    Sys,
    /// Short-lived data that anyone may write.
    Tmp,
}

/// A valid record key, such as `/personal/<account id>/notes/today`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Key(String);

/// A namespace and at least one segment. It matches itself and the keys below it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Prefix(String);

impl Key {
    /// Checks `key` against the grammar.
    pub fn new(key: impl Into<String>) -> Result<Self, Refusal> {
        let key = key.into();
        Shape::parse(key.as_bytes())?;
        Ok(Self(key))
    }

    /// The key `/personal/<account>/<path>`.
    pub fn personal(account: AccountId, path: &str) -> Result<Self, Refusal> {
        Self::new(format!("/personal/{account}/{path}"))
    }

    /// The key of a blob's manifest, by which the blob is read and deleted.
    pub fn blob(account: AccountId, name: &str) -> Result<Self, Refusal> {
        Self::new(format!("/blob/{account}/{name}/manifest"))
    }

    /// The key of a message that only `sender` can write. `id` is at most 29 bytes.
    pub fn message(mailbox: AccountId, sender: AccountId, id: &str) -> Result<Self, Refusal> {
        Self::new(format!("/mail/{mailbox}/msg/s-{sender:.32}-{id}"))
    }

    /// The key as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The key's first segment.
    pub fn namespace(&self) -> Namespace {
        self.shape().namespace()
    }

    /// The collection whose PathMeta counts this key, if its namespace has collections.
    pub fn collection(&self) -> Option<Prefix> {
        self.shape().collection().map(|path| Prefix(path.to_owned()))
    }

    /// The path of the blob whose manifest this key is. Any other key is refused.
    pub(crate) fn blob_path(&self) -> Result<&str, Refusal> {
        match self.shape() {
            Shape::Blob { path, part: BlobPart::Manifest, .. } => Ok(path),
            _ => Err(Cause::InvalidKey.because("a blob is read by its manifest's key")),
        }
    }

    pub(crate) fn shape(&self) -> Shape<'_> {
        Shape::parse(self.0.as_bytes()).expect("a `Key` was parsed when it was made")
    }
}

impl Prefix {
    /// Checks `prefix` against the grammar, after dropping one trailing slash.
    pub fn new(prefix: &str) -> Result<Self, Refusal> {
        let prefix = prefix.strip_suffix('/').unwrap_or(prefix);
        split(prefix.as_bytes())?;
        Ok(Self(prefix.to_owned()))
    }

    /// The prefix as text, with no trailing slash.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `key` is this prefix or lies below it.
    pub fn matches(&self, key: impl AsRef<[u8]>) -> bool {
        matches!(key.as_ref().strip_prefix(self.0.as_bytes()), Some([] | [b'/', ..]))
    }
}

macro_rules! text_conversions {
    ($($path:ty),*) => {$(
        impl FromStr for $path {
            type Err = Refusal;

            fn from_str(text: &str) -> Result<Self, Refusal> {
                Self::new(text)
            }
        }

        impl AsRef<[u8]> for $path {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes()
            }
        }

        impl fmt::Display for $path {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}
text_conversions!(Key, Prefix);

impl From<Key> for Prefix {
    fn from(key: Key) -> Self {
        Self(key.0)
    }
}

/// The segment under which a canonical name is stored: the name itself if it is a valid segment,
/// and otherwise its hash.
pub fn name_id(name: &str) -> String {
    if is_segment(name.as_bytes()) { name.to_owned() } else { Hash::of(name).to_string() }
}

/// What a valid key is for, with the parts that the rules look at.
///
/// `path` is the leading part of the key that names its collection, or for `Name` the whole key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape<'a> {
    Personal { path: &'a str, account: &'a str },
    Name { path: &'a str },
    Service { path: &'a str },
    Message { path: &'a str, mailbox: &'a str, id: &'a str },
    Share { path: &'a str, mailbox: &'a str },
    Blob { path: &'a str, account: &'a str, part: BlobPart },
    Temporary,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlobPart {
    Manifest,
    Chunk(u32),
}

impl BlobPart {
    /// The key of this part of the blob at `path`.
    pub fn key(self, path: &str) -> String {
        match self {
            Self::Manifest => format!("{path}/manifest"),
            Self::Chunk(index) => format!("{path}/chunk/{index}"),
        }
    }
}

impl<'a> Shape<'a> {
    pub fn parse(key: &'a [u8]) -> Result<Self, Refusal> {
        Self::of(key, KeyLayout::of(key)?)
    }

    /// Like [`parse`](Self::parse), for a key whose layout is known.
    pub fn of(key: &'a [u8], layout: KeyLayout) -> Result<Self, Refusal> {
        use Namespace::{Blob, Mail, Name, Personal, Svc, Sys, Tmp};

        let KeyLayout { namespace, lengths, count } = layout;
        let count = usize::from(count);
        let key = str::from_utf8(key).expect("a key with a layout is ASCII");
        let mut segments = [""; KeyLayout::SEGMENTS];
        let mut rest = key;
        for (segment, length) in segments.iter_mut().zip(lengths).take(count) {
            (*segment, rest) = rest[1..].split_at(length.into());
        }
        // The start of the key, up to `depth` segments after the namespace.
        let path = |depth: usize| {
            let length = segments[..=depth].iter().map(|segment| 1 + segment.len()).sum();
            &key[..length]
        };
        let blob = |account, part| Self::Blob { path: path(2), account, part };
        let misshapen = || Cause::InvalidKey.because(expected_shape(namespace));

        Ok(match (namespace, &segments[1..count]) {
            (Personal, &[account, _, ..]) if is_account(account) => {
                Self::Personal { path: path(1), account }
            }
            (Name, [_]) => Self::Name { path: key },
            (Svc, [_, _, ..]) => Self::Service { path: path(1) },
            (Mail, &[mailbox, "msg", id]) => Self::Message { path: path(2), mailbox, id },
            (Mail, &[mailbox, "share", _, _]) => Self::Share { path: path(2), mailbox },
            (Blob, &[account, _, "manifest"]) if is_account(account) => {
                blob(account, BlobPart::Manifest)
            }
            (Blob, &[account, _, "chunk", index]) if is_account(account) => {
                let has_leading_zero = index.len() > 1 && index.starts_with('0');
                if has_leading_zero {
                    return Err(misshapen());
                }
                let index = index.parse().map_err(|_| misshapen())?;
                blob(account, BlobPart::Chunk(index))
            }
            (Tmp, [_]) => Self::Temporary,
            (Sys, ["params"] | ["miner" | "pool" | "checkpoint" | "snapshot", _]) => Self::System,
            _ => return Err(misshapen()),
        })
    }

    pub fn namespace(self) -> Namespace {
        match self {
            Self::Personal { .. } => Namespace::Personal,
            Self::Name { .. } => Namespace::Name,
            Self::Service { .. } => Namespace::Svc,
            Self::Message { .. } | Self::Share { .. } => Namespace::Mail,
            Self::Blob { .. } => Namespace::Blob,
            Self::Temporary => Namespace::Tmp,
            Self::System => Namespace::Sys,
        }
    }

    pub fn collection(self) -> Option<&'a str> {
        match self {
            Self::Personal { path, .. }
            | Self::Service { path }
            | Self::Message { path, .. }
            | Self::Share { path, .. }
            | Self::Blob { path, .. } => Some(path),
            Self::Name { .. } | Self::Temporary | Self::System => None,
        }
    }

    /// `/name/<id>` or `/svc/<id>`, for keys whose owner a resolver decides.
    pub fn owned_path(self) -> Option<&'a str> {
        match self {
            Self::Name { path } | Self::Service { path } => Some(path),
            _ => None,
        }
    }
}

/// The namespace of a key whose syntax is right, and the lengths of its first segments. Finding
/// them is most of the work of parsing a key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyLayout {
    namespace: Namespace,
    lengths: [u8; Self::SEGMENTS],
    count: u8,
}

impl KeyLayout {
    /// How many segments are measured. The first is the namespace. No rule looks at more than four
    /// after it, so the last one only shows that there are more.
    const SEGMENTS: usize = 6;

    pub fn of(key: &[u8]) -> Result<Self, Refusal> {
        let (namespace, key) = split(key)?;
        let mut layout = Self { namespace, lengths: [0; _], count: 0 };
        for (length, segment) in layout.lengths.iter_mut().zip(segments_of(key)) {
            *length = segment.len() as u8;
            layout.count += 1;
        }
        Ok(layout)
    }
}

/// Refuses a key or a prefix that is too long.
pub(super) fn check_length(path: &[u8]) -> Result<(), Refusal> {
    Cause::InvalidKey.unless(path.len() <= MAX_KEY_BYTES, "it is over 256 bytes")
}

/// Checks the syntax that keys and prefixes share, in the protocol's order of errors.
fn split(path: &[u8]) -> Result<(Namespace, &str), Refusal> {
    const SEGMENT_RULE: &str = "each segment must be 1 to 64 bytes of a-z, 0-9, '.', '_' and '-'";
    const SHAPE_RULE: &str = "expected /namespace/segment, with no empty segment";
    let invalid = Cause::InvalidKey;
    check_length(path)?;
    let text = str::from_utf8(path).map_err(|_| invalid.because(SEGMENT_RULE))?;
    let mut segments = segments_of(text);
    let namespace = segments.next().filter(|first| text.starts_with('/') && !first.is_empty());
    let lengths = segments.map(str::len).minmax().into_option();
    let (Some(namespace), Some((shortest, longest))) = (namespace, lengths) else {
        return Err(invalid.because(SHAPE_RULE));
    };
    invalid.unless(shortest > 0 || !text.contains("//"), SHAPE_RULE)?;
    let namespace = namespace.parse().map_err(|_| {
        Cause::InvalidNamespace.because("expected personal, blob, name, svc, mail, tmp or sys")
    })?;
    let has_allowed_bytes = all_bytes(path, |byte| byte == b'/' || is_segment_byte(byte));
    invalid
        .unless(has_allowed_bytes && shortest > 0 && longest <= MAX_SEGMENT_BYTES, SEGMENT_RULE)?;
    Ok((namespace, text))
}

/// What follows each slash, up to the next. This is faster than `str::split`.
fn segments_of(path: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr_iter(b'/', path.as_bytes()).chain([path.len()]);
    ends.tuple_windows().map(|(slash, end)| &path[slash + 1..end])
}

fn is_segment(bytes: &[u8]) -> bool {
    (1..=MAX_SEGMENT_BYTES).contains(&bytes.len()) && all_bytes(bytes, is_segment_byte)
}

fn is_segment_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-')
}

fn is_account(segment: &str) -> bool {
    segment.len() == 64 && all_bytes(segment.as_bytes(), |byte| byte.is_ascii_hexdigit())
}

/// Like `Iterator::all`, but without branches. The processor cannot predict a branch on random hex
/// digits, so this is faster although it never stops early.
fn all_bytes(bytes: &[u8], holds: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(true, |all, &byte| all & holds(byte))
}

fn expected_shape(namespace: Namespace) -> &'static str {
    match namespace {
        Namespace::Personal => "expected /personal/<account id>/<path>",
        Namespace::Name => "expected /name/<name id>",
        Namespace::Svc => "expected /svc/<service>/<path>",
        Namespace::Mail => "expected /mail/<mailbox>/msg/<id> or .../share/<package>/<share>",
        Namespace::Blob => "expected /blob/<account id>/<name>/manifest or .../chunk/<n>",
        Namespace::Tmp => "expected /tmp/<id>",
        Namespace::Sys => "expected /sys/params or /sys/{miner,pool,checkpoint,snapshot}/<id>",
    }
}
