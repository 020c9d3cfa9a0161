//! Reading, and the checks on all that is read.

use std::{collections::HashMap, iter};

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    Client, Error, Feed, Result,
    connection::{Data, escape},
};
use crate::{
    Key, Prefix, Record,
    host::ClockState,
    merkle::{Proof, SignedRoot},
    record::{AccountId, Blob, Hash, Height, Moment, PublicKey, Timestamp},
    store::{Checkpoint, Cursor, KeyState, PathMeta, Usage, public_keys},
    verify::Unchecked,
};

/// Enough for all parts of any blob, so that they come from one view.
const PAGE_RECORDS: usize = 256;

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    data: Vec<Record>,
    next: Option<String>,
}

/// What a node keeps under one key.
#[derive(Deserialize)]
pub(super) struct KeyReply {
    #[serde(rename = "data")]
    pub state: KeyState,
    /// A record that is kept although it is not active.
    pub lapsed: Option<Record>,
    /// The time by which the node dates writes. Other implementations do not give it.
    pub now: Option<Timestamp>,
    pub clock: Option<ClockState>,
}

impl Client {
    /// The active record under `key`. One that has expired by this client's clock is absent.
    ///
    /// If the node lacks it and cannot tell whether it exists, the error is
    /// [`Declined`](Error::Declined) with the cause `not_ready` or `not_subscribed`.
    pub fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.find(&format!("key={key}"), |record| record.key() == key.as_str())
    }

    /// The value under `key`, read as JSON. A sealed one needs [`Record::open_as`].
    pub fn get_as<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        Ok(self.get(key)?.as_ref().map(Record::value_as).transpose()?)
    }

    /// The active record with this record hash.
    pub fn get_by_hash(&self, hash: Hash) -> Result<Option<Record>> {
        self.find(&format!("hash={}", hash.reversed()), |record| record.hash() == hash)
    }

    /// The record under `key`, even if it has expired or its signer has lost the name.
    pub fn get_retained(&self, key: &Key) -> Result<Option<Record>> {
        let reply = self.fetch_key(key)?;
        Ok(reply.state.record.or(reply.lapsed))
    }

    /// What `key` holds by the node's clock, and the seq with which to replace it.
    pub fn key_state(&self, key: &Key) -> Result<KeyState> {
        Ok(self.fetch_key(key)?.state)
    }

    /// Streams the active records under `prefix` in key order, from the key after `after`.
    ///
    /// They come in pages of 256, each from a view of its own. It ends after an error.
    pub fn list<'a>(
        &'a self,
        prefix: &Prefix,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.list_up_to(prefix, after, usize::MAX)
    }

    /// Like [`list`](Self::list), but asks the node for no more than `limit` records at a time, and
    /// ends after so many.
    pub fn list_up_to<'a>(
        &'a self,
        prefix: &Prefix,
        after: Option<&str>,
        limit: usize,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        let prefix = prefix.clone();
        let mut next = Some(after.unwrap_or_default().to_owned());
        let pages = iter::from_fn(move || {
            Some(match self.page(&prefix, &next.take()?, limit.min(PAGE_RECORDS)) {
                Ok(page) => {
                    next = page.next;
                    Vec::from_iter(page.data.into_iter().map(Ok))
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten().take(limit)
    }

    /// The content of the blob whose manifest is under `key`.
    pub fn get_blob(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        Ok(self.read_blob(key)?.map(Blob::into_content))
    }

    /// The same with its manifest, which opening a sealed blob needs.
    pub fn read_blob(&self, key: &Key) -> Result<Option<Blob>> {
        let path = key.blob_path()?;
        let parts = self.page(&Prefix::new(path)?, "", PAGE_RECORDS)?.data.into_iter();
        let mut parts: HashMap<_, _> = parts.map(|part| (part.key().into_owned(), part)).collect();
        let Some(head) = parts.remove(key.as_str()) else {
            // Unlike a listing, a get fails if the node cannot tell whether the blob exists.
            self.get(key)?;
            return Ok(None);
        };
        let blob = Blob::join::<Error>(head, |chunk| Ok(parts.remove(chunk)));
        blob.map(Some).map_err(Error::untrusted)
    }

    /// Like [`Store::find_public_key`](crate::Store::find_public_key). The key is checked against
    /// the id, so a node cannot give a wrong one.
    pub fn find_public_key(
        &self,
        account: AccountId,
        mailbox: Option<AccountId>,
    ) -> Result<Option<PublicKey>> {
        public_keys::find(account, mailbox, |prefix, limit| self.list_up_to(prefix, None, limit))
    }

    /// Follows the keys under `prefix`, or all keys, from `cursor` or else from now.
    ///
    /// To keep a copy, call this first and list afterwards. A change's record is verified; one
    /// that comes without a record is only the node's word.
    pub fn watch(&self, prefix: Option<&Prefix>, cursor: Option<Cursor>) -> Result<Feed> {
        Feed::open(self, prefix, cursor)
    }

    /// The node's count of the active records under `prefix`, or of all.
    pub fn usage(&self, prefix: Option<&Prefix>) -> Result<Usage> {
        let route = match prefix {
            Some(prefix) => format!("/v3/dkvs/usage?prefix={prefix}"),
            None => "/v3/dkvs/usage/total".into(),
        };
        self.fetch(&route).map(|Data { data }| data)
    }

    /// The node's summary of a collection.
    pub fn path_meta(&self, path: &Prefix) -> Result<PathMeta> {
        self.fetch(&format!("/v3/dkvs/path-meta?path={path}")).map(|Data { data }| data)
    }

    /// The node's roots and counts.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.get_json("/v3/dkvs/checkpoint").map(|Data { data }| data)
    }

    /// The node's Merkle root, signed. Check it with [`SignedRoot::verify`].
    pub fn signed_root(&self) -> Result<SignedRoot> {
        self.get_json("/v3/dkvs/root").map(|Data { data }| data)
    }

    /// A proof about `key`, and the node's signed root unless the node holds only some records.
    /// Check the proof with [`Proof::verify`], against a root that you trust.
    pub fn prove(&self, key: &Key) -> Result<(Proof, Option<SignedRoot>)> {
        #[derive(Deserialize)]
        struct Proven {
            data: Proof,
            signed_root: Option<SignedRoot>,
        }
        self.fetch(&format!("/v3/dkvs/proof?key={key}"))
            .map(|Proven { data, signed_root }| (data, signed_root))
    }

    pub(super) fn fetch_key(&self, key: &Key) -> Result<KeyReply> {
        let reply: KeyReply = self.fetch(&format!("/v3/dkvs/key?key={key}"))?;
        for record in reply.state.record.iter().chain(&reply.lapsed) {
            self.check(record, record.key() == key.as_str() && !record.is_delete())?;
        }
        Ok(reply)
    }

    /// Checks a record that the node returned.
    pub(super) fn check(&self, record: &Record, was_asked_for: bool) -> Result<()> {
        check_asked_for(record, was_asked_for)?;
        self.verify(vec![record.clone()]).map(drop)
    }

    /// Verifies records that the node returned, and hands them back. Expiry is not checked, because
    /// an honest node's record can expire on its way here.
    pub(super) fn verify(&self, records: Vec<Record>) -> Result<Vec<Record>> {
        let now = self.now().time;
        let as_issued = |record: Record| {
            // A local node shares our clock, and may have stored the record when that was ahead.
            let time =
                if self.is_local { record.issue_time() } else { record.issue_time().min(now) };
            Unchecked { record, now: Moment { time, height: Height(0) }, from_peer: true }
        };
        let mut verified = Vec::with_capacity(records.len());
        for checked in self.verifier.check_each(records.into_iter().map(as_issued).collect()) {
            let (record, verdict) = match checked {
                Ok(record) => {
                    let verdict = record.check_signer();
                    (record.into_record(), verdict)
                }
                Err((record, refusal)) => (record, Err(refusal)),
            };
            verdict.map_err(|refusal| Error::untrusted(refusal.about(record.key_bytes())))?;
            verified.push(record);
        }
        Ok(verified)
    }

    fn find(&self, query: &str, fits: impl Fn(&Record) -> bool) -> Result<Option<Record>> {
        let record: Record = match self.fetch(&format!("/v3/dkvs/records?{query}")) {
            Ok(Data { data }) => data,
            Err(error) if error.is_declined_as("not_found") => return Ok(None),
            Err(error) => return Err(error),
        };
        self.check(&record, fits(&record) && !record.is_delete())?;
        Ok(Some(record).filter(|record| !record.is_expired(self.now())))
    }

    fn page(&self, prefix: &Prefix, after: &str, limit: usize) -> Result<Listing> {
        let query = format!("prefix={prefix}&after={}&limit={limit}", escape(after));
        let mut page: Listing =
            self.fetch(&format!("/v3/dkvs/records/prefix?{query}&total=false"))?;
        let mut last = after.as_bytes();
        for record in &page.data {
            let key = record.key_bytes();
            check_asked_for(record, prefix.matches(key) && key > last && !record.is_delete())?;
            last = key;
        }
        page.data = self.verify(page.data)?;
        // The next page starts after the last checked key, whatever the node's `next` says, so
        // that a node cannot lead a listing in a circle.
        page.next = page.next.and(page.data.last()).map(|last| last.key().into_owned());
        let now = self.now();
        page.data.retain(|record| !record.is_expired(now));
        Ok(page)
    }
}

pub(super) fn check_asked_for(record: &Record, was_asked_for: bool) -> Result<()> {
    if was_asked_for {
        return Ok(());
    }
    Err(Error::not_asked_for(&record.key()))
}
