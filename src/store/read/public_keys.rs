//! Finding an account's public key, for a store and for a client of a node alike.
//!
//! An account id is only the hash of a public key, but every record carries its signer's key.

use crate::record::{AccountId, Prefix, PublicKey, Record, Refusal};

/// How many of a mailbox's messages are looked at; four times what one holds by default.
const MAX_MESSAGES: usize = 4096;

/// Looks for a record that `account` signed: under its own prefixes, and then in `mailbox`. `list`
/// streams the records under a prefix, up to the number that it is given.
pub(crate) fn find<E: From<Refusal>, I: Iterator<Item = Result<Record, E>>>(
    account: AccountId,
    mailbox: Option<AccountId>,
    list: impl Fn(&Prefix, usize) -> I,
) -> Result<Option<PublicKey>, E> {
    // Nobody else may write under these, so their first record is enough.
    let own = [
        format!("/personal/{account}"),
        format!("/blob/{account}"),
        format!("/mail/{account}/share"),
    ];
    let messages = mailbox.map(|mailbox| (format!("/mail/{mailbox}/msg"), MAX_MESSAGES));
    for (prefix, limit) in own.map(|prefix| (prefix, 1)).into_iter().chain(messages) {
        for record in list(&Prefix::new(&prefix)?, limit) {
            let key = PublicKey::from_sec1(record?.pubkey()).ok();
            if key.is_some_and(|key| key.account_id() == account) {
                return Ok(key);
            }
        }
    }
    Ok(None)
}
