//! A client that writes, deletes and replaces blobs over REST, and knows what the node must hold.

use std::collections::BTreeMap;

use fastrand::Rng;
use sealkv::{
    Draft, Key, Outcome, Signer,
    client::{self, Client},
    record::BlobLimits,
};
use sealkv_testkit::signers::signer;

const KEYS: u32 = 24;

/// A key's value, or `None` if it is deleted.
type Value = Option<Vec<u8>>;

pub struct Writer {
    signer: Signer,
    rng: Rng,
    seq: u64,
    acknowledged: BTreeMap<Key, Value>,
    /// The write that got no acknowledgement, and may or may not have been stored.
    in_doubt: Option<(Key, Value)>,
    pub writes: u64,
}

impl Writer {
    pub fn new(seed: u64) -> Self {
        let (signer, rng) = (signer(&format!("writer {seed}")), Rng::with_seed(seed));
        Self { signer, rng, seq: 0, acknowledged: BTreeMap::new(), in_doubt: None, writes: 0 }
    }

    /// Overwrites or deletes one of a few records, or a blob.
    pub fn change(&mut self, node: &Client) -> client::Result<()> {
        let (key, bytes) = if self.rng.u8(..6) == 0 {
            (Key::blob(self.signer.account_id(), "file"), self.rng.usize(1..40_000))
        } else {
            let path = self.rng.u32(..KEYS).to_string();
            (Key::personal(self.signer.account_id(), &path), self.rng.usize(1..3000))
        };
        let value = (self.rng.u8(..5) > 0).then(|| self.value(bytes));
        self.write(node, key.unwrap(), value)
    }

    /// Adds a large record under a new key.
    pub fn grow(&mut self, node: &Client) -> client::Result<()> {
        let key = Key::personal(self.signer.account_id(), &format!("new/{}", self.seq)).unwrap();
        let value = self.value(14_000);
        self.write(node, key, Some(value))
    }

    /// Puts a large record after each key that `change` writes. Those then lie too far apart to go
    /// straight into their column, so the write buffer makes runs of them.
    pub fn scatter(&mut self, node: &Client) -> client::Result<()> {
        (0..KEYS).try_for_each(|number| {
            let key = Key::personal(self.signer.account_id(), &format!("{number}/gap")).unwrap();
            let value = self.value(10_000);
            self.write(node, key, Some(value))
        })
    }

    /// Checks that the node holds every acknowledged write, and the one in doubt whole or not at all.
    #[track_caller]
    pub fn verify(&mut self, node: &Client) {
        if let Some((key, value)) = self.in_doubt.take() {
            let is_stored = read(node, &key) == value;
            let held = self.acknowledged.entry(key).or_default();
            if is_stored {
                *held = value;
            }
        }
        for (key, value) in &self.acknowledged {
            assert!(read(node, key) == *value, "{key} is not as it was acknowledged");
        }
    }

    fn value(&mut self, bytes: usize) -> Vec<u8> {
        let mut value = vec![0; bytes];
        self.rng.fill(&mut value);
        value
    }

    fn write(&mut self, node: &Client, key: Key, value: Value) -> client::Result<()> {
        self.seq += 1;
        let (signer, seq, now) = (&self.signer, self.seq, node.now().time);
        let draft = value.clone().map_or_else(|| Draft::delete(&key), |it| Draft::new(&key, it));
        let records = match value {
            Some(_) if is_blob(&key) => {
                draft.sign_blob(signer, seq, now, &BlobLimits::default())?
            }
            _ => vec![draft.sign(signer, seq, now)?],
        };
        self.in_doubt = Some((key, value));
        // A request for each part lets a fault fall between them.
        let mut outcome = Outcome::Pending;
        for record in &records {
            outcome = node.put(record)?;
        }
        assert_ne!(outcome, Outcome::Pending);
        self.acknowledged.extend(self.in_doubt.take());
        self.writes += 1;
        Ok(())
    }
}

fn is_blob(key: &Key) -> bool {
    key.as_str().starts_with("/blob/")
}

fn read(node: &Client, key: &Key) -> Value {
    if is_blob(key) {
        node.get_blob(key).unwrap()
    } else {
        node.get(key).unwrap().map(|record| record.value().into())
    }
}
