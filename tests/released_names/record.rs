//! `sealkv::record`

use std::{
    borrow::Cow,
    error::Error as StdError,
    fmt::{Debug, Display},
    io,
    ops::{Add, Sub},
    result::Result as StdResult,
    str::FromStr,
    time::Duration,
};

use sealkv::{
    Network,
    client::Error,
    merkle::ProofError,
    private::Time,
    record::{
        AccountId, BlobLimits, Cause, DecodeError, Draft, Event, FeeProof, Fields, Filter,
        FilterKind, Hash, Height, Key, Manifest, Moment, Namespace, ParseError, Prefix, PublicKey,
        Rank, Record, Refusal, Signer, Timestamp, name_id,
    },
};
use serde::{Serialize, de::DeserializeOwned};

use crate::is;

fn constants_and_functions() {
    let _: fn(&str) -> String = name_id;
}

fn account_id() {
    implements!(AccountId: Send + Sync + Copy + Debug + Ord + std::hash::Hash + Serialize);
    implements!(AccountId: DeserializeOwned + FromStr<Err = ParseError> + Display);
}

fn blob_limits(it: &BlobLimits) {
    implements!(BlobLimits: Send + Sync + Copy + Debug + Eq + Default);
    let _: &usize = &it.total_bytes;
    let _: &usize = &it.chunk_bytes;
    let _: &usize = &it.chunks;
}

fn cause(it: Cause) {
    implements!(Cause: Send + Sync + Copy + Debug + Eq + std::hash::Hash);
    implements!(&'static str: From<Cause>);
    implements!(&'static str: From<&'static Cause>);
    match it {
        Cause::InvalidRecord
        | Cause::TooLarge
        | Cause::InvalidKey
        | Cause::InvalidNamespace
        | Cause::IssuedInFuture
        | Cause::Expired
        | Cause::InvalidTtl
        | Cause::InvalidSeq
        | Cause::InvalidSignature
        | Cause::PermissionDenied
        | Cause::Unresolved
        | Cause::MailboxFull
        | Cause::FeeProofRequired
        | Cause::InvalidFeeProof
        | Cause::FeeCapacityExceeded
        | Cause::InvalidManifest
        | Cause::InvalidChunk
        | Cause::InvalidSnapshot
        | Cause::TooManySubscriptions => {}
        _ => {}
    }
    let _: fn(Cause) -> &'static str = Cause::protocol_text;
}

fn decode_error(it: DecodeError) {
    implements!(DecodeError: Send + Sync + Copy + Eq + StdError);
    implements!(ProofError: From<DecodeError>);
    implements!(Refusal: From<DecodeError>);
    match it {
        DecodeError::OverLimit { found, limit } => is::<(u64, usize)>((found, limit)),
        DecodeError::Invalid(value) => is::<&'static str>(value),
        DecodeError::Truncated | DecodeError::BadLength | DecodeError::Trailing => {}
        _ => {}
    }
}

fn draft() {
    implements!(Draft: Send + Sync + Clone + Debug);
    let _: fn(&Key) -> Draft = Draft::delete;
    let _: fn(&Record) -> StdResult<Draft, Refusal> = Draft::revise;
    let _: fn(Draft, Duration) -> Draft = Draft::ttl;
    let _: fn(Draft, Height) -> Draft = Draft::expiry_height;
    let _: fn(Draft, &FeeProof) -> Draft = Draft::fee_proof;
    let _: fn(&Draft) -> &Key = Draft::key;
    let _: fn(&Draft, &Signer, u64, Timestamp) -> StdResult<Record, Refusal> = Draft::sign;
    let _: fn(&Draft, &Signer, u64, Timestamp, &BlobLimits) -> StdResult<Vec<Record>, Refusal> =
        Draft::sign_blob;
    fn new(key: &Key, value: impl Into<Vec<u8>>) -> Draft {
        Draft::new(key, value)
    }
}

fn event(it: Event) {
    implements!(Event: Send + Sync + Copy + Debug + Eq);
    match it {
        Event::Put
        | Event::Update
        | Event::Tombstone
        | Event::MailboxMessage
        | Event::CheckpointReady
        | Event::SnapshotReady
        | Event::Renewal => {}
        _ => {}
    }
    let _: fn(u8) -> Option<Event> = Event::from_repr;
    let _: fn(u8, &Record) -> Option<Event> = Event::carrying;
}

fn fee_proof(it: FeeProof) {
    implements!(FeeProof: Send + Sync + Clone + Debug + Eq);
    match it {
        FeeProof::Oneshot { pool_contract, payer, payment_txid, paid_amount } => {
            is::<(String, String, String, String)>((
                pool_contract,
                payer,
                payment_txid,
                paid_amount,
            ))
        }
        FeeProof::Lease { pool_contract, lease_contract, plan_id } => {
            is::<(String, String, String)>((pool_contract, lease_contract, plan_id))
        }
        FeeProof::Autopay { pool_contract } => is::<String>(pool_contract),
        FeeProof::FreeLocal => {}
        _ => {}
    }
    let _: fn(&[u8]) -> StdResult<FeeProof, Refusal> = FeeProof::decode;
    let _: fn(&FeeProof) -> Vec<u8> = FeeProof::encode;
    let _: fn(&FeeProof) -> bool = FeeProof::is_complete;
}

fn fields<'a>(
    Fields {
        version,
        key,
        value,
        pubkey,
        signature,
        seq,
        issue_time,
        ttl,
        expiry_height,
        fee_proof,
        flags,
    }: Fields<'a>,
) {
    implements!(Fields<'static>: Send + Sync + Copy + Debug + Default + Eq);
    let _: u32 = version;
    let _: &'a [u8] = key;
    let _: &'a [u8] = value;
    let _: &'a [u8] = pubkey;
    let _: &'a [u8] = signature;
    let _: u64 = seq;
    let _: u64 = issue_time;
    let _: u64 = ttl;
    let _: u64 = expiry_height;
    let _: &'a [u8] = fee_proof;
    let _: u32 = flags;
    let _: fn(&Fields<'a>) -> Hash = Fields::signing_hash;
}

fn filter() {
    implements!(Filter: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(Filter: From<Prefix> + FromStr<Err = Refusal> + Display);
    let _: usize = Filter::MAX_COUNT;
    let _: fn(&str, &str) -> StdResult<Filter, Refusal> = Filter::new;
    let _: fn(&Filter) -> FilterKind = Filter::kind;
    let _: fn(&Filter) -> &Prefix = Filter::target;
    fn matches(it: &Filter, key: impl AsRef<[u8]>) -> bool {
        Filter::matches(it, key)
    }
}

fn filter_kind(it: FilterKind) {
    implements!(FilterKind: Send + Sync + Display + Copy + Debug + Ord + std::hash::Hash);
    implements!(FilterKind: Serialize);
    match it {
        FilterKind::Key | FilterKind::Mailbox | FilterKind::Prefix | FilterKind::Service => {}
        _ => {}
    }
}

fn hash() {
    implements!(Hash: Send + Sync + Copy + Default + Ord + std::hash::Hash + Serialize);
    implements!(Hash: DeserializeOwned + From<[u8; 32]> + AsRef<[u8]> + FromStr<Err = ParseError>);
    implements!(Hash: Display + Debug);
    let _: fn(Hash) -> Hash = Hash::reversed;
    let _: fn(&Hash) -> &[u8; 32] = Hash::as_bytes;
    fn of(bytes: impl AsRef<[u8]>) -> Hash {
        Hash::of(bytes)
    }
    fn double(bytes: impl AsRef<[u8]>) -> Hash {
        Hash::double(bytes)
    }
}

fn height() {
    implements!(Height: Send + Sync + Serialize + DeserializeOwned + Copy + Debug + Default + Ord);
    implements!(Height: std::hash::Hash + Display);
    let _: fn(u64) -> Height = Height;
}

fn key() {
    implements!(Key: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(Key: FromStr<Err = Refusal> + AsRef<[u8]> + Display);
    implements!(Prefix: From<Key>);
    let _: fn(AccountId, &str) -> StdResult<Key, Refusal> = Key::personal;
    let _: fn(AccountId, &str) -> StdResult<Key, Refusal> = Key::blob;
    let _: fn(AccountId, AccountId, &str) -> StdResult<Key, Refusal> = Key::message;
    let _: fn(&Key) -> &str = Key::as_str;
    let _: fn(&Key) -> Namespace = Key::namespace;
    let _: fn(&Key) -> Option<Prefix> = Key::collection;
    fn new(key: impl Into<String>) -> StdResult<Key, Refusal> {
        Key::new(key)
    }
}

fn manifest() {
    implements!(Manifest: Send + Sync + Clone + Debug + Eq);
    let _: fn(&[u8], &BlobLimits) -> StdResult<Manifest, Refusal> = Manifest::parse;
    let _: fn(&Manifest) -> usize = Manifest::total_size;
    let _: fn(&Manifest) -> usize = Manifest::chunk_size;
    let _: fn(&Manifest) -> &[Hash] = Manifest::chunk_hashes;
    fn join<E: From<Refusal>>(
        head: &Record,
        chunk: impl FnMut(&str) -> StdResult<Option<Record>, E>,
    ) -> StdResult<Vec<u8>, E> {
        Manifest::join(head, chunk)
    }
}

fn moment(Moment { time, height }: Moment) {
    implements!(Moment: Send + Sync + Copy + Debug + Default + Eq + Serialize + DeserializeOwned);
    let _: Timestamp = time;
    let _: Height = height;
}

fn namespace(it: Namespace) {
    implements!(Namespace: Send + Sync + Display + Copy + Debug + Ord + std::hash::Hash);
    implements!(Namespace: Serialize + DeserializeOwned);
    match it {
        Namespace::Blob
        | Namespace::Mail
        | Namespace::Name
        | Namespace::Personal
        | Namespace::Svc
        | Namespace::Sys
        | Namespace::Tmp => {}
        _ => {}
    }
    let _: fn(u8) -> Option<Namespace> = Namespace::from_repr;
}

fn parse_error() {
    implements!(ParseError: Send + Sync + Copy + Eq + StdError);
}

fn prefix() {
    implements!(Prefix: Send + Sync + Clone + Debug + Ord + std::hash::Hash + Serialize);
    implements!(Prefix: FromStr<Err = Refusal> + AsRef<[u8]> + Display + From<Key>);
    implements!(Filter: From<Prefix>);
    let _: fn(&str) -> StdResult<Prefix, Refusal> = Prefix::new;
    let _: fn(&Prefix) -> &str = Prefix::as_str;
    fn matches(it: &Prefix, key: impl AsRef<[u8]>) -> bool {
        Prefix::matches(it, key)
    }
}

fn public_key() {
    implements!(PublicKey: Send + Sync + Copy + Ord + std::hash::Hash + Serialize);
    implements!(PublicKey: DeserializeOwned + FromStr<Err = ParseError>);
    implements!(PublicKey: TryFrom<String, Error = ParseError> + Display + Debug);
    let _: fn(&[u8]) -> StdResult<PublicKey, ParseError> = PublicKey::from_sec1;
    let _: fn(&PublicKey) -> &[u8; 33] = PublicKey::as_bytes;
    let _: fn(&PublicKey) -> AccountId = PublicKey::account_id;
    let _: fn(&PublicKey, Network) -> String = PublicKey::address;
}

fn rank() {
    implements!(Rank: Send + Sync + Copy + Debug + Ord);
}

fn record() {
    implements!(Record: Send + Sync + DeserializeOwned + Serialize + Clone + Eq + Debug);
    let _: fn(&Record, Moment) -> bool = Record::is_expired;
    let _: fn(&Record, &Record) -> bool = Record::ends_before;
    let _: fn(&Record) -> Option<FeeProof> = Record::fee_proof;
    let _: fn(&[u8]) -> StdResult<Record, Refusal> = Record::from_json;
    let _: usize = Record::MAX_BYTES;
    let _: fn(Fields<'_>) -> StdResult<Record, Refusal> = Record::new;
    let _: fn(&[u8]) -> StdResult<Record, DecodeError> = Record::decode;
    let _: fn(&Record) -> &[u8] = Record::as_bytes;
    let _: fn(&Record) -> Fields<'_> = Record::fields;
    let _: fn(&Record) -> Cow<'_, str> = Record::key;
    let _: fn(&Record) -> &[u8] = Record::value;
    let _: fn(&Record) -> AccountId = Record::account_id;
    let _: fn(&Record) -> u64 = Record::seq;
    let _: fn(&Record) -> Timestamp = Record::issue_time;
    let _: fn(&Record) -> Option<Duration> = Record::ttl;
    let _: fn(&Record) -> Option<Height> = Record::expiry_height;
    let _: fn(&Record) -> bool = Record::is_delete;
    let _: fn(&Record) -> Hash = Record::hash;
    let _: fn(&Record) -> Rank = Record::rank;
    let _: fn(&Record, &Record) -> bool = Record::renews;
    let _: fn(&Record, Moment) -> StdResult<(), Refusal> = Record::verify;
}

fn refusal() {
    implements!(Refusal: Send + Sync + From<DecodeError> + Clone + Eq + StdError);
    let _: fn(&Refusal) -> Cause = Refusal::cause;
    let _: fn(&Refusal) -> &str = Refusal::detail;
}

fn signer() {
    implements!(Signer: Send + Sync + Clone + FromStr<Err = ParseError> + Debug);
    let _: fn() -> io::Result<Signer> = Signer::generate;
    let _: fn(&[u8; 32]) -> StdResult<Signer, ParseError> = Signer::from_secret;
    let _: fn(&Signer) -> [u8; 32] = Signer::secret;
    let _: fn(&Signer) -> PublicKey = Signer::public_key;
    let _: fn(&Signer) -> AccountId = Signer::account_id;
    let _: fn(&Signer, Hash) -> Vec<u8> = Signer::sign_digest;
}

fn timestamp() {
    implements!(Timestamp: Send + Sync + Serialize + DeserializeOwned + Copy + Debug + Default);
    implements!(Timestamp: Ord + std::hash::Hash + Add<Duration, Output = Timestamp>);
    implements!(Timestamp: Sub<Duration, Output = Timestamp>);
    implements!(Time: From<Timestamp>);
    let _: fn(u64) -> Timestamp = Timestamp;
    let _: fn(Timestamp, Timestamp) -> Duration = Timestamp::since;
}
