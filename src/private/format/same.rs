//! Comparing a typed value with JSON, without building a second tree.

use std::fmt;

use serde::{
    Deserializer, Serialize,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use super::json;

/// Whether the JSON of `typed` is `value`, whatever the order of its members.
pub fn writes_as(typed: &impl Serialize, value: &Value) -> bool {
    let bytes = json::to_bytes(typed);
    str::from_utf8(&bytes).is_ok_and(|text| {
        Same(value).deserialize(&mut serde_json::Deserializer::from_str(text)).is_ok()
    })
}

/// Reads this value, and fails on any other.
struct Same<'a>(&'a Value);

fn differs<E: de::Error>() -> E {
    E::custom("another value")
}

fn require<E: de::Error>(is_same: bool) -> Result<(), E> {
    is_same.then_some(()).ok_or_else(differs)
}

impl<'de> DeserializeSeed<'de> for Same<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Same<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the same value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        require(self.0.is_null())
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<(), E> {
        require(*self.0 == flag)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        require(*self.0 == number)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        require(*self.0 == number)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        require(*self.0 == *text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut from: A) -> Result<(), A::Error> {
        for item in self.0.as_array().ok_or_else(differs)? {
            from.next_element_seed(Same(item))?.ok_or_else(differs)?;
        }
        require(from.next_element::<de::IgnoredAny>()?.is_none())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut from: A) -> Result<(), A::Error> {
        for _ in 0..self.0.as_object().ok_or_else(differs)?.len() {
            let member = from.next_key_seed(Member(self.0))?.flatten().ok_or_else(differs)?;
            from.next_value_seed(Same(member))?;
        }
        require(from.next_key::<de::IgnoredAny>()?.is_none())
    }
}

/// Reads a name, and finds that member of this object.
struct Member<'a>(&'a Value);

impl<'de, 'a> DeserializeSeed<'de> for Member<'a> {
    type Value = Option<&'a Value>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Member<'a> {
    type Value = Option<&'a Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a member name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(self.0.get(name))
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
}
