//! The JSON form of a record, as REST and the import and snapshot files spell it.

use std::{borrow::Cow, fmt};

use base64::{Engine, display::Base64Display, engine::general_purpose::STANDARD};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error, IgnoredAny, MapAccess, Unexpected, Visitor},
    ser::SerializeStruct,
};

use super::{Cause, Fields, Record, Refusal};

impl Record {
    /// Reads the JSON form. Member names match in any case, unknown members are ignored, and a
    /// 64-bit number may be a string of digits.
    pub fn from_json(json: &[u8]) -> Result<Self, Refusal> {
        Self::from_json_explaining(json, |error| error.to_string())
    }

    /// Like [`from_json`](Self::from_json), but `explain` words a JSON error. A caller that cut
    /// `json` out of a longer text uses it to give the position in that text.
    pub(crate) fn from_json_explaining(
        json: &[u8],
        explain: impl FnOnce(serde_json::Error) -> String,
    ) -> Result<Self, Refusal> {
        let bad = |error| Cause::InvalidRecord.because(format!("bad JSON: {}", explain(error)));
        serde_json::from_slice::<RecordJson<'_>>(json).map_err(bad)?.to_record()
    }

    /// Reads the value as JSON. A sealed one needs [`open_as`](Self::open_as).
    pub fn value_as<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        if self.is_sealed() {
            return Err(Cause::Sealed
                .because("it must be opened with a key")
                .about(self.key_bytes()));
        }
        from_json_value(self, self.value())
    }
}

/// Reads `value`, which is that of `record` or what that opens to.
pub(crate) fn from_json_value<T: DeserializeOwned>(
    record: &Record,
    value: &[u8],
) -> Result<T, Refusal> {
    serde_json::from_slice(value).map_err(|error| {
        // The parser's own message can quote the value, which may be a secret or a stranger's text.
        let (kind, line, column) = (std::any::type_name::<T>(), error.line(), error.column());
        let detail = format!("it is not the JSON of {kind}, at line {line} column {column}");
        Cause::InvalidValue.because(detail).about(record.key_bytes())
    })
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        RecordJson::deserialize(deserializer)?.to_record().map_err(D::Error::custom)
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = self.fields();
        let mut object = serializer.serialize_struct("Record", 11)?;
        object.serialize_field("Version", &fields.version)?;
        object.serialize_field("Key", &self.key())?;
        object.serialize_field("Value", &Base64(fields.value))?;
        object.serialize_field("PubKey", &Base64(fields.pubkey))?;
        object.serialize_field("Signature", &Base64(fields.signature))?;
        object.serialize_field("Seq", &fields.seq)?;
        object.serialize_field("IssueTime", &fields.issue_time)?;
        object.serialize_field("TTL", &fields.ttl)?;
        object.serialize_field("ExpiryHeight", &fields.expiry_height)?;
        object.serialize_field("FeeProof", &Base64(fields.fee_proof))?;
        object.serialize_field("Flags", &fields.flags)?;
        object.end()
    }
}

struct Base64<'a>(&'a [u8]);

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self.0, &STANDARD))
    }
}

/// A string that borrows from the input unless it has escapes.
#[derive(Default, Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A 64-bit number, which JavaScript must send as a string to keep it from being rounded.
#[derive(Default)]
struct Number(u64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Digits;
        impl Visitor<'_> for Digits {
            type Value = u64;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a whole number from 0 to 2^64 - 1, or a string of its digits")
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<u64, E> {
                Ok(number)
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<u64, E> {
                text.parse().map_err(|_| E::invalid_value(Unexpected::Other("other text"), &self))
            }
        }
        deserializer.deserialize_any(Digits).map(Self)
    }
}

/// Implements `Deserialize` with the rules of the protocol's reference implementation: names match
/// in any letter case, the last of a repeated member wins, and a member that is `null` or missing
/// takes its default.
///
/// Serde's derive cannot do this, as it matches names exactly and refuses a repeated member.
/// Reading into a map first would copy every string of every imported record.
macro_rules! lenient_object {
    ($type:ty, $expected:literal, { $($name:literal => $field:ident),* $(,)? }) => {
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Object;
                impl<'de> Visitor<'de> for Object {
                    type Value = $type;

                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        f.write_str($expected)
                    }

                    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<$type, A::Error> {
                        let mut object = <$type>::default();
                        while let Some(Text(name)) = map.next_key()? {
                            $(if name.eq_ignore_ascii_case($name) {
                                object.$field = map.next_value::<Option<_>>()?.unwrap_or_default();
                            } else)* {
                                map.next_value::<IgnoredAny>()?;
                            }
                        }
                        Ok(object)
                    }
                }
                deserializer.deserialize_map(Object)
            }
        }
    };
}
pub(super) use lenient_object;

/// A record's members as they are in JSON, with the bytes still in base64.
#[derive(Default)]
struct RecordJson<'a> {
    version: u32,
    key: Text<'a>,
    value: Text<'a>,
    pubkey: Text<'a>,
    signature: Text<'a>,
    seq: Number,
    issue_time: Number,
    ttl: Number,
    expiry_height: Number,
    fee_proof: Text<'a>,
    flags: u32,
}

lenient_object!(RecordJson<'de>, "a record object", {
    "Version" => version,
    "Key" => key,
    "Value" => value,
    "PubKey" => pubkey,
    "Signature" => signature,
    "Seq" => seq,
    "IssueTime" => issue_time,
    "TTL" => ttl,
    "ExpiryHeight" => expiry_height,
    "FeeProof" => fee_proof,
    "Flags" => flags,
});

impl RecordJson<'_> {
    fn to_record(&self) -> Result<Record, Refusal> {
        let bytes = |name: &str, Text(text): &Text<'_>| {
            STANDARD.decode(text.as_bytes()).map_err(|error| {
                Cause::InvalidRecord.because(format!("{name} is not padded base64: {error}"))
            })
        };
        Record::new(Fields {
            version: self.version,
            key: self.key.0.as_bytes(),
            value: &bytes("Value", &self.value)?,
            pubkey: &bytes("PubKey", &self.pubkey)?,
            signature: &bytes("Signature", &self.signature)?,
            seq: self.seq.0,
            issue_time: self.issue_time.0,
            ttl: self.ttl.0,
            expiry_height: self.expiry_height.0,
            fee_proof: &bytes("FeeProof", &self.fee_proof)?,
            flags: self.flags,
        })
    }
}
