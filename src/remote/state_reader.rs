//! Reading the reply to `getcontractstate` as it arrives. The payers are handed on one by one, and
//! the little that is left becomes a JSON value.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufReader, Read},
};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::host::{ContractState, Delegate, OnPayer, Unreachable, contract::unwrap_state};

/// Each payer lets the reply be this much longer. One takes about 180 bytes.
const BYTES_PER_PAYER: u64 = 1 << 10;
/// The other members that are read. All else is passed over, and takes no memory.
const MEMBERS: [&str; 11] = [
    "error",
    "code",
    "msg",
    "details",
    "templateName",
    "status",
    "closed",
    "serviceName",
    "recipient",
    "feeAssetName",
    "minAmountPerBlock",
];
/// What stands for a list of payers that has been handed on, and for a value that should have been
/// an object.
const STAND_IN: Value = Value::Bool(true);

pub(super) struct StateReader<'a, 'b> {
    on_payer: &'a mut OnPayer<'b>,
    max_bytes: u64,
    /// How many more bytes may be read. It is never above `max_bytes`, which bounds any one value.
    allowance: &'a Cell<u64>,
    /// How many lists of payers the reply has had.
    lists: usize,
    pub payers: u32,
    /// The error with which `on_payer` has ended the reading.
    pub refusal: Option<Unreachable>,
}

/// Reads an object as its kind demands, and passes over any other value.
struct Object<'r, 'a, 'b> {
    reader: &'r mut StateReader<'a, 'b>,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    /// The state, or something that wraps it.
    Layer,
    Payers,
}

/// Fails when the allowance is used up.
struct Allowed<'a, R> {
    bytes: R,
    allowance: &'a Cell<u64>,
    max_bytes: u64,
}

impl<'a, 'b> StateReader<'a, 'b> {
    /// `allowance` starts as the size that the reply may have without its payers.
    pub fn new(on_payer: &'a mut OnPayer<'b>, allowance: &'a Cell<u64>) -> Self {
        Self { on_payer, max_bytes: allowance.get(), allowance, lists: 0, payers: 0, refusal: None }
    }

    /// Returns the reply without its payers, if it is a JSON object.
    pub fn read(&mut self, body: impl Read) -> io::Result<Option<Value>> {
        let body = Allowed { bytes: body, allowance: self.allowance, max_bytes: self.max_bytes };
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(body));
        let reply = Object { reader: self, kind: Kind::Layer }.deserialize(&mut json);
        match reply.and_then(|reply| json.end().map(|()| reply)) {
            Err(error) if error.is_io() => Err(error.into()),
            reply => Ok(reply.ok().filter(Value::is_object)),
        }
    }

    /// The state in the call's `result`, without its payers.
    pub fn state(&self, result: &Value) -> Result<Option<ContractState>, Unreachable> {
        let Some(state) = unwrap_state(result)? else { return Ok(None) };
        // Payers are handed on before it is known which object is the state. So it is checked only
        // now that they all came from that object.
        if self.lists != usize::from(state["delegates"] == STAND_IN) {
            return Err(Unreachable::new("the reply has delegates outside the state"));
        }
        ContractState::read(state).map(Some)
    }

    fn read_layer<'de, A: MapAccess<'de>>(&mut self, mut members: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(name) = members.next_key::<String>()? {
            let value = match name.as_str() {
                "result" | "data" | "state" => {
                    members.next_value_seed(Object { reader: self, kind: Kind::Layer })?
                }
                "delegates" => {
                    members.next_value_seed(Object { reader: self, kind: Kind::Payers })?
                }
                name if MEMBERS.contains(&name) => members.next_value()?,
                _ => {
                    members.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            kept.insert(name, value);
        }
        Ok(kept.into())
    }

    fn read_payers<'de, A: MapAccess<'de>>(&mut self, mut payers: A) -> Result<Value, A::Error> {
        self.lists += 1;
        while let Some((address, delegate)) = payers.next_entry::<String, Value>()? {
            if let Err(refusal) = (self.on_payer)(&address, Delegate::read(&delegate)) {
                return Err(de::Error::custom(self.refusal.insert(refusal)));
            }
            self.payers = self.payers.saturating_add(1);
            // A state has one list. If further ones earned room too, the members between them
            // could fill any memory.
            if self.lists == 1 {
                let more = self.allowance.get().saturating_add(BYTES_PER_PAYER);
                self.allowance.set(more.min(self.max_bytes));
            }
        }
        Ok(STAND_IN)
    }
}

impl<'de> DeserializeSeed<'de> for Object<'_, '_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        json.deserialize_any(self)
    }
}

impl Object<'_, '_, '_> {
    /// What is kept of a value that is not an object. In place of the payers it means that there
    /// are none, and in place of a layer it causes an error later.
    fn other<E>(self) -> Result<Value, E> {
        Ok(if matches!(self.kind, Kind::Layer) { STAND_IN } else { Value::Null })
    }
}

impl<'de> Visitor<'de> for Object<'_, '_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Value, A::Error> {
        match self.kind {
            Kind::Layer => self.reader.read_layer(members),
            Kind::Payers => self.reader.read_payers(members),
        }
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        IgnoredAny.visit_seq(items)?;
        self.other()
    }

    fn visit_str<E>(self, _: &str) -> Result<Value, E> {
        self.other()
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value, E> {
        self.other()
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value, E> {
        self.other()
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        self.other()
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value, E> {
        self.other()
    }
}

impl<R: Read> Read for Allowed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| ureq::Error::BodyExceedsLimit(self.max_bytes).into_io())?);
        Ok(count)
    }
}
