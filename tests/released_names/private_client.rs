//! `sealkv::private::client`

use std::fmt::Debug;

use sealkv::private::{
    AccountId, Caller, CoreId, DeviceId, DidUrl, Event, HpkeKey, LocalId, Name, PublicKey, RealmId,
    Result, ShortText, Time,
    client::{AccountSecret, Author, HpkeSecret, NewDraft, OpenedDraft, SigningSecret},
    intent::Intent,
    payload::{AccountData, Payload, Proposal, Target},
};
use serde_json::Value;

fn account_secret() {
    implements!(AccountSecret: Send + Sync + Clone + Debug);
    let _: fn() -> Result<AccountSecret> = AccountSecret::generate;
    let _: fn([u8; 32]) -> AccountSecret = AccountSecret::from_bytes;
    let _: fn(&AccountSecret) -> [u8; 32] = AccountSecret::to_bytes;
    let _: fn(&AccountSecret, &AccountId, &str, &Value) -> Result<Value> = AccountSecret::encrypt;
    let _: fn(&AccountSecret, &AccountId, &str, &Value) -> Result<Value> = AccountSecret::decrypt;
}

fn author(Author { account_id, verification_method, secret }: Author) {
    implements!(Author: Send + Sync + Clone + Debug);
    let _: AccountId = account_id;
    let _: DidUrl = verification_method;
    let _: SigningSecret = secret;
    let _: fn(&Author) -> Caller = Author::caller;
    fn sign(it: &Author, realm: &RealmId, payload: impl Into<Payload>, now: Time) -> Result<Event> {
        Author::sign(it, realm, payload, now)
    }
}

fn hpke_secret() {
    implements!(HpkeSecret: Send + Sync + Clone + Debug);
    let _: fn() -> Result<HpkeSecret> = HpkeSecret::generate;
    let _: fn([u8; 32]) -> HpkeSecret = HpkeSecret::from_bytes;
    let _: fn(&HpkeSecret) -> [u8; 32] = HpkeSecret::to_bytes;
    let _: fn(&HpkeSecret) -> HpkeKey = HpkeSecret::public_key;
    let _: fn(&HpkeSecret, &DeviceId, &Intent) -> Result<OpenedDraft> = HpkeSecret::open;
    let _: fn(&HpkeSecret, &[u8], &[u8], &[u8], &[u8]) -> Option<Vec<u8>> = HpkeSecret::open_bytes;
}

fn new_draft(
    NewDraft {
        draft_id,
        agent_id,
        controller_account_id,
        proposed_action,
        target,
        content,
        created_at,
        expires_at,
        summary,
    }: NewDraft,
) {
    implements!(NewDraft: Send + Sync + Clone + Debug);
    let _: LocalId = draft_id;
    let _: CoreId = agent_id;
    let _: AccountId = controller_account_id;
    let _: Name = proposed_action;
    let _: Target = target;
    let _: Value = content;
    let _: Time = created_at;
    let _: Time = expires_at;
    let _: Option<ShortText> = summary;
    let _: fn(NewDraft, &[(DeviceId, HpkeKey)]) -> Result<Proposal> = NewDraft::seal;
}

fn opened_draft() {
    implements!(OpenedDraft: Send + Sync + Clone + Debug);
    let _: fn(&OpenedDraft) -> &Value = OpenedDraft::content;
    let _: fn(&OpenedDraft) -> &Value = OpenedDraft::plaintext;
    let _: fn(&OpenedDraft, &AccountSecret) -> Result<AccountData> = OpenedDraft::consumption;
}

fn signing_secret() {
    implements!(SigningSecret: Send + Sync + Clone + Debug);
    let _: fn() -> Result<SigningSecret> = SigningSecret::generate;
    let _: fn([u8; 32]) -> SigningSecret = SigningSecret::from_bytes;
    let _: fn(&SigningSecret) -> [u8; 32] = SigningSecret::to_bytes;
    let _: fn(&SigningSecret) -> PublicKey = SigningSecret::public_key;
    let _: fn(&SigningSecret, &[u8]) -> String = SigningSecret::detached_jws;
    let _: fn(&SigningSecret, &str, &str, &str, Time) -> Result<String> = SigningSecret::dpop;
}
