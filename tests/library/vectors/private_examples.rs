//! `private-events/examples.json`: ids, proofs and draft keys.

use sealkv::private::{
    CoreId, DraftKey, Event, EventId, LocalId,
    client::{Author, HpkeSecret, SigningSecret},
    json, proof,
};

use super::support::{Vector, load};

const FILE: &str = "private-events/examples.json";

#[test]
fn private_examples_have_their_ids_digests_and_signatures() {
    for case in load(FILE)["events"].cases() {
        let event = Event::parse(case["event"].to_string().as_bytes()).unwrap();
        assert_eq!(event.payload().kind(), case["kind"].to());
        assert_eq!(*event.id(), EventId::of(case["preimage_utf8"].text().as_bytes()));
        assert_eq!(event.canonical_digest().as_str(), case["canonical_event_digest"]);
        let binding = proof::binding(&case["event"]["actor_id"], &case["event"]["producer_proof"]);
        assert_eq!(binding, case["binding_utf8"].text().as_bytes());
        assert!(event.is_signed_by(&case["public_key_did"].to()));
        assert!(!event.is_signed_by(&SigningSecret::generate().unwrap().public_key()));
        if let Some(secret) = case.get("hpke_private_key_hex") {
            let secret = HpkeSecret::from_bytes(secret.bytes().try_into().unwrap());
            assert_eq!(secret.public_key().to_string(), case["hpke_key"]);
        }
    }
}

#[test]
fn private_client_signs_each_example_to_the_same_bytes() {
    for case in load(FILE)["events"].cases() {
        let bytes = json::canonical(&case["event"]);
        let event = Event::parse(&bytes).unwrap();
        let author = Author {
            account_id: event.actor().account().unwrap().clone(),
            verification_method: case["event"]["producer_proof"]["verification_method"].to(),
            secret: SigningSecret::from_bytes(case["private_key_hex"].bytes().try_into().unwrap()),
        };
        assert_eq!(author.secret.public_key().to_string(), case["public_key_did"]);
        let again = author.sign(event.realm_id(), event.payload().clone(), event.created_at());
        assert_eq!(again.unwrap().as_bytes(), bytes);
    }
}

#[test]
fn private_draft_keys_are_built_and_parsed_strictly() {
    let file = load(FILE);
    for case in file["draft_key_build"].cases() {
        let key = DraftKey::new(&case["agent_id"].to(), &case["draft_id"].to());
        assert_eq!(key.to_string(), case["key"]);
        assert_eq!(case["key"].text().parse(), Ok(key));
    }
    for case in file["draft_key_build_refused"].cases() {
        let (agent, draft) = (case["agent_id"].text(), case["draft_id"].text());
        assert!(agent.parse::<CoreId>().is_err() || draft.parse::<LocalId>().is_err(), "{case}");
    }
    for case in file["draft_key_parse_refused"].cases() {
        assert!(case.text().parse::<DraftKey>().is_err(), "{case}");
    }
}
