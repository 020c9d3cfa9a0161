//! The message with which each side of a connection introduces itself.

use std::net::Ipv6Addr;

use crate::record::{
    DecodeError,
    codec::{Put, Reader},
};

/// The limit of the user agent, and of the validator id.
const MAX_TEXT_BYTES: usize = 256;

/// The bits by which a node says what it offers.
pub mod services {
    /// Serves the chain. Reference nodes that dial out expect it.
    pub const NETWORK: u64 = 1 << 0;
    /// Serves witness data. Reference nodes that dial out expect it.
    pub const WITNESS: u64 = 1 << 3;
    /// Stores every record. Core and bootstrap nodes set it too, and have no bit of their own.
    pub const MINER: u64 = 1 << 33;
    /// An extension of ours: the one-byte cursor `01` skips to a session's delete commands.
    pub const SKIP_TO_DELETES: u64 = 1 << 48;
    /// An extension of ours: it answers requests about ranges of its Merkle trees.
    pub const RANGES: u64 = 1 << 49;
    /// An extension of ours: it tells a peer of changes that it could not announce, and syncs when
    /// it is told.
    pub const GAPS: u64 = 1 << 50;
    /// An extension of ours: it opens a session at the cursor of an earlier one.
    pub const RESUME: u64 = 1 << 51;
}

/// What a node claims about itself. Nothing in it is proven.
///
/// The payload may have 358 bytes, of which 85 are fixed. That leaves 273 for the user agent and
/// the validator id with their lengths, though each alone may have 256.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version {
    /// The protocol's revision.
    pub protocol: i32,
    /// Bits from [`services`].
    pub services: u64,
    /// Unix seconds.
    pub timestamp: i64,
    /// The other side, as the sender sees it.
    pub receiver: Address,
    /// The sender, as it sees itself.
    pub sender: Address,
    /// A random number, by which a node notices that it dialled itself.
    pub nonce: u64,
    /// The sender's software.
    pub user_agent: Vec<u8>,
    /// The height of the sender's chain.
    pub height: i32,
    /// Whether the sender wants to hear of transactions.
    pub relay: bool,
    /// The sender's public key as hex text, or nothing.
    pub validator_id: Vec<u8>,
}

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// Bits from [`services`].
    pub services: u64,
    /// An IPv6 address, or a mapped IPv4 one.
    pub ip: Ipv6Addr,
    /// The TCP port.
    pub port: u16,
}

impl Version {
    /// The revision that we speak.
    pub const PROTOCOL: i32 = 70016;

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let text = |reader: &mut Reader<'_>| reader.varbytes(MAX_TEXT_BYTES).map(Vec::from);
        Ok(Self {
            protocol: reader.u32()?.cast_signed(),
            services: reader.u64()?,
            timestamp: reader.u64()?.cast_signed(),
            receiver: Address::read(reader)?,
            sender: optional(reader, Address::read)?,
            nonce: optional(reader, Reader::u64)?,
            user_agent: optional(reader, text)?,
            height: optional(reader, Reader::u32)?.cast_signed(),
            // Nodes from before this field always wanted transactions.
            relay: reader.is_empty() || reader.u8()? != 0,
            validator_id: optional(reader, text)?,
        })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.put(self.protocol.to_le_bytes()).put_u64(self.services);
        out.put(self.timestamp.to_le_bytes());
        self.receiver.write(out);
        self.sender.write(out);
        out.put_u64(self.nonce).put_varbytes(&self.user_agent);
        out.put(self.height.to_le_bytes()).put([u8::from(self.relay)]);
        if !self.validator_id.is_empty() {
            out.put_varbytes(&self.validator_id);
        }
    }
}

impl Address {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            services: reader.u64()?,
            ip: reader.array::<16>()?.into(),
            port: u16::from_be_bytes(reader.array()?),
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put_u64(self.services).put(self.ip.octets()).put(self.port.to_be_bytes());
    }
}

impl Default for Address {
    fn default() -> Self {
        Self { services: 0, ip: Ipv6Addr::UNSPECIFIED, port: 0 }
    }
}

/// Reads a field before which the message may end.
fn optional<'a, T: Default>(
    reader: &mut Reader<'a>,
    read: impl FnOnce(&mut Reader<'a>) -> Result<T, DecodeError>,
) -> Result<T, DecodeError> {
    if reader.is_empty() { Ok(T::default()) } else { read(reader) }
}
