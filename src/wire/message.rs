//! The messages, and the encoding of their payloads.

use super::{
    Command, MAX_LIST_ITEMS, RangeReply, RangeRequest, SyncPage, SyncRequest, Version, list,
};
use crate::record::{
    DecodeError, Hash, MAX_KEY_BYTES, Record,
    codec::{Put, Reader},
};

/// A frame's payload. Keys and records in it are well encoded, and otherwise unchecked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// Opens the handshake.
    Version(Box<Version>),
    /// Ends the handshake.
    Verack,
    /// An optional part of the handshake.
    SendAddrV2,
    /// Asks for a pong with this nonce.
    Ping(u64),
    /// Echoes a ping's nonce.
    Pong(u64),
    /// Announces one record.
    Notify {
        /// The number of an [`Event`](crate::record::Event); never 0.
        event: u8,
        /// The encoded record. It stays bytes, since a bad one does not end the connection.
        data: Vec<u8>,
    },
    /// Lists records that the sender holds.
    Inv(Vec<InvItem>),
    /// Asks for records.
    Get {
        /// Those wanted by key.
        keys: Vec<Vec<u8>>,
        /// Those wanted by record hash.
        hashes: Vec<Hash>,
    },
    /// Answers a get.
    Data {
        /// What was found.
        records: Vec<Record>,
        /// The key hashes and record hashes of what was not.
        not_found: Vec<Hash>,
    },
    /// Asks for a sync page.
    SyncRequest(SyncRequest),
    /// Carries a sync page.
    SyncResponse(SyncPage),
    /// Asks about ranges.
    RangeRequest(RangeRequest),
    /// Answers a request about ranges.
    RangeReply(RangeReply),
    /// Says that some changes were not announced, so that only a sync will bring them.
    Gap,
}

/// A record that a peer says it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvItem {
    /// The record's key.
    pub key: Vec<u8>,
    /// The record hash.
    pub hash: Hash,
    /// The key's revision.
    pub seq: u64,
}

impl Message {
    /// The command under which the message is framed.
    pub fn command(&self) -> Command {
        match self {
            Self::Version(_) => Command::Version,
            Self::Verack => Command::Verack,
            Self::SendAddrV2 => Command::SendAddrV2,
            Self::Ping(_) => Command::Ping,
            Self::Pong(_) => Command::Pong,
            Self::Notify { .. } => Command::Notify,
            Self::Inv(_) => Command::Inv,
            Self::Get { .. } => Command::Get,
            Self::Data { .. } => Command::Data,
            Self::SyncRequest(_) => Command::SyncRequest,
            Self::SyncResponse(_) => Command::SyncResponse,
            Self::RangeRequest(_) => Command::RangeRequest,
            Self::RangeReply(_) => Command::RangeReply,
            Self::Gap => Command::Gap,
        }
    }

    pub(super) fn decode(command: Command, payload: &[u8]) -> Result<Self, DecodeError> {
        let reader = &mut Reader(payload);
        let message = match command {
            // Newer protocols add fields at the end of this message, so extra bytes are ignored.
            Command::Version => return Ok(Self::Version(Box::new(Version::read(reader)?))),
            Command::Verack => Self::Verack,
            Command::SendAddrV2 => Self::SendAddrV2,
            Command::Ping => Self::Ping(reader.u64()?),
            Command::Pong => Self::Pong(reader.u64()?),
            Command::Notify => read_notify(reader)?,
            Command::Inv => Self::Inv(list::read(reader, MAX_LIST_ITEMS, read_inv_item)?),
            Command::Get => Self::Get {
                keys: list::read(reader, MAX_LIST_ITEMS, read_key)?,
                hashes: list::read(reader, MAX_LIST_ITEMS, Reader::hash)?,
            },
            Command::Data => Self::Data {
                records: list::read_records(reader)?,
                not_found: list::read(reader, MAX_LIST_ITEMS, Reader::hash)?,
            },
            Command::SyncRequest => Self::SyncRequest(SyncRequest::read(reader)?),
            Command::SyncResponse => Self::SyncResponse(SyncPage::read(reader)?),
            Command::RangeRequest => Self::RangeRequest(RangeRequest::read(reader)?),
            Command::RangeReply => Self::RangeReply(RangeReply::read(reader)?),
            Command::Gap => Self::Gap,
        };
        reader.finish()?;
        Ok(message)
    }

    pub(super) fn write_payload(&self, out: &mut Vec<u8>) {
        match self {
            Self::Version(version) => version.write(out),
            Self::Verack | Self::SendAddrV2 | Self::Gap => {}
            Self::Ping(nonce) | Self::Pong(nonce) => {
                out.put_u64(*nonce);
            }
            Self::Notify { event, data } => {
                out.put([*event]).put_varbytes(data);
            }
            Self::Inv(items) => list::write(out, items, |out, item| {
                out.put_varbytes(&item.key).put(item.hash).put_u64(item.seq)
            }),
            Self::Get { keys, hashes } => {
                list::write(out, keys, |out, key| out.put_varbytes(key));
                list::write(out, hashes, |out, hash| out.put(hash));
            }
            Self::Data { records, not_found } => {
                list::write_records(out, records);
                list::write(out, not_found, |out, hash| out.put(hash));
            }
            Self::SyncRequest(request) => request.write(out),
            Self::SyncResponse(page) => page.write(out),
            Self::RangeRequest(request) => request.write(out),
            Self::RangeReply(reply) => reply.write(out),
        }
    }
}

fn read_notify(reader: &mut Reader<'_>) -> Result<Message, DecodeError> {
    match (reader.u8()?, reader.varbytes(Record::MAX_BYTES)?) {
        (0, _) => Err(DecodeError::Invalid("the event type is 0")),
        (_, []) => Err(DecodeError::Invalid("it carries no data")),
        (event, data) => Ok(Message::Notify { event, data: data.to_vec() }),
    }
}

fn read_inv_item(reader: &mut Reader<'_>) -> Result<InvItem, DecodeError> {
    Ok(InvItem { key: read_key(reader)?, hash: reader.hash()?, seq: reader.u64()? })
}

fn read_key(reader: &mut Reader<'_>) -> Result<Vec<u8>, DecodeError> {
    reader.varbytes(MAX_KEY_BYTES).map(Vec::from)
}
