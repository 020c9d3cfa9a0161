//! `sealkv::private::intent`

use std::fmt::Debug;

use sealkv::private::{
    AccountId, CoreId, Digest, DraftKey, EventId, LocalId, Name, Time,
    intent::{Consumption, Intent, IntentKey, Item, Removal, State, Update},
    payload::{Handoff, Target},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::is;

fn consumption(
    Consumption { account_data_set_event_id, account_data_key, accepted_revision, consumed_at }: Consumption,
) {
    implements!(Consumption: Send + Sync + Clone + Debug + PartialEq + Serialize);
    implements!(Consumption: DeserializeOwned);
    let _: EventId = account_data_set_event_id;
    let _: DraftKey = account_data_key;
    let _: u64 = accepted_revision;
    let _: Time = consumed_at;
}

fn intent(
    Intent {
        schema,
        controller_account_id,
        agent_id,
        draft_id,
        proposed_action,
        target,
        content_digest,
        expires_at,
        created_at,
        accepted_event_id,
        canonical_event_digest,
        state,
    }: Intent,
) {
    implements!(Intent: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    let _: String = schema;
    let _: AccountId = controller_account_id;
    let _: CoreId = agent_id;
    let _: LocalId = draft_id;
    let _: Name = proposed_action;
    let _: Target = target;
    let _: Digest = content_digest;
    let _: Time = expires_at;
    let _: Time = created_at;
    let _: EventId = accepted_event_id;
    let _: Digest = canonical_event_digest;
    let _: State = state;
    let _: fn(&Intent) -> DraftKey = Intent::draft_key;
}

fn intent_key(IntentKey { controller_account_id, agent_id, draft_id }: IntentKey) {
    implements!(IntentKey: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: AccountId = controller_account_id;
    let _: CoreId = agent_id;
    let _: LocalId = draft_id;
}

fn item(it: Item) {
    implements!(Item: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    match it {
        Item::Upsert(value) => is::<Box<Intent>>(value),
        Item::Remove(value) => is::<Box<Removal>>(value),
    }
}

fn removal(
    Removal {
        key,
        accepted_event_id,
        canonical_event_digest,
        content_digest,
        expires_at,
        state,
        removed_at,
    }: Removal,
) {
    implements!(Removal: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    let _: IntentKey = key;
    let _: EventId = accepted_event_id;
    let _: Digest = canonical_event_digest;
    let _: Digest = content_digest;
    let _: Time = expires_at;
    let _: State = state;
    let _: Time = removed_at;
}

fn state(it: State) {
    implements!(State: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    match it {
        State::Available { content_handoff } => is::<Handoff>(content_handoff),
        State::Consumed { consumption } => is::<Consumption>(consumption),
        State::Expired { expired_at } => is::<Time>(expired_at),
    }
}

fn update(it: Update) {
    implements!(Update: Send + Sync + Clone + Debug + PartialEq + Serialize + DeserializeOwned);
    match it {
        Update::Baseline { snapshot_cut_position, page_offset, next_page_offset, items } => {
            is::<(u64, u64, Option<u64>, Vec<Item>)>((
                snapshot_cut_position,
                page_offset,
                next_page_offset,
                items,
            ))
        }
        Update::Delta { projection_position, items } => {
            is::<(u64, Vec<Item>)>((projection_position, items))
        }
    }
    let _: fn(&Update) -> &[Item] = Update::items;
}
