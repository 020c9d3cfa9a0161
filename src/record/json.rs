//! The JSON form of a record, as REST and the import and snapshot files spell it.

use std::{borrow::Cow, fmt};

use base64::{Engine, display::Base64Display, engine::general_purpose::STANDARD};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
    ser::SerializeStruct,
};

use super::{Cause, Fields, Record, Refusal};

impl Record {
    /// Reads the JSON form. Member names match in any case, and unknown members are ignored.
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
    seq: u64,
    issue_time: u64,
    ttl: u64,
    expiry_height: u64,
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
            seq: self.seq,
            issue_time: self.issue_time,
            ttl: self.ttl,
            expiry_height: self.expiry_height,
            fee_proof: &bytes("FeeProof", &self.fee_proof)?,
            flags: self.flags,
        })
    }
}
