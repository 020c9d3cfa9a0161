//! The file that holds a device's ids and secrets.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use sealkv::private::{
    AccountId, Device, DeviceId, Did, Fact, RealmId,
    client::{AccountSecret, Author, HpkeSecret, SigningSecret},
};
use serde::{Deserialize, Serialize};

use super::station::now;
use crate::{
    context::Context,
    destination,
    failure::{Failure, Result},
    input::read_text,
    paths::expand_home,
};

/// The name of the identity in the data directory, which is used unless `--identity` names another.
pub const FILE_NAME: &str = "device.json";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeviceIdentity {
    pub did: Did,
    pub account_id: AccountId,
    pub control_realm_id: RealmId,
    pub device_id: DeviceId,
    #[serde(with = "hex")]
    signing_secret: [u8; 32],
    #[serde(with = "hex")]
    hpke_secret: [u8; 32],
    #[serde(with = "hex")]
    account_secret: [u8; 32],
}

impl DeviceIdentity {
    /// The first device of a new account.
    pub fn generate(did: Did, account_id: AccountId) -> Result<Self> {
        Ok(Self {
            did,
            account_id,
            control_realm_id: RealmId::generate()?,
            device_id: DeviceId::generate(now())?,
            signing_secret: SigningSecret::generate()?.to_bytes(),
            hpke_secret: HpkeSecret::generate()?.to_bytes(),
            account_secret: AccountSecret::generate()?.to_bytes(),
        })
    }

    /// Another device of the same account.
    pub fn sibling(self) -> Result<Self> {
        let Self { did, account_id, control_realm_id, account_secret, .. } = self;
        Ok(Self { control_realm_id, account_secret, ..Self::generate(did, account_id)? })
    }

    pub fn load(path: &Path) -> Result<Self> {
        let parsed = read_text(path, destination::MAX_SECRET_FILE_BYTES)
            .and_then(|text| Ok(serde_json::from_str(&text)?));
        parsed.map_err(|cause| {
            let hint = "`sealkv private add-account` makes one";
            Failure::Usage(format!("cannot read the identity {}: {cause}; {hint}", path.display()))
        })
    }

    /// Saves the identity in a new file, and then calls `register` to tell the Station. If the
    /// Station refuses, the file is removed again.
    pub fn save_and_register(
        &self,
        context: &Context,
        path: &Path,
        register: impl FnOnce() -> Result,
    ) -> Result {
        let path = &expand_home(path);
        destination::refuse_own_name(context, path, &[FILE_NAME])?;
        self.save(path)
            .map_err(|cause| Failure::Usage(format!("cannot make {}: {cause}", path.display())))?;
        let result = register();
        // After any other failure the Station may know the device, whose secrets are only here.
        if let Err(Failure::Refused(_)) = result {
            fs::remove_file(path)?;
        }
        result
    }

    /// Writes a new file that only its owner can read.
    fn save(&self, path: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("")))?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        sealkv::backend::sync_parent(path)
    }

    pub fn author(&self) -> Author {
        Author {
            account_id: self.account_id.clone(),
            verification_method: self.did.method_of(&self.device_id),
            secret: SigningSecret::from_bytes(self.signing_secret),
        }
    }

    pub fn account_secret(&self) -> AccountSecret {
        AccountSecret::from_bytes(self.account_secret)
    }

    /// The device's entry for the Station's directory, which has only its public keys.
    pub fn fact(&self) -> Fact {
        let hpke_key = HpkeSecret::from_bytes(self.hpke_secret).public_key();
        let device = Device { active: true, key: self.author().secret.public_key(), hpke_key };
        Fact::Device {
            account_id: self.account_id.clone(),
            device_id: self.device_id.clone(),
            device,
        }
    }
}
