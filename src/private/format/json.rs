//! Strict reading of JSON, and its canonical form (RFC 8785, with integers as the only numbers).

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use unicode_normalization::is_nfc;

use crate::private::{Code, Result};

/// How deep containers may nest, the outermost counting as 1.
pub const MAX_DEPTH: usize = 64;

const MAX_INTEGER: u64 = (1 << 53) - 1;
/// The room reserved for JSON that is being written: about one event.
const USUAL_BYTES: usize = 1024;

/// Reads JSON that has one canonical form: no repeated member, fraction, exponent, integer beyond
/// 53 bits, deep nesting, or text that is not NFC. Whitespace and member order are free.
pub fn parse(bytes: &[u8]) -> Result<Value> {
    let text = str::from_utf8(bytes).map_err(|cause| Code::JsonInvalid.because(cause))?;
    if text.starts_with('\u{feff}') {
        return Err(Code::JsonInvalid.because("the JSON begins with a byte-order mark"));
    }
    read_strictly(text).map_err(|violation| {
        // The strict reader stops at the first broken rule. If the syntax is broken further on, the
        // protocol wants that reported instead.
        match serde_json::from_str::<IgnoredAny>(text) {
            Ok(_) => Code::SchemaViolation.because(violation),
            Err(cause) => Code::JsonInvalid.because(cause),
        }
    })
}

fn read_strictly(text: &str) -> serde_json::Result<Value> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let value = StrictReader { depth: 0 }.deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(value)
}

/// The canonical bytes of a value that [`parse`] would accept.
pub fn canonical(value: &Value) -> Vec<u8> {
    to_bytes(&Canonical(value))
}

/// The canonical bytes of the object that has these members.
pub(super) fn canonical_object<'a>(members: impl Iterator<Item = (&'a str, &'a Value)>) -> Vec<u8> {
    to_bytes(&CanonicalObject::new(members))
}

/// The members of an object. Any other value has none.
pub(super) fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

/// Compact JSON, with members in the order in which `value` gives them.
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

/// Whether the JSON of `typed` is `value`. A float never matches, since the protocol has none.
#[doc(hidden)]
pub fn writes_as(typed: &impl Serialize, value: &Value) -> bool {
    !has_float(value) && serde_json::to_value(typed).is_ok_and(|written| written == *value)
}

fn has_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(members) => members.values().any(has_float),
        scalar => scalar.is_f64(),
    }
}

/// Reads an optional member for which `null` is a value, and not the same as leaving it out.
pub(super) fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// A value that serializes with the members of every object in canonical order.
///
/// `serde_json` writes strings and integers as RFC 8785 requires, so only the order is left to do.
/// `serde_json_canonicalizer` is not used because it takes about ten times as long, and because it
/// writes `1.0` as `1`, which would hide a float from the [`parse`] that must refuse it.
struct Canonical<'a>(&'a Value);

impl Serialize for Canonical<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(_) => CanonicalObject::new(members(self.0)).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Canonical)),
            scalar => scalar.serialize(serializer),
        }
    }
}

/// An object's members, sorted by the UTF-16 code units of their names.
struct CanonicalObject<'a>(Vec<(&'a str, &'a Value)>);

impl<'a> CanonicalObject<'a> {
    fn new(members: impl Iterator<Item = (&'a str, &'a Value)>) -> Self {
        let mut members = Vec::from_iter(members);
        members.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
        Self(members)
    }
}

impl Serialize for CanonicalObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|&(name, value)| (name, Canonical(value))))
    }
}

/// Builds a [`Value`] by the rules of [`parse`]. They cannot be checked on a finished `Value`,
/// because `serde_json` silently keeps only the last of two members with the same name.
#[derive(Clone, Copy)]
struct StrictReader {
    depth: usize,
}

impl StrictReader {
    /// The reader for the contents of an array or an object.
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

impl<'de> DeserializeSeed<'de> for StrictReader {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for StrictReader {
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
        if number > MAX_INTEGER {
            return Err(bad_number());
        }
        Ok(number.into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Value, E> {
        if number.unsigned_abs() > MAX_INTEGER {
            return Err(bad_number());
        }
        Ok(number.into())
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Value, E> {
        Err(bad_number())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        check_text(text)?;
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let inside = self.inside()?;
        let mut items = Vec::new();
        while let Some(item) = from.next_element_seed(inside)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let inside = self.inside()?;
        let mut members = Map::new();
        while let Some(name) = from.next_key::<String>()? {
            check_text(&name)?;
            if members.insert(name, from.next_value_seed(inside)?).is_some() {
                return Err(de::Error::custom("a member name is repeated"));
            }
        }
        Ok(members.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_the_same_as_itself_and_no_other() {
        let values = r#"[null, true, false, 0, 1, -1, "", "1", "\n", [], [1], [1, 1], [[]], {},
            {"a": null}, {"a": 1}, {"b": 1}, {"a": 1, "b": 1}, {"\"": {"a": [1]}}, {"\"": {"a": []}}]"#;
        let values: Vec<Value> = serde_json::from_str(values).unwrap();
        for a in &values {
            for b in &values {
                assert_eq!(writes_as(a, b), a == b, "{a} and {b}");
            }
        }
    }

    #[test]
    fn a_whole_float_is_still_refused_after_it_is_written() {
        let value = serde_json::json!({ "a": [1.0] });
        assert!(parse(&canonical(&value)).is_err());
        assert!(exact::<Value>(&value).is_err());
    }
}
