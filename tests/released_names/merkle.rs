//! `sealkv::merkle`

use std::{error::Error as StdError, fmt::Debug, result::Result as StdResult};

use sealkv::{
    Network,
    merkle::{Proof, ProofError, SignedRoot},
    record::{DecodeError, Hash, Height, Key, Moment, PublicKey, Record, Signer, Timestamp},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::is;

fn proof<'s>() {
    implements!(Proof: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: fn(&'s Proof, &Key, Hash) -> StdResult<Option<&'s Record>, ProofError> = Proof::verify;
    let _: fn(&Proof) -> &Key = Proof::key;
    let _: fn(&Proof) -> Hash = Proof::root;
    let _: fn(&Proof) -> Vec<u8> = Proof::to_bytes;
    let _: fn(&[u8], Option<Record>) -> StdResult<Proof, ProofError> = Proof::from_bytes;
}

fn proof_error(it: ProofError) {
    implements!(ProofError: Send + Sync + Clone + Eq + StdError + From<DecodeError>);
    match it {
        ProofError::Malformed(value) => is::<DecodeError>(value),
        ProofError::WrongKey
        | ProofError::WrongRecord
        | ProofError::WrongRoot
        | ProofError::WrongSigner => {}
        _ => {}
    }
}

fn signed_root(it: &SignedRoot) {
    implements!(SignedRoot: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: &Hash = &it.merkle_root;
    let _: &Network = &it.network;
    let _: &Timestamp = &it.time;
    let _: &Height = &it.height;
    let _: &PublicKey = &it.node_id;
    let _: &Vec<u8> = &it.signature;
    let _: fn(&Signer, Network, Hash, Moment) -> SignedRoot = SignedRoot::new;
    let _: fn(&SignedRoot, &PublicKey, Network) -> StdResult<Hash, ProofError> = SignedRoot::verify;
}
