//! Strict reading of JSON, and its canonical form (RFC 8785, with integers as the only numbers).

use std::{fmt, mem};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use unicode_normalization::is_nfc;

#[doc(hidden)]
pub use super::same::writes_as;
use crate::private::{Code, Result};

/// How deep containers may nest, the outermost counting as 1.
pub const MAX_DEPTH: usize = 64;

const MAX_INTEGER: u64 = (1 << 53) - 1;
const USUAL_BYTES: usize = 1024;

/// Reads JSON that has one canonical form: no repeated member, fraction, exponent, integer beyond
/// 53 bits, deep nesting, or text that is not NFC. Whitespace and member order are free.
pub fn parse(bytes: &[u8]) -> Result<Value> {
    let text = str::from_utf8(bytes).map_err(|cause| Code::JsonInvalid.because(cause))?;
    if text.starts_with('\u{feff}') {
        return Err(Code::JsonInvalid.because("the JSON begins with a byte-order mark"));
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = Strict { depth: 0 }.deserialize(&mut reader);
    value.and_then(|value| reader.end().map(|()| value)).map_err(|violation| {
        // Broken syntax anywhere outranks a broken rule before it.
        match serde_json::from_str::<IgnoredAny>(text) {
            Ok(_) => Code::SchemaViolation.because(violation),
            Err(cause) => Code::JsonInvalid.because(cause),
        }
    })
}

/// The canonical bytes of a value that [`parse`] would accept.
pub fn canonical(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    write_value(value, &mut bytes);
    bytes
}

/// The canonical bytes of the object that has these members.
pub(super) fn canonical_object<'a>(
    members: impl Iterator<Item = (&'a str, &'a Value)> + Clone,
) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    write_object(members, &mut bytes);
    bytes
}

/// The members of an object. Any other value has none.
pub(super) fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> + Clone {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

pub(in crate::private) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    serde_json::to_writer(&mut bytes, value).expect("member names are strings");
    bytes
}

/// Reads `value` as a `T` that writes the same JSON again.
///
/// Serde alone also takes `null` for an absent member and an array for an object.
pub(in crate::private) fn exact<T: Serialize + DeserializeOwned>(value: &Value) -> Result<T> {
    let typed = T::deserialize(value).map_err(|cause| Code::SchemaViolation.because(cause))?;
    Code::SchemaViolation
        .unless(writes_as(&typed, value), "a member is unknown, null or of the wrong type")?;
    Ok(typed)
}

/// For an optional member whose `null` differs from its absence.
pub(super) fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

fn write_value(value: &Value, to: &mut Vec<u8>) {
    match value {
        Value::String(text) => write_text(text, to),
        Value::Object(_) => write_object(members(value), to),
        Value::Array(items) => write_list(*b"[]", items.iter(), to, write_value),
        plain => serde_json::to_writer(to, plain).expect("memory takes every write"),
    }
}

fn write_object<'a>(members: impl Iterator<Item = (&'a str, &'a Value)> + Clone, to: &mut Vec<u8>) {
    let write_member = |(name, value), to: &mut Vec<u8>| {
        write_text(name, to);
        to.push(b':');
        write_value(value, to);
    };
    // Names sort by their UTF-16 units, which for ASCII is the order that a map has them in.
    let mut previous = "";
    let follows =
        |(name, _): (&'a str, _)| name.is_ascii() && mem::replace(&mut previous, name) <= name;
    if members.clone().all(follows) {
        return write_list(*b"{}", members, to, write_member);
    }
    let mut members = Vec::from_iter(members);
    members.sort_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
    write_list(*b"{}", members.into_iter(), to, write_member);
}

fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    to: &mut Vec<u8>,
    write_item: impl Fn(T, &mut Vec<u8>),
) {
    to.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            to.push(b',');
        }
        write_item(item, to);
    }
    to.push(close);
}

fn write_text(text: &str, to: &mut Vec<u8>) {
    // With no early exit, the compiler tests many bytes at a time.
    let is_escaped = |byte| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    if text.bytes().fold(false, |found, byte| found | is_escaped(byte)) {
        return serde_json::to_writer(to, text).expect("memory takes every write");
    }
    to.push(b'"');
    to.extend_from_slice(text.as_bytes());
    to.push(b'"');
}

#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

impl Strict {
    fn inside<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format_args!("more than {MAX_DEPTH} nested containers")));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

fn check_text<E: de::Error>(text: &str) -> Result<(), E> {
    if text.is_ascii() || (is_nfc(text) && !text.contains('\u{feff}')) {
        return Ok(());
    }
    Err(E::custom("text is not NFC, or holds U+FEFF"))
}

fn bad_number<E: de::Error>() -> E {
    E::custom("a number is not a plain integer of at most 53 bits")
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Value, E> {
        (number <= MAX_INTEGER).then(|| number.into()).ok_or_else(bad_number)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Value, E> {
        (number.unsigned_abs() <= MAX_INTEGER).then(|| number.into()).ok_or_else(bad_number)
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Value, E> {
        Err(bad_number())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        check_text(text).map(|()| text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let (inside, mut items) = (self.inside()?, Vec::new());
        while let Some(item) = from.next_element_seed(inside)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let (inside, mut members) = (self.inside()?, Map::new());
        while let Some(name) = from.next_key::<String>()? {
            check_text(&name)?;
            if members.insert(name, from.next_value_seed(inside)?).is_some() {
                return Err(de::Error::custom("a member name is repeated"));
            }
        }
        Ok(members.into())
    }
}
