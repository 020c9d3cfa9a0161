//! The envelope of an encrypted account-data value. The Station checks it without opening it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    ids::{AccountId, ActorId, Digest},
    is_b64u, json,
};
use crate::private::{Code, Result};

pub const SCHEMA: &str = "ak.schema.account_data_encrypted_value.v1";
const VERSION: &str = "1.0";
const PROFILE: &str = "ak.aead.xchacha20_poly1305.v1";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sealed {
    schema: String,
    version: String,
    aead_profile: String,
    pub key_ref: Digest,
    pub nonce: String,
    pub ciphertext: String,
    pub aad: Value,
}

impl Sealed {
    pub fn new(key_ref: Digest, nonce: String, ciphertext: String, aad: Value) -> Self {
        Self {
            schema: SCHEMA.into(),
            version: VERSION.into(),
            aead_profile: PROFILE.into(),
            key_ref,
            nonce,
            ciphertext,
            aad,
        }
    }

    /// The associated data, which ties a ciphertext to one key of one account.
    pub fn aad(account: &AccountId, key: &str) -> Value {
        let actor = ActorId::from(account.clone());
        json!({ "schema": SCHEMA, "version": VERSION, "actor_id": actor, "account_data_key": key })
    }

    /// Reads an envelope that was made for this account and key.
    pub fn parse(value: &Value, account: &AccountId, key: &str) -> Result<Self> {
        let sealed = json::exact::<Self>(value).ok().filter(Self::is_well_formed);
        let sealed = sealed
            .ok_or_else(|| Code::ParamInvalid.because("this key takes only an encrypted value"))?;
        Code::ParamInvalid.unless(
            sealed.aad == Self::aad(account, key),
            "the value was encrypted for another account or key",
        )?;
        Ok(sealed)
    }

    fn is_well_formed(&self) -> bool {
        [&self.schema, &self.version, &self.aead_profile] == [SCHEMA, VERSION, PROFILE]
            && self.key_ref.as_str().starts_with("sha256:")
            && (self.nonce.len() == 32 && is_b64u(&self.nonce))
            && (self.ciphertext.len() >= 22 && is_b64u(&self.ciphertext))
    }
}
